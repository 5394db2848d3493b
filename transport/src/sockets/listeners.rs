//! The sockets on which a rank can be dialed.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::SocketAddr;

use ringmesh_bootstrap::{Card, Result, Settings, net};
use socket2::{Domain, SockAddr, Socket, Type};

/// A rank's listening sockets, opened before it joins so that its card can name them.
#[derive(Default)]
pub struct Listeners {
    pub(super) sockets: Vec<Listener>,
    /// Whether another host could reach one of them.
    pub(super) outward: bool,
}

pub(super) struct Listener {
    pub socket: Socket,
    pub local: bool,
}

impl Listeners {
    /// Listens, and writes the addresses on `card`. Without a local socket, peers on this host use TCP too.
    pub fn open(settings: &Settings, loopback_only: bool, card: &mut Card) -> Result<Self> {
        let mut listeners = Self::for_later(settings, card);
        listeners.add_local(card);
        card.addresses = listeners.add_tcp(settings, loopback_only)?;
        Ok(listeners)
    }

    /// For a rank that has no peer yet. It opens nothing, but `card` offers shared memory to the peers that may come.
    pub fn for_later(settings: &Settings, card: &mut Card) -> Self {
        let name = || format!("ringmesh-rank-{}-{:016x}", card.pid, RandomState::new().hash_one(()));
        card.local_socket = (!settings.tcp_only).then(name);
        Self::default()
    }

    /// Opens the local socket that `card` names, or strikes it out.
    pub(super) fn add_local(&mut self, card: &mut Card) {
        match card.local_socket.as_deref().map(listen_locally) {
            None => {}
            Some(Ok(socket)) => self.sockets.push(Listener { socket, local: true }),
            Some(Err(error)) => {
                tracing::debug!("cannot open a Unix socket, so all links will be TCP: {error}");
                card.local_socket = None;
            }
        }
    }

    pub(super) fn add_tcp(&mut self, settings: &Settings, loopback_only: bool) -> Result<Vec<SocketAddr>> {
        let (socket, addresses) = net::listen(settings, loopback_only)?;
        let why = match settings.interface {
            _ if loopback_only => "all ranks are on this host",
            Some(_) => "RINGMESH_INTERFACE names their interfaces, and peers try them all at once",
            None => "these are all of the host's, and peers try them all at once",
        };
        tracing::debug!("process {} listens at {addresses:?}: {why}", std::process::id());
        self.sockets.push(Listener { socket: socket.into(), local: false });
        self.outward |= !loopback_only;
        Ok(addresses)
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
