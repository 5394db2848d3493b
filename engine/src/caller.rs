//! A blocking call that takes several operations.

use crate::{Call, Collective, Comm, Error, Result};

/// One blocking call on one communicator, with the limits that hold for all its steps.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// The communicator.
    pub comm: &'a Comm,
    /// The name under which its steps are reported.
    pub call: Call,
    /// The most bytes that are allocated for one message whose length a peer decides.
    pub size_limit: usize,
}

impl<'a> Caller<'a> {
    /// A call with no limits.
    #[inline]
    pub fn new(comm: &'a Comm, call: Call) -> Self {
        Self { comm, call, size_limit: usize::MAX }
    }

    /// Does a collective.
    pub fn run(&self, collective: &Collective) -> Result<()> {
        self.comm.run(self.call, collective)
    }

    /// The error, with the call and the rank that met it.
    #[cold]
    pub fn blame(&self, error: Error) -> Error {
        error.in_call(self.call, self.comm.engine().rank())
    }

    /// For a rank that cannot finish a collective: revokes the communicator, so that no other rank waits for it.
    #[cold]
    pub fn give_up(&self, error: Error) -> Error {
        let error = self.blame(error);
        self.comm.revoke(error.clone());
        error
    }
}
