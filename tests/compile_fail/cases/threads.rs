use std::rc::Rc;

use ringmesh::CustomOp;

fn op_is_bound_to_its_thread(limit: Rc<u32>) -> CustomOp<u32> {
    CustomOp::commutative(move |a: u32, b| (a + b).min(*limit))
}

fn main() {}
