use ringmesh::{Communicator, Result};

fn buffer_ends_before_the_scope(world: &Communicator) -> Result<()> {
    world.scope(|scope| {
        let mut buffer = vec![0u8; 100];
        std::mem::forget(scope.receive(&mut buffer, 0, 0)?);
        Ok(())
    })
}

fn buffer_is_read_while_it_is_received_into(world: &Communicator, mut value: u32) -> Result<u32> {
    world.scope(|scope| {
        std::mem::forget(scope.receive(&mut value, 0, 0)?);
        Ok(value)
    })
}

fn buffer_is_written_while_it_is_sent(world: &Communicator, mut value: u32) -> Result<()> {
    world.scope(|scope| {
        scope.send(&value, 0, 0)?;
        value = 1;
        Ok(())
    })
}

fn operation_leaves_its_scope(world: &Communicator) -> Result<()> {
    world.scope(|scope| scope.send(&1, 0, 0))?.wait().map(drop)
}

fn main() {}
