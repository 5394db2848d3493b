//! `MPI_Comm_spawn` and `MPI_Comm_spawn_multiple`. Their arrays of strings may be read only at the root.

use std::cell::Cell;
use std::ptr::null_mut;

use crate::c::Handle;
use crate::handles::{Array, Output, handle};
use crate::{Integer, c, elements, sentinels, strings};

type SpawnMultiple =
    unsafe extern "C" fn(i32, *mut u8, *mut u8, *const i32, *const Handle, i32, Handle, *mut Handle, *mut i32) -> i32;

/// C strings, and the array of their addresses that a null pointer ends.
struct List {
    _strings: Vec<Vec<u8>>,
    addresses: Vec<*const u8>,
}

impl List {
    fn new(strings: impl Iterator<Item = Vec<u8>>) -> List {
        let strings: Vec<_> = strings.collect();
        let addresses = strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        List { _strings: strings, addresses }
    }

    fn as_ptr(&self) -> *mut u8 {
        self.addresses.as_ptr().cast_mut().cast()
    }
}

/// The elements of an array of strings of length `len`.
unsafe fn element<'a>(start: *mut u8, len: i32, index: usize) -> &'a [Cell<u8>] {
    // SAFETY: the program's promise.
    unsafe { elements(start.wrapping_add(index * len as usize), len.into()) }
}

/// The arguments of command number `command` out of `commands`: one row of a matrix, up to the first blank string.
///
/// The standard strips leading blanks. MPICH's `mpi_f08` keeps them, and programs that were built with it expect that.
unsafe fn arguments<const F08: bool>(start: *mut u8, len: i32, command: usize, commands: usize) -> List {
    let convert = if F08 { strings::label } else { strings::word };
    // SAFETY: the standard demands the blank string.
    let row = (command..).step_by(commands).map(|index| convert(unsafe { element(start, len, index) }));
    List::new(row.take_while(|argument| argument != b"\0"))
}

fn is_root(root: &Integer, comm: &Integer) -> bool {
    let mut rank = c::UNDEFINED;
    // SAFETY: the pointer is to a live variable.
    unsafe { c::PMPI_Comm_rank(handle(comm), &mut rank) };
    rank == root.get()
}

pub unsafe fn single<const F08: bool>(
    function: unsafe extern "C" fn(*const u8, *mut u8, i32, Handle, i32, Handle, *mut Handle, *mut i32) -> i32,
    command: *mut u8,
    argv: *mut u8,
    processes: &Integer,
    info: &Integer,
    root: &Integer,
    comm: &Integer,
    intercomm: &Integer,
    codes: *mut i32,
    command_len: i32,
    argv_len: i32,
) -> i32 {
    let at_root = is_root(root, comm);
    let mut new = Output::new(intercomm);
    // SAFETY: the program's promise; the lists outlive the call.
    unsafe {
        let command = strings::word(element(command, if at_root { command_len } else { 0 }, 0));
        let argv = (at_root && !sentinels::is_no_arguments(argv)).then(|| arguments::<F08>(argv, argv_len, 0, 1));
        let argv = argv.as_ref().map_or(null_mut(), List::as_ptr);
        let (info, comm, codes) = (handle(info), handle(comm), sentinels::error_codes(codes));
        function(command.as_ptr(), argv, processes.get(), info, root.get(), comm, new.as_ptr(), codes)
    }
}

pub unsafe fn multiple<const F08: bool>(
    function: SpawnMultiple,
    count: &Integer,
    commands: *mut u8,
    argv: *mut u8,
    processes: *mut i32,
    infos: *mut i32,
    root: &Integer,
    comm: &Integer,
    intercomm: &Integer,
    codes: *mut i32,
    command_len: i32,
    argv_len: i32,
) -> i32 {
    let len = if is_root(root, comm) { count.get().max(0) as usize } else { 0 };
    let rows = if sentinels::is_no_arguments(argv) { 0 } else { len };
    let mut new = Output::new(intercomm);
    // SAFETY: the program's promise; the lists outlive the call.
    unsafe {
        let commands = List::new((0..len).map(|index| strings::word(element(commands, command_len, index))));
        let lists: Vec<_> = (0..rows).map(|index| arguments::<F08>(argv, argv_len, index, len)).collect();
        let mut addresses: Vec<_> = lists.iter().map(List::as_ptr).collect();
        function(
            count.get(),
            commands.as_ptr(),
            if rows == 0 { null_mut() } else { addresses.as_mut_ptr().cast() },
            processes,
            Array::input(elements(infos, len as i64)).as_ptr(),
            root.get(),
            handle(comm),
            new.as_ptr(),
            sentinels::error_codes(codes),
        )
    }
}
