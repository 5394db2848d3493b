//! Lets the ranks that are left agree on who they are.

use crate::progress::{Awaited, State};
use crate::{Call, Collective, Comm, Error, ErrorKind, Result};

impl Comm {
    /// A communicator of the members that have neither been lost nor finalized. All of those call it, with one `label`.
    ///
    /// Each rank tries the members that it knows to be left. A rank that is behind with the news tries a set that
    /// holds a departed rank, fails when it hears of that, and tries again; so all come to the same set. If a member is
    /// lost, this communicator is revoked.
    pub fn survivors(&self, call: Call, label: u64) -> Result<Comm> {
        let remaining = || {
            let state = self.engine().shared.enter_quietly();
            Vec::from_iter(self.world_ranks().iter().copied().filter(|&rank| !state.messages.peers.has_left(rank)))
        };
        loop {
            // A member may be blocked on a rank that lives, and would not come otherwise.
            self.error().into_iter().for_each(|error| self.revoke(error));
            let members = remaining();
            let candidate = self.engine().comm_of(&members, label);
            match candidate.assemble(call) {
                Err(error) if error.kind() == ErrorKind::PeerLost && remaining() != members => {}
                outcome => return outcome.map(|()| candidate),
            }
        }
    }

    /// Two barriers. None leaves the second before all have left the first, so a member that finalizes during the
    /// first has never come.
    fn assemble(&self, call: Call) -> Result<()> {
        let request = self.start(call, &Collective::Barrier)?;
        let mut state = self.engine().shared.enter(call);
        let absentee =
            |state: &State| self.world_ranks().iter().copied().find(|&rank| state.messages.peers.has_left(rank));
        state.messages.flush();
        state.wait_until(call, Awaited::Requests(&[request]), None, |state| {
            state.messages.requests.is_ready(request) || absentee(state).is_some()
        });
        if let Some(rank) = absentee(&state) {
            state.revoke(self.id(), Error::new(ErrorKind::PeerLost, format!("rank {rank} has left the job")), false);
        }
        state.wait(call, request)?;
        drop(state);
        self.run(call, &Collective::Barrier)
    }
}
