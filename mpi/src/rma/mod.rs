//! One-sided communication. The engine's window does the work; here are the handles and the standard's rules on epochs.

pub mod atomic;
pub mod create;
pub mod epoch;
pub mod manage;
pub mod transfer;

use std::sync::Mutex;

use ringmesh_engine::window::Window;

use self::epoch::Epochs;
use self::manage::Predefined;
use crate::abi::*;
use crate::attributes::Attributes;
use crate::environment::lifecycle::ensure_running;
use crate::errors::handler::HandlerSlot;
use crate::errors::{Result, index};
use crate::info::Info;
use crate::objects::{Name, Objects, Ref};

static WINDOWS: Objects<WinKind, Win> = Objects::new();

/// What a window handle stands for.
pub struct Win {
    engine: Window,
    pub errors: HandlerSlot,
    epochs: Epochs,
    predefined: Predefined,
    attributes: Attributes,
    name: Name,
    hints: Mutex<Info>,
}

impl Win {
    /// The engine's rank for an argument that names a member; `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn member(&self, rank: i32, name: &str) -> Result<Option<u32>> {
        match rank {
            PROC_NULL => Ok(None),
            _ => Ok(Some(index(rank, self.epochs.size(), ERR_RANK, name)? as u32)),
        }
    }

    /// The rank and the offset in bytes that an operation names, if an epoch allows it; `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn locate(&self, rank: i32, displacement: i64) -> Result<Option<(u32, isize)>> {
        let Some(rank) = self.member(rank, "the target rank")? else { return Ok(None) };
        self.epochs.ensure_access(rank)?;
        let unit = self.engine.extent(rank).map_or(1, |extent| extent.unit);
        Ok(Some((rank, (displacement as isize).saturating_mul(unit as isize))))
    }
}

#[inline(always)]
pub fn get(handle: WinHandle) -> Result<Ref<Win>> {
    ensure_running()?;
    WINDOWS.get(handle)
}
