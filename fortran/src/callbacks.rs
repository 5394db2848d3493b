//! Subroutines of the program's that C cannot call as they are: they take everything by reference, and an `ierror`.
//!
//! Reduction functions and error handlers need nothing here. They get the address of a C handle, and on a
//! little-endian machine that is the address of the Fortran handle too.

use std::cell::Cell;
use std::mem::transmute;
use std::ptr::null;
use std::sync::Mutex;

use crate::handles::Output;
use crate::{Integer, c, elements, lock, predefined, strings};

/// Calls a subroutine with an `ierror`, and returns that.
fn code_of(call: impl FnOnce(&Integer)) -> i32 {
    let code = Cell::new(c::SUCCESS);
    call(&code);
    code.get()
}

/// A generalized request. Its subroutines get the program's own `extra_state`, which they may change.
struct Generalized {
    query: unsafe extern "C" fn(*mut i64, *mut u8, &Integer),
    free: unsafe extern "C" fn(*mut i64, &Integer),
    cancel: unsafe extern "C" fn(*mut i64, &Integer, &Integer),
    state: *mut i64,
}

unsafe extern "C" fn query(request: &Generalized, status: *mut u8) -> i32 {
    // SAFETY: the promise made to `start_request`.
    code_of(|code| unsafe { (request.query)(request.state, status, code) })
}

unsafe extern "C" fn free(request: Box<Generalized>) -> i32 {
    // SAFETY: the promise made to `start_request`.
    code_of(|code| unsafe { (request.free)(request.state, code) })
}

unsafe extern "C" fn cancel(request: &Generalized, complete: i32) -> i32 {
    // SAFETY: the promise made to `start_request`.
    code_of(|code| unsafe { (request.cancel)(request.state, &i32::from(complete != 0).into(), code) })
}

/// `MPI_Grequest_start`.
#[allow(clippy::missing_transmute_annotations)]
pub unsafe fn start_request(
    function: unsafe extern "C" fn(*const (), *const (), *const (), *mut u8, *mut c::Handle) -> i32,
    query_fn: *const (),
    free_fn: *const (),
    cancel_fn: *const (),
    state: &Cell<i64>,
    request: &Integer,
) -> i32 {
    // SAFETY: the program passes subroutines of these types. The box is freed once: by `free`, or here.
    unsafe {
        let kept = Box::into_raw(Box::new(Generalized {
            query: transmute(query_fn),
            free: transmute(free_fn),
            cancel: transmute(cancel_fn),
            state: state.as_ptr(),
        }));
        let code = function(query as _, free as _, cancel as _, kept.cast(), Output::new(request).as_ptr());
        if code != c::SUCCESS {
            drop(Box::from_raw(kept));
        }
        code
    }
}

/// The addresses of the subroutines of a data representation: to read, to write, and for extents.
struct Representation {
    functions: [usize; 3],
    state: i64,
}

/// A representation cannot be unregistered. The boxes keep their addresses as the list grows.
#[allow(clippy::vec_box)]
static REPRESENTATIONS: Mutex<Vec<Box<Representation>>> = Mutex::new(Vec::new());

unsafe extern "C" fn convert<Count, const WHICH: usize>(
    user: *mut u8,
    datatype: c::Handle,
    count: Count,
    file: *mut u8,
    position: i64,
    representation: &Representation,
) -> i32 {
    type Subroutine<N> = unsafe extern "C" fn(*mut u8, &Integer, &Cell<N>, *mut u8, &Cell<i64>, &Cell<i64>, &Integer);
    let (datatype, state) = (Cell::new(datatype as i32), representation.state.into());
    // SAFETY: the promise made to `register_representation`.
    code_of(|code| unsafe {
        let function = transmute::<usize, Subroutine<Count>>(representation.functions[WHICH]);
        function(user, &datatype, &Cell::new(count), file, &position.into(), &state, code);
    })
}

unsafe extern "C" fn file_extent(datatype: c::Handle, extent: *mut i64, representation: &Representation) -> i32 {
    type Subroutine = unsafe extern "C" fn(&Integer, *mut i64, &Cell<i64>, &Integer);
    // SAFETY: the promise made to `register_representation`.
    code_of(|code| unsafe {
        let function = transmute::<usize, Subroutine>(representation.functions[2]);
        function(&Cell::new(datatype as i32), extent, &representation.state.into(), code);
    })
}

/// `MPI_Register_datarep`, whose conversion functions take a count of type `Count`.
pub unsafe fn register_representation<Count>(
    function: unsafe extern "C" fn(*const u8, *const (), *const (), *const (), *mut u8) -> i32,
    name: *mut u8,
    read: *const (),
    write: *const (),
    extent: *const (),
    state: &Cell<i64>,
    name_len: i32,
) -> i32 {
    let kept = Box::new(Representation { functions: [read, write, extent].map(|it| it as usize), state: state.get() });
    let address = (&raw const *kept).cast_mut().cast();
    lock(&REPRESENTATIONS).push(kept);
    let unless_null = |given, adapter| if predefined::is_null_conversion(given) { null() } else { adapter };
    let read = unless_null(read, convert::<Count, 0> as *const ());
    let write = unless_null(write, convert::<Count, 1> as *const ());
    // SAFETY: the program's promise; the functions have the C types, and what `address` points to is never freed.
    unsafe { function(strings::word(elements(name, name_len.into())).as_ptr(), read, write, file_extent as _, address) }
}
