use ringmesh::{Communicator, Group, Op, Result, Stream};

fn input_is_the_output(world: &Communicator, mut values: Vec<f64>) -> Result<()> {
    world.allreduce(&values, &mut values, Op::Sum)
}

fn group_writes_what_it_sends(world: &Communicator, mut value: u32) -> Result<()> {
    Group::new().send(world, &value, 0, 0).receive(world, &mut value, 0, 0).run()
}

fn stream_writes_what_is_being_read(world: &Communicator, stream: &Stream) -> Result<u32> {
    let mut buffer = stream.buffer(vec![0u32]);
    let values = buffer.read()?;
    stream.group().broadcast(world, &mut buffer, 0).enqueue()?;
    Ok(values[0])
}

fn main() {}
