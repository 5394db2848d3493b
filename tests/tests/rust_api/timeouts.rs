//! Blocking calls with a timeout of their own.

use std::time::Duration;

use nix::sys::signal::{Signal, kill, raise};
use nix::unistd::Pid;
use ringmesh::{ErrorKind::TimedOut, Op, Request, testing};
use ringmesh_tests::{Program, TRANSPORTS};

use crate::{LONG, fails, on_both_transports};

const SHORT: Duration = Duration::from_millis(5);

#[test]
fn a_message_that_times_out_is_cancelled() {
    on_both_transports(2, |world| {
        let (hasty, long, mut room) = (world.with_timeout(SHORT), vec![1u32; LONG], 0);
        world.barrier()?;
        if world.rank() == 0 {
            fails(hasty.receive(&mut 0, 1, 4), TimedOut, "in receive (receive, tag 4), waiting for rank 1");
            fails(hasty.receive_vec::<u8>(None, None), TimedOut, "receive_vec");
            fails(hasty.receive_value::<String>(1, 0), TimedOut, "receive_value");
            fails(hasty.probe(1, 0), TimedOut, "probe");
            fails(hasty.send(&long, 1, 0), TimedOut, "send");
            fails(hasty.send_synchronous(&1, 1, 0), TimedOut, "send_synchronous");
            fails(hasty.send_receive(&long, 1, &mut 0, 1, 0), TimedOut, "send_receive");
            fails(hasty.scope(|scope| scope.receive(&mut room, 1, 0).map(drop)), TimedOut, "scope");
            let requests = [hasty.start_receive(0, 1, 0)?];
            fails(Request::wait_any(&requests), TimedOut, "wait_any");
            assert!(!requests[0].is_done_within(SHORT));
            requests.into_iter().for_each(|request| fails(request.wait(), TimedOut, "wait"));
        }
        world.barrier()?;
        let (other, mut value) = (1 - world.rank(), 0);
        world.with_timeout(Duration::MAX).send_receive(&7, other, &mut value, other, 0)?;
        assert_eq!((value, world.try_probe(None, None)?), (7, None));
        Ok(())
    });
}

#[test]
fn a_collective_that_times_out_fails_its_communicator_only() {
    testing::run(3, |world| {
        let side = world.duplicate();
        if world.rank() == 0 {
            fails(side.with_timeout(SHORT).allreduce_in_place(&mut 1, Op::Sum), TimedOut, "waiting for rank");
        } else {
            assert!(side.receive(&mut 0, 0, 0).unwrap_err().to_string().contains("rank 0 timed out in allreduce"));
        }
        assert_eq!(world.with_timeout(Duration::from_secs(60)).allgather_vec(&[1])?, [[1]; 3]);
        Ok(())
    });
}

#[test]
fn a_send_to_a_stopped_process_times_out() {
    let program = Program::rust(|world| {
        let (side, mut process) = (world.duplicate(), std::process::id() as i32);
        world.broadcast(&mut process, 1)?;
        if world.rank() == 1 {
            raise(Signal::SIGSTOP).unwrap();
        } else {
            while !std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap().contains(") T ") {
                std::thread::yield_now();
            }
            let outcome = side.with_timeout(SHORT).send(&vec![0u32; LONG], 1, 0);
            kill(Pid::from_raw(process), Signal::SIGCONT).unwrap();
            fails(outcome, TimedOut, "waiting for rank 1");
        }
        world.barrier()
    });
    program.job(2, TRANSPORTS[0]).run().success();
}
