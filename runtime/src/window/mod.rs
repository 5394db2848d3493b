//! Windows: elements that a rank opens to the others.

mod atomics;
mod free;
mod lock;
mod place;
mod reservation;

use std::fmt;

pub use lock::WindowLock;
pub use place::Place;
pub use reservation::{Reservation, ReservationWindow, Updated};

use self::free::Open;
use crate::{Communicator, Error, ErrorKind, Op, Receivable, Result, Sendable, Sink, Source};
use ringmesh_engine::Call;
use ringmesh_engine::region::{readable, writable};
use ringmesh_engine::window::{self as engine, Backing, Completion, Effect, WindowOptions};

/// An array of `T` on each rank, which all ranks read and write with no call by its owner.
///
/// A rank reaches its own elements as it does any other's, since they may change at any time. Its calls on one rank's
/// elements take effect in their order. A [`put`](Self::put) or an [`accumulate`](Self::accumulate) may return before
/// it has; a flush, a fence or the end of a lock waits for that. Any thread may use a window.
///
/// All ranks drop a window, or [`free`](Self::free) it. Each keeps serving the others until they have too.
///
/// MPI: `MPI_Win`.
///
/// ```
/// # ringmesh::testing::run(3, |world| {
/// let window = ringmesh::Window::<f64>::allocate(&world, world.size())?;
/// window.put(&(world.rank() as f64), 0, world.rank())?;
/// window.fence()?;
/// let mut all = [0.0; 3];
/// window.get(&mut all, 0, 0)?;
/// assert_eq!(all, [0.0, 1.0, 2.0]);
/// # Ok(()) });
/// ```
pub struct Window<T: Receivable> {
    /// `None` only while it is dropped.
    open: Option<Open<T>>,
    communicator: Communicator,
}

impl<T: Receivable> Window<T> {
    /// A window with `len` zeroed elements on this rank. A collective, in which each rank gives its own length.
    ///
    /// Ranks on one host work on each other's elements directly, in shared memory.
    ///
    /// MPI: `MPI_Win_allocate`.
    #[track_caller]
    pub fn allocate(communicator: &Communicator, len: usize) -> Result<Self> {
        Self::new(Call::here("Window::allocate"), communicator, len, None, false)
    }

    /// A window on elements of your own, which [`into_vec`](Self::into_vec) gives back. A collective.
    ///
    /// They stay where they are, so other ranks reach them by messages, also on this host.
    ///
    /// MPI: `MPI_Win_create`.
    #[track_caller]
    pub fn over(communicator: &Communicator, elements: Vec<T>) -> Result<Self> {
        Self::new(Call::here("Window::over"), communicator, elements.len(), Some(elements), false)
    }

    fn new(
        call: Call,
        communicator: &Communicator,
        len: usize,
        mut elements: Option<Vec<T>>,
        reservations: bool,
    ) -> Result<Self> {
        let memory = elements.as_mut().map(|elements| Backing::Borrowed(elements.as_mut_ptr().expose_provenance()));
        let options = WindowOptions {
            direct_puts: false,
            backing: memory.unwrap_or(Backing::Allocated),
            len: len.saturating_mul(size_of::<T>()),
            unit: size_of::<T>(),
            alignment: align_of::<T>(),
            reservations,
        };
        // SAFETY: any bytes are valid for `T`, and `Open` keeps the elements until it has closed the window.
        let engine = unsafe { engine::Window::new(communicator.comm(), call, options) }?;
        let communicator = communicator.child(engine.comm().clone());
        let mut units = (0..).map_while(|rank| engine.extent(rank)).map(|extent| extent.unit);
        let open = match units.position(|unit| unit != size_of::<T>()) {
            None => Some(Open { engine, elements }),
            Some(rank) => {
                let (theirs, ours) = (engine.extent(rank as u32).map_or(0, |extent| extent.unit), size_of::<T>());
                let _ = engine.free(call);
                let text = format!("an element has {theirs} bytes on rank {rank}, but {ours} here");
                return Err(communicator.blame(call, Error::new(ErrorKind::Mismatch, text)));
            }
        };
        Ok(Self { open, communicator })
    }

    #[inline(always)]
    fn engine(&self) -> &engine::Window {
        &self.open.as_ref().expect("a window is open until it is dropped").engine
    }

    #[inline(always)]
    fn rank(&self, call: Call, rank: usize) -> Result<u32> {
        self.communicator.peer(call, "rank", rank)
    }

    /// How many elements `rank` has, or `None` if there is no such rank.
    pub fn len_of(&self, rank: usize) -> Option<usize> {
        let extent = self.engine().extent(rank.try_into().ok()?)?;
        Some(extent.len.checked_div(size_of::<T>()).unwrap_or(0))
    }

    /// Copies `data` to the elements of `rank` from an index on, or to a [`Selection`](crate::Selection) of them.
    ///
    /// MPI: `MPI_Put`.
    #[track_caller]
    #[inline]
    pub fn put<S>(&self, data: &S, rank: usize, place: impl Place<T>) -> Result<()>
    where
        S: Source<Element: Sendable<Item = T::Item>> + ?Sized,
    {
        let call = Call::here("put");
        // SAFETY: the call blocks until it has let go of the buffer.
        let data = unsafe { readable(data) }?;
        self.with_target(call, rank, &place, data.len(), true, |target| {
            self.engine().put(call, &data, target, Completion::Blocking)
        })
    }

    /// Fills `data` from the elements of `rank` from an index on, or from a [`Selection`](crate::Selection) of them.
    ///
    /// MPI: `MPI_Get`.
    #[track_caller]
    #[inline]
    pub fn get<S>(&self, data: &mut S, rank: usize, place: impl Place<T>) -> Result<()>
    where
        S: Sink<Element: Sendable<Item = T::Item>> + ?Sized,
    {
        let call = Call::here("get");
        // SAFETY: the call blocks until it has let go of the buffer.
        let data = unsafe { writable(data) }?;
        self.with_target(call, rank, &place, data.len(), false, |target| {
            self.engine().get(call, &data, target, Completion::Blocking)
        })
    }

    /// Like [`put`](Self::put), but combines each number with the one that is there, atomically.
    ///
    /// The numbers of `T` must be of one type, and `op` cannot be [`Op::Average`].
    ///
    /// MPI: `MPI_Accumulate`.
    #[track_caller]
    pub fn accumulate<S>(&self, data: &S, rank: usize, place: impl Place<T>, op: Op) -> Result<()>
    where
        S: Source<Element: Sendable<Item = T::Item>> + ?Sized,
    {
        let call = Call::here("accumulate");
        let Some(basic) = T::BASIC.or_else(|| T::datatype().signature(1).basic) else {
            let text = format!("it needs numbers of one type, but {} mixes types", std::any::type_name::<T>());
            return Err(self.communicator.blame(call, Error::new(ErrorKind::InvalidArgument, text)));
        };
        // SAFETY: the call blocks until it has let go of the buffer.
        let data = unsafe { readable(data) }?;
        let rule = (basic.into(), Effect::Combine(op.builtin()));
        self.with_target(call, rank, &place, data.len(), true, |target| {
            self.engine().accumulate(call, rule, &data, None, target, Completion::Blocking)
        })
    }

    /// Waits until this rank's calls on the elements of `rank` have taken effect.
    ///
    /// MPI: `MPI_Win_flush`.
    #[track_caller]
    #[inline]
    pub fn flush(&self, rank: usize) -> Result<()> {
        let call = Call::here("flush");
        self.engine().flush(call, self.rank(call, rank)?, false)
    }

    /// Waits until all of this rank's calls have taken effect.
    ///
    /// MPI: `MPI_Win_flush_all`.
    #[track_caller]
    pub fn flush_all(&self) -> Result<()> {
        self.engine().flush_all(Call::here("flush_all"), false)
    }

    /// Waits until all ranks have got here, and all their calls have taken effect. A collective.
    ///
    /// MPI: `MPI_Win_fence`.
    #[track_caller]
    pub fn fence(&self) -> Result<()> {
        self.engine().fence(Call::here("fence"))
    }
}

impl<T: Receivable> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let len = self.len_of(self.communicator.rank()).unwrap_or(0);
        f.debug_struct("Window").field("communicator", &self.communicator).field("len", &len).finish()
    }
}
