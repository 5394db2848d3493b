//! Requests as futures, on tokio and on the least possible executor, and beside rayon.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use rayon::prelude::*;
use ringmesh::{ANY_SOURCE, ANY_TAG, CustomOp, ErrorKind, Op, Result, testing};
use tokio::time::timeout;

use crate::{LONG, fails, on_both_transports};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Also counts the polls.
fn block_on<T>(future: impl Future<Output = T>) -> (T, usize) {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    for polls in 1.. {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return (output, polls),
            Poll::Pending => thread::park(),
        }
    }
    unreachable!()
}

fn on_tokio(future: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

#[test]
fn the_engine_wakes_a_future_that_nobody_polls() {
    on_both_transports(2, |world| {
        for len in [1, LONG] {
            if world.rank() == 0 {
                thread::sleep(Duration::from_millis(30));
                world.send(&vec![3u32; len], 1, 0)?;
            } else {
                let (outcome, polls) = block_on(world.start_receive(vec![0u32; len], 0, 0)?);
                assert!(outcome?.0 == vec![3; len] && polls <= 3, "{polls} polls");
            }
        }
        let add = CustomOp::commutative(|a: u32, b| a + b);
        thread::sleep(Duration::from_millis(10 * world.rank() as u64));
        assert!(block_on(world.start_allreduce(vec![1; LONG], &add)?).0?.0 == vec![2; LONG]);
        let mut sum = world.persistent_allreduce(vec![1], Op::Sum)?;
        for expected in [2, 4] {
            sum.start()?;
            block_on(&mut sum).0?;
            assert_eq!(sum.output()?, [expected]);
        }
        Ok(())
    });
}

#[test]
fn a_failure_wakes_a_future() {
    on_both_transports(2, |world| {
        let side = world.duplicate();
        let mut request = side.start_receive(0, 1 - world.rank(), 0)?;
        world.barrier()?;
        if world.rank() == 0 {
            thread::sleep(Duration::from_millis(10));
            side.abort("enough");
        }
        fails(block_on(&mut request).0, ErrorKind::Aborted, "start_receive on rank");
        fails(request.wait(), ErrorKind::InvalidUsage, "already given back");
        world.barrier()
    });
}

#[test]
fn dropped_receives_put_their_messages_back_in_order() {
    testing::run(1, |world| {
        (0..100).try_for_each(|number| world.send(&number, 0, 0))?;
        let [first, second, third] = [(); 3].map(|()| world.start_receive(0, ANY_SOURCE, 0).unwrap());
        drop((second, first, third));
        let seen = world.start_receive(0, 0, 0)?;
        assert!(seen.is_done());
        drop(seen);
        for expected in 1..100 {
            assert_eq!(world.with_strict_types().receive_vec::<i32>(0, ANY_TAG)?.0, [expected]);
        }
        let [early, late] = [(); 2].map(|()| world.start_receive(0, 0, 0).unwrap());
        world.send_synchronous(&5, 0, 0)?;
        drop(early);
        assert_eq!((late.wait()?.0, world.try_probe(0, 0)?), (5, None));
        Ok(())
    });
}

#[test]
fn select_and_timeout_lose_no_message() {
    const MESSAGES: usize = 120;
    let len = |number: usize| [1, 300, 20_000, LONG][number % 4];
    on_both_transports(2, |world| {
        if world.rank() == 0 {
            world.barrier()?;
            return (0..MESSAGES).try_for_each(|number| world.send(&vec![number as u32; len(number)], 1, 0));
        }
        on_tokio(async {
            assert!(timeout(Duration::from_millis(2), world.start_receive(0, 0, 0)?).await.is_err());
            world.start_barrier()?.await?;
            let (mut next, mut random) = (0, fastrand::Rng::with_seed(1));
            while next < MESSAGES {
                let (yields, is_posted) = (random.usize(0..3), random.bool());
                let receive = async {
                    if !is_posted {
                        return world.receive_vec_async::<u32>(0, 0).await;
                    }
                    let request = world.start_receive(vec![0; len(next)], 0, 0)?;
                    tokio::task::yield_now().await;
                    request.await
                };
                tokio::select! {
                    biased;
                    received = receive => {
                        assert!(received?.0 == vec![next as u32; len(next)], "message {next}");
                        next += 1;
                    }
                    () = async { for _ in 0..yields { tokio::task::yield_now().await } } => {}
                }
            }
            Ok(())
        })
    });
}

#[test]
fn a_forgotten_or_unwound_request_keeps_its_buffer() {
    on_both_transports(2, |world| {
        let (other, shared) = (1 - world.rank(), Arc::<[u32]>::from(vec![7; LONG]));
        std::mem::forget(world.start_send(shared.clone(), other, 0)?);
        let request = world.start_send(shared.clone(), other, 1)?;
        let unwinding = std::panic::AssertUnwindSafe(move || {
            let _request = request;
            std::panic::resume_unwind(Box::new(()))
        });
        assert!(std::panic::catch_unwind(unwinding).is_err());
        assert_eq!(Arc::strong_count(&shared), 3);
        world.barrier()?;
        for tag in [0, 1] {
            assert!(world.receive_vec::<u32>(other, tag)?.0 == *shared);
        }
        world.barrier()
    });
}

#[test]
fn a_send_that_timed_out_can_be_withdrawn() {
    on_both_transports(2, |world| {
        let other = 1 - world.rank();
        let mut send = world.start_send(vec![0u32; LONG], other, 0)?;
        on_tokio(async {
            assert!(timeout(Duration::from_millis(2), &mut send).await.is_err());
            send.cancel();
            fails(send.await, ErrorKind::Cancelled, "start_send on rank");
            Ok(())
        })?;
        let (receive, sum) = (world.start_receive(0, other, 1)?, world.start_allreduce(1, Op::Sum)?);
        receive.cancel();
        sum.cancel();
        fails(receive.wait(), ErrorKind::Cancelled, "cancelled");
        assert_eq!((sum.wait()?.0, world.try_probe(other, 0)?), (2, None));
        // Nobody waits for this one, and its receiver may have left already.
        world.barrier()?;
        world.start_send(vec![0u32; LONG], other, 2).map(|send| send.cancel())
    });
}

#[test]
fn many_tasks_await_at_once() {
    on_both_transports(2, |world| {
        on_tokio(async {
            let other = 1 - world.rank();
            let tasks =
                Vec::from_iter((0..500).map(|tag| tokio::spawn(world.receive_value_async::<String>(other, tag))));
            tokio::task::yield_now().await;
            for tag in (0..500).rev() {
                world.start_send_value(&tag.to_string(), other, tag)?.await?;
            }
            for (tag, task) in tasks.into_iter().enumerate() {
                assert_eq!(task.await.unwrap()?.0, tag.to_string());
            }
            Ok(())
        })
    });
}

#[test]
fn rayon_tasks_send_freely_and_start_collectives_on_communicators_of_their_own() {
    testing::run(3, |world| {
        let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
        let own = Vec::from_iter((0..16).map(|_| world.duplicate()));
        let start = |(tag, communicator): (usize, &ringmesh::Communicator)| {
            world.send(&tag, next, tag as u32)?;
            communicator.start_allreduce(tag, Op::Sum)
        };
        for (tag, sum) in own.par_iter().enumerate().map(start).collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
            assert_eq!((sum.wait()?.0, world.receive_vec::<usize>(previous, tag as u32)?.0), (3 * tag, vec![tag]));
        }
        Ok(())
    });
}
