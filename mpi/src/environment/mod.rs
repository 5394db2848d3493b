//! The process as a whole: starting and ending, and what needs no object.

pub mod extensions;
pub mod inquiry;
pub mod interop;
pub mod lifecycle;
pub mod memory;
