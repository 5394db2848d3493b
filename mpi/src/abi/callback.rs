//! Functions of the program's that the library calls.
//!
//! A callback is sound to call by the same promise as any other pointer argument.

use std::cell::Cell;

use super::constants::*;
use super::status::Status;
use super::{Abi, Address, DatatypeHandle, StatusOut, Width, kind};
use crate::errors::{Error, Result, ensure};

pub type CopyAttribute = unsafe extern "C" fn(usize, i32, usize, usize, *mut usize, *mut i32) -> i32;
pub type DeleteAttribute = unsafe extern "C" fn(usize, i32, usize, usize) -> i32;
/// May unwind: C++ programs throw from their error handlers.
pub type HandleError = unsafe extern "C-unwind" fn(*mut usize, *mut i32, ...);
pub type Combine = unsafe extern "C" fn(*const u8, *mut u8, *mut u8, *mut usize);
pub type QueryRequest = unsafe extern "C" fn(usize, *const Cell<i32>) -> i32;
pub type FreeRequest = unsafe extern "C" fn(usize) -> i32;
pub type CancelRequest = unsafe extern "C" fn(usize, i32) -> i32;
/// With `int` counts the third argument is the low half of a register on both processors.
pub type ConvertData = unsafe extern "C" fn(*mut u8, usize, i64, *mut u8, i64, usize) -> i32;
pub type FileExtent = unsafe extern "C" fn(usize, *mut i64, usize) -> i32;

/// A function pointer as C passed it, and the ABI of its arguments. A null one does nothing.
#[derive(Clone, Copy, Debug)]
pub struct Callback<F> {
    function: Option<F>,
    abi: Abi,
}

impl<F> Callback<F> {
    pub(super) fn new(function: Option<F>, abi: Abi) -> Self {
        Callback { function, abi }
    }

    /// Refuses a null pointer.
    pub fn required(self) -> Result<Self> {
        if self.function.is_some() { Ok(self) } else { Err(super::pointer::null_pointer("the function")) }
    }

    fn checked(&self, code: Option<i32>, purpose: &str) -> Result<()> {
        match code {
            None | Some(SUCCESS) => Ok(()),
            Some(code) => {
                Err(Error::new(self.abi.decode::<kind::Error>(code), format!("the {purpose} function returned {code}")))
            }
        }
    }

    /// The first two arguments of an attribute's functions.
    fn owner_and_key(&self, owner: usize, key: i32) -> (usize, i32) {
        (self.abi.encode_handle(owner), self.abi.encode::<kind::Keyval>(key))
    }
}

impl Callback<CopyAttribute> {
    /// The value for the new object, if it is to have one.
    pub fn call(self, owner: usize, key: i32, state: usize, value: usize) -> Result<Option<usize>> {
        let Some(function) = self.function else { return Ok(None) };
        // The same value stands for the predefined function of every kind of object.
        if function as usize == COMM_DUP_FN {
            return Ok(Some(value));
        }
        let ((owner, key), mut copy, mut keep) = (self.owner_and_key(owner, key), 0, 0);
        // SAFETY: see the module; the pointers are to live variables.
        self.checked(Some(unsafe { function(owner, key, state, value, &mut copy, &mut keep) }), "attribute's copy")?;
        Ok((keep != 0).then_some(copy))
    }
}

impl Callback<DeleteAttribute> {
    pub fn call(self, owner: usize, key: i32, value: usize, state: usize) -> Result<()> {
        let (owner, key) = self.owner_and_key(owner, key);
        // SAFETY: see the module.
        self.checked(self.function.map(|function| unsafe { function(owner, key, value, state) }), "attribute's delete")
    }
}

impl Callback<HandleError> {
    /// Returns the code as the handler has left it.
    pub fn call(self, owner: usize, code: i32) -> i32 {
        let (mut owner, mut code) = (self.abi.encode_handle(owner), self.abi.encode::<kind::Error>(code));
        if let Some(function) = self.function {
            // SAFETY: see the module; the pointers are to live variables.
            unsafe { function(&mut owner, &mut code) }
        }
        self.abi.decode::<kind::Error>(code)
    }
}

impl Callback<Combine> {
    /// # Safety
    /// `left` and `right` each hold `count` elements of `datatype`. With `Width::Int`, `count` fits an `int`.
    pub unsafe fn call(self, left: *const u8, right: *mut u8, count: usize, width: Width, datatype: DatatypeHandle) {
        let mut datatype = self.abi.encode_handle(datatype.value());
        let (mut int, mut large) = (count as i32, count as i64);
        let count = if width == Width::Int { (&raw mut int).cast() } else { (&raw mut large).cast() };
        if let Some(function) = self.function {
            // SAFETY: see the module, and the caller's promise.
            unsafe { function(left, right, count, &mut datatype) }
        }
    }
}

impl Callback<QueryRequest> {
    /// The function gets a status even if the caller wants none.
    pub fn call(self, state: usize, status: StatusOut) -> Result<()> {
        let room = Default::default();
        let answer = Status::within(&room, self.abi);
        answer.fill(ANY_SOURCE, ANY_TAG, 0, false);
        // SAFETY: see the module; a status is all cells, so it may be written through a shared reference.
        let code = self.function.map(|function| unsafe { function(state, answer.words.as_ptr()) });
        status.fill(answer.source(), answer.tag(), answer.bytes(), answer.cancelled());
        self.checked(code, "request's query")
    }
}

impl Callback<ConvertData> {
    /// `file` has the room of `count` basic elements, which fits an `int`.
    pub fn call(
        self,
        (memory, datatype): (Address, DatatypeHandle),
        (position, count): (usize, usize),
        file: &mut [u8],
        state: usize,
    ) -> Result<()> {
        let (memory, datatype, file) = (memory.pointer(), self.abi.encode_handle(datatype.value()), file.as_mut_ptr());
        // SAFETY: see the module, and the promise that came with the address.
        let call =
            |function: ConvertData| unsafe { function(memory, datatype, count as i64, file, position as i64, state) };
        self.checked(self.function.map(call), "representation's conversion")
    }
}

impl Callback<FileExtent> {
    /// The bytes that a predefined type takes in the file.
    pub fn call(self, datatype: DatatypeHandle, state: usize) -> Result<usize> {
        let (handle, mut extent) = (self.abi.encode_handle(datatype.value()), 0);
        // SAFETY: see the module; the pointer is to a live variable.
        let code = self.function.map(|function| unsafe { function(handle, &mut extent, state) });
        self.checked(code, "representation's extent")
            .map_err(|error| Error::new(ERR_CONVERSION, error.message().into()))?;
        let class = if extent == i64::from(UNDEFINED) { ERR_VALUE_TOO_LARGE } else { ERR_CONVERSION };
        ensure(extent > 0, class, || format!("the representation's extent function gave {extent} for {datatype}"))?;
        Ok(extent as usize)
    }
}

impl Callback<FreeRequest> {
    pub fn call(self, state: usize) -> Result<()> {
        // SAFETY: see the module.
        self.checked(self.function.map(|function| unsafe { function(state) }), "request's free")
    }
}

impl Callback<CancelRequest> {
    pub fn call(self, state: usize, complete: bool) -> Result<()> {
        // SAFETY: see the module.
        self.checked(self.function.map(|function| unsafe { function(state, complete.into()) }), "request's cancel")
    }
}
