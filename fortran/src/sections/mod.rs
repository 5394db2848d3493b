//! Buffers of `mpi_f08` that are array sections, such as `grid(2, :)`.
//!
//! The standard defines a call on a section as one on a contiguous copy. A buffer that has a count and a datatype of
//! its own needs none: it gets a datatype that describes the section. Otherwise the copy is made. That of a nonblocking
//! call stays with its request, and the call that completes it delivers the result.

mod cache;
mod datatype;
mod descriptor;
pub mod pending;
mod section;
mod staged;

use std::cell::Cell;
use std::sync::Arc;

use smallvec::SmallVec;

use self::cache::Shape;
use self::datatype::{Bounds, Described};
pub use self::descriptor::{Cfi, Descriptor, Gfortran};
use self::section::Section;
use self::staged::Staged;
use crate::handles::handle;
use crate::{Integer, c, report};

/// How long a call uses its buffers.
#[derive(Clone, Copy)]
pub enum Lifetime<'a> {
    Call,
    Request(&'a Integer),
    PersistentRequest(&'a Integer),
    /// Until a later call that names no request, such as `MPI_Win_fence`.
    Longer,
}

/// `MPI_Comm_call_errhandler` or its like, and the handle to call it with.
type Handler = (unsafe extern "C" fn(c::Handle, i32) -> i32, i32);

/// What the sections of one call need. Dropping it ends the call, and sets `ierror`.
pub struct Sections<'a> {
    /// Where the call leaves its error code.
    pub code: Integer,
    call: &'static str,
    lifetime: Lifetime<'a>,
    handler: Handler,
    ierror: Option<&'a Integer>,
    copies: Vec<Staged>,
    datatypes: SmallVec<[Arc<Described>; 2]>,
}

impl<'a> Sections<'a> {
    pub fn new(call: &'static str, lifetime: Lifetime<'a>, handler: Handler, ierror: Option<&'a Integer>) -> Self {
        let (copies, datatypes) = Default::default();
        Sections { code: c::SUCCESS.into(), call, lifetime, handler, ierror, copies, datatypes }
    }

    /// The address of the array if it is contiguous, or else of a copy. `None` after an error.
    pub fn contiguous(&mut self, array: impl Descriptor, written: bool) -> Option<*mut u8> {
        array.section().map_or(Some(array.base()), |section| self.stage(section, written))
    }

    /// Like [`Self::contiguous`], but it may replace the buffer's count and datatype instead.
    pub fn described<Count: Copy + Into<i64> + From<i32>>(
        &mut self,
        array: impl Descriptor,
        written: bool,
        count: &Cell<Count>,
        datatype: &Integer,
    ) -> Option<*mut u8> {
        let (len, element) = (count.get().into(), handle(datatype));
        // With no data, or with a bad argument, the C function does not touch the buffer.
        let section = array.section().filter(|_| len > 0 && datatype.get() != c::DATATYPE_NULL);
        let Some(section) = section else { return Some(array.base()) };
        let shape = Shape::of(&section, len, element);
        let described = match shape.find() {
            Some(described) => described,
            None => {
                let (Some(bounds), bytes) = (Bounds::of(element), section.bytes()) else { return Some(section.base) };
                if !bounds.fit(len, bytes) {
                    let message = format!("{len} of this datatype exceed the {bytes} bytes of the array section");
                    return self.refuse(c::ERR_COUNT, &message);
                }
                let described = Described::new(&section, len as usize, element, bounds).map(Arc::new);
                let Some(described) = described else { return self.stage(section, written) };
                shape.remember(&described);
                described
            }
        };
        count.set(1.into());
        datatype.set(described.handle as i32);
        self.datatypes.push(described);
        Some(section.base)
    }

    fn stage(&mut self, section: Section, written: bool) -> Option<*mut u8> {
        if let Lifetime::Longer = self.lifetime {
            return self
                .refuse(c::ERR_BUFFER, "this array section must be contiguous, since MPI uses it after the call");
        }
        // SAFETY: the standard has the program keep the array until the operation is complete.
        let Some(mut copy) = (unsafe { Staged::new(section, written) }) else {
            return self.refuse(c::ERR_NO_MEM, "no memory for a copy of the array section");
        };
        copy.fill();
        let address = copy.address();
        self.copies.push(copy);
        Some(address)
    }

    /// Gives the error a code that carries its message, and calls the error handler.
    #[cold]
    fn refuse(&mut self, class: i32, message: &str) -> Option<*mut u8> {
        let (mut code, (call_handler, owner)) = (class, self.handler);
        // SAFETY: the pointers are to a live variable and a C string.
        unsafe {
            if c::PMPI_Add_error_code(class, &mut code) == c::SUCCESS {
                c::PMPI_Add_error_string(code, format!("{}: {message}\0", self.call).as_ptr());
            }
            call_handler(owner as c::Handle, code);
        }
        self.code.set(code);
        None
    }
}

impl Drop for Sections<'_> {
    fn drop(&mut self) {
        let mut copies = std::mem::take(&mut self.copies);
        match self.lifetime {
            Lifetime::Call => copies.iter_mut().for_each(Staged::deliver),
            _ if copies.is_empty() || self.code.get() != c::SUCCESS => {}
            Lifetime::Request(request) => pending::add(request.get(), copies, true),
            Lifetime::PersistentRequest(request) => pending::add(request.get(), copies, false),
            Lifetime::Longer => {}
        }
        report(self.ierror, self.code.get());
    }
}
