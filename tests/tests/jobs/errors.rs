//! Bad arguments, disagreeing ranks and aborts each give one clear error.

use ringmesh::testing;
use ringmesh::{ErrorKind, Op, Result};
use ringmesh_tests::{Finish, Program, tool};

#[track_caller]
fn refused<T>(outcome: Result<T>, kind: ErrorKind, call: &str, cause: &str) {
    let error = outcome.err().expect("it is refused");
    let (text, place) = (error.to_string(), std::panic::Location::caller());
    let has_place = text.starts_with(&format!("{call} on rank ")) && text.contains(place.file());
    assert!(error.kind() == kind && has_place && text.ends_with(cause), "{:?}: {text}", error.kind());
}

#[test]
fn a_bad_argument_names_the_call_and_leaves_the_communicator_usable() {
    use ErrorKind::{InvalidArgument, InvalidRank, InvalidTag};
    testing::run(2, |world| {
        let ranks = "is out of range: the communicator has ranks 0 to 1";
        refused(world.send(&1, 2, 0), InvalidRank, "send", &format!("rank 2 {ranks}"));
        refused(world.receive(&mut 1, 1 << 32, 0), InvalidRank, "receive", &format!("rank 4294967296 {ranks}"));
        refused(world.broadcast(&mut 1, 7), InvalidRank, "broadcast", &format!("root 7 {ranks}"));
        refused(world.start_send(1, 0, u32::MAX), InvalidTag, "start_send", "tags are 0 to 2147483647");

        let unequal = "the input has 3 elements of f32 but the output has 2 elements of f32";
        refused(world.allreduce(&[0f32; 3], &mut [0.0; 2], Op::Sum), InvalidArgument, "allreduce", unequal);
        let uneven = "3 elements of u8 for 2 ranks";
        refused(world.alltoall_in_place(&mut [0u8; 3]), InvalidArgument, "alltoall", uneven);
        let outcome = world.allgather_varying(&[0u8], &mut [0; 2], &[1]);
        refused(outcome, InvalidArgument, "allgather_varying", "the output has 1 counts for 2 ranks");
        let outcome = world.alltoall_varying(&[0u8; 2], &[usize::MAX, 3], &mut [0; 2], &[1, 1]);
        refused(outcome, InvalidArgument, "alltoall_varying", "its counts add up to 18446744073709551618");

        refused(world.allreduce_in_place(&mut 1.0, Op::BitOr), InvalidArgument, "allreduce", "no meaning for f64");
        refused(world.scan_in_place(&mut (1.0, 1u8), Op::Min), InvalidArgument, "scan", "mixes types: use a CustomOp");
        world.barrier()
    });
}

#[test]
fn ranks_that_disagree_are_told_how() {
    testing::run(2, |world| {
        let error = world.allreduce_in_place(&mut vec![0f32; 1000 + world.rank()], Op::Sum).unwrap_err();
        let has_all =
            ["allreduce", "rank 0", "rank 1", "count 1000", "count 1001"].map(|word| error.to_string().contains(word));
        assert!(error.kind() == ErrorKind::Mismatch && has_all == [true; 5], "{error}");
        Ok(())
    });
}

#[test]
fn an_abort_frees_the_ranks_of_one_communicator() {
    testing::run(3, |world| {
        let side = world.duplicate();
        if world.rank() == 1 {
            side.abort("no more work");
        }
        refused(side.barrier(), ErrorKind::Aborted, "barrier", "rank 1 aborted the communicator: no more work");
        let fresh = side.survivors()?;
        assert_eq!(fresh.size(), 3);
        fresh.barrier().and(world.barrier())
    });
}

#[test]
fn a_second_init_and_a_call_after_finalize_are_errors() {
    let program = Program::rust(|world| {
        assert!(ringmesh::init().unwrap_err().to_string().contains("called twice"));
        world.clone().finalize()?;
        refused(world.barrier(), ErrorKind::InvalidUsage, "barrier", "this rank has finalized");
        Ok(())
    });
    program.job(2, "auto").run().success();
}

#[test]
fn a_job_that_cannot_start_gives_one_line() {
    for (words, status, cause) in [(["-n", "0", "true"], 2, "from 1 to"), (["-n", "3", "./missing"], 127, "missing")] {
        let outcome = tool("ringmesh").arg("run").args(words).finish();
        outcome.fails(status, &[cause]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}
