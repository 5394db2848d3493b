//! Where errors and panics become codes, and the texts that `ecclGetLastError` keeps.

use std::cell::{Cell, RefCell};
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ringmesh_engine::{Error, ErrorKind, Result};

use crate::abi::Code;
use crate::communicator::COMMUNICATORS;
use crate::handles::Handle;

/// The longest text that C is given, with its terminator.
const TEXT: usize = 4096;

/// An error that some call has returned.
#[derive(Clone)]
pub struct Record {
    /// Later errors have greater ones.
    serial: u64,
    /// Whether a communicator keeps it too.
    has_owner: bool,
    error: Error,
}

static SERIAL: AtomicU64 = AtomicU64::new(0);
static OF_PROCESS: Mutex<Option<Record>> = Mutex::new(None);

thread_local! {
    static OF_THREAD: RefCell<Option<Record>> = const { RefCell::new(None) };
    /// It has no destructor, so a pointer to it never dangles while the thread lives.
    static SHOWN: Cell<[u8; TEXT]> = const { Cell::new([0; TEXT]) };
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
pub fn invalid(text: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, text)
}

#[cold]
pub fn misuse(text: &str) -> Error {
    Error::new(ErrorKind::InvalidUsage, text)
}

pub fn code_of(error: &Error) -> Code {
    match error.kind() {
        ErrorKind::InvalidArgument | ErrorKind::InvalidRank | ErrorKind::InvalidTag => Code::InvalidArgument,
        ErrorKind::InvalidUsage | ErrorKind::Truncated | ErrorKind::Mismatch => Code::InvalidUsage,
        _ => Code::SystemError,
    }
}

/// Runs the body of the exported function `name`, which concerns `comm` unless that is null.
#[inline(always)]
pub fn boundary<T: Into<Code>>(name: &str, comm: Handle, body: impl FnOnce() -> Result<T>) -> Code {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(done)) => done.into(),
        Ok(Err(error)) => record(comm, named(name, error)),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            record(comm, Error::new(ErrorKind::System, format!("{name}: internal error: {}", text.unwrap_or("?"))));
            Code::InternalError
        }
    }
}

/// Starts the text with the function's name, unless the engine has done so.
#[cold]
pub fn named(name: &str, error: Error) -> Error {
    let text = error.to_string();
    if text.starts_with(name) { error } else { Error::new(error.kind(), format!("{name}: {text}")) }
}

#[cold]
pub fn record(comm: Handle, error: Error) -> Code {
    let code = code_of(&error);
    let owner = COMMUNICATORS.get(comm).ok();
    let error = match owner.as_ref().and_then(|owner| owner.config.name.as_ref()) {
        Some(name) => Error::new(error.kind(), format!("{error} (communicator {name:?})")),
        None => error,
    };
    let record = Record { serial: SERIAL.fetch_add(1, Relaxed), has_owner: owner.is_some(), error };
    if let Some(owner) = owner {
        *lock(&owner.latest) = Some(record.clone());
    }
    *lock(&OF_PROCESS) = Some(record.clone());
    // An exit handler may call after this thread's variables are gone.
    let _ = OF_THREAD.try_with(|latest| latest.replace(Some(record)));
    code
}

/// For a communicator: its own latest error or, if that is later, one of this thread that concerned none.
/// For any other handle: the latest of this thread, or else of the process.
pub fn latest_text(comm: Handle) -> *const c_char {
    let of_thread = OF_THREAD.try_with(|latest| latest.borrow().clone()).ok().flatten();
    let latest = match COMMUNICATORS.get(comm) {
        Ok(owner) => {
            let candidates = [lock(&owner.latest).clone(), of_thread.filter(|record| !record.has_owner)];
            candidates.into_iter().flatten().max_by_key(|record| record.serial)
        }
        Err(_) => of_thread.or_else(|| lock(&OF_PROCESS).clone()),
    };
    let text = latest.map_or_else(String::new, |record| record.error.to_string());
    let mut bytes = [0; TEXT];
    bytes[..TEXT - 1].iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
    SHOWN.with(|shown| {
        shown.set(bytes);
        shown.as_ptr().cast_const().cast()
    })
}
