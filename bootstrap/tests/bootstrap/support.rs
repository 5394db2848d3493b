use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use proptest::test_runner::{Config, RngSeed};
use ringmesh_bootstrap::{Card, Channel, Down, RankState, Report, Result, Settings, Ticket, UniqueId, Up, Wait};
use socket2::{Domain, Socket, Type};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub fn assert_says(text: &impl ToString, phrases: &[&str]) {
    let text = text.to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is missing from:\n{text}");
    }
}

pub fn bare(state: RankState) -> Report {
    Report { state, traffic: Vec::new(), collectives: Vec::new() }
}

pub fn report(state: RankState) -> Up {
    Up::Report(bare(state))
}

pub fn wait(call: &str, needs: &[u32]) -> Wait {
    Wait { call: call.to_owned(), needs: needs.to_vec(), certain: true, ..Wait::default() }
}

pub fn enter(ticket: Ticket, settings: &Settings) -> Result<(Vec<Card>, Option<Channel>)> {
    let card = Card { local_socket: Some(format!("card of {}", ticket.rank)), ..Card::here(&ticket) };
    let (directory, channel) = ticket.enter(card, settings)?;
    Ok(((0..directory.size()).filter_map(|rank| directory.card(rank).cloned()).collect(), channel))
}

/// Joins with each (rank, size) on a thread of its own.
pub fn join_as(id: &UniqueId, places: &[(u32, u32)], settings: &Settings) -> Vec<Result<Channel>> {
    let join = |(rank, size)| {
        let (cards, channel) = enter(Ticket::from_id(id, rank, size, settings)?, settings)?;
        assert!(cards.iter().map(|card| card.local_socket.clone()).eq((0..size).map(|r| Some(format!("card of {r}")))));
        Ok(channel.unwrap())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = places.iter().map(|&place| scope.spawn(move || join(place))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn join_all(id: &UniqueId, size: u32) -> Vec<Channel> {
    let places: Vec<_> = (0..size).map(|rank| (rank, size)).collect();
    join_as(id, &places, &Settings::default()).into_iter().map(Result::unwrap).collect()
}

pub fn receive(channel: &Channel) -> std::io::Result<Down> {
    assert!(poll(&mut [PollFd::new(channel.as_fd(), PollFlags::POLLIN)], 60_000u16).unwrap() > 0, "nothing came");
    channel.try_receive()?.map_or_else(|| receive(channel), Ok)
}

/// Consecutive loopback ports that are bound but not listening: the product can listen on them, and the kernel gives
/// them to nobody else.
pub struct Ports {
    pub range: RangeInclusive<u16>,
    pub sockets: Vec<Socket>,
}

impl Ports {
    pub fn reserve(count: u16) -> Ports {
        let bind = |port| {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).ok()?;
            socket.set_reuse_address(true).unwrap();
            Some(socket)
        };
        let attempt = || {
            let anchor = bind(0)?;
            let first = anchor.local_addr().ok()?.as_socket()?.port();
            let range = first..=first.checked_add(count - 1)?;
            let sockets =
                std::iter::once(Some(anchor)).chain(range.clone().skip(1).map(bind)).collect::<Option<_>>()?;
            Some(Ports { range, sockets })
        };
        (0..10_000).find_map(|_| attempt()).expect("no free run of ports")
    }

    pub fn first(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, *self.range.start()).into()
    }

    pub fn settings(&self) -> Settings {
        Settings { ports: Some(self.range.clone()), ..Settings::default() }
    }

    pub fn serve(&self) -> UniqueId {
        UniqueId::serve_with(&self.settings(), true).unwrap()
    }
}
