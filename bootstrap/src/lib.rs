//! How the ranks of a ringmesh job find each other and report trouble.
//!
//! A rank gets a [`Ticket`], joins with its [`Card`], and keeps a [`Channel`] to the job's
//! [`coordinator`], which lives in the launcher or in the service behind a [`UniqueId`].
//! This crate knows no data message. It is an inner part of `ringmesh` and makes no promise of stability.

pub mod control;
pub mod coordinator;
mod crash;
mod directory;
pub mod dynamic;
mod error;
mod fork;
pub mod handshake;
pub mod hardware;
mod host;
mod join;
pub mod log;
pub mod maps;
pub mod net;
mod secret;
mod service;
pub mod settings;
mod timer;
mod unique_id;
mod version;

pub use control::{
    Card, Cause, CollectiveCall, Down, RankState, Report, TraceEvent, Traffic, Up, Verdict, Wait, WaitKind,
};
pub use directory::{Directory, Host, Layout, shared_core};
pub use dynamic::Contact;
pub use error::{Error, ErrorKind, Result};
pub use host::{host_name, usable_cores};
pub use join::{Canceller, Channel, Ticket, pmi};
pub use secret::Secret;
pub use service::SERVICE_THREAD;
pub use settings::Settings;
pub use timer::Timer;
pub use unique_id::UniqueId;
pub use version::{VERSION, check_version};
