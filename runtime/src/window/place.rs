//! Which elements of a rank a call means.

use super::Window;
use crate::{DatatypeError, Error, ErrorKind, Receivable, Result, Selection};
use ringmesh_engine::region::packed_size;
use ringmesh_engine::window::Target;
use ringmesh_engine::{Call, Request};

/// Elements of a [`Window`]: an index, for as many from there on as the data has, or a reference to a [`Selection`].
pub trait Place<T>: sealed::Place<T> {}

pub(super) mod sealed {
    use super::Selection;

    pub enum Form<'a, T> {
        From(usize),
        Selected(&'a Selection<T>),
    }

    pub trait Place<T> {
        fn form(&self) -> Form<'_, T>;
    }
}
use sealed::Form;

impl<T> Place<T> for usize {}

impl<T> sealed::Place<T> for usize {
    #[inline]
    fn form(&self) -> Form<'_, T> {
        Form::From(*self)
    }
}

impl<T> Place<T> for &Selection<T> {}

impl<T> sealed::Place<T> for &Selection<T> {
    fn form(&self) -> Form<'_, T> {
        Form::Selected(self)
    }
}

/// An index too large for any window stays too large.
#[inline(always)]
pub(super) fn offset_of<T>(index: usize) -> isize {
    index.saturating_mul(size_of::<T>()).try_into().unwrap_or(isize::MAX)
}

impl<T: Receivable> Window<T> {
    /// Has `access` work on the place, for data of `len` packed bytes.
    #[inline(always)]
    pub(super) fn with_target(
        &self,
        call: Call,
        rank: usize,
        place: &impl Place<T>,
        len: usize,
        writes: bool,
        access: impl FnOnce(Target) -> Result<Request>,
    ) -> Result<()> {
        let peer = self.rank(call, rank)?;
        let region;
        let target = match place.form() {
            Form::From(index) => {
                let count = len.checked_div(packed_size::<T>()).unwrap_or(0);
                match T::BASIC {
                    Some(_) => Target::bytes(peer, offset_of::<T>(index), count * size_of::<T>()),
                    None => Target::typed(peer, offset_of::<T>(index), count, T::datatype()),
                }
            }
            Form::Selected(selection) => {
                let found = selection.region_within(self.len_of(rank).unwrap_or(0), writes);
                region = found.map_err(|error| self.bad_selection(call, rank, error))?;
                Target::typed(peer, region.base.addr() as isize, region.count, region.datatype())
            }
        };
        if target.size() != len {
            return Err(self.length_mismatch(call, len, target.size()));
        }
        access(target).map(drop)
    }

    #[cold]
    fn bad_selection(&self, call: Call, rank: usize, error: DatatypeError) -> Error {
        let outside = matches!(error, DatatypeError::OutOfBounds(_));
        let kind = if outside { ErrorKind::OutOfBounds } else { ErrorKind::InvalidArgument };
        self.communicator.blame(call, Error::new(kind, format!("in the window of rank {rank}: {error}")))
    }

    #[cold]
    fn length_mismatch(&self, call: Call, data: usize, place: usize) -> Error {
        let text = format!("the data has {data} bytes, but its place in the window has {place}");
        self.communicator.blame(call, Error::new(ErrorKind::InvalidArgument, text))
    }
}
