//! Runs that wait for slots. No frame tells of a post, so each pass looks at them.

use ringmesh_transport::SlotId;

use super::Collectives;
use super::begin::Missing;
use super::program::Act;
use super::run::Run;
use super::slots::HostSlots;
use crate::message::Messages;

impl Run {
    /// The slot that its next step waits for.
    fn awaited_slot(&self) -> Option<(&HostSlots, SlotId)> {
        let (slots, call) = self.slots.as_ref().filter(|_| self.fetch.is_some())?;
        let Act::Receive { from, fetch, .. } = self.planned.instructions.get(self.next as usize)?.act else {
            return None;
        };
        Some((slots, slots.id((call.number, self.tag), Some(from), fetch?.slot)))
    }

    fn can_fetch(&self) -> bool {
        self.awaited_slot().is_some_and(|(slots, id)| slots.memory.is_posted(id))
    }
}

impl Collectives {
    #[inline(always)]
    pub(super) fn note_fetching(&mut self, index: usize) {
        if self.runs[index].fetch.is_some() && !self.fetching.contains(&(index as u32)) {
            self.fetching.push(index as u32);
        }
    }

    /// Whether a slot has been filled that a run waits for.
    #[inline(always)]
    pub fn has_new_post(&self) -> bool {
        !self.fetching.is_empty() && self.fetching.iter().any(|&index| self.runs[index as usize].can_fetch())
    }

    /// Marks those runs as ready.
    #[inline(always)]
    pub(super) fn poll_slots(&mut self) {
        for place in (0..self.fetching.len()).rev() {
            let index = self.fetching[place] as usize;
            if self.runs[index].can_fetch() {
                self.mark_ready(index);
            } else if self.runs[index].fetch.is_some() {
                continue;
            }
            self.fetching.swap_remove(place);
        }
    }

    /// Whether the post that a paused call lacks has come.
    #[inline(always)]
    pub fn is_posted(&self, Missing { post, .. }: &Missing) -> Option<bool> {
        post.map(|(call, id)| self.slots.slots(call).memory.is_posted(id))
    }

    /// Has the posts that runs wait for wake this rank. A pass must follow before it sleeps.
    pub fn ask_to_be_woken(&self, messages: &mut Messages) {
        let awaited = self.fetching.iter().filter_map(|&index| self.runs[index as usize].awaited_slot());
        awaited.for_each(|(slots, id)| slots.ask_to_be_woken(id, messages));
    }
}
