//! Reaching a rendezvous service: all candidate addresses at once, and the first that proves the secret wins.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};
use socket2::{Domain, Socket, Type};

use super::wire::{self, Wire};
use crate::control::ToRank;
use crate::coordinator::words;
use crate::error::lacks_descriptors;
use crate::handshake::Handshake;
use crate::service::SERVICE;
use crate::{Error, ErrorKind, Result, Secret, Settings, Timer, dynamic, net, settings};

/// A busy service closes its oldest unproven connections, and ours may be one.
const MOST_REDIALS: u32 = 8;

/// A proven connection to the service, and the secret for the mesh.
pub(super) struct Admission {
    pub wire: Wire,
    pub secret: Secret,
}

struct Attempt {
    address: SocketAddr,
    wire: Wire,
    handshake: Handshake,
    connected: bool,
}

/// Connections that are under way.
pub(super) struct Dialer<'a> {
    secret: &'a Secret,
    rank: u32,
    settings: &'a Settings,
    attempts: Vec<Attempt>,
    /// The latest failure at each address.
    failures: Vec<(SocketAddr, io::Error)>,
}

pub(super) fn by_id(candidates: &[SocketAddr], secret: &Secret, rank: u32, settings: &Settings) -> Result<Admission> {
    let mut dialer = Dialer::new(secret, rank, settings);
    let started = Instant::now();
    let timeout = settings.join_timeout.min(settings::LONGEST) + super::VERDICT_TIME;
    let mut timers = [settings.host_timeout.min(timeout), timeout].map(|limit| Timer::start(started, limit));
    let mut due = candidates.to_vec();
    for _ in 0..=MOST_REDIALS {
        due.iter().try_for_each(|&address| dialer.start(address))?;
        // A host that answers nothing is lost. One that has accepted the connection may be busy or stopped.
        for timer in &mut timers {
            if let Some(admission) = dialer.run(timer)? {
                return Ok(admission);
            }
            dialer.give_up(|attempt| !attempt.connected);
        }
        dialer.give_up(|_| true);
        due = dialer.hung_up();
    }
    let failures = dialer.failures();
    Err(if dialer.failures.iter().all(|(_, error)| net::is_silence(error)) {
        let waited = words::seconds(started.elapsed());
        Error::system(format!("cannot reach the process that made the unique id, after {waited} ({failures})"))
    } else {
        Error::argument(format!(
            "the unique id is stale: all its ranks have joined already, or the process that made it has ended \
             ({failures})"
        ))
    })
}

/// A port answers only while its owner accepts, so a connection that its host has taken waits without limit.
pub(crate) fn to_port(
    candidates: &[SocketAddr],
    secret: &Secret,
    settings: &Settings,
    is_wanted: &dyn Fn() -> bool,
) -> Result<Wire> {
    let mut dialer = Dialer::new(secret, 0, settings);
    let mut due = candidates.to_vec();
    for _ in 0..=MOST_REDIALS {
        due.iter().try_for_each(|&address| dialer.start(address))?;
        let mut silence = Timer::start(Instant::now(), settings.host_timeout);
        while !dialer.attempts.is_empty() {
            if let Some(admission) = dialer.run(&mut Timer::start(Instant::now(), dynamic::CANCEL_CHECK))? {
                return Ok(admission.wire);
            }
            if !is_wanted() {
                return Err(dynamic::given_up());
            }
            let is_overdue = silence.expired(Instant::now());
            dialer.give_up(|attempt| !attempt.connected && is_overdue);
        }
        due = dialer.hung_up();
    }
    Err(Error::argument(format!("the port is closed or out of reach, or its name is wrong ({})", dialer.failures())))
}

impl<'a> Dialer<'a> {
    pub fn new(secret: &'a Secret, rank: u32, settings: &'a Settings) -> Self {
        Dialer { secret, rank, settings, attempts: Vec::new(), failures: Vec::new() }
    }

    /// Begins to connect, unless that is under way.
    pub fn start(&mut self, address: SocketAddr) -> Result<()> {
        if self.attempts.iter().any(|attempt| attempt.address == address) {
            return Ok(());
        }
        match connect(address) {
            Ok(socket) => {
                let handshake = Handshake::dial(self.secret, self.rank, SERVICE);
                self.attempts.push(Attempt { address, wire: Wire::new(socket), handshake, connected: false });
            }
            Err(error) if lacks_descriptors(&error) => return Err(Error::io("cannot open a socket", &error)),
            Err(error) => self.fail(address, error),
        }
        Ok(())
    }

    /// Goes on until one attempt is admitted, all have failed, or the timer has expired.
    pub fn run(&mut self, timer: &mut Timer) -> Result<Option<Admission>> {
        while !self.attempts.is_empty() {
            let Some(ready) = self.next_ready(timer).map_err(|error| Error::io("cannot poll", &error))? else {
                break;
            };
            match self.attempts[ready].advance() {
                Ok(None) => {}
                Ok(Some(salt)) => {
                    let wire = self.attempts.swap_remove(ready).wire;
                    net::watch_for_silence(&wire.outlet, self.settings.host_timeout)
                        .map_err(|error| Error::io("cannot turn on TCP keepalive", &error))?;
                    return Ok(Some(Admission { wire, secret: self.secret.salted(&salt) }));
                }
                Err(error) => {
                    let ours = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>());
                    if let Some(other_version) = ours.filter(|error| error.kind() == ErrorKind::InvalidUsage) {
                        return Err(other_version.clone());
                    }
                    let address = self.attempts.remove(ready).address;
                    self.fail(address, error);
                }
            }
        }
        Ok(None)
    }

    /// What went wrong at each address, in words.
    pub fn failures(&self) -> String {
        let silent = self.attempts.iter().map(|attempt| format!("{}: no answer", attempt.address));
        let failed = self.failures.iter().map(|(address, error)| format!("{address}: {error}"));
        silent.chain(failed).take(4).collect::<Vec<_>>().join("; ")
    }

    /// The addresses at which the other end closed the connection.
    fn hung_up(&self) -> Vec<SocketAddr> {
        let kinds = [io::ErrorKind::UnexpectedEof, io::ErrorKind::ConnectionReset, io::ErrorKind::BrokenPipe];
        self.failures.iter().filter(|(_, error)| kinds.contains(&error.kind())).map(|(at, _)| *at).collect()
    }

    fn next_ready(&self, timer: &mut Timer) -> io::Result<Option<usize>> {
        let interest = |attempt: &Attempt| if attempt.connected { PollFlags::POLLIN } else { PollFlags::POLLOUT };
        let mut sockets: Vec<_> =
            self.attempts.iter().map(|a| PollFd::new(a.wire.outlet.as_fd(), interest(a))).collect();
        wire::wait(&mut sockets, Some(timer))?;
        Ok(sockets.iter().position(|socket| socket.any() != Some(false)))
    }

    fn give_up(&mut self, on: impl Fn(&Attempt) -> bool) {
        let abandoned: Vec<_> = self.attempts.extract_if(.., |attempt| on(attempt)).collect();
        for attempt in abandoned {
            self.fail(attempt.address, io::ErrorKind::TimedOut.into());
        }
    }

    fn fail(&mut self, address: SocketAddr, error: io::Error) {
        match self.failures.iter_mut().find(|(known, _)| *known == address) {
            Some(failure) => failure.1 = error,
            None => self.failures.push((address, error)),
        }
    }
}

impl Attempt {
    /// Does what can be done without waiting, and gives the salt once the service has admitted us.
    fn advance(&mut self) -> io::Result<Option<[u8; 16]>> {
        let outlet = &self.wire.outlet;
        if let Some(error) = outlet.socket().take_error()? {
            return Err(error);
        }
        // A port that nobody listens on may be picked as our own, and TCP then connects the socket to itself.
        if !self.connected && outlet.socket().local_addr()?.as_socket() == Some(self.address) {
            outlet.socket().set_linger(Some(std::time::Duration::ZERO))?;
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        self.connected = true;
        let mut buffer = [0; 64];
        loop {
            outlet.write(&self.handshake.take_output())?;
            let wanted = self.handshake.wants().min(buffer.len());
            if wanted == 0 {
                break;
            }
            let Some(length) = outlet.read(&mut buffer[..wanted])? else { return Ok(None) };
            self.handshake.feed(&buffer[..length]).map_err(io::Error::other)?;
        }
        match outlet.try_receive(&mut self.wire.decoder)? {
            None => Ok(None),
            Some(ToRank::Salt(salt)) => Ok(Some(salt)),
            Some(_) => Err(io::Error::other("the service sent a message out of turn")),
        }
    }
}

fn connect(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(Errno::EINPROGRESS as i32) => Err(error),
        _ => Ok(socket),
    }
}
