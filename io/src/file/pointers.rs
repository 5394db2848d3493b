//! The individual and the shared file pointer. Both count etypes of the view.

use ringmesh_engine::Call;

use super::File;
use crate::{Error, ErrorKind, Result};

/// Where a file pointer is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Seek {
    /// From the start of the view.
    Start(isize),
    /// From where it is.
    Current(isize),
    /// From the end of the file.
    End(isize),
}

impl File {
    fn destination(&self, seek: Seek, current: impl FnOnce() -> Result<usize>) -> Result<usize> {
        self.ensure_random_access()?;
        let (from, distance) = match seek {
            Seek::Start(distance) => (0, distance),
            Seek::Current(distance) => (current()?, distance),
            Seek::End(distance) => (self.view().end_of_file(self.size()?), distance),
        };
        from.checked_add_signed(distance).filter(|&offset| offset <= isize::MAX as usize).ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, format!("a seek by {distance} from offset {from} leaves the view"))
        })
    }

    /// This rank's file pointer.
    pub fn position(&self) -> Result<usize> {
        self.ensure_random_access()?;
        Ok(self.state().position)
    }

    /// Moves this rank's file pointer.
    pub fn seek(&self, seek: Seek) -> Result<()> {
        let position = self.destination(seek, || self.position())?;
        self.state().position = position;
        Ok(())
    }

    /// The shared file pointer.
    pub fn shared_position(&self, call: Call) -> Result<usize> {
        self.parts.shared.pointer(call)
    }

    /// The shared file pointer once all ranks have made this call. A collective.
    pub fn settled_shared_position(&self, call: Call) -> Result<usize> {
        let team = self.team(call)?;
        team.agree(Ok(()))?;
        team.at_root(|| self.shared_position(call))
    }

    /// Moves the shared file pointer. A collective.
    pub fn seek_shared(&self, call: Call, seek: Result<Seek>) -> Result<()> {
        let team = self.team(call)?;
        let seek = team.agree_on("the same seek", seek.as_ref().ok().copied(), seek, &mut [])?;
        self.state().shared_moved = true;
        let shared = &self.parts.shared;
        team.at_root(|| shared.set_pointer(call, self.destination(seek, || shared.pointer(call))?)).map(drop)
    }
}
