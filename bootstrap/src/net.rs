//! Where to listen, which addresses to publish, and which of a peer's to try.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::time::Duration;

use if_addrs::Interface;
use nix::libc;
use nix::sys::socket::sockopt::{PeerCredentials, SetStruct};
use nix::sys::socket::{getsockopt, setsockopt};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use crate::secret::random_bytes;
use crate::settings::{self, Settings};
use crate::{Error, Result, host_name};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65535;

/// Interfaces that usually lead only to this host's containers and virtual machines.
const BRIDGES: [&str; 8] = ["docker", "br-", "virbr", "veth", "cni", "podman", "lxc", "lxd"];

/// Opens a nonblocking listener, and gives the addresses at which it may be reached: the best first, loopback last.
pub fn listen(settings: &Settings, loopback_only: bool) -> Result<(TcpListener, Vec<SocketAddr>)> {
    let mut addresses = if loopback_only { Vec::new() } else { outward_addresses(settings.interface.as_deref())? };
    let loopback_only = loopback_only || (addresses.is_empty() && settings.interface.is_some());
    let listener = match &settings.ports {
        None => listen_on_first([0], loopback_only)
            .map_err(|error| Error::io(format_args!("cannot listen on a TCP port of {}", host_name()), &error))?,
        Some(range) => {
            // From a random place, so that the ranks of a host do not all try the same ports in turn.
            let skip = usize::from(u16::from_le_bytes(random_bytes())) % range.len().max(1);
            listen_on_first(range.clone().cycle().skip(skip).take(range.len()), loopback_only).map_err(|error| {
                let (first, last, host) = (range.start(), range.end(), host_name());
                Error::io(format_args!("no port of the range {first}-{last} is free on {host}"), &error)
            })?
        }
    };
    let local = listener.local_addr().map_err(|error| Error::io("cannot read a listener's address", &error))?;
    addresses.retain(|address| local.is_ipv6() || address.is_ipv4());
    addresses.push(if loopback_only { local.ip() } else { Ipv4Addr::LOCALHOST.into() });
    Ok((listener, addresses.into_iter().map(|address| SocketAddr::new(address, local.port())).collect()))
}

/// The addresses of a peer that may lead to it: loopback alone on one host, and otherwise those that are not ours too.
pub fn worth_dialing(theirs: &[SocketAddr], same_host: bool) -> Vec<SocketAddr> {
    let (loopback, outward): (Vec<_>, Vec<_>) = theirs.iter().partition(|address| address.ip().is_loopback());
    if same_host {
        return if loopback.is_empty() { outward } else { loopback };
    }
    let ours = if_addrs::get_if_addrs().unwrap_or_default();
    let mut foreign = outward;
    foreign.retain(|address| ours.iter().all(|interface| interface.ip() != address.ip()));
    // With no address of its own, the peer can only be here after all, as in a sandbox that hides /proc.
    let chosen = if foreign.is_empty() { loopback } else { foreign };
    tracing::debug!(
        "{} tries {chosen:?} of a peer's {theirs:?}, because the others would lead back to itself",
        host_name()
    );
    chosen
}

/// Whether the process at the other end of a Unix socket has this process's user.
pub fn same_user(socket: &impl AsFd) -> bool {
    getsockopt(socket, PeerCredentials).is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
}

/// Makes a TCP connection fail once the other host has been silent for `host_timeout`.
///
/// The other kernel answers these probes, so a stopped process is not taken for a lost host, unless its receive
/// buffer fills up. That makes this fit for control connections only.
pub fn watch_for_silence(socket: &impl AsFd, host_timeout: Duration) -> io::Result<()> {
    let socket = SockRef::from(socket);
    let interval = Duration::from_secs((host_timeout.as_secs() / 15).clamp(1, 60));
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(interval).with_interval(interval))?;
    limit_backoff(&*socket, interval);
    // An outage may begin one interval after the last answer, and end one interval before the next probe.
    socket.set_tcp_user_timeout(Some(host_timeout.min(settings::LONGEST) + 2 * interval))
}

/// From Linux 6.15 on.
const TCP_RTO_MAX_MS: i32 = 44;

#[derive(Clone, Copy)]
struct LongestRetransmissionTimeout;

nix::setsockopt_impl!(LongestRetransmissionTimeout, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, i32, SetStruct<i32>);

/// Has TCP retransmit at least this often, where the kernel allows it. Its pauses otherwise double, so that a connection
/// can stay silent for twice as long as an outage lasts.
fn limit_backoff(socket: &impl AsFd, longest_pause: Duration) {
    let milliseconds = longest_pause.as_millis().clamp(1000, 120_000) as i32;
    let _ = setsockopt(socket, LongestRetransmissionTimeout, &milliseconds);
}

/// Whether a connection failed because nothing came back, not because the other end closed it.
pub fn is_silence(error: &io::Error) -> bool {
    use io::ErrorKind::{HostUnreachable, NetworkUnreachable, TimedOut};
    matches!(error.kind(), TimedOut | HostUnreachable | NetworkUnreachable)
}

/// Reads what is there, if anything. The end of the stream is an error.
pub(crate) fn read_some(mut socket: &Socket, buffer: &mut [u8]) -> io::Result<Option<usize>> {
    loop {
        match socket.read(buffer) {
            Ok(0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            Ok(length) => return Ok(Some(length)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            Err(error) => return Err(error),
        }
    }
}

/// Listens on the first of `ports` that is free.
pub(crate) fn listen_on_first(ports: impl IntoIterator<Item = u16>, loopback_only: bool) -> io::Result<TcpListener> {
    let is_taken = |error: &io::Error| matches!(error.kind(), io::ErrorKind::AddrInUse);
    let [preferred, fallback]: [IpAddr; 2] = match loopback_only {
        true => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        false => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
    };
    for port in ports {
        let result = bind(SocketAddr::new(preferred, port)).or_else(|error| match is_taken(&error) {
            true => Err(error),
            false => bind(SocketAddr::new(fallback, port)),
        });
        if !result.as_ref().is_err_and(is_taken) {
            return result;
        }
    }
    Err(io::ErrorKind::AddrInUse.into())
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

fn outward_addresses(wanted: Option<&str>) -> Result<Vec<IpAddr>> {
    let mut interfaces =
        if_addrs::get_if_addrs().map_err(|error| Error::io("cannot list the network interfaces", &error))?;
    if let Some(wanted) = wanted {
        let is_wanted = |interface: &Interface| wanted.split(',').any(|name| name.trim() == interface.name);
        if !interfaces.iter().any(is_wanted) {
            let mut names: Vec<_> = interfaces.iter().map(|interface| interface.name.as_str()).collect();
            names.sort_unstable();
            names.dedup();
            let allowed = format!("an interface of {} that has an address: {}", host_name(), names.join(", "));
            return Err(settings::bad_value(settings::INTERFACE, wanted, &allowed));
        }
        interfaces.retain(is_wanted);
    }
    // An IPv6 link-local address means nothing without the dialer's own interface.
    interfaces.retain(|interface| !(interface.is_loopback() || interface.is_link_local() && interface.ip().is_ipv6()));
    interfaces.sort_by_key(|interface| {
        let is_bridge = BRIDGES.iter().any(|prefix| interface.name.starts_with(prefix));
        (is_bridge, interface.is_link_local(), interface.ip().is_ipv6())
    });
    Ok(interfaces.iter().map(Interface::ip).collect())
}
