use ringmesh::{Communicator, Op, Result};

fn request_borrows(world: &Communicator) -> Result<()> {
    let mut buffer = [0u8; 100];
    std::mem::forget(world.start_receive(&mut buffer[..], 0, 0)?);
    Ok(())
}

fn buffer_is_used_after_the_start(world: &Communicator, values: Vec<f64>) -> Result<f64> {
    let _request = world.start_allreduce(values, Op::Sum)?;
    Ok(values[0])
}

fn output_is_kept_over_the_next_start(world: &Communicator) -> Result<u8> {
    let mut receive = world.persistent_receive(vec![0u8], 0, 0)?;
    let output = receive.output()?;
    receive.start()?;
    Ok(output[0])
}

fn main() {}
