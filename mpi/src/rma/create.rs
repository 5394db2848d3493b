//! Making windows and freeing them, and the memory behind them.

use ringmesh_engine::window::{Backing, Window, WindowOptions};
use ringmesh_engine::{self as engine, Call, ErrorKind};

use super::epoch::Epochs;
use super::manage::{Predefined, RESERVATIONS, initial_hints};
use super::{WINDOWS, Win, get};
use crate::abi::*;
use crate::comm;
use crate::environment::memory::wanted_alignment;
use crate::errors::handler::HandlerSlot;
use crate::errors::{Blame, Error, Result, ensure, natural};
use crate::info::Info;

type New = Out<WinHandle>;

/// Gives one kind of the engine's errors the class that the standard has for it in this call.
fn classed(kind: ErrorKind, class: i32) -> impl Fn(engine::Error) -> Error {
    move |error| if error.kind() == kind { Error::new(class, error.to_string()) } else { error.into() }
}

/// Returns the address of this rank's part.
fn create(
    backing: Backing,
    size: i64,
    unit: i64,
    info: &Info,
    comm: CommHandle,
    new: New,
    call: Call,
) -> Result<usize> {
    let (comm, len) = (comm::get(comm)?, natural(size, ERR_SIZE, "size")?);
    comm.ensure_intra()?;
    ensure(unit > 0, ERR_DISP, || format!("disp_unit is {unit}, but must be positive"))?;
    let reservations = info.text(RESERVATIONS) == Some("true");
    let options = WindowOptions {
        backing,
        len,
        unit: unit as usize,
        alignment: wanted_alignment(info),
        reservations,
        direct_puts: true,
    };
    // SAFETY: the standard keeps the program's memory valid until the window is freed.
    let engine = unsafe { Window::new(&comm.engine, call, options) }.map_err(|error| match error.kind() {
        ErrorKind::InvalidUsage => classed(ErrorKind::InvalidUsage, ERR_RMA_SHARED)(error),
        _ => classed(ErrorKind::System, ERR_NO_MEM)(error),
    })?;
    let base = engine.extent(comm.rank).and_then(|extent| extent.mapped_at).unwrap_or(0);
    let win = Win {
        errors: HandlerSlot::new(),
        epochs: Epochs::new(comm.engine.size()),
        predefined: Predefined::new(&options, base),
        attributes: Default::default(),
        name: Default::default(),
        hints: initial_hints(info, engine.has_reservations()).into(),
        engine,
    };
    new.set(WINDOWS.insert(|_| win)?);
    Ok(base)
}

fn ensure_memory(base: Address, size: i64) -> Result<()> {
    ensure(size <= 0 || base.may_be_mapped(), ERR_BASE, || format!("base is a null pointer, but size is {size}"))
}

pub fn win_create(
    base: Address,
    size: i64,
    unit: i64,
    info: InfoHandle,
    comm: CommHandle,
    new: New,
    call: Call,
) -> Result<()> {
    ensure_memory(base, size)?;
    create(Backing::Borrowed(base.value()), size, unit, &Info::hints(info)?, comm, new, call).map(drop)
}

pub fn win_allocate(
    size: i64,
    unit: i64,
    info: InfoHandle,
    comm: CommHandle,
    base: Address,
    new: New,
    call: Call,
) -> Result<()> {
    let base = base.pointer_variable()?;
    base.set(create(Backing::Allocated, size, unit, &Info::hints(info)?, comm, new, call)?);
    Ok(())
}

pub fn win_allocate_shared(
    size: i64,
    unit: i64,
    info: InfoHandle,
    comm: CommHandle,
    base: Address,
    new: New,
    call: Call,
) -> Result<()> {
    let (base, info) = (base.pointer_variable()?, Info::hints(info)?);
    let adjoining = info.text("alloc_shared_noncontig") != Some("true");
    base.set(create(Backing::Shared { adjoining }, size, unit, &info, comm, new, call)?);
    Ok(())
}

pub fn win_create_dynamic(info: InfoHandle, comm: CommHandle, new: New, call: Call) -> Result<()> {
    create(Backing::Attached, 0, 1, &Info::hints(info)?, comm, new, call).map(drop)
}

impl Win {
    fn ensure_dynamic(&self, wanted: bool) -> Result<()> {
        ensure((self.predefined.flavor == WIN_FLAVOR_DYNAMIC) == wanted, ERR_RMA_FLAVOR, || {
            format!("the window was {}made by MPI_Win_create_dynamic", if wanted { "not " } else { "" })
        })
    }
}

pub fn win_attach(win: WinHandle, base: Address, size: i64, call: Call) -> Result<()> {
    let (win, len) = (get(win)?, natural(size, ERR_SIZE, "size")?);
    win.ensure_dynamic(true)?;
    ensure_memory(base, size)?;
    // SAFETY: the standard keeps the memory valid until it is detached.
    unsafe { win.engine.attach(call, base.value(), len) }.map_err(classed(ErrorKind::InvalidArgument, ERR_RMA_ATTACH))
}

pub fn win_detach(win: WinHandle, base: Address, call: Call) -> Result<()> {
    let win = get(win)?;
    win.ensure_dynamic(true)?;
    win.engine.detach(call, base.value()).map_err(classed(ErrorKind::InvalidArgument, ERR_BASE))
}

/// A part that is empty, or that this process has not mapped, is reported as no bytes at a null address.
pub fn win_shared_query(win: WinHandle, rank: i32, size: Out<i64>, unit: CountOut, base: Address) -> Result<()> {
    let (win, base) = (get(win)?, base.pointer_variable()?);
    win.ensure_dynamic(false)?;
    let extent = match win.member(rank, "rank")? {
        Some(rank) => win.engine.extent(rank),
        None => (0..).map_while(|rank| win.engine.extent(rank)).find(|extent| extent.len > 0).or(win.engine.extent(0)),
    };
    let mapped = extent.filter(|extent| extent.len > 0).and_then(|extent| Some((extent.len, extent.mapped_at?)));
    let (len, address) = mapped.unwrap_or_default();
    size.set(len as i64);
    unit.set(extent.map(|extent| extent.unit));
    base.set(address);
    Ok(())
}

/// A window that has failed is freed without a word: its calls have told already, and its ranks cannot meet.
fn free(variable: Out<WinHandle>, call: Call) -> Result<()> {
    let handle = variable.get();
    let win = get(handle)?.share();
    let failed = win.engine.comm().error().is_some();
    if !failed {
        win.epochs.ensure_closed()?;
    }
    win.attributes.clear(handle)?;
    if let (Err(error), false) = (win.engine.free(call), failed) {
        return Err(error.into());
    }
    WINDOWS.remove(handle)?;
    variable.set(WIN_NULL);
    Ok(())
}

pub fn win_free(win: Out<WinHandle>, call: Call) -> Result<()> {
    free(win, call).map_err(|error| error.blaming(Blame::Win(win.get())))
}
