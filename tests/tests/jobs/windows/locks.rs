//! Locks exclude, and a wait for one is called a deadlock only if it is.

use std::thread;
use std::time::Duration;

use ringmesh::Window;
use ringmesh_tests::{Program, TRANSPORTS};

use super::everywhere;

#[test]
fn a_lock_keeps_others_out() {
    everywhere(4, |world| {
        for window in [Window::<u64>::allocate(&world, 2)?, Window::over(&world, vec![0; 2])?] {
            let work = || -> ringmesh::Result<()> {
                (0..40).try_for_each(|_| {
                    let (lock, mut pair) = (window.lock(0)?, [0u64; 2]);
                    window.get(&mut pair, 0, 0)?;
                    window.put(&(pair[0] + 1), 0, 0)?;
                    thread::yield_now();
                    window.put(&(pair[1] + 1), 0, 1)?;
                    lock.unlock()?;
                    let _lock = window.lock_shared(0)?;
                    assert_eq!(window.load(0, 0)?, window.load(0, 1)?);
                    Ok(())
                })
            };
            thread::scope(|scope| {
                let other = scope.spawn(work);
                work().and(other.join().unwrap())
            })?;
            window.fence()?;
            assert_eq!(window.load(0, 0)?, 4 * 2 * 40);
        }
        Ok(())
    });
}

#[test]
fn a_waiting_writer_does_not_keep_readers_apart_for_ever() {
    everywhere(3, |world| {
        let window = Window::<u64>::allocate(&world, 1)?;
        let lock = (world.rank() == 0).then(|| window.lock_shared(0)).transpose()?;
        world.barrier()?;
        match world.rank() {
            0 => world.receive(&mut 0u8, 1, 0).map(|_| drop(lock)),
            1 => {
                thread::sleep(Duration::from_millis(50));
                let _lock = window.lock_shared(0)?;
                world.send(&0u8, 0, 0)
            }
            _ => window.lock(0)?.unlock(),
        }
    });
}

#[test]
fn a_long_wait_for_a_lock_is_no_deadlock() {
    let program = Program::rust(|world| {
        world.comm().engine().promise_one_caller();
        let window = Window::<u64>::allocate(&world, 1)?;
        let lock = (world.rank() == 2).then(|| window.lock(0)).transpose()?;
        world.barrier()?;
        // The target and the rank that wants its lock wait for each other, and only the holder can free them.
        match world.rank() {
            0 => world.receive(&mut 0u8, 1, 0).map(drop),
            1 => window.lock(0)?.unlock().and_then(|()| world.send(&0u8, 0, 0)),
            _ => {
                thread::sleep(Duration::from_millis(1500));
                lock.map_or(Ok(()), |lock| lock.unlock())
            }
        }
    });
    thread::scope(|scope| {
        for transport in TRANSPORTS {
            scope.spawn(|| program.job(3, transport).run().success());
        }
    });
}

#[test]
fn locks_taken_crosswise_are_a_deadlock() {
    let program = Program::rust(|world| {
        world.comm().engine().promise_one_caller();
        let window = Window::<u64>::allocate(&world, 1)?;
        let _own = window.lock(world.rank())?;
        world.barrier()?;
        window.lock(1 - world.rank()).map(drop)
    });
    for transport in TRANSPORTS {
        program.job(2, transport).run().fails(1, &["deadlock", "lock on the window of rank 1", "locks.rs"]);
    }
}
