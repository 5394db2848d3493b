//! Nobody waits or polls for ever for a rank that has gone.

use ringmesh::{ErrorKind, Window};
use ringmesh_tests::{Program, TRANSPORTS};

#[test]
fn a_dead_holder_frees_those_that_wait_and_those_that_poll() {
    let program = Program::rust(|world| {
        let window = Window::<u64>::allocate(&world, 1)?;
        if world.rank() == 3 {
            let _lock = window.lock(0)?;
            window.swap(1, 0, 0)?;
            world.barrier()?;
            std::process::exit(7);
        }
        let error = world.barrier().and_then(|()| match world.rank() {
            2 => loop {
                assert_eq!(window.compare_and_swap(0, 1, 0, 0)?, 1);
            },
            _ => window.lock(0).map(drop),
        });
        let error = error.unwrap_err();
        assert!(error.kind() == ErrorKind::PeerLost && error.to_string().contains("rank 3"), "{error}");
        drop(window);
        let survivors = world.survivors()?;
        println!("{} go on", Window::<u8>::allocate(&survivors, survivors.size())?.into_vec()?.len());
        Ok(())
    });
    for transport in TRANSPORTS {
        let outcome = program.job(4, transport).flag("--keep-going").run();
        outcome.fails(7, &["rank 3 on "]);
        assert_eq!(outcome.stdout, "3 go on\n".repeat(3), "{outcome}");
    }
}

#[test]
fn a_rank_that_leaves_with_a_window_open_is_the_one_blamed() {
    let program = Program::rust(|world| {
        let window = Window::<u64>::allocate(&world, 1)?;
        if world.rank() == 1 {
            let _lock = window.lock(0)?;
            assert!(Program::arguments().is_empty(), "boom");
            window.put(&1u64, 0, 1)?;
        }
        world.barrier()
    });
    for transport in TRANSPORTS {
        program.job(2, transport).run().fails(1, &["are not all in the window of rank 0", "ringmesh: rank 1 on "]);
        program.job(2, transport).arg("panic").run().fails(101, &["boom", "ringmesh: rank 1 on "]);
    }
}

#[test]
fn a_fence_does_not_pair_with_a_free() {
    ringmesh::testing::run(2, |world| {
        let window = Window::<u64>::allocate(&world, 1)?;
        let error = if world.rank() == 0 { window.fence() } else { window.free() }.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
        Ok(())
    });
}
