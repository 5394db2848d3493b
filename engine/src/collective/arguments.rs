//! The arguments of a collective call.

use super::Pattern;
use crate::data::overlap;
use crate::{Buffer, Reducer};

/// One collective call. An `input` of `None` means in place. A buffer of one block per rank is one [`Buffer`].
/// A buffer that has no meaning on this rank is [`Buffer::EMPTY`].
#[derive(Clone)]
#[allow(missing_docs, reason = "the fields are those of the MPI call of the same name")]
pub enum Collective {
    Barrier,
    /// A barrier that pairs only with its like, so that finalizing never stands in for a user's barrier.
    FinalBarrier,
    /// The barrier that frees a window, which no fence can pair with.
    WindowBarrier,
    Broadcast {
        buffer: Buffer,
        root: u32,
    },
    Reduce {
        input: Option<Buffer>,
        output: Buffer,
        reducer: Reducer,
        root: u32,
    },
    Allreduce {
        input: Option<Buffer>,
        output: Buffer,
        reducer: Reducer,
    },
    Scan {
        input: Option<Buffer>,
        output: Buffer,
        reducer: Reducer,
        exclusive: bool,
    },
    /// In place, `output` is the whole vector, and the result goes to this rank's block or, with `at_front`, to the
    /// start. Uneven `counts` are in packed bytes.
    ReduceScatter {
        input: Option<Buffer>,
        output: Buffer,
        reducer: Reducer,
        counts: Option<Vec<usize>>,
        at_front: bool,
    },
    Gather {
        input: Option<Buffer>,
        output: Buffer,
        root: u32,
    },
    /// An `output` of `None` means in place.
    Scatter {
        input: Buffer,
        output: Option<Buffer>,
        root: u32,
    },
    Allgather {
        input: Option<Buffer>,
        output: Buffer,
    },
    AllToAll {
        input: Option<Buffer>,
        output: Buffer,
    },
    /// Any pattern of messages: the `v`, `w`, neighbourhood and intercommunicator forms. They pair in list order per
    /// peer. With a reducer all receives name one buffer: the first is stored, and the others are reduced on its right.
    Exchange {
        sends: Vec<(u32, Buffer)>,
        receives: Vec<(u32, Buffer)>,
        reducer: Option<Reducer>,
    },
    /// What [`Collective::following`] makes of an exchange among many ranks.
    Relayed(Box<(Collective, Pattern)>),
}

impl Collective {
    #[inline]
    pub(crate) fn reducer(&self) -> Option<&Reducer> {
        match self {
            Self::Reduce { reducer, .. }
            | Self::Allreduce { reducer, .. }
            | Self::Scan { reducer, .. }
            | Self::ReduceScatter { reducer, .. } => Some(reducer),
            Self::Exchange { reducer, .. } => reducer.as_ref(),
            Self::Relayed(relayed) => relayed.0.reducer(),
            _ => None,
        }
    }

    /// Whether it would write bytes that it also reads, although it is not in place.
    #[inline(always)]
    pub fn has_overlap(&self) -> bool {
        match self {
            Self::Reduce { input: Some(input), output, .. }
            | Self::Allreduce { input: Some(input), output, .. }
            | Self::Scan { input: Some(input), output, .. }
            | Self::ReduceScatter { input: Some(input), output, .. }
            | Self::Gather { input: Some(input), output, .. }
            | Self::Scatter { input, output: Some(output), .. }
            | Self::Allgather { input: Some(input), output }
            | Self::AllToAll { input: Some(input), output } => input.overlaps(output),
            Self::Exchange { .. } => self.exchange_has_overlap(),
            Self::Relayed(relayed) => relayed.0.exchange_has_overlap(),
            _ => false,
        }
    }

    fn exchange_has_overlap(&self) -> bool {
        let Self::Exchange { sends, receives, .. } = self else { return false };
        let [reads, writes] = [sends, receives].map(|transfers| transfers.iter().map(|(_, buffer)| buffer));
        overlap(reads, writes)
    }

    /// The buffers that it only reads.
    pub fn inputs(&mut self) -> Vec<&mut Buffer> {
        match self {
            Self::Barrier | Self::FinalBarrier | Self::WindowBarrier | Self::Broadcast { .. } => Vec::new(),
            Self::Reduce { input, .. }
            | Self::Allreduce { input, .. }
            | Self::Scan { input, .. }
            | Self::ReduceScatter { input, .. }
            | Self::Gather { input, .. }
            | Self::Allgather { input, .. }
            | Self::AllToAll { input, .. } => input.iter_mut().collect(),
            Self::Scatter { input, .. } => vec![input],
            Self::Exchange { sends, .. } => sends.iter_mut().map(|(_, buffer)| buffer).collect(),
            Self::Relayed(relayed) => relayed.0.inputs(),
        }
    }
}
