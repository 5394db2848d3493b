//! Jobs with no launcher.

use std::fmt;
use std::str::FromStr;

use ringmesh_engine as engine;

use crate::{Error, Result};

/// Lets processes or threads form a job by [`Communicator::join`](crate::Communicator::join), with no launcher.
///
/// One process makes the id, hands it to the others by any means, and lives until all have joined. An id serves one
/// job. It holds that job's secret: `Debug` hides it, while `Display` and `FromStr` give and take the whole id as text.
///
/// ```
/// use ringmesh::{Communicator, UniqueId};
///
/// let id = UniqueId::local()?;
/// let other = std::thread::spawn(move || Communicator::join(&id, 1, 2)?.send("hello", 0, 0));
/// let (text, _) = Communicator::join(&id, 0, 2)?.receive_vec::<u8>(1, 0)?;
/// assert_eq!(text, b"hello");
/// other.join().unwrap()?;
/// # Ok::<(), ringmesh::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct UniqueId(pub(crate) engine::UniqueId);

impl UniqueId {
    /// An id for ranks on any hosts. This process listens for them on all its interfaces.
    pub fn new() -> Result<Self> {
        Ok(Self(engine::UniqueId::serve(false)?))
    }

    /// An id for ranks on this host. The job listens on loopback only.
    pub fn local() -> Result<Self> {
        Ok(Self(engine::UniqueId::serve(true)?))
    }

    /// The bytes to hand to the other ranks. They are those of an `ecclUniqueId`.
    pub fn to_bytes(&self) -> [u8; 128] {
        self.0.to_bytes()
    }

    /// Checks and adopts the bytes of [`UniqueId::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(engine::UniqueId::from_bytes(bytes)?))
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&String::from(self.0))
    }
}

impl FromStr for UniqueId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(text.trim().to_owned().try_into()?))
    }
}
