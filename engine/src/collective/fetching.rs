//! Runs that wait for slots. No frame tells of a post, so each pass looks at them.

use ringmesh_transport::{Header, SlotId};

use super::Collectives;
use super::begin::Missing;
use super::program::Act;
use super::run::Run;
use super::slots::{HostSlots, SlotCall};
use crate::message::{Key, Messages};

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
    pub(super) fn note_fetching(&mut self, slot: usize) {
        if self.runs[slot].fetch.is_some() && !self.fetching.contains(&(slot as u32)) {
            self.fetching.push(slot as u32);
        }
    }

    /// Whether a slot has been filled that a run waits for.
    #[inline(always)]
    pub fn has_new_post(&self) -> bool {
        !self.fetching.is_empty() && self.fetching.iter().any(|&slot| self.runs[slot as usize].can_fetch())
    }

    /// Marks those runs as ready.
    #[inline(always)]
    pub(super) fn poll_slots(&mut self) {
        for index in (0..self.fetching.len()).rev() {
            let slot = self.fetching[index] as usize;
            if self.runs[slot].can_fetch() {
                self.mark_ready(slot);
            } else if self.runs[slot].fetch.is_some() {
                continue;
            }
            self.fetching.swap_remove(index);
        }
    }

    /// Whether the post that a paused call lacks has come.
    #[inline(always)]
    pub fn is_posted(&self, Missing { post, .. }: &Missing) -> Option<bool> {
        post.map(|(call, id)| self.slots.slots(call).memory.is_posted(id))
    }

    /// Has the posts that runs wait for wake this rank. A pass must follow before it sleeps.
    pub fn ask_to_be_woken(&self, messages: &mut Messages) {
        let awaited = self.fetching.iter().filter_map(|&slot| self.runs[slot as usize].awaited_slot());
        awaited.for_each(|(slots, id)| slots.ask_to_be_woken(id, messages));
    }

    /// Whether the communicator in that slot of the table has slots.
    pub fn has_slots(&self, communicator: usize) -> bool {
        self.histories.open[communicator].slots.table.is_some()
    }

    /// Acts on a frame of [`kind::SLOTS`](crate::message::kind::SLOTS).
    pub fn handle_slots_frame(&mut self, from: u32, header: &Header, messages: &mut Messages) {
        self.slots.handle(from, header, &mut self.histories.open, messages);
    }

    /// Notes the end of a call that used slots, and starts the runs that it has held back.
    #[inline(always)]
    pub(super) fn end_slot_call(&mut self, call: SlotCall, context: u64) {
        let mut released = Vec::new();
        self.slots.end(call, context & !1, |slot| released.push(slot));
        for slot in released {
            self.runs[slot].is_held = false;
            self.mark_ready(slot);
        }
    }

    /// The tag of the collective whose steps the one with `key` waits for: its own, unless it is held back.
    pub fn tag_awaited_by(&self, key: Key) -> u32 {
        let runs = self.runs.iter().filter(|run| run.request.is_some() && run.context == key.context);
        let is_held = runs.clone().any(|run| run.tag == key.tag && run.is_held);
        let numbered = runs.filter(|_| is_held).filter_map(|run| Some((run.slots.as_ref()?.1.number, run.tag)));
        numbered.min().map_or(key.tag, |(_, tag)| tag)
    }
}
