//! An event that the program itself brings about, as a request of the engine's.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI32, Ordering};

use ringmesh_engine::{Buffer, Call, Comm, Request, SendMode};

use super::Held;
use crate::comm::label;
use crate::environment::lifecycle::{engine, ensure_running};
use crate::errors::Result;

static CHANNEL: LazyLock<Comm> = LazyLock::new(|| engine().comm_of(&[engine().rank()], label("signals")));
static NEXT_TAG: AtomicI32 = AtomicI32::new(0);

/// A receive from oneself. So a wait for it sleeps, wakes and mixes with other requests like any other.
pub struct Signal {
    receive: Held,
    tag: i32,
    call: Call,
}

impl Signal {
    pub fn new(call: Call) -> Result<Signal> {
        ensure_running()?;
        let tag = NEXT_TAG.fetch_add(1, Ordering::Relaxed) & i32::MAX;
        Ok(Signal { receive: Held(CHANNEL.start_receive(call, &Buffer::EMPTY, Some(0), Some(tag))?), tag, call })
    }

    /// At most once.
    pub fn raise(&self) -> Result<()> {
        CHANNEL.send(self.call, &Buffer::EMPTY, 0, self.tag, SendMode::Standard)?;
        // A send may end before it is delivered, but whoever looks next must find the signal raised.
        engine().wait_any(self.call, &[self.receive.0])?;
        Ok(())
    }

    pub fn blocker(&self) -> Option<Request> {
        self.receive.blocker()
    }
}
