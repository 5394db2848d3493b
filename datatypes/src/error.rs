//! Why a datatype or a view was refused.

use crate::Datatype;

/// Why a datatype or a view could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A size, bound or displacement does not fit in an `isize`.
    #[error("{0}: a size or displacement does not fit in 63 bits")]
    Overflow(&'static str),
    /// Constructors are nested more than [`Datatype::MAX_DEPTH`] deep.
    #[error("{0}: datatypes nest at most {limit} deep", limit = Datatype::MAX_DEPTH)]
    TooDeep(&'static str),
    /// An argument is out of range, or disagrees with another.
    #[error("{0}")]
    InvalidArgument(String),
    /// A view reaches outside its slice.
    #[error("{0}")]
    OutOfBounds(String),
    /// A view to receive into names some byte twice.
    #[error("cannot receive into a layout that names byte {0} twice")]
    Overlap(isize),
    /// A datatype has an entry where the slice's elements have padding or a field of another type.
    #[error("{0}")]
    Mismatch(String),
    /// The bytes are not what [`Datatype::encode`] writes.
    #[error("malformed datatype encoding: {0}")]
    Malformed(&'static str),
}
