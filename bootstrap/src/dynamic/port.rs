//! Ports, at which two groups exchange their introductions. A port has a secret of its own, which its name carries.
//!
//! The calls block, and ask `is_wanted` now and then whether to go on. Clients wait in the listener's backlog while
//! nobody accepts, so an open port needs no thread.

use std::collections::VecDeque;
use std::io;
use std::time::Instant;

use super::port_name::PortName;
use super::{Answer, Ask, CANCEL_CHECK, Introduction, given_up};
use crate::control::{Down, FromRank, ToRank, Up};
use crate::join::{Wire, dial};
use crate::service::server::{ConnectionId, Listener, Server, ServerEvent};
use crate::{Error, Result, Secret, Settings, host, net};

/// An open port. Dropping it turns away the clients that wait.
pub struct Port {
    name: String,
    server: Server,
    /// The clients that have introduced themselves, the earliest first.
    waiting: VecDeque<(ConnectionId, Introduction)>,
}

impl Port {
    /// Listens on the interfaces and in the range of ports that `settings` allow.
    pub fn open(settings: &Settings) -> Result<Port> {
        let (listener, addresses) = net::listen(settings, false)?;
        let listener = Listener::new(listener).map_err(|error| Error::io("cannot open a port", &error))?;
        let name = PortName { secret: Secret::random(), host_key: host::host_key(), addresses };
        Ok(Port { name: name.format(), server: Server::new(listener, name.secret), waiting: VecDeque::new() })
    }

    /// All that a client needs. It is a password.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives `ours` to the next client, and returns its introduction. A client that gives up meanwhile is passed over.
    pub fn accept(&mut self, ours: &Introduction, is_wanted: &dyn Fn() -> bool) -> Result<Introduction> {
        let mut answered = None;
        while is_wanted() {
            if let (None, Some(&(client, _))) = (answered, self.waiting.front()) {
                self.server.send([client], &ToRank::Down(Down::Answer(0, Answer::Group(ours.clone()))));
                answered = Some(client);
            }
            let failed = |error| Error::io("cannot accept at the port", &error);
            let mut confirmed = None;
            for event in self.server.wait(Some(Instant::now() + CANCEL_CHECK)).map_err(failed)? {
                match event {
                    ServerEvent::Message(client, _, FromRank::Up(Up::Ask(_, Ask::Connect(theirs)))) => {
                        self.waiting.push_back((client, theirs));
                    }
                    ServerEvent::Message(client, _, FromRank::Up(Up::Ask(_, Ask::Confirm))) => {
                        confirmed = answered.take_if(|id| *id == client).and_then(|_| self.waiting.pop_front());
                    }
                    ServerEvent::Message(client, ..) | ServerEvent::Closed(client, ..) => {
                        self.server.close(client);
                        self.waiting.retain(|(id, _)| *id != client);
                        answered.take_if(|id| *id == client);
                    }
                    ServerEvent::Exhausted(error) => return Err(failed(error)),
                }
            }
            if let Some((client, theirs)) = confirmed {
                self.server.close(client);
                return Ok(theirs);
            }
        }
        // It has the introduction of a group that is no longer waiting for it.
        if let Some((client, _)) = answered.and_then(|_| self.waiting.pop_front()) {
            self.server.close(client);
        }
        Err(given_up())
    }
}

/// Gives `ours` to the port with this name, and returns the introduction of the group that accepts.
pub fn connect(
    name: &str,
    ours: &Introduction,
    settings: &Settings,
    is_wanted: &dyn Fn() -> bool,
) -> Result<Introduction> {
    let PortName { secret, host_key, addresses } = PortName::parse(name)?;
    let candidates = net::worth_dialing(&addresses, host_key == host::host_key());
    let mut wire = dial::to_port(&candidates, &secret, settings, is_wanted)?;
    let closed = |error| Error::io("the port was closed before it accepted this connection", &error);
    let Answer::Group(theirs) = ask(&mut wire, Ask::Connect(ours.clone()), is_wanted).map_err(closed)? else {
        return Err(Error::system("the port sent something else than its group"));
    };
    wire.send(&FromRank::Up(Up::Ask(0, Ask::Confirm))).map_err(closed)?;
    Ok(theirs)
}

/// One request and its answer, on a connection that carries nothing else.
pub(super) fn ask(wire: &mut Wire, request: Ask, is_wanted: &dyn Fn() -> bool) -> io::Result<Answer> {
    wire.send(&FromRank::Up(Up::Ask(0, request)))?;
    while is_wanted() {
        match wire.receive(Some(CANCEL_CHECK))? {
            Some(ToRank::Down(Down::Answer(_, answer))) => return Ok(answer),
            Some(_) => return Err(io::Error::other("a message came out of turn")),
            None => {}
        }
    }
    Err(io::Error::other(given_up()))
}
