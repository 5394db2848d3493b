//! Functions of the program's that the library calls.
//!
//! A callback is sound to call by the same promise as any other pointer argument.

use super::constants::*;
use super::{DatatypeHandle, Status, Width};
use crate::errors::{Error, Result};

pub type CopyAttribute = unsafe extern "C" fn(usize, i32, usize, usize, *mut usize, *mut i32) -> i32;
pub type DeleteAttribute = unsafe extern "C" fn(usize, i32, usize, usize) -> i32;
/// May unwind: C++ programs throw from their error handlers.
pub type HandleError = unsafe extern "C-unwind" fn(*mut usize, *mut i32, ...);
pub type Combine = unsafe extern "C" fn(*const u8, *mut u8, *mut u8, *mut DatatypeHandle);
pub type QueryRequest = unsafe extern "C" fn(usize, *const Status) -> i32;
pub type FreeRequest = unsafe extern "C" fn(usize) -> i32;
pub type CancelRequest = unsafe extern "C" fn(usize, i32) -> i32;

/// A function pointer as C passed it. A null one does nothing.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Callback<F>(Option<F>);

impl<F> Callback<F> {
    /// Refuses a null pointer.
    pub fn required(self) -> Result<Self> {
        if self.0.is_some() { Ok(self) } else { Err(super::pointer::null_pointer("the function")) }
    }
}

fn checked(code: Option<i32>, purpose: &str) -> Result<()> {
    match code {
        None | Some(SUCCESS) => Ok(()),
        Some(code) => Err(Error::new(code, format!("the {purpose} function returned {code}"))),
    }
}

impl Callback<CopyAttribute> {
    /// The value for the new object, if it is to have one.
    pub fn call(self, owner: usize, key: i32, state: usize, value: usize) -> Result<Option<usize>> {
        let Some(function) = self.0 else { return Ok(None) };
        // The same value stands for the predefined function of every kind of object.
        if function as usize == COMM_DUP_FN {
            return Ok(Some(value));
        }
        let (mut copy, mut keep) = (0, 0);
        // SAFETY: see the module; the pointers are to live variables.
        checked(Some(unsafe { function(owner, key, state, value, &mut copy, &mut keep) }), "attribute's copy")?;
        Ok((keep != 0).then_some(copy))
    }
}

impl Callback<DeleteAttribute> {
    pub fn call(self, owner: usize, key: i32, value: usize, state: usize) -> Result<()> {
        // SAFETY: see the module.
        checked(self.0.map(|function| unsafe { function(owner, key, value, state) }), "attribute's delete")
    }
}

impl Callback<HandleError> {
    pub fn call(self, mut owner: usize, mut code: i32) {
        if let Some(function) = self.0 {
            // SAFETY: see the module; the pointers are to live variables.
            unsafe { function(&mut owner, &mut code) }
        }
    }
}

impl Callback<Combine> {
    /// # Safety
    /// `left` and `right` each hold `count` elements of `datatype`. With `Width::Int`, `count` fits an `int`.
    pub unsafe fn call(
        self,
        left: *const u8,
        right: *mut u8,
        count: usize,
        width: Width,
        mut datatype: DatatypeHandle,
    ) {
        let (mut int, mut large) = (count as i32, count as i64);
        let count = if width == Width::Int { (&raw mut int).cast() } else { (&raw mut large).cast() };
        if let Some(function) = self.0 {
            // SAFETY: see the module, and the caller's promise.
            unsafe { function(left, right, count, &mut datatype) }
        }
    }
}

impl Callback<QueryRequest> {
    pub fn call(self, state: usize, status: &Status) -> Result<()> {
        // SAFETY: see the module; a status is all cells, so it may be written through a shared reference.
        checked(self.0.map(|function| unsafe { function(state, status) }), "request's query")
    }
}

impl Callback<FreeRequest> {
    pub fn call(self, state: usize) -> Result<()> {
        // SAFETY: see the module.
        checked(self.0.map(|function| unsafe { function(state) }), "request's free")
    }
}

impl Callback<CancelRequest> {
    pub fn call(self, state: usize, complete: bool) -> Result<()> {
        // SAFETY: see the module.
        checked(self.0.map(|function| unsafe { function(state, complete.into()) }), "request's cancel")
    }
}
