//! Parallel file access for ringmesh's faces. It is internal: it may change in any release.
//!
//! A [`File`] is open on all ranks of a communicator, and each rank sees it through a [`View`]. No rank ever stores a
//! byte that it was not given to write, so nothing here needs a file lock.
//!
//! | Where | Job |
//! |---|---|
//! | `file` | The calls: opening, file pointers, and the way from an access to one of the two below |
//! | `independent` | One rank moves its own pieces |
//! | `collective` | Two-phase access: aggregators move long ranges for all ranks |
//! | `view` | From offsets in a view to offsets in the file |
//! | `hints`, `hint_file` | The hints in effect, and their defaults from `ROMIO_HINTS` |
//! | `storage` | The descriptor, and what its file system allows |
//! | `team` | The file's communicator; how its ranks agree on an outcome |
//! | `shared` | The shared file pointer and the lock of atomic mode, in a window |
//! | `background` | Threads for nonblocking accesses |
//! | `memory` | Makes the engine's buffers out of slices |

mod background;
mod collective;
mod data;
mod error;
mod file;
mod hint_file;
mod hints;
mod independent;
mod memory;
mod shared;
mod storage;
mod team;
mod view;

pub use background::Pending;
pub use data::{Conversion, Data, Direction};
pub use error::{Error, ErrorKind, Result};
pub use file::{Access, File, Mode, Position, Seek, delete};
pub use hints::GivenHints;
pub use view::View;
