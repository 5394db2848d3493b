//! The collectives on `Vec`s whose lengths only their senders know.

use ringmesh_engine::Call;

use crate::{Communicator, Receivable, Result};

/// Collectives on lists of any lengths, which return their result. The lengths travel first, so no counts are needed.
///
/// ```
/// # ringmesh::testing::run(3, |world| {
/// let own = vec![world.rank(); world.rank()];
/// assert_eq!(world.allgather_vec(&own)?, [vec![], vec![1], vec![2, 2]]);
/// # Ok(()) });
/// ```
impl Communicator {
    /// Replaces `list` by the root's.
    ///
    /// MPI: `MPI_Bcast`.
    #[track_caller]
    pub fn broadcast_vec<T: Receivable>(&self, list: &mut Vec<T>, root: usize) -> Result<()> {
        let call = Call::here("broadcast_vec");
        self.caller(call).broadcast_list(list, self.peer(call, "root", root)?)
    }

    /// Every rank's list at the root, and `None` on the other ranks.
    ///
    /// MPI: `MPI_Gatherv`.
    #[track_caller]
    pub fn gather_vec<T: Receivable>(&self, list: &[T], root: usize) -> Result<Option<Vec<Vec<T>>>> {
        let call = Call::here("gather_vec");
        self.caller(call).gather_lists(list, self.peer(call, "root", root)?)
    }

    /// This rank's list among the root's `lists`, of which there is one for each rank. The others' may be empty.
    ///
    /// MPI: `MPI_Scatterv`.
    #[track_caller]
    pub fn scatter_vec<T: Receivable>(&self, lists: &[impl AsRef<[T]>], root: usize) -> Result<Vec<T>> {
        let call = Call::here("scatter_vec");
        self.caller(call).scatter_lists(lists, self.peer(call, "root", root)?)
    }

    /// Every rank's list.
    ///
    /// MPI: `MPI_Allgatherv`.
    #[track_caller]
    pub fn allgather_vec<T: Receivable>(&self, list: &[T]) -> Result<Vec<Vec<T>>> {
        self.caller(Call::here("allgather_vec")).allgather_lists(list)
    }

    /// Sends `lists[i]` to rank `i`, and returns the list from each rank.
    ///
    /// MPI: `MPI_Alltoallv`.
    #[track_caller]
    pub fn alltoall_vec<T: Receivable>(&self, lists: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        self.caller(Call::here("alltoall_vec")).alltoall_lists(lists)
    }
}
