//! The name that a program gives a communicator, a datatype or a window.

use std::sync::Mutex;

use super::lock;
use crate::abi::{MAX_OBJECT_NAME, Out, Text, TextOut};
use crate::errors::Result;

#[derive(Default)]
pub struct Name(Mutex<Vec<u8>>);

impl Name {
    pub fn new(name: impl ToString) -> Name {
        Name(Mutex::new(name.to_string().into_bytes()))
    }

    /// Trailing spaces do not count, says the standard.
    pub fn set(&self, name: Text) -> Result<()> {
        *lock(&self.0) = name.bytes()?.trim_ascii_end().to_vec();
        Ok(())
    }

    pub fn get(&self, name: TextOut, length: Out<i32>) -> Result<()> {
        length.set(name.write(&*lock(&self.0), MAX_OBJECT_NAME as usize)?);
        Ok(())
    }
}
