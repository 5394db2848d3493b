//! `ringmesh::testing`, as a user's test suite meets it.

use std::time::Duration;

use ringmesh::testing::{self, Job};
use ringmesh::{Communicator, CustomOp, Op, Result};

fn sum_of_ranks(world: Communicator) -> Result<usize> {
    let mut sum = world.rank();
    world.allreduce_in_place(&mut sum, Op::Sum)?;
    Ok(sum)
}

#[test]
fn three_ranks_sum_to_three() {
    assert_eq!(testing::run(3, sum_of_ranks), [3; 3]);
}

#[test]
fn four_ranks_sum_to_six() {
    assert_eq!(Job::new(4).tcp_only(|rank| rank == 2).run(sum_of_ranks), [6; 4]);
}

#[test]
#[should_panic(expected = "rank 1 panicked: assertion `left != right` failed: its own words")]
fn a_failed_assertion_fails_the_test_with_its_message() {
    testing::run(3, |world| {
        assert_ne!(world.rank(), 1, "its own words");
        world.barrier().unwrap();
        Ok(())
    });
}

#[test]
#[should_panic(expected = "rank 2 failed: send on rank 2 (tests/tests/jobs/in_a_test.rs:")]
fn an_error_fails_the_test_with_its_line() {
    testing::run(3, |world| if world.rank() == 2 { world.send(&1, 3, 0) } else { world.barrier() });
}

#[test]
#[should_panic(expected = "panicked: no sum")]
fn a_panic_in_a_reduction_fails_only_the_test() {
    let op = CustomOp::commutative(|_: u8, _| panic!("no sum"));
    testing::run(2, |world| world.allreduce_in_place(&mut 1u8, &op));
}

#[test]
#[should_panic(expected = "the job was aborted with status 3: enough")]
fn aborting_the_job_fails_only_the_test() {
    testing::run(2, |world| if world.rank() == 0 { world.abort_job(3, "enough") } else { world.barrier() });
}

#[test]
#[should_panic(expected = "in receive")]
fn a_deadlock_fails_the_test() {
    Job::new(2).timeout(Duration::from_millis(100)).run(|world| world.receive(&mut 0, 1 - world.rank(), 0));
}

#[test]
#[should_panic(expected = "RINGMESH_ALGORITHM")]
fn an_unknown_algorithm_fails_the_test() {
    Job::new(2).algorithm("spiral").run(sum_of_ranks);
}
