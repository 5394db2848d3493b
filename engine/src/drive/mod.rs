//! Who drives the engine, and when: the caller while it waits, and a helper thread while the caller is away.

mod helper;
mod home;
mod lock;
mod progress;
mod sleepers;
mod trace;
mod waiting;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

pub(crate) use helper::{HELPER_THREAD, Helper, spawn_unsignalled};
pub(crate) use home::{Home, current_core};
pub(crate) use lock::Lock;
pub(crate) use progress::Look;
use ringmesh_bootstrap::{Card, Channel};
pub(crate) use sleepers::Sleepers;
pub(crate) use trace::Trace;
pub(crate) use waiting::Entered;

use super::message::Linger;
use super::state::State;

/// What the callers and the helper thread share.
pub(crate) struct Shared {
    pub state: Lock<State>,
    /// Grows each time a caller takes the lock. While it stands still, the callers are away.
    pub entries: AtomicU64,
    /// Set by the helper now and then, so that a caller that never waits long still serves its sockets.
    pub attention: AtomicBool,
    /// Whether this host has more ranks than cores, so that spinning would only hold up the rank that is awaited.
    pub crowded: bool,
    pub linger: Linger,
    pub rank: u32,
    pub cards: Arc<[Card]>,
    pub channel: Option<Arc<Channel>>,
    pub trace: Option<Trace>,
    pub launched: bool,
    pub program_index: u32,
}
