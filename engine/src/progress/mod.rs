//! Who makes progress, and when: a caller while it waits, and the progress thread while the callers are away.
//!
//! This layer owns the lock, and the ones below through it. It passes each layer's events on to the layer that they
//! concern, spreads failures, and reports long waits to the coordinator.

mod affinity;
mod communicators;
mod control;
mod entry;
mod failure;
mod inline;
mod lock;
pub(crate) mod membarrier;
mod pacing;
mod pass;
mod polling;
mod report;
mod sleepers;
mod thread;
mod trace;
mod waiting;
mod watchdog;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use affinity::Affinity;
pub(crate) use entry::{Entered, IS_EXTRA_CALLER};
use lock::Lock;
pub(crate) use lock::this_thread;
pub(crate) use pass::Look;
pub(crate) use polling::Polled;
use ringmesh_bootstrap::Settings;
use ringmesh_collectives::Algorithm;
use ringmesh_transport::{AddressBook, Mesh, Options};
pub(crate) use thread::ProgressThread;
pub(crate) use watchdog::Awaited;

use crate::agreement::Agreements;
use crate::collective::Collectives;
use crate::membership::Peers;
use crate::message::Messages;
use crate::platform::{Control, Environment, Launch, Pacing, Platform};
use crate::rma::Windows;

/// What the callers and the progress thread share.
pub(crate) struct Shared {
    state: Lock<State>,
    /// Grows each time a caller takes the lock. While it stands still, the callers are away.
    entries: AtomicU64,
    /// Set by the progress thread now and then, so that a caller that never waits long still serves its sockets.
    attention: AtomicBool,
    trace: Option<trace::Trace>,
    /// How often a blocking call polls one link for a short message before it takes the general way.
    pub polls: u32,
    /// Whether it then gives way a few times before it does.
    pub yields_inline: bool,
    pub pacing: Pacing,
    pub book: Arc<AddressBook>,
    pub control: Option<Arc<dyn Control>>,
    pub platform: Arc<dyn Platform>,
    pub launch: Launch,
    pub settings: Settings,
}

/// Everything that one rank's lock protects.
pub(crate) struct State {
    pub messages: Messages,
    pub collectives: Collectives,
    pub windows: Windows,
    pub agreements: Agreements,
    pub watchdog: watchdog::Watchdog,
    pub coordinator: control::Coordinator,
    failures: failure::Failures,
    sleepers: sleepers::Sleepers,
    affinity: Affinity,
    contention: pacing::Contention,
    platform: Arc<dyn Platform>,
    /// When the windows have something to try again.
    retry_at: Option<Instant>,
}

impl Shared {
    pub fn new(environment: Environment, settings: Settings, forced: Option<Algorithm>) -> std::io::Result<Self> {
        let Environment { book, network, control, platform, pacing, launch } = environment;
        let (world, own, oversubscribed) = (book.world(), book.own(), pacing == Pacing::Yield);
        let options = Options { oversubscribed, single_copy: settings.single_copy, huge_pages: settings.huge_pages };
        let state = State {
            messages: Messages::new(Peers::new(book.clone()), Mesh::new(book.clone(), network, options)?),
            collectives: Collectives::new(forced, settings.strict),
            windows: Windows::default(),
            agreements: Agreements::default(),
            watchdog: watchdog::Watchdog::new(&settings),
            coordinator: control::Coordinator::new(control.clone(), launch.by_launcher),
            failures: failure::Failures::default(),
            sleepers: sleepers::Sleepers::default(),
            affinity: match oversubscribed {
                true => Affinity::at(world.local_rank(own), world.host(own).ranks),
                false => Affinity::default(),
            },
            contention: pacing::Contention::default(),
            platform: platform.clone(),
            retry_at: None,
        };
        let trace = (settings.trace && launch.by_launcher).then(trace::Trace::default);
        // A trace must see every wait.
        let polls = if pacing == Pacing::Spin && trace.is_none() { pacing::INLINE_POLLS } else { 0 };
        let yields_inline = oversubscribed && trace.is_none();
        let (state, entries, attention) = (Lock::new(state), 0.into(), false.into());
        Ok(Self {
            state,
            entries,
            attention,
            trace,
            polls,
            yields_inline,
            pacing,
            book,
            control,
            platform,
            launch,
            settings,
        })
    }
}
