//! A first program: `ringmesh run -n 4 hello`.

fn main() -> ringmesh::Result<()> {
    let world = ringmesh::init()?;
    let mut sum = world.rank();
    world.allreduce_in_place(&mut sum, ringmesh::Op::Sum)?;
    println!("rank {} of {}: the ranks add up to {sum}", world.rank(), world.size());
    Ok(())
}
