//! Load-linked and store-conditional.

use std::marker::PhantomData;
use std::ops::Deref;
use std::{fmt, hint, ptr, thread};

use super::Window;
use super::place::offset_of;
use crate::{Communicator, Receivable, Result};
use ringmesh_engine::window::{self as engine, LINE};
use ringmesh_engine::{Buffer, Call};

/// After this many failures in a row, a rank gives its core to others rather than spin.
const SPINNING_RETRIES: u64 = 6;

/// A [`Window`] whose elements can be updated as a whole, by load-linked and store-conditional.
///
/// `T` is any type of up to 128 bytes. Each rank's elements are cut into *lines* of 128 bytes, and an element that
/// crosses from one into the next cannot be reserved; none does if the size of `T` is a power of two. Every write to a
/// line ends its reservations: a put, an accumulate or an atomic, even one that leaves the same bytes. Every call on
/// this window, a get too, sees a line either before or after a write, never in between.
///
/// ```
/// # ringmesh::testing::run(4, |world| {
/// let range = ringmesh::ReservationWindow::<[u64; 2]>::allocate(&world, 1)?;
/// let own = 10 * world.rank() as u64;
/// range.update(0, 0, |[sum, greatest]| [sum + own, greatest.max(own)])?;
/// range.fence()?;
/// assert_eq!(range.load_linked(0, 0)?.0, [60, 30]);
/// # Ok(()) });
/// ```
pub struct ReservationWindow<T: Receivable>(Window<T>);

/// The right to store into an element, until its line is written. It holds nobody up, so it may just be dropped.
#[derive(Debug)]
pub struct Reservation<T> {
    engine: engine::Reservation,
    element: PhantomData<T>,
}

/// What [`ReservationWindow::update`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Updated<T> {
    /// The value that was replaced.
    pub old: T,
    /// How often another write came between.
    pub retries: u64,
}

/// The bytes of a value, with zeros for its padding.
#[inline]
fn image<T: Receivable>(value: &T) -> [u8; LINE] {
    const { assert!(0 < size_of::<T>() && size_of::<T>() <= LINE, "a reservation covers from 1 to 128 bytes") };
    let mut image = [0; LINE];
    let (from, into) = (ptr::from_ref(value).cast::<u8>(), image.as_mut_ptr());
    // SAFETY: both have room for a `T`, and only the bytes of its type map are read, which are initialised.
    unsafe {
        match T::BASIC {
            Some(_) => into.copy_from_nonoverlapping(from, size_of::<T>()),
            None => Buffer::typed(into, 1, T::datatype()).copy_from(&Buffer::typed(from, 1, T::datatype())),
        }
    }
    image
}

impl<T: Receivable> ReservationWindow<T> {
    /// As [`Window::allocate`].
    #[track_caller]
    pub fn allocate(communicator: &Communicator, len: usize) -> Result<Self> {
        Window::new(Call::here("ReservationWindow::allocate"), communicator, len, None, true).map(Self)
    }

    /// As [`Window::over`].
    #[track_caller]
    pub fn over(communicator: &Communicator, mut elements: Vec<T>) -> Result<Self> {
        // A load-linked reads padding too, so it must be initialised.
        for element in elements.iter_mut().filter(|_| T::BASIC.is_none()) {
            let image = image(element);
            // SAFETY: the image holds the same value.
            unsafe { ptr::from_mut(element).cast::<u8>().copy_from_nonoverlapping(image.as_ptr(), size_of::<T>()) };
        }
        Window::new(Call::here("ReservationWindow::over"), communicator, elements.len(), Some(elements), true).map(Self)
    }

    /// Reads an element and reserves it.
    #[track_caller]
    pub fn load_linked(&self, rank: usize, index: usize) -> Result<(T, Reservation<T>)> {
        self.load_linked_as(Call::here("load_linked"), rank, index)
    }

    #[inline]
    fn load_linked_as(&self, call: Call, rank: usize, index: usize) -> Result<(T, Reservation<T>)> {
        let (mut bytes, rank) = (image(&T::zeroed()), self.rank(call, rank)?);
        let engine = self.engine().load_linked(call, &mut bytes[..size_of::<T>()], rank, offset_of::<T>(index))?;
        // SAFETY: there are enough bytes, and any are valid for `T`.
        Ok((unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }, Reservation { engine, element: PhantomData }))
    }

    /// Stores `value` in the reserved element unless its line has been written since, and says whether it did.
    /// It never fails without such a write, so of the ranks that compete, one succeeds.
    #[track_caller]
    pub fn store_conditional(&self, reservation: Reservation<T>, value: T) -> Result<bool> {
        self.store_conditional_as(Call::here("store_conditional"), reservation, value)
    }

    #[inline]
    fn store_conditional_as(&self, call: Call, reservation: Reservation<T>, value: T) -> Result<bool> {
        self.engine().store_conditional(call, &image(&value)[..size_of::<T>()], reservation.engine)
    }

    /// Replaces an element by `change` of it, atomically. If another write comes between, it backs off and calls
    /// `change` again. Nothing is locked while `change` runs.
    #[track_caller]
    pub fn update(&self, rank: usize, index: usize, mut change: impl FnMut(T) -> T) -> Result<Updated<T>> {
        let (call, mut retries) = (Call::here("update"), 0);
        loop {
            let (old, reservation) = self.load_linked_as(call, rank, index)?;
            if self.store_conditional_as(call, reservation, change(old))? {
                return Ok(Updated { old, retries });
            }
            retries += 1;
            match retries {
                ..=SPINNING_RETRIES => (0..2 << retries).for_each(|_| hint::spin_loop()),
                _ => thread::yield_now(),
            }
        }
    }

    /// As [`Window::free`].
    #[track_caller]
    pub fn free(self) -> Result<()> {
        self.0.free()
    }

    /// As [`Window::into_vec`].
    #[track_caller]
    pub fn into_vec(self) -> Result<Vec<T>> {
        self.0.into_vec()
    }
}

impl<T: Receivable> Deref for ReservationWindow<T> {
    type Target = Window<T>;

    fn deref(&self) -> &Window<T> {
        &self.0
    }
}

impl<T: Receivable> fmt::Debug for ReservationWindow<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("ReservationWindow").field(&self.0).finish()
    }
}
