//! Error handlers, and the place for one in an object.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::{Result, ensure};
use crate::abi::callback::HandleError;
use crate::abi::*;
use crate::objects::{Registry, Slots, lock};

static CUSTOM: Registry<Custom> = Registry::new(Slots::<ErrhandlerKind, ()>::HANDLES);

/// A handler of the program's.
#[derive(Debug)]
pub struct Custom {
    number: i32,
    /// The kind of object that it was made for.
    tag: u32,
    pub(super) function: Callback<HandleError>,
}

#[derive(Clone, Debug)]
pub enum Handler {
    Fatal,
    /// May end only the communicator's processes, but ends the job too: the others would lose their peers.
    Abort,
    Return,
    Custom(Arc<Custom>),
}

impl Handler {
    pub(super) fn find(handle: ErrhandlerHandle) -> Result<Handler> {
        match handle {
            ERRORS_ARE_FATAL => Ok(Handler::Fatal),
            ERRORS_ABORT => Ok(Handler::Abort),
            ERRORS_RETURN => Ok(Handler::Return),
            _ => {
                let custom = i32::try_from(handle.value()).ok().and_then(|number| CUSTOM.get(number));
                custom.map(Handler::Custom).ok_or_else(|| handle.invalid())
            }
        }
    }

    /// The handler behind a handle, if it suits objects of kind `K`.
    pub fn for_kind<K: Kind>(handle: ErrhandlerHandle) -> Result<Handler> {
        let handler = Handler::find(handle)?;
        let suits = !matches!(&handler, Handler::Custom(custom) if custom.tag != K::TAG);
        ensure(suits, ERR_ERRHANDLER, || format!("error handler {handle} was not made for a {}", K::NOUN))?;
        Ok(handler)
    }

    /// A handle that the program must free.
    pub fn hand_out(&self) -> ErrhandlerHandle {
        match self {
            Handler::Fatal => ERRORS_ARE_FATAL,
            Handler::Abort => ERRORS_ABORT,
            Handler::Return => ERRORS_RETURN,
            Handler::Custom(custom) => {
                CUSTOM.hold(custom.number);
                Handle::new(custom.number as usize)
            }
        }
    }
}

/// The error handler of one object: fatal until another is set.
#[derive(Default)]
pub struct HandlerSlot {
    chosen: Mutex<Option<Handler>>,
    /// Kept beside the handler so that starting a request can read it without the lock.
    returns: AtomicBool,
}

impl HandlerSlot {
    pub const fn new() -> Self {
        HandlerSlot { chosen: Mutex::new(None), returns: AtomicBool::new(false) }
    }

    pub fn chosen(&self) -> Option<Handler> {
        lock(&self.chosen).clone()
    }

    pub fn handler(&self) -> Handler {
        self.chosen().unwrap_or(Handler::Fatal)
    }

    pub fn set(&self, handler: Handler) {
        self.returns.store(matches!(handler, Handler::Return | Handler::Custom(_)), Ordering::Relaxed);
        *lock(&self.chosen) = Some(handler);
    }

    /// Whether the job goes on after an error.
    #[inline(always)]
    pub fn returns(&self) -> bool {
        self.returns.load(Ordering::Relaxed)
    }
}

/// `MPI_Comm_create_errhandler` and its like, for objects of kind `K`.
pub fn create<K: Kind>(function: Callback<HandleError>, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    let function = function.required()?;
    errhandler.set(Handle::new(CUSTOM.insert(|number| Custom { number, tag: K::TAG, function })? as usize));
    Ok(())
}

pub fn errhandler_free(errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    if let Handler::Custom(custom) = Handler::find(errhandler.get())? {
        CUSTOM.release(custom.number);
    }
    errhandler.set(ERRHANDLER_NULL);
    Ok(())
}
