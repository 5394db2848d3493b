//! Asking about windows; their attributes, names, hints and error handlers.

use ringmesh_engine::window::{Backing, WindowOptions};

use super::get;
use crate::abi::callback::{CopyAttribute, DeleteAttribute, HandleError};
use crate::abi::*;
use crate::errors::handler::{self, Handler};
use crate::errors::{Error, Result};
use crate::info::Info;
use crate::objects::{Name, lock};
use crate::{attributes, group};

/// The key that makes a window for `MPIX_Load_linked`.
pub(super) const RESERVATIONS: &str = "mpix_reservations";

/// The standard's hints with their defaults. They are remembered, but every window gives the strongest guarantees.
const KNOWN_HINTS: [(&str, &str); 8] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("alloc_shared_noncontig", "false"),
    ("mpi_memory_alloc_kinds", "mpi,system"),
];

pub(super) fn initial_hints(given: &Info, reservations: bool) -> Info {
    let mut hints: Info = KNOWN_HINTS.into_iter().collect();
    hints.update_known(given);
    hints.set(RESERVATIONS, reservations.to_string());
    hints
}

/// The predefined attributes. The program is given the addresses of all but the first.
pub(super) struct Predefined {
    base: usize,
    size: i64,
    unit: i32,
    pub flavor: i32,
    /// The flavor and the memory model, as each ABI numbers them.
    encoded: [[i32; 2]; 2],
}

impl Predefined {
    pub fn new(options: &WindowOptions, base: usize) -> Self {
        let flavor = match options.backing {
            Backing::Allocated => WIN_FLAVOR_ALLOCATE,
            Backing::Shared { .. } => WIN_FLAVOR_SHARED,
            Backing::Borrowed(_) => WIN_FLAVOR_CREATE,
            Backing::Attached => WIN_FLAVOR_DYNAMIC,
        };
        let unit = options.unit.try_into().unwrap_or(UNDEFINED);
        let encoded = [Abi::Standard, Abi::Mpich]
            .map(|abi| [abi.encode::<kind::WinFlavor>(flavor), abi.encode::<kind::WinModel>(WIN_UNIFIED)]);
        Self { base, size: options.len as i64, unit, flavor, encoded }
    }

    fn get(&self, keyval: i32, abi: Abi) -> Option<usize> {
        Some(match keyval {
            WIN_BASE => self.base,
            WIN_SIZE => &raw const self.size as usize,
            WIN_DISP_UNIT => &raw const self.unit as usize,
            WIN_CREATE_FLAVOR => &raw const self.encoded[abi as usize][0] as usize,
            WIN_MODEL => &raw const self.encoded[abi as usize][1] as usize,
            _ => return None,
        })
    }
}

pub fn win_get_group(win: WinHandle, group: Out<GroupHandle>) -> Result<()> {
    group::hand_out(get(win)?.engine.comm().world_ranks().to_vec(), group)
}

pub fn win_get_name(win: WinHandle, name: TextOut, length: Out<i32>) -> Result<()> {
    if win == WIN_NULL { Name::new(win).get(name, length) } else { get(win)?.name.get(name, length) }
}

pub fn win_set_name(win: WinHandle, name: Text) -> Result<()> {
    get(win)?.name.set(name)
}

pub fn win_get_info(win: WinHandle, info: Out<InfoHandle>) -> Result<()> {
    lock(&get(win)?.hints).clone().hand_out(info)
}

pub fn win_set_info(win: WinHandle, info: InfoHandle) -> Result<()> {
    let (win, given) = (get(win)?, Info::hints(info)?);
    let mut hints = lock(&win.hints);
    hints.update_known(&given);
    // That one is fixed when the window is made.
    hints.set(RESERVATIONS, win.engine.has_reservations().to_string());
    Ok(())
}

pub fn win_create_keyval(
    copy: Callback<CopyAttribute>,
    delete: Callback<DeleteAttribute>,
    keyval: Out<i32>,
    state: Address,
) -> Result<()> {
    attributes::create_keyval::<WinKind>(copy, delete, keyval, state)
}

pub fn win_free_keyval(keyval: Out<i32>) -> Result<()> {
    attributes::free_keyval::<WinKind>(keyval)
}

pub fn win_set_attr(win: WinHandle, keyval: i32, value: Address) -> Result<()> {
    get(win)?.share().attributes.set(win, keyval, value)
}

pub fn win_get_attr(win: WinHandle, keyval: i32, value: Address, flag: Out<i32>, abi: Abi) -> Result<()> {
    let win = get(win)?;
    let found =
        win.predefined.get(keyval, abi).map_or_else(|| win.attributes.get::<WinKind>(keyval), |found| Ok(Some(found)));
    attributes::answer(found?, value, flag)
}

pub fn win_delete_attr(win: WinHandle, keyval: i32) -> Result<()> {
    get(win)?.share().attributes.delete(win, keyval)
}

pub fn win_create_errhandler(function: Callback<HandleError>, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    handler::create::<WinKind>(function, errhandler)
}

pub fn win_get_errhandler(win: WinHandle, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    errhandler.set(get(win)?.errors.handler().hand_out());
    Ok(())
}

pub fn win_set_errhandler(win: WinHandle, errhandler: ErrhandlerHandle) -> Result<()> {
    get(win)?.errors.set(Handler::for_kind::<WinKind>(errhandler)?);
    Ok(())
}

pub fn win_call_errhandler(win: WinHandle, code: i32) -> Result<()> {
    get(win)?;
    Err(Error::requested(code))
}
