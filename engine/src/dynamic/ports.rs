//! Meetings at a port, or over a socket of the program's.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ringmesh_bootstrap::dynamic::{self as bootstrap, Answer, Introduction};

use super::{Meeting, is_on_one_host, lock, wait_for_blocking};
use crate::caller::Caller;
use crate::inter::Intercomm;
use crate::{Engine, Error, ErrorKind, Result};

/// An open port. Dropping it turns away the clients that wait there, and fails a call that accepts at it.
pub struct Port {
    name: String,
    listener: Arc<Listener>,
}

struct Listener {
    port: Mutex<bootstrap::Port>,
    is_closed: AtomicBool,
}

impl Port {
    /// Opens one, which any host can reach.
    pub fn open(engine: &Engine) -> Result<Self> {
        let port = bootstrap::Port::open(engine.settings())?;
        Ok(Self {
            name: port.name().into(),
            listener: Arc::new(Listener { port: port.into(), is_closed: false.into() }),
        })
    }

    /// All that a client needs. It is a password.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Makes the calls that accept at it fail, now and from now on.
    pub fn close(&self) {
        self.listener.is_closed.store(true, Relaxed);
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.close();
    }
}

type Wanted<'a> = &'a dyn Fn() -> bool;

/// Waits for the other group's introduction, for at most `timeout`.
fn wait_for_group(
    caller: Caller,
    timeout: Option<Duration>,
    exchange: impl FnOnce(Wanted) -> Result<Introduction> + Send + 'static,
) -> Result<Introduction> {
    let began = Instant::now();
    let expired = move || timeout.filter(|&timeout| began.elapsed() >= timeout);
    let outcome = wait_for_blocking(caller, move |is_wanted| exchange(&|| is_wanted() && expired().is_none()));
    outcome.map_err(|error| match expired() {
        Some(timeout) => Error::new(ErrorKind::TimedOut, format!("nobody came within {} s", timeout.as_secs_f64())),
        None => error,
    })
}

/// Waits for a group that connects to a port. A collective, in which `port` is called at the root alone. It gives the
/// port and how long to wait.
pub fn accept(
    caller: Caller,
    root: u32,
    port: impl Fn() -> Result<(Arc<Port>, Option<Duration>)>,
) -> Result<Intercomm> {
    Meeting::new(caller, root, true).hold(|ours, _| {
        let (port, timeout) = port()?;
        let listener = port.listener.clone();
        let accept = move |is_wanted: Wanted| {
            let is_open = || !listener.is_closed.load(Relaxed);
            match lock(&listener.port).accept(&ours, &|| is_open() && is_wanted()) {
                Err(_) if !is_open() => Err(Error::new(ErrorKind::InvalidUsage, "the port was closed")),
                outcome => Ok(outcome?),
            }
        };
        wait_for_group(caller, timeout, accept).map(Answer::Group)
    })
}

/// The other side of [`accept`]. `port` gives the port's name.
pub fn connect(caller: Caller, root: u32, port: impl Fn() -> Result<(String, Option<Duration>)>) -> Result<Intercomm> {
    Meeting::new(caller, root, true).hold(|ours, _| {
        let ((name, timeout), settings) = (port()?, caller.comm.engine().settings().clone());
        let connect = move |is_wanted: Wanted| Ok(bootstrap::connect(&name, &ours, &settings, is_wanted)?);
        wait_for_group(caller, timeout, connect).map(Answer::Group)
    })
}

/// Meets the process at the other end of a connected socket, which does the same. `caller` is on this rank alone.
pub fn join(caller: Caller, socket: BorrowedFd) -> Result<Intercomm> {
    Meeting::new(caller, 0, false).hold(|ours, outward| {
        let unusable = |error| Error::new(ErrorKind::InvalidArgument, format!("cannot use the socket: {error}"));
        let (socket, sent) = (socket.try_clone_to_owned().map_err(unusable)?, ours.clone());
        let exchange = move |is_wanted: Wanted| Ok(bootstrap::exchange_over(socket, &sent, is_wanted)?);
        let theirs = wait_for_group(caller, None, exchange)?;
        Ok(if outward || is_on_one_host([&ours, &theirs]) { Answer::Group(theirs) } else { Answer::NeedsNetwork })
    })
}
