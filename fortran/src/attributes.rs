//! Attributes, which are integers in Fortran and pointers in C (MPI-5.0, "Attributes" in "Language Interoperability").
//!
//! For a value that Fortran has set, C holds the address of the integer. For one that C has set, Fortran gets the
//! address itself. `W` is the program's integer type: 32 bits in the functions of MPI-1, and 64 in the later ones.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::null_mut;
use std::sync::Mutex;

use crate::handles::handle;
use crate::{Integer, c, lock};

/// The integers that Fortran has set, by address. One is freed by its key's delete function, so one that was set
/// under a key made in C stays until the program ends.
static VALUES: Mutex<BTreeMap<usize, Box<Cell<i64>>>> = Mutex::new(BTreeMap::new());

/// What Fortran's keys were made of. A key outlives `MPI_Comm_free_keyval` while it is in use, so these are kept.
static KEYS: Mutex<BTreeSet<Box<Key>>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    copy: usize,
    delete: usize,
    state: i64,
}

pub trait Width: Copy + Default + Into<i64> {
    fn truncate(value: i64) -> Self;
}

impl Width for i32 {
    fn truncate(value: i64) -> Self {
        value as i32
    }
}

impl Width for i64 {
    fn truncate(value: i64) -> Self {
        value
    }
}

type Copier<W> = unsafe extern "C" fn(&Integer, &Integer, &Cell<W>, &Cell<W>, &Cell<W>, &Integer, &Integer);
type Deleter<W> = unsafe extern "C" fn(&Integer, &Integer, &Cell<W>, &Cell<W>, &Integer);

/// On a little-endian machine the address serves for an `int` too.
fn store(value: i64) -> *mut u8 {
    let cell = Box::new(Cell::new(value));
    let address = cell.as_ptr();
    lock(&VALUES).insert(address as usize, cell);
    address.cast()
}

fn release(address: *mut u8) {
    lock(&VALUES).remove(&(address as usize));
}

fn load<W: Width>(address: *mut u8) -> W {
    W::truncate(lock(&VALUES).get(&(address as usize)).map_or(address as i64, |cell| cell.get()))
}

unsafe extern "C" fn copy<W: Width>(
    owner: c::Handle,
    keyval: i32,
    key: &Key,
    value: *mut u8,
    copied: &mut *mut u8,
    keep: &Integer,
) -> i32 {
    let [state, value, new] = [W::truncate(key.state), load(value), W::default()].map(Cell::new);
    let code = Cell::new(c::SUCCESS);
    keep.set(0);
    // SAFETY: `create_key` was given a subroutine of this type.
    unsafe {
        let function = std::mem::transmute::<usize, Copier<W>>(key.copy);
        function(&Cell::new(owner as i32), &keyval.into(), &state, &value, &new, keep, &code);
    }
    if code.get() == c::SUCCESS && keep.get() != 0 {
        *copied = store(new.get().into());
    }
    code.get()
}

unsafe extern "C" fn delete<W: Width>(owner: c::Handle, keyval: i32, address: *mut u8, key: &Key) -> i32 {
    let ([value, state], code) = ([load(address), W::truncate(key.state)].map(Cell::new), Cell::new(c::SUCCESS));
    // SAFETY: `create_key` was given a subroutine of this type.
    unsafe {
        let function = std::mem::transmute::<usize, Deleter<W>>(key.delete);
        function(&Cell::new(owner as i32), &keyval.into(), &value, &state, &code);
    }
    if code.get() == c::SUCCESS {
        release(address);
    }
    code.get()
}

/// `MPI_Comm_create_keyval` and its like.
pub unsafe fn create_key<W: Width>(
    function: unsafe extern "C" fn(*const (), *const (), *mut i32, *mut u8) -> i32,
    copier: *const (),
    deleter: *const (),
    keyval: &Integer,
    state: &Cell<W>,
) -> i32 {
    let key = Key { copy: copier as usize, delete: deleter as usize, state: state.get().into() };
    let kept = {
        let mut keys = lock(&KEYS);
        keys.insert(Box::new(key));
        keys.get(&key).map_or(null_mut(), |kept| (&raw const **kept).cast_mut().cast())
    };
    // SAFETY: the functions have the C types, and what `kept` points to is never freed.
    unsafe { function(copy::<W> as *const (), delete::<W> as *const (), keyval.as_ptr(), kept) }
}

/// `MPI_Comm_set_attr` and its like.
pub unsafe fn set<W: Width>(
    function: unsafe extern "C" fn(c::Handle, i32, *mut u8) -> i32,
    owner: &Integer,
    keyval: &Integer,
    value: &Cell<W>,
) -> i32 {
    let address = store(value.get().into());
    // SAFETY: the function only keeps the address.
    let code = unsafe { function(handle(owner), keyval.get(), address) };
    if code != c::SUCCESS {
        release(address);
    }
    code
}

/// The predefined keys whose values C gets as the address of an `int`.
fn holds_int(keyval: i32) -> bool {
    let of_communicators =
        [c::TAG_UB, c::HOST, c::IO, c::WTIME_IS_GLOBAL, c::UNIVERSE_SIZE, c::LASTUSEDCODE, c::APPNUM];
    of_communicators.contains(&keyval) || [c::WIN_DISP_UNIT, c::WIN_CREATE_FLAVOR, c::WIN_MODEL].contains(&keyval)
}

/// MPICH numbers each predefined key one higher in Fortran than in C.
fn c_key(keyval: i32) -> i32 {
    let lower = keyval.wrapping_sub(1);
    if c::IS_MPICH != 0 && (holds_int(lower) || [c::WIN_BASE, c::WIN_SIZE].contains(&lower)) { lower } else { keyval }
}

/// `MPI_Comm_get_attr` and its like.
pub unsafe fn get<W: Width>(
    function: unsafe extern "C" fn(c::Handle, i32, *mut u8, *mut i32) -> i32,
    owner: &Integer,
    keyval: &Integer,
    value: &Cell<W>,
    found: &Integer,
) -> i32 {
    let (keyval, mut address) = (c_key(keyval.get()), null_mut::<u8>());
    // SAFETY: the pointers are to live variables.
    let code = unsafe { function(handle(owner), keyval, (&raw mut address).cast(), found.as_ptr()) };
    if code == c::SUCCESS && found.get() != 0 {
        value.set(match keyval {
            // SAFETY: the standard gives this attribute the type `MPI_Aint *`.
            _ if keyval == c::WIN_SIZE => W::truncate(unsafe { *address.cast::<i64>() }),
            // SAFETY: and these the type `int *`.
            _ if holds_int(keyval) => W::truncate(unsafe { *address.cast::<i32>() }.into()),
            _ => load(address),
        });
    }
    code
}
