//! Runs the Rust examples of the manual. They are here because a published crate has no `docs/` beside it.

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../docs/datatypes.md")]
struct Datatypes;

#[doc = include_str!("../../docs/files.md")]
struct Files;

#[doc = include_str!("../../docs/rust.md")]
struct Rust;

#[doc = include_str!("../../docs/windows.md")]
struct Windows;
