//! The C functions. Only `ringmesh/_native.py` calls them, with pointers that are valid for the call.
//!
//! Each gives a number that is not negative, [`PENDING`], or [`FAILED`] with a text in [`error`].

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;
use std::time::Duration;

use ringmesh_engine::{PendingJoin, Result, Settings, UniqueId};

use crate::invalid;
use crate::job::{Group, Key};
use crate::memory::Tensor;
use crate::operation::{Arguments, code_of};

const FAILED: i64 = -1;
const PENDING: i64 = -2;

thread_local!(static ERROR: RefCell<CString> = RefCell::default());

fn boundary(body: impl FnOnce() -> Result<i64>) -> i64 {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(invalid("internal error in ringmesh")));
    outcome.unwrap_or_else(|error| {
        ERROR.set(CString::new(error.to_string().replace('\0', " ")).unwrap_or_default());
        FAILED
    })
}

/// For a function that gives nothing.
fn done(body: impl FnOnce()) -> i64 {
    boundary(|| {
        body();
        Ok(0)
    })
}

/// Hands a value to Python, which must free it.
fn give<T>(value: T) -> i64 {
    Box::into_raw(Box::new(value)) as i64
}

/// A string argument.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> String {
        // SAFETY: ctypes passes a `bytes` object, which ends with a zero.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned()
    }
}

/// The start of an array argument.
#[repr(transparent)]
struct Array<T>(*const T);

impl<T> Array<T> {
    fn get(&self, len: usize) -> &[T] {
        // SAFETY: Python passes a ctypes array, and its length beside it.
        unsafe { slice::from_raw_parts(self.0, len) }
    }
}

/// The calls of every operation take one packed argument, since ctypes needs 0.1 µs to convert each.
#[repr(C)]
struct Packed<'a, T> {
    group: &'a Group,
    key: Key,
    rest: T,
}

/// The text of this thread's latest failure.
#[unsafe(export_name = "ringmesh_python__error")]
extern "C" fn error() -> *const c_char {
    ERROR.with_borrow(|text| text.as_ptr())
}

#[unsafe(export_name = "ringmesh_python__code")]
extern "C" fn code(name: Text) -> i64 {
    boundary(|| {
        code_of(&name.get()).map(|code| code as i64).ok_or_else(|| invalid(format!("{} is unknown", name.get())))
    })
}

#[unsafe(export_name = "ringmesh_python__unique_id")]
extern "C" fn unique_id(id: &mut [u8; 128], loopback_only: bool) -> i64 {
    boundary(|| {
        *id = UniqueId::serve(loopback_only)?.to_bytes();
        Ok(0)
    })
}

#[unsafe(export_name = "ringmesh_python__join")]
extern "C" fn join(id: Array<u8>, len: usize, rank: u32, size: u32, milliseconds: u64) -> i64 {
    boundary(|| {
        let settings = Settings { join_timeout: Duration::from_millis(milliseconds), ..Settings::from_environment()? };
        PendingJoin::by_id(UniqueId::from_bytes(id.get(len))?, rank, size, settings).map(give)
    })
}

/// Gives the group of all ranks, once.
#[unsafe(export_name = "ringmesh_python__joined")]
extern "C" fn joined(join: &PendingJoin, milliseconds: u64) -> i64 {
    boundary(|| Ok(join.wait(Duration::from_millis(milliseconds)).transpose()?.map(Group::world).map_or(PENDING, give)))
}

#[unsafe(export_name = "ringmesh_python__free_join")]
extern "C" fn free_join(join: Box<PendingJoin>) -> i64 {
    done(|| drop(join))
}

#[unsafe(export_name = "ringmesh_python__subgroup")]
extern "C" fn subgroup(group: &Group, ranks: Array<u32>, len: usize, label: u64) -> i64 {
    boundary(|| Ok(give(group.of_ranks(ranks.get(len), label))))
}

#[unsafe(export_name = "ringmesh_python__free_group")]
extern "C" fn free_group(group: Box<Group>) -> i64 {
    done(|| drop(group))
}

#[unsafe(export_name = "ringmesh_python__start")]
extern "C" fn start(packed: *const Packed<Arguments>) -> i64 {
    // SAFETY: the contents of a `bytes` object are aligned for words, and Python packs the tensors after the rest.
    let (Packed { group, key, rest: arguments }, tensors) =
        unsafe { (&*packed, Array(packed.add(1).cast::<Tensor>())) };
    boundary(|| group.start(*key, arguments, tensors.get(arguments.inputs + arguments.outputs)).map(|()| 0))
}

#[unsafe(export_name = "ringmesh_python__wait")]
extern "C" fn wait(&Packed { group, key, rest: milliseconds }: &Packed<u64>) -> i64 {
    boundary(|| Ok(group.wait(key, Duration::from_millis(milliseconds))?.map_or(PENDING, i64::from)))
}

#[unsafe(export_name = "ringmesh_python__wait_any")]
extern "C" fn wait_any(group: &Group, keys: Array<Key>, len: usize, milliseconds: u64) -> i64 {
    let limit = Duration::from_millis(milliseconds);
    boundary(|| Ok(group.wait_any(keys.get(len), limit)?.map_or(PENDING, |index| index as i64)))
}

#[unsafe(export_name = "ringmesh_python__interrupt")]
extern "C" fn interrupt(group: &Group) -> i64 {
    done(|| group.interrupt())
}

/// Fails with the text of a timeout, unless the work has ended. With `fatal`, the group fails instead.
#[unsafe(export_name = "ringmesh_python__time_out")]
extern "C" fn time_out(group: &Group, key: Key, milliseconds: u64, fatal: bool) -> i64 {
    boundary(|| {
        match group.timeout_of(key, Duration::from_millis(milliseconds)) {
            Some(error) if fatal => group.fail(error),
            Some(error) => return Err(error),
            None => {}
        }
        Ok(0)
    })
}

#[unsafe(export_name = "ringmesh_python__abort")]
extern "C" fn abort(group: &Group, what: Text) -> i64 {
    done(|| group.abort(&what.get()))
}

#[unsafe(export_name = "ringmesh_python__abandon")]
extern "C" fn abandon(group: &Group) -> i64 {
    done(|| group.abandon())
}

#[unsafe(export_name = "ringmesh_python__finalize")]
extern "C" fn finalize(group: &Group) -> i64 {
    boundary(|| group.finalize().map(|()| 0))
}
