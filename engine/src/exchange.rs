//! Builds the collectives that have one block for each peer: the `v`, neighbourhood and intercommunicator forms.

use std::ops::Range;

use crate::{Buffer, Collective, Comm, Pattern, Reducer};

/// Buffers, each with the rank that it goes to or comes from.
pub type Transfers = Vec<(u32, Buffer)>;

/// Consecutive ranks of a communicator: all of them, or one group of an intercommunicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// The communicator's rank of the member that the program calls 0.
    pub first: u32,
    /// How many members there are.
    pub len: u32,
}

impl Side {
    /// All ranks of `comm`.
    #[inline]
    pub fn all(comm: &Comm) -> Self {
        Self { first: 0, len: comm.size() }
    }

    /// The members' ranks in the communicator.
    #[inline]
    pub fn ranks(self) -> Range<u32> {
        self.first..self.first + self.len
    }

    /// The communicator's rank of a member, if there is such a member.
    #[inline(always)]
    pub fn rank_of(self, member: usize) -> Option<u32> {
        (member < self.len as usize).then(|| self.first + member as u32)
    }

    /// The members' ranks in the job.
    pub fn world_ranks(self, comm: &Comm) -> &[u32] {
        &comm.world_ranks()[self.first as usize..][..self.len as usize]
    }

    /// The same buffer for every member.
    pub fn repeat(self, buffer: &Buffer) -> Transfers {
        self.ranks().map(|rank| (rank, buffer.clone())).collect()
    }

    /// One block for each member, in order.
    pub fn assign(self, blocks: impl IntoIterator<Item = Buffer>) -> Transfers {
        self.ranks().zip(blocks).collect()
    }
}

/// Leaves out the block of `rank`, for a call in which it is in place.
pub fn without(rank: u32, mut transfers: Transfers) -> Transfers {
    transfers.retain(|(peer, _)| *peer != rank);
    transfers
}

impl Collective {
    /// These messages, with no reduction.
    pub fn exchange(sends: Transfers, receives: Transfers) -> Self {
        Self::Exchange { sends, receives, reducer: None }
    }

    /// Sends `input` to each of `peers`, and receives a block from each. With no `input`, this rank's block is in place.
    pub fn allgather_varying(comm: &Comm, peers: Side, input: Option<Buffer>, blocks: Transfers) -> Self {
        let (rank, size) = (comm.rank(), comm.size());
        // Between two groups, each knows only the lengths of the other's blocks.
        let longest = blocks.iter().map(|(_, block)| block.len()).max().filter(|_| peers.len == size);
        let exchange = match input {
            Some(input) => Self::exchange(peers.repeat(&input), blocks),
            None => Self::exchange(
                without(rank, peers.repeat(&blocks[(rank - peers.first) as usize].1)),
                without(rank, blocks),
            ),
        };
        exchange.following(Pattern::Allgather { longest }, size)
    }

    /// Does `sends`, and reduces one message from each of `peers` into `output`, in rank order. It cannot average.
    pub fn reduce_from(peers: Side, sends: Transfers, output: &Buffer, reducer: Reducer) -> Self {
        Self::Exchange { sends, receives: peers.repeat(output), reducer: Some(reducer) }
    }

    /// Gives every rank of an intercommunicator the reduction of the inputs of the `remote` group.
    pub fn allreduce_remote(comm: &Comm, remote: Side, input: &Buffer, output: &Buffer, reducer: Reducer) -> Self {
        let exchange = Self::reduce_from(remote, remote.repeat(input), output, reducer);
        exchange.following(Pattern::Allgather { longest: Some(input.len()) }, comm.size())
    }
}
