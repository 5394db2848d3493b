//! The name under which errors, reports and traces show what a rank is doing.

use std::panic::Location;

/// A call that the user made.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// As the user spelled it.
    pub name: &'static str,
    /// Where in the user's source, if the face knows.
    pub location: Option<&'static Location<'static>>,
}

impl Call {
    /// A call from C.
    #[inline]
    pub const fn named(name: &'static str) -> Self {
        Self { name, location: None }
    }

    /// A call from Rust, at the line of the nearest caller without `#[track_caller]`.
    #[inline]
    #[track_caller]
    pub fn here(name: &'static str) -> Self {
        Self { name, location: Some(Location::caller()) }
    }
}
