//! Errors, in the classes of the MPI standard's I/O chapter.

use std::{fmt, io};

use ringmesh_engine as engine;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The file, or a folder on its path, does not exist.
    NotFound,
    /// The file was to be new.
    Exists,
    /// The file's permissions, or the mode that it was opened in, forbid it.
    Denied,
    /// The file or its file system cannot be written.
    ReadOnly,
    /// The disk is full.
    NoSpace,
    /// The user's quota is used up.
    Quota,
    /// The name cannot be that of a file.
    BadName,
    /// Another process holds the file.
    InUse,
    /// The flags of a [`Mode`](crate::Mode) contradict each other.
    BadMode,
    /// An argument has a value that it may not have.
    InvalidArgument,
    /// A view is malformed, or an access does not suit it.
    BadView,
    /// A file that was opened for sequential access does not allow it.
    Unsupported,
    /// The ranks gave different values where they must give the same.
    NotSame,
    /// A [`Conversion`](crate::Conversion) failed.
    Conversion,
    /// Any other failure of the file.
    Io,
    /// Messages between the ranks failed.
    Engine(engine::ErrorKind),
}

impl ErrorKind {
    /// The kinds that one rank can tell another, by their place here.
    const TOLD: [ErrorKind; 14] = {
        use ErrorKind::*;
        [
            NotFound,
            Exists,
            Denied,
            ReadOnly,
            NoSpace,
            Quota,
            BadName,
            InUse,
            BadMode,
            InvalidArgument,
            BadView,
            Unsupported,
            NotSame,
            Conversion,
        ]
    };

    pub(crate) fn code(self) -> u8 {
        Self::TOLD.iter().position(|&kind| kind == self).map_or(u8::MAX, |code| code as u8)
    }

    pub(crate) fn from_code(code: u8) -> Self {
        Self::TOLD.get(usize::from(code)).copied().unwrap_or(Self::Io)
    }
}

/// A failure. Its text names the file and the cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error with this text.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The system refused `action`, such as `open "x"`.
    pub(crate) fn system(action: impl fmt::Display, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let kind = match cause.raw_os_error().unwrap_or(0) {
            libc::ENOENT => ErrorKind::NotFound,
            libc::EEXIST => ErrorKind::Exists,
            libc::EACCES | libc::EPERM => ErrorKind::Denied,
            libc::EROFS => ErrorKind::ReadOnly,
            libc::ENOSPC => ErrorKind::NoSpace,
            libc::EDQUOT => ErrorKind::Quota,
            libc::ENAMETOOLONG | libc::ENOTDIR | libc::ELOOP | libc::EISDIR => ErrorKind::BadName,
            libc::EBUSY | libc::ETXTBSY => ErrorKind::InUse,
            _ => ErrorKind::Io,
        };
        Self::new(kind, format!("cannot {action}: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        Self::new(ErrorKind::Engine(error.kind()), error.to_string())
    }
}

impl From<Error> for engine::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::Engine(kind) => kind,
            ErrorKind::BadMode | ErrorKind::InvalidArgument | ErrorKind::BadView => engine::ErrorKind::InvalidArgument,
            ErrorKind::Unsupported => engine::ErrorKind::InvalidUsage,
            ErrorKind::NotSame => engine::ErrorKind::Mismatch,
            _ => engine::ErrorKind::System,
        };
        Self::new(kind, error.message)
    }
}

/// An error of this kind unless the condition holds.
pub(crate) fn ensure(holds: bool, kind: ErrorKind, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(kind, message())) }
}
