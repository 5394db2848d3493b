//! Opens and closes a communicator in all the layers that keep something for it.

use std::sync::Arc;

use super::State;
use crate::membership::{Group, Origin};

impl State {
    /// Returns the communicator's slot.
    pub fn open_communicator(&mut self, origin: Origin, group: Arc<Group>) -> usize {
        let slot = self.messages.communicators.open(origin, group, &self.messages.peers);
        self.collectives.open(slot);
        slot
    }

    /// Its pending operations go on.
    pub fn close_communicator(&mut self, slot: usize) {
        let closed = self.messages.communicators.close(slot);
        self.collectives.close(slot, closed.error().is_none().then_some(closed.id));
        if let Some(error) = closed.error() {
            // Nobody will receive what is here or still comes.
            self.messages.communicators.revoke(closed.id, error);
            self.messages.drop_unexpected(|key, _| key.communicator() == closed.id);
        }
    }
}
