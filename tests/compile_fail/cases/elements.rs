use ringmesh::{Communicator, CustomOp, Op, Receivable, Result, Sendable};

#[derive(Clone, Copy, Sendable)]
struct Pointer(&'static u8);

#[derive(Clone, Copy, Sendable, Receivable)]
struct Flag(bool);

fn any_bytes_become_a_char(world: &Communicator) -> Result<()> {
    world.receive_vec::<char>(0, 0).map(drop)
}

fn output_has_another_type(world: &Communicator, input: &[f32], output: &mut [i32]) -> Result<()> {
    world.allreduce(input, output, Op::Sum)
}

fn op_has_another_type(world: &Communicator, data: &mut [f32], op: &CustomOp<i32>) -> Result<()> {
    world.allreduce_in_place(data, op)
}

fn main() {}
