//! The rendezvous service: a thread that admits the ranks of one job, coordinates them, and ends with them.

mod admission;
mod connection;

pub(crate) mod server;

use std::net::TcpListener;

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::{Error, Result, Secret, Settings};

/// The service's identity in handshakes.
pub(crate) const SERVICE: u32 = u32::MAX;

/// The name of the thread behind a unique id.
pub const SERVICE_THREAD: &str = "ringmesh-meet";

const STACK_BYTES: usize = 512 << 10;

pub(crate) fn spawn(listener: TcpListener, secret: Secret, settings: &Settings) -> Result<()> {
    let failed = |error| Error::io("cannot start the rendezvous service", &error);
    let bound = server::Listener::new(listener).map_err(failed)?;
    let join_timeout = settings.join_timeout;
    // The thread inherits a full mask, so that the program's signals never land on it.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    let thread = std::thread::Builder::new()
        .name(SERVICE_THREAD.to_owned())
        .stack_size(STACK_BYTES)
        .spawn(move || admission::Service::new(server::Server::new(bound, secret), join_timeout).run());
    if let Ok(mask) = mask {
        let _ = mask.thread_set_mask();
    }
    thread.map(drop).map_err(failed)
}
