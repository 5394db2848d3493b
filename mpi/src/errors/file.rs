//! The error handlers of files. Unlike all others, they return errors until the program chooses otherwise.

use super::handler::{self, Handler, HandlerSlot};
use super::{Error, Result};
use crate::abi::callback::HandleError;
use crate::abi::*;
use crate::file;

/// That of `MPI_FILE_NULL`. It serves calls that have no file, and a new file starts with it.
static DEFAULT: HandlerSlot = HandlerSlot::new();

pub fn handler_in(slot: &HandlerSlot) -> Handler {
    slot.chosen().unwrap_or(Handler::Return)
}

/// The slot of a new file.
pub fn inherited() -> HandlerSlot {
    let slot = HandlerSlot::new();
    DEFAULT.chosen().into_iter().for_each(|handler| slot.set(handler));
    slot
}

fn with_slot<T>(file: FileHandle, action: impl FnOnce(&HandlerSlot) -> T) -> Result<T> {
    Ok(if file == FILE_NULL { action(&DEFAULT) } else { action(&file::get(file)?.errors) })
}

/// The handler, and the handle to pass to it.
pub(super) fn handler_of(file: FileHandle) -> (Handler, usize) {
    with_slot(file, handler_in).map_or_else(|_| handler_of(FILE_NULL), |handler| (handler, file.value()))
}

pub fn file_create_errhandler(function: Callback<HandleError>, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    handler::create::<FileKind>(function, errhandler)
}

pub fn file_get_errhandler(file: FileHandle, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    errhandler.set(with_slot(file, handler_in)?.hand_out());
    Ok(())
}

pub fn file_set_errhandler(file: FileHandle, errhandler: ErrhandlerHandle) -> Result<()> {
    with_slot(file, |slot| Handler::for_kind::<FileKind>(errhandler).map(|handler| slot.set(handler)))?
}

pub fn file_call_errhandler(file: FileHandle, code: i32) -> Result<()> {
    with_slot(file, |_| Err(Error::requested(code)))?
}
