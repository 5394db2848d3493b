//! Safe Rust that the engine must survive, or refuse aloud.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use ringmesh::{CustomOp, ErrorKind, Op, ReservationWindow, testing};

#[test]
fn an_operation_may_own_a_communicator() {
    testing::run(2, |world| {
        let owned = world.duplicate();
        let op = CustomOp::commutative(move |a: usize, b| (a + b).min(owned.size()));
        // Rank 0's request gets the last reference to the operation.
        if world.rank() == 1 {
            world.receive(&mut 0u8, 0, 0)?;
        }
        let request = world.start_allreduce(1usize, &op)?;
        drop(op);
        if world.rank() == 0 {
            world.send(&0u8, 1, 0)?;
        }
        assert_eq!(request.wait()?.0, 2);
        Ok(())
    });
}

#[test]
fn a_panic_in_the_drop_of_an_operation_spares_other_calls() {
    struct PanicsOnDrop;
    impl Drop for PanicsOnDrop {
        fn drop(&mut self) {
            panic!("a destructor panics");
        }
    }
    testing::run(2, |world| {
        if world.rank() == 1 {
            world.receive(&mut 0u8, 0, 0)?;
            world.allreduce_in_place(&mut 1u32, &CustomOp::commutative(|a: u32, b| a + b))?;
            return world.send(&7u8, 0, 0);
        }
        let owned = PanicsOnDrop;
        let op = CustomOp::commutative(move |a: u32, b| (&owned, a + b).1);
        std::mem::forget(world.start_allreduce(1u32, &op)?);
        let _ = catch_unwind(AssertUnwindSafe(|| drop(op)));
        let mut byte = 0u8;
        world.send(&byte, 1, 0)?;
        world.receive(&mut byte, 1, 0)?;
        assert_eq!(byte, 7);
        Ok(())
    });
}

#[test]
fn two_threads_in_collectives_on_one_communicator_are_refused() {
    testing::run(2, |world| {
        let side = world.duplicate();
        if world.rank() == 0 {
            let sum = || side.allreduce_in_place(&mut 1, Op::Sum).unwrap_err();
            for error in
                thread::scope(|scope| [scope.spawn(sum), scope.spawn(sum)].map(|thread| thread.join().unwrap()))
            {
                assert!(
                    error.kind() == ErrorKind::InvalidUsage && error.to_string().contains("two threads"),
                    "{error}"
                );
            }
        }
        world.barrier()
    });
}

#[test]
fn a_long_put_tears_no_line() {
    const WORDS: usize = (128 << 10) / 8;
    for tcp in [false, true] {
        testing::Job::new(2).tcp_only(move |_| tcp).run(|world| {
            let window = ReservationWindow::<u64>::allocate(&world, 8 + WORDS)?;
            let (last, mut line) = (200, [0u64; 16]);
            if world.rank() == 1 {
                (1..=last).try_for_each(|turn| window.put(&vec![turn; WORDS], 0, 8))?;
            }
            // The put starts in the middle of a line, so its first 64 KiB end in the middle of this one.
            while world.rank() == 0 && line[0] != last {
                window.get(&mut line, 0, WORDS / 2)?;
                assert_eq!(line, [line[0]; 16]);
            }
            window.free()
        });
    }
}
