//! Collectives of values: each encodes them, and does the collective on lists of bytes.

use ringmesh_engine::Call;
use ringmesh_engine::caller::Caller;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encode;
use crate::{Communicator, Result};

/// Collectives of any type with `Serialize` and `Deserialize`. See [`send_value`](Self::send_value) for the encoding.
///
/// ```
/// # use std::collections::BTreeMap;
/// # ringmesh::testing::run(3, |world| {
/// let own = BTreeMap::from([(["even", "odd"][world.rank() % 2].to_string(), 1)]);
/// let counts = world.allfold_value(own, |mut counts, more| {
///     more.into_iter().for_each(|(word, count)| *counts.entry(word).or_insert(0) += count);
///     counts
/// })?;
/// assert_eq!((counts["even"], counts["odd"]), (2, 1));
/// # Ok(()) });
/// ```
impl Communicator {
    /// The root's value. The root gives `Some`; what the others give is ignored.
    ///
    /// MPI: `MPI_Bcast`.
    #[track_caller]
    pub fn broadcast_value<T: Serialize + DeserializeOwned>(&self, value: Option<T>, root: usize) -> Result<T> {
        let call = Call::here("broadcast_value");
        self.broadcast_from(self.caller(call), value, self.peer(call, "root", root)?)
    }

    fn broadcast_from<T: Serialize + DeserializeOwned>(
        &self,
        caller: Caller,
        value: Option<T>,
        root: u32,
    ) -> Result<T> {
        if root != self.comm().rank() {
            let mut bytes = Vec::new();
            caller.broadcast_list(&mut bytes, root)?;
            return self.decode(&bytes, None, root).map_err(|error| caller.blame(error));
        }
        let value = value.ok_or_else(|| self.invalid(caller.call, "the root must give a value, not None"))?;
        caller.broadcast_list(&mut encode(&value).map_err(|error| caller.blame(error))?, root).map(|()| value)
    }

    /// Every rank's value at the root, and `None` on the other ranks.
    ///
    /// MPI: `MPI_Gatherv`.
    #[track_caller]
    pub fn gather_value<T: Serialize + DeserializeOwned>(&self, value: &T, root: usize) -> Result<Option<Vec<T>>> {
        let caller = self.caller(Call::here("gather_value"));
        let (root, bytes) =
            (self.peer(caller.call, "root", root)?, encode(value).map_err(|error| caller.blame(error))?);
        caller.gather_lists(&bytes, root)?.map(|lists| self.decode_all(caller, lists)).transpose()
    }

    /// This rank's value among the root's `values`, of which there is one for each rank. The others' may be empty.
    ///
    /// MPI: `MPI_Scatterv`.
    #[track_caller]
    pub fn scatter_value<T: Serialize + DeserializeOwned>(&self, values: &[T], root: usize) -> Result<T> {
        let caller = self.caller(Call::here("scatter_value"));
        let root = self.peer(caller.call, "root", root)?;
        let lists = encode_all(caller, if root == self.comm().rank() { values } else { &[] })?;
        self.decode(&caller.scatter_lists(&lists, root)?, None, root).map_err(|error| caller.blame(error))
    }

    /// Every rank's value.
    ///
    /// MPI: `MPI_Allgatherv`.
    #[track_caller]
    pub fn allgather_value<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let caller = self.caller(Call::here("allgather_value"));
        self.decode_all(caller, caller.allgather_lists(&encode(value).map_err(|error| caller.blame(error))?)?)
    }

    /// Sends `values[i]` to rank `i`, and returns the value from each rank.
    ///
    /// MPI: `MPI_Alltoallv`.
    #[track_caller]
    pub fn alltoall_value<T: Serialize + DeserializeOwned>(&self, values: &[T]) -> Result<Vec<T>> {
        let caller = self.caller(Call::here("alltoall_value"));
        self.decode_all(caller, caller.alltoall_lists(&encode_all(caller, values)?)?)
    }

    /// The ranks' values combined into one at the root, and `None` on the other ranks.
    ///
    /// `combine` must be associative. Its first argument comes from lower ranks than its second.
    ///
    /// MPI: `MPI_Reduce`.
    #[track_caller]
    pub fn fold_value<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        root: usize,
        combine: impl FnMut(T, T) -> T,
    ) -> Result<Option<T>> {
        let call = Call::here("fold_value");
        self.fold_to(self.caller(call), value, self.peer(call, "root", root)?, combine)
    }

    /// As [`fold_value`](Self::fold_value), with the result on every rank.
    ///
    /// MPI: `MPI_Allreduce`.
    #[track_caller]
    pub fn allfold_value<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        combine: impl FnMut(T, T) -> T,
    ) -> Result<T> {
        let caller = self.caller(Call::here("allfold_value"));
        self.broadcast_from(caller, self.fold_to(caller, value, 0, combine)?, 0)
    }

    fn fold_to<T: Serialize + DeserializeOwned>(
        &self,
        caller: Caller,
        value: T,
        root: u32,
        combine: impl FnMut(T, T) -> T,
    ) -> Result<Option<T>> {
        caller.fold(value, root, encode, |bytes, source| self.decode(&bytes, None, source), combine)
    }

    fn decode_all<T: DeserializeOwned>(&self, caller: Caller, lists: Vec<Vec<u8>>) -> Result<Vec<T>> {
        let values = (0..).zip(lists).map(|(source, bytes)| self.decode(&bytes, None, source));
        values.collect::<Result<_>>().map_err(|error| caller.blame(error))
    }
}

fn encode_all<T: Serialize>(caller: Caller, values: &[T]) -> Result<Vec<Vec<u8>>> {
    values.iter().map(encode).collect::<Result<_>>().map_err(|error| caller.blame(error))
}
