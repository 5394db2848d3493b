//! Handles: pointer-sized in C, but always small enough for an `int`, and never followed as pointers.

use std::fmt;
use std::marker::PhantomData;

use super::constants::*;
use crate::errors::Error;

/// What a handle stands for.
pub trait Kind: Copy + Eq + 'static {
    /// The word for it in messages.
    const NOUN: &'static str;
    /// The error class of an invalid one.
    const CLASS: i32;
    /// From 1 to 11, and part of every handle made at run time, so that one of another kind is refused.
    const TAG: u32;

    fn from_mpich_int(value: i32) -> Handle<Self>;
}

macro_rules! kinds {
    ($($tag:literal $kind:ident $handle:ident $noun:literal $class:ident;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind {}

        impl Kind for $kind {
            const NOUN: &'static str = $noun;
            const CLASS: i32 = $class;
            const TAG: u32 = $tag;

            #[allow(clippy::useless_conversion)]
            fn from_mpich_int(value: i32) -> $handle {
                <$kind as super::Translated>::from_mpich(value.into())
            }
        }

        pub type $handle = Handle<$kind>;
    )*};
}

kinds! {
    1 CommKind CommHandle "communicator" ERR_COMM;
    2 DatatypeKind DatatypeHandle "datatype" ERR_TYPE;
    3 ErrhandlerKind ErrhandlerHandle "error handler" ERR_ERRHANDLER;
    4 FileKind FileHandle "file" ERR_FILE;
    5 GroupKind GroupHandle "group" ERR_GROUP;
    6 InfoKind InfoHandle "info object" ERR_INFO;
    7 MessageKind MessageHandle "message" ERR_REQUEST;
    8 OpKind OpHandle "operation" ERR_OP;
    9 RequestKind RequestHandle "request" ERR_REQUEST;
    10 SessionKind SessionHandle "session" ERR_SESSION;
    11 WinKind WinHandle "window" ERR_WIN;
}

/// Any value that a caller passed as a handle, valid or not.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle<K>(usize, PhantomData<K>);

impl<K: Kind> Handle<K> {
    pub const fn new(value: usize) -> Self {
        Handle(value, PhantomData)
    }

    pub const fn value(self) -> usize {
        self.0
    }

    /// The error for a handle that names no object.
    #[cold]
    pub fn invalid(self) -> Error {
        Error::new(K::CLASS, format!("{self} is not a valid {}", K::NOUN))
    }

    /// The error for a predefined handle where only one of the program's own will do.
    #[cold]
    pub fn cannot_free(self) -> Error {
        Error::new(K::CLASS, format!("{self} is a predefined {} and cannot be freed", K::NOUN))
    }
}

impl<K> fmt::Display for Handle<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // Of two synonyms the table lists the older last, and that is the name that the standard gives the object.
        match HANDLE_NAMES.iter().rfind(|(value, _)| *value == self.0) {
            Some((_, name)) => formatter.write_str(name),
            None => write!(formatter, "{:#x}", self.0),
        }
    }
}
