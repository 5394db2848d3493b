//! Everything that one rank's lock protects. The folders beside this file add the methods.

use std::sync::Arc;

use ringmesh_bootstrap::Card;
use ringmesh_collectives::Algorithm;
use ringmesh_transport::Mesh;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::collective::Executor;
use super::context::Context;
use super::drive::{Home, Sleepers};
use super::fault::Faults;
use super::message::{Arrivals, Limits, Peer, Posted};
use super::operations::Operations;
use super::window::Windows;

pub(crate) struct State {
    pub rank: u32,
    pub cards: Arc<[Card]>,
    pub mesh: Mesh,
    pub peers: Vec<Peer>,
    pub limits: Limits,

    pub operations: Operations,
    /// How many operations are not done.
    pub pending: usize,
    pub posted: Posted,
    pub arrivals: Arrivals,
    /// The peers from which some operation needs frames, and perhaps some from which none does any more.
    pub expected: Vec<u32>,
    /// While above 0, a frame from anyone may be urgent: a receive from any source is pending, or a window is served.
    pub wildcards: usize,
    /// The peers for which frames are queued.
    pub backlog: Vec<u32>,

    pub contexts: Slab<Context>,
    pub context_slots: FxHashMap<u64, usize>,
    /// How many communicators were made from each list of ranks and label.
    pub labels: FxHashMap<u64, u64>,
    pub executor: Executor,
    pub windows: Windows,

    /// Grows whenever a caller enters, a frame is dealt with or an operation ends.
    pub changes: u64,
    /// Grows whenever an operation ends.
    pub finished: u64,
    /// Whose message completed the latest receive, for traces.
    pub last_sender: Option<u32>,
    /// Grows with each pass over the links.
    pub passes: u64,
    pub sleepers: Sleepers,
    pub home: Home,
    pub faults: Faults,
}

impl State {
    pub fn new(rank: u32, cards: Arc<[Card]>, mesh: Mesh, forced: Option<Algorithm>, faults: Faults) -> Self {
        let limits = Limits::for_job_of(cards.len());
        Self {
            rank,
            peers: cards.iter().map(|_| Peer::new(limits.credit)).collect(),
            cards,
            mesh,
            limits,
            operations: Operations::default(),
            pending: 0,
            posted: Posted::default(),
            arrivals: Arrivals::default(),
            expected: Vec::with_capacity(32),
            wildcards: 0,
            backlog: Vec::with_capacity(32),
            contexts: Slab::new(),
            context_slots: FxHashMap::default(),
            labels: FxHashMap::default(),
            executor: Executor::new(forced),
            windows: Windows::default(),
            changes: 0,
            finished: 0,
            last_sender: None,
            passes: 0,
            sleepers: Sleepers::default(),
            home: Home::default(),
            faults,
        }
    }

    /// A number that changes whenever anything happens.
    #[inline]
    pub fn activity(&self) -> u64 {
        self.changes + self.mesh.moved()
    }
}
