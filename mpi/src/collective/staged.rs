//! A collective that outlives its call: because it is persistent, or needs memory of the library's own.

use std::sync::{Arc, Once};

use ringmesh_engine::{Buffer, Collective, Request};

use crate::abi::StatusOut;
use crate::comm::Communicator;
use crate::errors::Result;
use crate::objects::Ref;
use crate::request::{Activity, Form, Held, Mode, Operation};
use crate::scratch::Scratch;

pub struct Staged {
    collective: Collective,
    /// Copies to make before each round, and after it: each is the destination, then the source.
    pub before: Vec<(Buffer, Buffer)>,
    pub after: Vec<(Buffer, Buffer)>,
    memory: Option<Scratch>,
}

fn copy_all(copies: &[(Buffer, Buffer)]) {
    copies.iter().for_each(|(into, from)| into.copy_from(from));
}

impl Staged {
    pub fn new(collective: Collective) -> Staged {
        Staged { collective, before: Vec::new(), after: Vec::new(), memory: None }
    }

    /// `describe` gets `len` bytes that live as long as what it returns, and must use them for nothing else.
    pub fn with_memory(len: usize, describe: impl FnOnce(Buffer) -> Staged) -> Result<Staged> {
        let memory = Scratch::new(len)?;
        // SAFETY: every round holds the `Staged`, and with it the memory, until it has ended.
        let staged = describe(unsafe { memory.buffer() });
        Ok(Staged { memory: Some(memory), ..staged })
    }

    pub fn launch(self, comm: &Ref<Communicator>, form: Form) -> Result<()> {
        // Ranks may start their persistent collectives in different orders, so each gets a communicator of its own.
        let persistent = matches!(form.mode, Mode::Persistent(_));
        let channel = if persistent { comm.engine.duplicate() } else { comm.engine.clone() };
        let staged = Arc::new(self);
        form.issue(comm, move |_, call| {
            copy_all(&staged.before);
            let request = channel.start(call, &staged.collective)?;
            Ok(match staged.memory {
                None => Activity::Transfer(request),
                Some(_) => {
                    Activity::other(Round { request: Held(request), staged: staged.clone(), copied: Once::new() })
                }
            })
        })
    }
}

struct Round {
    request: Held,
    staged: Arc<Staged>,
    copied: Once,
}

impl Operation for Round {
    fn blocker(&self) -> Option<Request> {
        self.request.blocker()
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        status.fill_blank(false);
        self.request.outcome()?;
        self.copied.call_once(|| copy_all(&self.staged.after));
        Ok(())
    }
}
