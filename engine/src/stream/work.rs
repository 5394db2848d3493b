//! One call that can wait in a group or on a stream.

use std::time::Duration;

use ringmesh_collectives::Element;

use super::Prepared;
use crate::{Buffer, Call, Collective, Comm, Error, ErrorKind, Reducer, Request, Result, SendMode, Status};

/// What a call does. A receive must get exactly as much as its buffer holds.
#[allow(missing_docs, reason = "the fields are those of the calls of `Comm`")]
pub enum Work {
    Collective(Collective),
    Prepared(Box<Prepared>),
    Send {
        input: Buffer,
        to: u32,
        tag: i32,
    },
    Receive {
        output: Buffer,
        from: u32,
        tag: i32,
    },
    /// Takes the next message of [`Work::typed_send`], and fails if that has another type.
    TypedReceive {
        output: Buffer,
        from: u32,
        element: Element,
    },
}

impl Work {
    /// A send whose tag tells its type.
    #[inline]
    pub fn typed_send(input: Buffer, to: u32, element: Element) -> Self {
        Self::Send { input, to, tag: element.code().into() }
    }

    /// Does it as a lone call, and returns when it is done.
    #[inline(always)]
    pub fn run(&self, comm: &Comm, call: Call) -> Result<()> {
        match self {
            Self::Collective(collective) => comm.run(call, collective),
            _ => self.run_other(comm, call),
        }
    }

    fn run_other(&self, comm: &Comm, call: Call) -> Result<()> {
        let status = match *self {
            _ if self.to_itself(comm) != 0 => return Err(unpaired(comm, call)),
            Self::Collective(ref collective) => return comm.run(call, collective),
            Self::Prepared(ref prepared) => return comm.run(call, prepared.prepare(comm, call)?),
            Self::Send { ref input, to, tag } => return comm.send(call, input, to, tag, SendMode::Standard),
            Self::Receive { ref output, from, tag } => comm.receive(call, output, Some(from), Some(tag))?,
            Self::TypedReceive { ref output, from, .. } => comm.receive(call, output, Some(from), None)?,
        };
        self.check(comm, call, status)
    }

    pub(super) fn start(&self, comm: &Comm, call: Call) -> Result<Request> {
        match *self {
            Self::Collective(ref collective) => comm.start(call, collective),
            Self::Prepared(ref prepared) => comm.start(call, prepared.prepare(comm, call)?),
            Self::Send { ref input, to, tag } => comm.start_send(call, input, to, tag, SendMode::Standard),
            Self::Receive { ref output, from, tag } => comm.start_receive(call, output, Some(from), Some(tag)),
            Self::TypedReceive { ref output, from, .. } => comm.start_receive(call, output, Some(from), None),
        }
    }

    /// Whether what ended with `status` did what was asked.
    pub(super) fn check(&self, comm: &Comm, call: Call, status: Status) -> Result<()> {
        if let Self::Receive { output, .. } = self {
            crate::type_check::check(comm, call, output, &status)?;
        }
        let (sent, expected) = match *self {
            Self::Receive { ref output, .. } if status.sent != output.len() => {
                (in_words(status.sent, None), in_words(output.len(), None))
            }
            Self::TypedReceive { ref output, element, .. }
                if status.sent != output.len() || status.tag != i32::from(element.code()) =>
            {
                let theirs = u8::try_from(status.tag).ok().and_then(Element::from_code);
                (in_words(status.sent, theirs), in_words(output.len(), Some(element)))
            }
            _ => return Ok(()),
        };
        let text = format!("rank {} sent {sent}, but the receive is for {expected}", status.source);
        Err(Error::new(ErrorKind::Mismatch, text).in_call(call, comm.engine().rank()))
    }

    /// How long the cost model expects it to take. What has no plan counts as no time.
    pub fn estimate(&self, comm: &Comm) -> Result<Duration> {
        let collective = match self {
            Self::Collective(collective) => collective,
            Self::Prepared(prepared) => &prepared.collective,
            _ => return Ok(Duration::ZERO),
        };
        comm.estimate(collective).map(Option::unwrap_or_default)
    }

    /// The collective, if it needs no code of the user's and no preparation.
    #[inline]
    pub(super) fn as_builtin_collective(&self) -> Option<&Collective> {
        let Self::Collective(collective) = self else { return None };
        (!matches!(collective.reducer(), Some(Reducer::Custom(_)))).then_some(collective)
    }

    pub(super) fn is_collective(&self) -> bool {
        matches!(self, Self::Collective(_) | Self::Prepared(_))
    }

    /// 1 for a send to this very rank, -1 for a receive from it, and 0 for all else.
    pub(super) fn to_itself(&self, comm: &Comm) -> isize {
        match *self {
            Self::Send { to, .. } if to == comm.rank() => 1,
            Self::Receive { from, .. } | Self::TypedReceive { from, .. } if from == comm.rank() => -1,
            _ => 0,
        }
    }
}

fn in_words(bytes: usize, element: Option<Element>) -> String {
    match element {
        Some(element) => format!("{} of {}", bytes / element.stored_as().size(), element.name()),
        None => format!("{bytes} bytes"),
    }
}

pub(super) fn unpaired(comm: &Comm, call: Call) -> Error {
    let text = "a send to oneself and its receive must be in the same group";
    Error::new(ErrorKind::InvalidUsage, text).in_call(call, comm.engine().rank())
}
