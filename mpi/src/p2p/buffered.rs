//! Buffered sends.
//!
//! The attached buffer sets how many bytes may be on their way. The copies themselves are on the heap, where they
//! cannot fragment it, so whatever fits by the standard's arithmetic is accepted.

use std::collections::VecDeque;
use std::sync::Mutex;

use ringmesh_engine::{Buffer, Call, Request, SendMode};

use super::Destination;
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::environment::lifecycle::{engine, ensure_running};
use crate::errors::{Blame, Error, Result, ensure, natural};
use crate::objects::lock;
use crate::request::{self, Activity, Held, Operation};
use crate::scratch::Scratch;
use crate::session;

/// For the communicators that have no buffer of their own.
static PROCESS: Attachment = Attachment::new();

/// A message on its way.
struct Parcel {
    send: Held,
    copy: Scratch,
}

struct Pool {
    address: usize,
    /// `None` for `MPI_BUFFER_AUTOMATIC`.
    size: Option<usize>,
    used: usize,
    parcels: VecDeque<Parcel>,
}

impl Pool {
    /// Drops parcels that have left: the oldest ones, or with `thorough` all.
    fn collect(&mut self, thorough: bool) {
        let has_left = |parcel: &Parcel| parcel.send.blocker().is_none();
        while self.parcels.front().is_some_and(has_left) {
            self.used -= self.parcels.pop_front().map_or(0, |parcel| parcel.copy.len());
        }
        if thorough {
            self.parcels.retain(|parcel| !has_left(parcel));
            self.used = self.parcels.iter().map(|parcel| parcel.copy.len()).sum();
        }
    }

    fn make_room(&mut self, len: usize) -> Result<()> {
        self.collect(false);
        let Some(size) = self.size else { return Ok(()) };
        if self.used + len > size {
            engine().progress();
            self.collect(true);
        }
        ensure(self.used + len <= size, ERR_BUFFER, || {
            format!("the message has {len} bytes, but only {} of the {size} attached are free", size - self.used)
        })
    }
}

impl Drop for Pool {
    /// Parcels are left only if a persistent request sent through a freed communicator. Their copies must stay.
    fn drop(&mut self) {
        self.collect(true);
        std::mem::forget(std::mem::take(&mut self.parcels));
    }
}

/// Ends when the messages that were on their way at its start have left.
struct Flush(Mutex<Vec<Request>>);

impl Operation for Flush {
    fn blocker(&self) -> Option<Request> {
        let mut sends = lock(&self.0);
        while sends.pop_if(|send| engine().is_done(*send)).is_some() {}
        sends.last().copied()
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        status.fill_blank(false);
        Ok(())
    }
}

/// The place for a buffer, in the process, a session or a communicator.
pub struct Attachment(Mutex<Option<Pool>>);

impl Attachment {
    pub const fn new() -> Attachment {
        Attachment(Mutex::new(None))
    }

    fn attach(&self, buffer: Address, size: i64) -> Result<()> {
        let size = (buffer.value() != BUFFER_AUTOMATIC).then(|| natural(size, ERR_ARG, "size")).transpose()?;
        let mut pool = lock(&self.0);
        ensure(pool.is_none(), ERR_BUFFER, || "a buffer is attached already".to_owned())?;
        *pool = Some(Pool { address: buffer.value(), size, used: 0, parcels: VecDeque::new() });
        Ok(())
    }

    fn detach(&self, buffer: Address, size: CountOut, call: Call) -> Result<()> {
        let buffer = buffer.pointer_variable()?;
        loop {
            self.flush(call)?;
            let mut attached = lock(&self.0);
            // Another thread may have sent more meanwhile.
            if attached.as_ref().is_none_or(|pool| pool.parcels.is_empty()) {
                let pool = attached.take();
                buffer.set(pool.as_ref().map_or(0, |pool| pool.address));
                size.set(pool.and_then(|pool| pool.size).unwrap_or(0));
                return Ok(());
            }
        }
    }

    fn start_flush(&self) -> Activity {
        let sends = lock(&self.0).iter().flat_map(|pool| &pool.parcels).map(|parcel| parcel.send.0).collect();
        Activity::other(Flush(Mutex::new(sends)))
    }

    pub fn flush(&self, call: Call) -> Result<()> {
        if lock(&self.0).is_none() {
            return Ok(());
        }
        self.start_flush().wait(call, StatusOut::IGNORED)?;
        lock(&self.0).iter_mut().for_each(|pool| pool.collect(false));
        Ok(())
    }
}

pub(super) fn send(comm: &Communicator, buffer: &Buffer, to: Destination, call: Call) -> Result<()> {
    let session = (comm.session != SESSION_NULL).then(|| session::get(comm.session).ok()).flatten();
    let places = [Some(&comm.send_buffer), session.as_ref().map(|session| &session.send_buffer), Some(&PROCESS)];
    let mut attached = places.into_iter().flatten().map(|place| lock(&place.0)).find(|pool| pool.is_some());
    let pool = attached
        .as_mut()
        .and_then(|pool| pool.as_mut())
        .ok_or_else(|| Error::new(ERR_BUFFER, "no buffer is attached".to_owned()))?;
    pool.make_room(buffer.len())?;
    let copy = Scratch::copy_of(buffer)?;
    // SAFETY: a parcel is dropped only after its send has ended.
    let send = comm.engine.start_send(call, &unsafe { copy.buffer() }, to.rank, to.tag, SendMode::Standard)?;
    pool.used += copy.len();
    pool.parcels.push_back(Parcel { send: Held(send), copy });
    // The program has no request to wait on, which is what would push the message out.
    engine().progress();
    Ok(())
}

pub fn buffer_attach(buffer: Address, size: i64) -> Result<()> {
    PROCESS.attach(buffer, size)
}

pub fn buffer_detach(buffer: Address, size: CountOut, call: Call) -> Result<()> {
    PROCESS.detach(buffer, size, call)
}

pub fn buffer_flush(call: Call) -> Result<()> {
    PROCESS.flush(call)
}

pub fn buffer_iflush(request: Out<RequestHandle>) -> Result<()> {
    ensure_running()?;
    request::hand_out(PROCESS.start_flush(), Blame::Nothing, request)
}

pub fn comm_attach_buffer(comm: CommHandle, buffer: Address, size: i64) -> Result<()> {
    comm::get(comm)?.send_buffer.attach(buffer, size)
}

pub fn comm_detach_buffer(comm: CommHandle, buffer: Address, size: CountOut, call: Call) -> Result<()> {
    comm::get(comm)?.send_buffer.detach(buffer, size, call)
}

pub fn comm_flush_buffer(comm: CommHandle, call: Call) -> Result<()> {
    comm::get(comm)?.send_buffer.flush(call)
}

pub fn comm_iflush_buffer(comm: CommHandle, request: Out<RequestHandle>) -> Result<()> {
    let comm = comm::get(comm)?;
    request::hand_out(comm.send_buffer.start_flush(), comm.origin(), request)
}

pub fn session_attach_buffer(session: SessionHandle, buffer: Address, size: i64) -> Result<()> {
    session::get(session)?.send_buffer.attach(buffer, size)
}

pub fn session_detach_buffer(session: SessionHandle, buffer: Address, size: CountOut, call: Call) -> Result<()> {
    session::get(session)?.send_buffer.detach(buffer, size, call)
}

pub fn session_flush_buffer(session: SessionHandle, call: Call) -> Result<()> {
    session::get(session)?.send_buffer.flush(call)
}

pub fn session_iflush_buffer(session: SessionHandle, request: Out<RequestHandle>) -> Result<()> {
    request::hand_out(session::get(session)?.send_buffer.start_flush(), Blame::Session(session), request)
}
