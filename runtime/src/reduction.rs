//! How the values of the ranks are combined.

use std::any::type_name;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ringmesh_collectives::Kernel;
use ringmesh_datatypes::{Items, Region};

use crate::testing::Supervisor;
use crate::{Basic, Communicator, Error, ErrorKind, Receivable, Result};
use ringmesh_engine::region::packed_size;
use ringmesh_engine::{self as engine, Engine, Reducer};

/// What combines values of `T`: an [`Op`], or a reference to a [`CustomOp`].
pub trait Reduction<T>: sealed::Reduction<T> {}

pub(crate) mod sealed {
    use super::{Communicator, Reducer, Region, Result};

    pub trait Reduction<T> {
        /// The engine's form of it, for the data of `region`.
        fn reducer(&self, communicator: &Communicator, region: &Region) -> Result<Reducer>;
    }
}

/// A built-in, vectorised reduction. It works number by number, on any data whose numbers are all of one type.
///
/// All ranks get the same bits. `f16` and `bf16` are accumulated as `f32` and rounded once.
///
/// MPI: `MPI_Op`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// The sum. Integers wrap.
    Sum,
    /// The product. Integers wrap.
    Product,
    /// The least value. NaN wins.
    Min,
    /// The greatest value. NaN wins.
    Max,
    /// The sum divided by the number of ranks; toward zero for integers.
    Average,
    /// Bitwise and, of integers.
    BitAnd,
    /// Bitwise or, of integers.
    BitOr,
    /// Bitwise exclusive or, of integers.
    BitXor,
    /// 1 if no value is zero, else 0. For `bool`, see [`Communicator::all`].
    LogicalAnd,
    /// 1 if some value is not zero, else 0.
    LogicalOr,
    /// 1 if an odd number of values are not zero, else 0.
    LogicalXor,
    /// Of `(value, index)` pairs, the one with the least value, and among those the least index. NaN wins.
    ///
    /// A pair is a tuple or a struct of any two numbers.
    ///
    /// ```
    /// # ringmesh::testing::run(3, |world| {
    /// let mut best = ((world.rank() as f64 - 1.2).abs(), world.rank());
    /// world.allreduce_in_place(&mut best, ringmesh::Op::MinLocation)?;
    /// assert_eq!(best.1, 1);
    /// # Ok(()) });
    /// ```
    MinLocation,
    /// Likewise the pair with the greatest value, and among those the least index.
    MaxLocation,
}

impl Op {
    /// The engine's name for it.
    #[doc(hidden)]
    #[inline]
    pub fn builtin(self) -> ringmesh_collectives::Op {
        use ringmesh_collectives::Op as Builtin;
        match self {
            Self::Sum => Builtin::Sum,
            Self::Product => Builtin::Product,
            Self::Min => Builtin::Min,
            Self::Max => Builtin::Max,
            Self::Average => Builtin::Average,
            Self::BitAnd => Builtin::BitAnd,
            Self::BitOr => Builtin::BitOr,
            Self::BitXor => Builtin::BitXor,
            Self::LogicalAnd => Builtin::LogicalAnd,
            Self::LogicalOr => Builtin::LogicalOr,
            Self::LogicalXor => Builtin::LogicalXor,
            Self::MinLocation => Builtin::MinLocation,
            Self::MaxLocation => Builtin::MaxLocation,
        }
    }

    /// For the two ops on pairs.
    fn pair_reducer(self, region: &Region, element: &str) -> Result<Reducer> {
        let types = match &region.items {
            _ if region.size() == 0 => Some([Basic::U8; 2]),
            Items::Basic(basic) => region.count.is_multiple_of(2).then_some([*basic; 2]),
            Items::Typed(datatype) => datatype.as_pairs(),
        };
        let kernel = types.and_then(|[value, index]| Kernel::located(self.builtin(), value, index));
        let text = || format!("the op {} needs (value, index) pairs, not {element}", self.builtin().name());
        kernel.map(Reducer::Builtin).ok_or_else(|| Error::new(ErrorKind::InvalidArgument, text()))
    }

    #[cold]
    fn refusal(self, basic: Option<Basic>, element: &str) -> Error {
        let name = self.builtin().name();
        let text = match basic {
            Some(basic) => format!("the op {name} has no meaning for {}", basic.name()),
            None => format!("the op {name} needs numbers of one type, but {element} mixes types: use a CustomOp"),
        };
        Error::new(ErrorKind::InvalidArgument, text)
    }
}

impl<T> Reduction<T> for Op {}

impl<T> sealed::Reduction<T> for Op {
    #[inline(always)]
    fn reducer(&self, _: &Communicator, region: &Region) -> Result<Reducer> {
        if matches!(self, Op::MinLocation | Op::MaxLocation) {
            return self.pair_reducer(region, type_name::<T>());
        }
        let basic = match &region.items {
            Items::Basic(basic) => Some(*basic),
            Items::Typed(datatype) if datatype.size() == 0 => Some(Basic::U8),
            Items::Typed(datatype) => datatype.signature(1).basic,
        };
        match basic.and_then(|basic| Kernel::new(self.builtin(), basic)) {
            Some(kernel) => Ok(Reducer::Builtin(kernel)),
            None => Err(self.refusal(basic, type_name::<T>())),
        }
    }
}

/// Computes `right = left (op) right` on packed values.
type Combine = dyn Fn(&[u8], &mut [u8]) + Send + Sync;

/// A reduction by a function of your own, which must be associative.
///
/// The function runs inside a ringmesh call, and must not make one. If it panics, the job ends with status 101 (in
/// [`testing`](crate::testing), the test fails), so that no rank takes a half-made result for the answer.
///
/// MPI: `MPI_Op_create`.
///
/// ```
/// # ringmesh::testing::run(3, |world| {
/// let hull = ringmesh::CustomOp::commutative(|a: (i32, i32), b| (a.0.min(b.0), a.1.max(b.1)));
/// let mut interval = (world.rank() as i32, world.rank() as i32 + 10);
/// world.allreduce_in_place(&mut interval, &hull)?;
/// assert_eq!(interval, (0, 12));
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct CustomOp<T> {
    combine: Arc<Combine>,
    commutative: bool,
    element: std::marker::PhantomData<T>,
}

impl<T: Receivable> CustomOp<T> {
    /// For a function whose arguments may be swapped, which allows the fastest algorithms.
    pub fn commutative(function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self { commutative: true, ..Self::ordered(function) }
    }

    /// For a function whose first argument must come from lower ranks than its second.
    pub fn ordered(function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        let combine = move |left: &[u8], right: &mut [u8]| {
            let [left, mut values] = [left, right].map(unpacked::<T>);
            values.iter_mut().zip(left).for_each(|(right, left)| *right = function(left, *right));
            // SAFETY: `values` were unpacked from `right`, so their data fits in it.
            unsafe {
                T::datatype().pack(values.as_ptr().cast(), 0, right.as_mut_ptr(), values.len() * packed_size::<T>())
            };
        };
        Self { combine: Arc::new(combine), commutative: false, element: std::marker::PhantomData }
    }
}

fn unpacked<T: Receivable>(bytes: &[u8]) -> Vec<T> {
    let mut values = vec![T::zeroed(); bytes.len().checked_div(packed_size::<T>()).unwrap_or(0)];
    crate::unpack(bytes, &mut values).expect("there are no more values than the bytes hold");
    values
}

impl<T> fmt::Debug for CustomOp<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("CustomOp").field("commutative", &self.commutative).finish_non_exhaustive()
    }
}

impl<T: Receivable> Reduction<T> for &CustomOp<T> {}

impl<T: Receivable> sealed::Reduction<T> for &CustomOp<T> {
    fn reducer(&self, communicator: &Communicator, _: &Region) -> Result<Reducer> {
        Ok(Reducer::Custom(Arc::new(Guarded {
            combine: self.combine.clone(),
            commutative: self.commutative,
            element_size: packed_size::<T>(),
            engine: communicator.comm().engine().clone(),
            supervisor: communicator.membership().supervisor.clone(),
        })))
    }
}

/// Keeps a panic from unwinding through the engine, which would go on using the caller's buffers.
struct Guarded {
    combine: Arc<Combine>,
    commutative: bool,
    element_size: usize,
    engine: Engine,
    supervisor: Option<Arc<Supervisor>>,
}

impl engine::CustomOp for Guarded {
    fn element_size(&self) -> usize {
        self.element_size
    }

    fn commutative(&self) -> bool {
        self.commutative
    }

    fn apply(&self, left: &[u8], right: &mut [u8]) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.combine)(left, right))) {
            match &self.supervisor {
                Some(supervisor) => supervisor.note_panic(self.engine.rank() as usize, panic),
                None => self.engine.abort_job(101, "its reduction function panicked"),
            }
        }
    }
}
