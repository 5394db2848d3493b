//! What a datatype means: its description, and the size and bounds that follow from it.

mod bounds;
mod constructors;
mod encoding;
mod grid;
mod signature;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::layout::Placed;
use crate::{Basic, Error};
use bounds::Bounds;
pub(crate) use grid::Axis;
pub use grid::{Distribution, Order};
use signature::Entries;
pub use signature::Signature;

/// A type map: a list of basic types at byte displacements, in the order in which they are sent.
///
/// A datatype is immutable and cheap to clone. Its memory grows with its description, not with its entries.
///
/// MPI: `MPI_Datatype`.
#[derive(Clone)]
pub struct Datatype(pub(crate) Arc<Node>);

pub(crate) struct Node {
    /// The constructor, or the Rust type, that made it.
    pub name: &'static str,
    /// The names of a Rust struct's fields.
    pub fields: &'static [&'static str],
    pub shape: Shape,
    depth: usize,
    bounds: Bounds,
    entries: Entries,
    /// The compiled form of one element.
    pub element: OnceLock<Placed>,
    /// The compiled form of an unbounded array of elements.
    pub stream: OnceLock<Placed>,
}

/// The few forms that all constructors come down to. Displacements and strides are in bytes.
pub(crate) enum Shape {
    Basic(Basic),
    Strided {
        count: usize,
        length: usize,
        stride: isize,
        of: Datatype,
    },
    Blocks {
        displacements: Box<[isize]>,
        lengths: PerBlock<usize>,
        types: PerBlock<Datatype>,
    },
    /// A selection from an array whose axes are listed fastest first.
    Grid {
        axes: Box<[Axis]>,
        of: Datatype,
    },
    Resized {
        lower_bound: isize,
        extent: isize,
        of: Datatype,
    },
}

/// A value for each block, stored once if all blocks share it.
pub(crate) enum PerBlock<T> {
    Same(T),
    Each(Box<[T]>),
}

impl<T> PerBlock<T> {
    pub fn get(&self, block: usize) -> &T {
        match self {
            PerBlock::Same(value) => value,
            PerBlock::Each(values) => &values[block],
        }
    }

    pub fn stored(&self) -> &[T] {
        match self {
            PerBlock::Same(value) => std::slice::from_ref(value),
            PerBlock::Each(values) => values,
        }
    }
}

impl Shape {
    pub fn children(&self) -> &[Datatype] {
        match self {
            Shape::Basic(_) => &[],
            Shape::Blocks { types, .. } => types.stored(),
            Shape::Strided { of, .. } | Shape::Grid { of, .. } | Shape::Resized { of, .. } => std::slice::from_ref(of),
        }
    }
}

impl Datatype {
    /// The same for all its clones, and for no other type while one of them exists.
    #[doc(hidden)]
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// How many constructors may be nested in each other.
    pub const MAX_DEPTH: usize = 128;

    pub(crate) fn new(name: &'static str, shape: Shape) -> Result<Datatype, Error> {
        Datatype::with_fields(name, &[], shape)
    }

    /// Every datatype is made here, so none exists whose size or bounds overflow.
    pub(crate) fn with_fields(
        name: &'static str,
        fields: &'static [&'static str],
        shape: Shape,
    ) -> Result<Datatype, Error> {
        let depth = shape.children().iter().map(|child| child.0.depth + 1).max().unwrap_or(0);
        if depth > Datatype::MAX_DEPTH {
            return Err(Error::TooDeep(name));
        }
        let (bounds, entries) = Bounds::of(&shape).zip(Entries::of(&shape)).ok_or(Error::Overflow(name))?;
        let (element, stream) = (OnceLock::new(), OnceLock::new());
        Ok(Datatype(Arc::new(Node { name, fields, shape, depth, bounds, entries, element, stream })))
    }

    /// The basic type that this is, if no constructor made it.
    #[inline]
    pub fn as_basic(&self) -> Option<Basic> {
        match self.0.shape {
            Shape::Basic(basic) => Some(basic),
            _ => None,
        }
    }

    /// The bytes of data in one element.
    ///
    /// MPI: `MPI_Type_size`.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.entries.size
    }

    /// The distance in bytes from one element of an array to the next.
    ///
    /// MPI: `MPI_Type_get_extent`.
    #[inline]
    pub fn extent(&self) -> isize {
        self.0.bounds.upper - self.0.bounds.lower
    }

    /// The least displacement, or the bound set by [`resized`](Self::resized).
    ///
    /// MPI: `MPI_Type_get_extent`.
    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.0.bounds.lower
    }

    /// The lower bound plus the extent.
    #[inline]
    pub fn upper_bound(&self) -> isize {
        self.0.bounds.upper
    }

    /// The displacement of the lowest byte of data; 0 if there is none.
    ///
    /// MPI: `MPI_Type_get_true_extent`.
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.0.bounds.data.map_or(0, |data| data.low)
    }

    /// The distance from the lowest byte of data to the end of the highest.
    ///
    /// MPI: `MPI_Type_get_true_extent`.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.0.bounds.data.map_or(0, |data| data.high - data.low)
    }

    /// The displacements between which the data of `count` elements lies, `0..0` if there is none.
    ///
    /// `None` if they, or the size of `count` elements, do not fit in an `isize`.
    #[inline]
    pub fn byte_range(&self, count: usize) -> Option<Range<isize>> {
        let Some(data) = self.0.bounds.data.filter(|_| count > 0) else { return Some(0..0) };
        isize::try_from(count.checked_mul(self.size())?).ok()?;
        let all = data.repeated(count, self.extent())?;
        all.high.checked_sub(all.low).map(|_| all.low..all.high)
    }
}

impl std::fmt::Debug for Datatype {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Datatype({}, size {}, extent {})", self.0.name, self.size(), self.extent())
    }
}
