//! Collectives: checks a call, finds its plan, and runs that as messages or through `slots`.
//!
//! Blocking, nonblocking, persistent and grouped calls of every face take the same way. `checked` brings the arguments
//! into one form, `begin` does the `steps` that need not wait, and a `Run` goes on with the rest.

mod arguments;
mod begin;
mod checked;
mod executor;
mod fetching;
mod history;
mod mismatch;
mod plans;
mod program;
mod relay;
mod run;
mod signature;
mod slots;
mod steps;
mod user_op;

use std::collections::VecDeque;

pub use arguments::Collective;
pub(crate) use begin::{Begun, Cursor, Missing, Need, Pause, Site};
pub(crate) use checked::Checked;
pub(crate) use mismatch::Mismatch;
pub use relay::Pattern;
use ringmesh_collectives::Algorithm;
pub(crate) use run::Urgency;
pub(crate) use slots::WINDOW as SLOT_WINDOW;
pub(crate) use user_op::UserWork;

use crate::Reducer;

/// The collective layer of one rank.
#[derive(Default)]
pub(crate) struct Collectives {
    /// The disagreements that have yet to be acted on.
    pub mismatches: Vec<Mismatch>,
    /// Dropping a user's operation may run the user's code, so that is left to whoever releases the engine's lock.
    pub to_drop: Vec<Reducer>,

    plans: plans::Plans,
    histories: history::Histories,
    slots: slots::SlotTables,
    /// Ended runs are reused, so that a warm call allocates nothing.
    runs: Vec<run::Run>,
    idle: Vec<u32>,
    /// The runs of which a step has ended.
    ready: VecDeque<u32>,
    /// The runs that wait for a slot to be filled, and perhaps some that no longer do.
    fetching: Vec<u32>,
    /// The runs that have a step for a user's operation to do.
    awaiting_user: VecDeque<u32>,
    /// How many steps have been given a name for the bytes that they send.
    named_steps: u64,
    /// Whether every mismatch is fatal.
    strict: bool,
    /// The kinds of difference that have had their warning.
    tolerated: Vec<&'static str>,
}

impl Collectives {
    /// `forced` is the family of plans to use wherever it has one.
    pub fn new(forced: Option<Algorithm>, strict: bool) -> Self {
        Self { plans: plans::Plans::new(forced), named_steps: 1, strict, ..Self::default() }
    }
}
