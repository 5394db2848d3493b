//! Files. The `ringmesh-io` crate does the work; here are the handles, the error classes and the data representations.

pub mod access;
pub mod manage;
pub mod pointers;
pub mod representation;
pub mod view;

use std::sync::{Arc, Mutex};

use ringmesh_engine::Call;
use ringmesh_io::{self as io, ErrorKind};

use self::view::Definition;
use crate::abi::*;
use crate::environment::lifecycle::{engine, ensure_running};
use crate::errors::handler::HandlerSlot;
use crate::errors::{Error, Result};
use crate::info::Info;
use crate::objects::Objects;

static FILES: Objects<FileKind, File> = Objects::new();

/// What a file handle stands for.
pub struct File {
    io: io::File,
    pub errors: HandlerSlot,
    amode: i32,
    view: Mutex<Arc<Definition>>,
    /// The outcome of the split collective that has begun.
    split: Mutex<Option<io::Result<usize>>>,
}

/// The reference is counted, because a call on a file may call the program back.
pub fn get(handle: FileHandle) -> Result<Arc<File>> {
    ensure_running()?;
    Ok(FILES.get(handle)?.share())
}

/// Makes a collective call even if this rank's arguments are bad, so that the others get an error and do not wait.
fn with_arguments<A, T>(arguments: Result<A>, call: impl FnOnce(io::Result<A>) -> io::Result<T>) -> Result<T> {
    match arguments {
        Ok(arguments) => Ok(call(Ok(arguments))?),
        Err(error) => {
            let _ = call(Err(io::Error::new(ErrorKind::InvalidArgument, error.message())));
            Err(error)
        }
    }
}

/// How the `ringmesh-io` crate looks hints up. An invalid info object has none.
fn look_up(info: InfoHandle) -> impl Fn(&str) -> Option<String> {
    let info = Info::hints(info).unwrap_or_default();
    move |key| info.text(key).map(str::to_owned)
}

/// File errors are returned by default, and many programs never look. So the first one that loses data is printed.
fn warn_of_loss(errors: &HandlerSlot, call: Call, error: &Error) {
    if errors.chosen().is_none() && [ERR_NO_SPACE, ERR_QUOTA, ERR_IO].contains(&error.code()) {
        engine().warn("lost file data", &format!("{} returns an error: {}", call.name, error.message()));
    }
}

impl From<io::Error> for Error {
    #[cold]
    fn from(error: io::Error) -> Error {
        let class = match error.kind() {
            ErrorKind::NotFound => ERR_NO_SUCH_FILE,
            ErrorKind::Exists => ERR_FILE_EXISTS,
            ErrorKind::Denied => ERR_ACCESS,
            ErrorKind::ReadOnly => ERR_READ_ONLY,
            ErrorKind::NoSpace => ERR_NO_SPACE,
            ErrorKind::Quota => ERR_QUOTA,
            ErrorKind::BadName => ERR_BAD_FILE,
            ErrorKind::InUse => ERR_FILE_IN_USE,
            ErrorKind::BadMode => ERR_AMODE,
            ErrorKind::InvalidArgument => ERR_ARG,
            ErrorKind::Unsupported => ERR_UNSUPPORTED_OPERATION,
            ErrorKind::NotSame => ERR_NOT_SAME,
            ErrorKind::Conversion => ERR_CONVERSION,
            ErrorKind::BadView | ErrorKind::Io => ERR_IO,
            ErrorKind::Engine(_) => return ringmesh_engine::Error::from(error).into(),
        };
        Error::new(class, error.to_string())
    }
}
