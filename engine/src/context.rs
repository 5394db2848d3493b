//! What the engine keeps for each communicator.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::Error;
use super::collective::{History, Plans};
use super::state::State;

/// The members of a communicator.
pub(crate) struct Group {
    pub world_ranks: Box<[u32]>,
    inverse: OnceLock<FxHashMap<u32, u32>>,
}

impl Group {
    pub fn new(world_ranks: impl Into<Box<[u32]>>) -> Arc<Self> {
        Arc::new(Self { world_ranks: world_ranks.into(), inverse: OnceLock::new() })
    }

    #[inline]
    pub fn rank_of(&self, world_rank: u32) -> Option<u32> {
        if self.world_ranks.get(world_rank as usize) == Some(&world_rank) {
            return Some(world_rank);
        }
        self.inverse.get_or_init(|| self.world_ranks.iter().copied().zip(0..).collect()).get(&world_rank).copied()
    }
}

/// The id of the communicator of all ranks. Ids are even; the next odd number carries the collectives.
pub(crate) const WORLD: u64 = 0;

/// The id of a new communicator. Its members all compute it from what they know, so they need not talk.
pub(crate) fn derive_id(parts: [u64; 2], world_ranks: &[u32]) -> u64 {
    let stir = |state: u64, word: u64| {
        let mut mixed = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    };
    parts.into_iter().chain(world_ranks.iter().map(|&rank| rank.into())).fold(0, stir) & !1
}

pub(crate) struct Context {
    pub id: u64,
    pub group: Arc<Group>,
    pub rank: u32,
    /// How many communicators were derived from this one.
    pub children: u64,
    pub history: History,
    pub plans: Plans,
    /// Once set, every call fails with it.
    pub error: Option<Error>,
}

impl State {
    /// Registers a communicator and returns its slot.
    pub fn open_context(&mut self, id: u64, group: Arc<Group>, rank: u32) -> usize {
        let error = self.faults.error_for_new(id, &group);
        let context =
            Context { id, group, rank, children: 0, history: History::default(), plans: Plans::default(), error };
        let slot = self.contexts.insert(context);
        self.context_slots.insert(id, slot);
        slot
    }

    /// Forgets a communicator. Its pending operations go on.
    pub fn close_context(&mut self, slot: usize) {
        let context = self.contexts.remove(slot);
        self.context_slots.remove(&context.id);
        if context.error.is_some() {
            self.drop_arrivals(context.id);
        } else {
            self.faults.remember(context.id, context.history);
        }
    }

    /// The communicator to which a frame's `context` belongs.
    pub fn context_of(&self, context: u64) -> Option<&Context> {
        self.context_slots.get(&(context & !1)).map(|&slot| &self.contexts[slot])
    }
}
