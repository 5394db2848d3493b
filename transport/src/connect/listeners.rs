//! The sockets on which a rank can be dialed.

use std::hash::{BuildHasher, RandomState};
use std::io;

use ringmesh_bootstrap::{Card, Error, Settings, net};
use socket2::{Domain, SockAddr, Socket, Type};

/// A rank's listening sockets, opened before it joins so that its card can name them.
#[derive(Default)]
pub struct Listeners {
    pub(super) tcp: Option<Socket>,
    pub(super) local: Option<Socket>,
}

impl Listeners {
    /// Listens, and writes the addresses on `card`. Without a local socket, peers on this host use TCP too.
    pub fn open(settings: &Settings, loopback_only: bool, card: &mut Card) -> Result<Self, Error> {
        let (tcp, addresses) = net::listen(settings, loopback_only)?;
        let name = format!("ringmesh-rank-{}-{:016x}", card.pid, RandomState::new().hash_one(()));
        let local = if settings.tcp_only { None } else { listen_locally(&name).ok() };
        card.addresses = addresses;
        card.local_socket = local.is_some().then_some(name);
        Ok(Self { tcp: Some(tcp.into()), local })
    }
}

pub(super) fn abstract_address(name: &str) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0{name}"))
}

fn listen_locally(name: &str) -> io::Result<Socket> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    socket.bind(&abstract_address(name)?)?;
    socket.listen(i32::MAX)?;
    Ok(socket)
}
