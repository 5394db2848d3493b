//! Asks whether a silent neighbour's host can be reached, on a connection of its own.
//!
//! TCP doubles its pauses between retransmissions, so the remote shell's connection can stay silent for twice as long as
//! an outage has lasted. Any answer to a new connection, a refusal too, shows that the outage is over.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// sshd sets it to the address and port of the client, and then those of the server.
pub(crate) const SSH_CONNECTION: &str = "SSH_CONNECTION";
/// The port of the discard service, which is usually closed.
const PORT: u16 = 9;

/// For an agent that ssh has started: the address of its parent's host, and that of its own.
pub(crate) fn ssh_addresses() -> Option<[IpAddr; 2]> {
    let text = std::env::var(SSH_CONNECTION).ok()?;
    let mut addresses = text.split(' ').step_by(2).map(|word| word.parse().ok());
    Some([addresses.next()??, addresses.next()??])
}

pub(super) struct HostProbe {
    address: SocketAddr,
    socket: Option<Socket>,
}

impl HostProbe {
    pub(super) fn new(host: IpAddr) -> Self {
        Self { address: SocketAddr::new(host, PORT), socket: None }
    }

    /// Whether the host has answered since the first call after [`Self::stop`]. It never blocks.
    pub(super) fn has_answered(&mut self) -> bool {
        let open = || Socket::new(Domain::for_address(self.address), Type::STREAM.nonblocking(), None).ok();
        let Some(socket) = self.socket.take().or_else(open) else { return false };
        // Asked again, it tells how the first attempt stands.
        let Err(error) = socket.connect(&self.address.into()) else { return true };
        if matches!(error.raw_os_error(), Some(nix::libc::EINPROGRESS | nix::libc::EALREADY)) {
            self.socket = Some(socket);
        }
        error.kind() == ErrorKind::ConnectionRefused
    }

    pub(super) fn stop(&mut self) {
        self.socket = None;
    }
}
