//! What the calls of a group may read and write.

use ringmesh_datatypes::Region;

use super::StreamBuffer;
use super::buffer::Share;
use crate::{Receivable, Result, Sink, Source};

/// Marks a [`Group`](super::Group) that its caller waits for. It can borrow any [`Source`] or [`Sink`].
#[derive(Debug)]
pub enum Borrowed {}

/// Marks a [`Group`](super::Group) for a stream. It uses [`StreamBuffer`]s.
#[derive(Debug)]
pub enum Queued {}

/// What a call of a `Group<M>` can read: see [`Borrowed`] and [`Queued`].
pub trait Input<M>: sealed::Input<M> {}

/// What a call of a `Group<M>` can write: see [`Borrowed`] and [`Queued`].
pub trait Output<M>: sealed::Output<M> {}

impl<M, B: sealed::Input<M> + ?Sized> Input<M> for B {}
impl<M, B: sealed::Output<M> + ?Sized> Output<M> for B {}

pub(super) mod sealed {
    use super::{Region, Result, Share};

    /// The region is valid while `self` is borrowed or, if there is a share, while that lives.
    pub trait Input<M> {
        type Element;
        fn memory(&self) -> Result<(Region<'_>, Option<Share>)>;
    }

    pub trait Output<M>: Input<M> {
        fn memory_mut(&mut self) -> Result<(Region<'_>, Option<Share>)>;
    }
}

impl<S: Source + ?Sized> sealed::Input<Borrowed> for S {
    type Element = S::Element;

    fn memory(&self) -> Result<(Region<'_>, Option<Share>)> {
        Ok((self.region()?, None))
    }
}

impl<S: Sink + ?Sized> sealed::Output<Borrowed> for S {
    fn memory_mut(&mut self) -> Result<(Region<'_>, Option<Share>)> {
        Ok((self.region_mut()?, None))
    }
}

impl<T: Receivable> sealed::Input<Queued> for StreamBuffer<T> {
    type Element = T;

    fn memory(&self) -> Result<(Region<'_>, Option<Share>)> {
        Ok((self.region(), Some(self.share())))
    }
}

impl<T: Receivable> sealed::Output<Queued> for StreamBuffer<T> {
    fn memory_mut(&mut self) -> Result<(Region<'_>, Option<Share>)> {
        Ok((self.region(), Some(self.share())))
    }
}
