//! The service behind a unique id, with ranks as threads.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use ringmesh_bootstrap::{Channel, Down, ErrorKind, RankState, Result, Settings, Ticket, UniqueId, Up};

use crate::support::{Ports, assert_says, bare, enter, join_all, join_as, receive, report, wait};

#[track_caller]
fn assert_all_fail(results: Vec<Result<Channel>>, kind: ErrorKind, phrases: &[&str]) {
    for result in results {
        let error = result.unwrap_err();
        assert_says(&error, phrases);
        assert_eq!(error.kind(), kind);
    }
}

#[test]
fn a_used_id_is_stale() {
    let ports = Ports::reserve(1);
    let id = ports.serve();
    let _channels = join_all(&id, 3);
    assert_all_fail(join_as(&id, &[(1, 3)], &Settings::default()), ErrorKind::InvalidArgument, &["stale"]);
    let _successor = ports.serve();
    assert_all_fail(join_as(&id, &[(1, 3)], &Settings::default()), ErrorKind::InvalidArgument, &["stale", "secret"]);
}

#[test]
fn a_lone_rank_has_no_channel() {
    let settings = Settings::default();
    for ticket in [Ticket::alone(), Ticket::from_id(&UniqueId::serve(true).unwrap(), 0, 1, &settings).unwrap()] {
        let (cards, channel) = enter(ticket, &settings).unwrap();
        assert!(cards.len() == 1 && channel.is_none());
    }
}

#[test]
fn a_place_out_of_range_is_refused() {
    let id = UniqueId::random().unwrap();
    for (place, phrase) in [((2, 2), "from 0 to 1"), ((0, 0), "from 1 to"), ((0, 2), "no rendezvous service")] {
        assert_all_fail(join_as(&id, &[place], &Settings::default()), ErrorKind::InvalidArgument, &[phrase]);
    }
}

#[test]
fn a_rank_given_twice_fails_everyone_even_latecomers() {
    let (id, settings) = (UniqueId::serve(true).unwrap(), Settings::default());
    assert_all_fail(join_as(&id, &[(1, 3), (1, 3)], &settings), ErrorKind::InvalidUsage, &["rank 1 was given twice"]);
    assert_all_fail(join_as(&id, &[(0, 3)], &settings), ErrorKind::InvalidUsage, &["rank 1 was given twice"]);
}

#[test]
fn ranks_that_disagree_on_the_size_all_fail() {
    let results = join_as(&UniqueId::serve(true).unwrap(), &[(0, 2), (1, 3)], &Settings::default());
    assert_all_fail(results, ErrorKind::InvalidUsage, &["disagree", "rank 0 says 2", "rank 1 says 3"]);
}

#[test]
fn ranks_that_never_join_are_named() {
    let id = UniqueId::serve(true).unwrap();
    let ticket = Ticket::from_id(&id, 1, 4, &Settings::default()).unwrap();
    let error =
        enter(ticket, &Settings { join_timeout: Duration::from_millis(50), ..Settings::default() }).unwrap_err();
    assert_says(&error, &["ranks 0, 2 and 3 did not join", "RINGMESH_JOIN_TIMEOUT"]);
}

#[test]
fn strangers_neither_get_in_nor_keep_ranks_out() {
    let ports = Ports::reserve(1);
    let id = ports.serve();
    let garbage = [&b""[..], b"RM", b"RMSH", b"GET / HTTP/1.1\r\n\r\n", &[0xff; 4096]];
    let pester = |bytes| {
        let mut stream = TcpStream::connect(ports.first()).unwrap();
        let _ = stream.write_all(bytes);
        stream
    };
    let _strangers: Vec<_> = garbage.into_iter().cycle().take(250).map(pester).collect();
    assert_eq!(join_all(&id, 4).len(), 4);
}

#[test]
fn survivors_hear_who_finalized_and_who_was_lost() {
    let mut channels = join_all(&UniqueId::serve(true).unwrap(), 3);
    channels.pop().unwrap().finalize(bare(RankState::Finalized)).unwrap();
    assert_eq!(receive(&channels[0]).unwrap(), Down::Finalized { rank: 2 });
    channels.pop();
    let Down::Lost { rank: 1, why } = receive(&channels[0]).unwrap() else { panic!("rank 1 is not lost") };
    assert_says(&why, &["rank 1 on", "without finalizing"]);
}

#[test]
fn an_abort_reaches_the_others() {
    let channels = join_all(&UniqueId::serve(true).unwrap(), 2);
    channels[1].send(&Up::Abort { status: 7, message: "a test of MPI_Abort".to_owned() }).unwrap();
    assert_eq!(receive(&channels[0]).unwrap(), Down::Abort { status: 7 });
}

#[test]
fn a_deadlock_fails_the_calls() {
    let channels = join_all(&UniqueId::serve(true).unwrap(), 2);
    std::thread::scope(|scope| {
        for (rank, channel) in (0..).zip(&channels) {
            scope.spawn(move || {
                loop {
                    channel.send(&report(RankState::Waiting(wait("ecclRecv", &[1 - rank])))).unwrap();
                    match receive(channel).unwrap() {
                        Down::Probe => {}
                        Down::Fail(verdict) => break assert_says(&verdict, &["deadlock", "ecclRecv"]),
                        other => panic!("{other:?}"),
                    }
                }
            });
        }
    });
}
