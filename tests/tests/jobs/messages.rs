//! Messages between two ranks, blocking and not.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ringmesh::testing::{self, Job};
use ringmesh::{ANY_SOURCE, ANY_TAG, Communicator, ErrorKind, Pending, Request, Result, Selection, UniqueId};
use ringmesh_tests::{Program, TRANSPORTS};

/// Elements: too many to be sent before a receive wants them.
const LONG: usize = 1 << 18;

fn on_both_transports(size: usize, body: impl Fn(Communicator) -> Result<()> + Sync) {
    for tcp_only in [false, true] {
        Job::new(size).tcp_only(|_| tcp_only).run(&body);
    }
}

#[test]
fn messages_of_all_lengths_go_round_a_ring_of_processes() {
    let program = Program::rust(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        for count in [0, 1, 13, 1000, 20_011, 100_003] {
            let data = |rank: usize| Vec::from_iter(rank..rank + count);
            let mut got = vec![0; count + 1];
            let status = world.send_receive(&data(rank), next, &mut got, previous, 7)?;
            assert_eq!((status.source, status.tag, status.count::<usize>()), (previous, 7, count));
            assert!(got[..count] == data(previous) && got[count] == 0);
        }
        Ok(())
    });
    for transport in TRANSPORTS {
        for ranks in [1, 2, 3, 5, 8] {
            program.job(ranks, transport).run().success();
        }
    }
}

/// Both cores copy these, so the sender is often stopped in the middle of writing into the receiver's buffer.
#[test]
fn long_messages_fill_just_their_place_while_their_sender_is_stopped_and_continued() {
    let program = Program::rust(|world| {
        let bytes = Vec::from_iter((0..3u32 << 20).map(|index| (index % 251) as u8));
        let places = (0..60).map(|round| (round * 7, round * 4 % 64, (200 << 10) + round * 47_001));
        let mut sender = std::process::id() as i32;
        world.broadcast(&mut sender, 0)?;
        if world.rank() == 0 {
            places.into_iter().try_for_each(|(from, _, len)| world.send(&bytes[from..][..len], 1, 0))?;
            return world.barrier();
        }
        let ended = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !ended.load(Relaxed) {
                    for (signal, micros) in [(Signal::SIGSTOP, 3000), (Signal::SIGCONT, 300)] {
                        kill(Pid::from_raw(sender), signal).unwrap();
                        thread::sleep(Duration::from_micros(micros));
                    }
                }
            });
            let intact = places.into_iter().all(|(from, to, len)| {
                let mut room = vec![255u8; to + len + 64];
                world.receive(&mut room[to..][..len], 0, 0).is_ok()
                    && room == [&[255; 64][..to], &bytes[from..][..len], &[255; 64]].concat()
            });
            ended.store(true, Relaxed);
            assert!(intact);
        });
        world.barrier()
    });
    program.job(2, "auto").run().success();
}

#[test]
fn wildcards_keep_each_senders_order() {
    on_both_transports(3, |world| {
        if world.rank() > 0 {
            return (0..20).try_for_each(|tag| world.send(&vec![tag; tag as usize % 3 * 30_000], 0, tag));
        }
        let mut next = [0; 3];
        for _ in 0..40 {
            let probed = world.probe(ANY_SOURCE, ANY_TAG)?;
            let (values, status) = world.receive_vec::<u32>(probed.source, ANY_TAG)?;
            assert_eq!((status, status.tag), (probed, next[status.source]));
            assert!(values == vec![status.tag; status.tag as usize % 3 * 30_000]);
            next[status.source] += 1;
        }
        assert_eq!(world.try_probe(ANY_SOURCE, ANY_TAG)?, None);
        Ok(())
    });
}

#[test]
fn a_truncated_message_is_an_error_and_spoils_nothing() {
    on_both_transports(2, |world| {
        if world.rank() == 0 {
            [3, LONG, 3].into_iter().try_for_each(|count| world.send(&vec![1u32; count], 1, 5))?;
            world.send(&[0u8; 6], 1, 5)?;
            return world.send_synchronous("fine", 1, 5);
        }
        let mut room = [0u32; 3];
        let error = world.receive(&mut room[..2], 0, 5).unwrap_err();
        assert!(error.to_string().ends_with("from rank 0 with tag 5 has 12 bytes, but the buffer holds 8"), "{error}");
        let long = world.scope(|scope| scope.receive(&mut room[..2], 0, 5).map(drop)).unwrap_err();
        let owned = world.start_receive(0u32, 0, 5)?.wait().unwrap_err();
        let ragged = world.receive_vec::<u32>(0, 5).unwrap_err();
        assert_eq!([error, long, owned, ragged].map(|error| error.kind()), [ErrorKind::Truncated; 4]);
        assert_eq!((room, world.receive_vec(0, 5)?.0), ([1, 1, 0], b"fine".to_vec()));
        Ok(())
    });
}

#[test]
fn parts_of_one_slice_are_exchanged() {
    for size in [1, 2] {
        on_both_transports(size, |world| {
            let other = (world.rank() + 1) % size;
            let mut data = [0, 1, 2, 3, 4, 5].map(|value| 10 * world.rank() + value);
            let (even, odd) = (Selection::strided(0..6, 2)?, Selection::indices(&[5, 3, 1])?);
            world.send_receive_within(&mut data, &even, other, &odd, other, 0)?;
            assert_eq!([data[5], data[3], data[1]], [0, 2, 4].map(|value| 10 * other + value));
            let error = world.send_receive_within(&mut data[..5], &even, other, &odd, other, 0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            Ok(())
        });
    }
}

#[test]
fn any_of_several_operations_can_be_waited_for() {
    on_both_transports(2, |world| {
        if world.rank() == 1 {
            for tag in [1, 0, 3, 2] {
                world.receive(&mut (), 0, 9)?;
                world.send(&tag, 0, tag)?;
            }
            return Ok(());
        }
        let ask = || world.send(&(), 1, 9);
        let mut requests = vec![world.start_receive(9u32, 1, 0)?, world.start_receive(9, 1, 1)?];
        for tag in [1, 0] {
            assert!(!requests[tag].is_done());
            ask()?;
            assert_eq!(Request::wait_any(&requests)?, tag);
            assert_eq!(requests.remove(tag).wait()?.0, tag as u32);
        }
        assert_eq!(Request::wait_any(&requests).unwrap_err().kind(), ErrorKind::InvalidArgument);

        let (mut two, mut three) = (0u32, 0u32);
        world.scope(|scope| {
            let pending = [scope.receive(&mut two, 1, 2)?, scope.receive(&mut three, 1, 3)?];
            ask()?;
            assert_eq!((Pending::wait_any(&pending)?, pending[0].is_done()), (1, false));
            let [_, done] = pending;
            assert_eq!(done.wait()?.tag, 3);
            ask()
        })?;
        assert_eq!((two, three), (2, 3));
        Ok(())
    });
}

#[test]
fn a_dropped_send_still_arrives_and_frees_its_buffer() {
    let data: Arc<[u32]> = vec![7; LONG].into();
    on_both_transports(2, |world| {
        if world.rank() == 0 {
            (0..10).try_for_each(|tag| world.start_send(data.clone(), 1, tag).map(drop))?;
            return world.barrier();
        }
        world.barrier()?;
        for tag in 0..10 {
            assert!(world.receive_vec::<u32>(0, tag)?.0[..] == data[..]);
        }
        Ok(())
    });
    assert_eq!(Arc::strong_count(&data), 1);
}

#[test]
fn a_dropped_receive_is_cancelled_and_a_forgotten_one_keeps_its_buffer() {
    let program = Program::rust(|world| {
        if world.rank() == 1 {
            world.barrier()?;
            return [0, 1].into_iter().try_for_each(|tag| world.send(&[tag as u8 + 1; 1000], 0, tag));
        }
        std::mem::forget(world.start_receive(vec![0u8; 1000], 1, 0)?);
        drop(world.start_receive(vec![0u8; 1000], 1, 1)?);
        // The allocator would hand out the same memory again, had either been freed too early.
        let reused = [vec![9u8; 1000], vec![9; 1000]];
        world.barrier()?;
        assert_eq!(world.receive_vec::<u8>(1, 1)?.0, [2; 1000]);
        assert!(std::hint::black_box(reused).concat() == [9; 2000]);
        Ok(())
    });
    for transport in TRANSPORTS {
        program.job(2, transport).run().success();
    }
}

#[test]
fn a_scope_that_fails_lets_go_of_its_buffers_without_waiting() {
    on_both_transports(2, |world| {
        let (side, mut room, long) = (world.duplicate(), 0, vec![0u32; LONG]);
        if world.rank() == 0 {
            let outcome = side.scope(|scope| scope.receive(&mut room, 1, 0).and_then(|_| side.send(&0, 5, 0)));
            assert!(outcome.is_err() && side.error().is_none(), "a receive can be cancelled");
            let outcome = side.scope(|scope| scope.send(&long, 1, 0).and_then(|_| side.send(&0, 5, 0)));
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidRank);
            assert_eq!(side.error().unwrap().kind(), ErrorKind::Aborted);
        }
        world.barrier()
    });
}

#[test]
fn threads_share_a_communicator() {
    testing::run(2, |world| {
        let (world, other) = (&world, 1 - world.rank());
        std::thread::scope(|threads| {
            for tag in 0..3 {
                threads.spawn(move || {
                    for round in 0..100 {
                        let mut got = (0, 0);
                        world.send_receive(&(tag, round), other, &mut got, other, tag).unwrap();
                        assert_eq!(got, (tag, round));
                    }
                });
            }
        });
        Ok(())
    });
}

#[test]
fn processes_join_by_an_id_that_travels_as_text() {
    let program = Program::rust(|world| {
        let mut text = [0u8; 256];
        if world.rank() == 0 {
            text.copy_from_slice(UniqueId::local()?.to_string().as_bytes());
        }
        world.broadcast(&mut text, 0)?;
        let id: UniqueId = str::from_utf8(&text).unwrap().parse()?;
        assert_eq!(UniqueId::from_bytes(&id.to_bytes())?, id);
        assert_eq!(UniqueId::from_bytes(&[0; 128]).unwrap_err().kind(), ErrorKind::InvalidArgument);
        let reversed = Communicator::join(&id, 2 - world.rank(), 3)?;
        let mut all = [0; 3];
        reversed.allgather(&world.rank(), &mut all)?;
        assert_eq!(all, [2, 1, 0]);
        reversed.finalize()
    });
    for transport in TRANSPORTS {
        program.job(3, transport).run().success();
    }
}
