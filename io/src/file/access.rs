//! Reads and writes: checks one, finds its offset, and runs it now or in the background.

use ringmesh_engine::Call;

use super::File;
use super::task::{Moved, Task};
use crate::error::ensure;
use crate::team::Team;
use crate::{Data, Direction, ErrorKind, Pending, Result, View};

/// A nonblocking access to a local file with fewer bytes than this is done at once, since a thread would cost more.
const WORTH_A_THREAD: usize = 1 << 20;

/// Where in the view an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At this many etypes.
    At(usize),
    /// At this rank's file pointer, which it moves on.
    Individual,
    /// At the shared file pointer, which it moves on. In a collective the ranks take their turns in order.
    Shared,
}

/// Which of the standard's many reads and writes a call is.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// Whether it reads or writes.
    pub direction: Direction,
    /// Where it starts.
    pub position: Position,
    /// Whether all ranks make it together.
    pub collective: bool,
}

impl File {
    /// Does an access, and returns the packed bytes of memory that it moved. A read stops at the end of the file.
    pub fn access(&self, call: Call, access: Access, data: Result<Data>) -> Result<usize> {
        if access.collective {
            self.team(call)?;
        }
        let task = self.prepare(call, access, data)?;
        let (offset, unit) = (task.offset, task.view.unit());
        let asked = task.data.as_ref().map_or(0, Data::file_len);
        let outcome = task.run(access.collective);
        let in_file = outcome.as_ref().map_or(0, |moved| moved.in_file);
        if access.position == Position::Individual && in_file < asked {
            self.state().position = offset + in_file.div_ceil(unit);
        }
        outcome.map(|moved| moved.in_memory)
    }

    /// Starts an access. It goes on by itself, and the memory is in use until it has ended.
    pub fn start(&self, call: Call, access: Access, data: Result<Data>) -> Result<Pending> {
        let task = self.prepare(call, access, data)?;
        let in_memory = |outcome: Result<Moved>| outcome.map(|moved| moved.in_memory);
        let checked = task.data.as_ref().map(Data::file_len).map_err(Clone::clone);
        let started = if !access.collective {
            let is_short = checked.clone()? < WORTH_A_THREAD && self.parts.storage.system.is_local();
            if is_short || task.view.calls_back {
                return Ok(Pending::ended(in_memory(task.run(false))));
            }
            self.independent.start(call, move || in_memory(task.run(false)))
        } else if task.view.calls_back {
            let (outcome, parts) = (in_memory(task.run(false)), self.parts.clone());
            self.collective.start(call, move || Team { comm: &parts.comm, call }.agree(outcome))
        } else {
            self.collective.start(call, move || in_memory(task.run(true)))
        };
        checked.and(started)
    }

    fn check(&self, view: &View, access: Access, data: Data) -> Result<Data> {
        let (path, len) = (&self.parts.storage.path, data.file_len());
        if access.position != Position::Shared {
            self.ensure_random_access()?;
        }
        if access.direction == Direction::Read {
            ensure(self.mode.read, ErrorKind::Denied, || format!("{path:?} was opened for writing only"))?;
        } else {
            self.ensure_writable()?;
            ensure(len == 0 || !view.is_empty(), ErrorKind::BadView, || {
                format!("{len} bytes cannot be written to {path:?}: the filetype of its view is empty")
            })?;
        }
        ensure(len.is_multiple_of(view.unit()), ErrorKind::BadView, || {
            format!("{len} bytes are no whole number of the view's etypes, which have {}", view.unit())
        })?;
        Ok(data)
    }

    /// Moves the file pointer past the access. The task has this rank's fault with the arguments, if it found one.
    fn prepare(&self, call: Call, access: Access, data: Result<Data>) -> Result<Task> {
        let mut state = self.state();
        let (view, hints, atomic) = (state.view.clone(), state.hints, state.atomic);
        let data = data.and_then(|data| self.check(&view, access, data));
        let etypes = data.as_ref().map_or(0, |data| data.file_len() / view.unit());
        let offset = match access.position {
            Position::At(offset) => offset,
            Position::Individual => {
                let next = state.position.saturating_add(etypes);
                std::mem::replace(&mut state.position, next)
            }
            Position::Shared => {
                state.shared_moved = true;
                drop(state);
                if access.collective {
                    self.take_turn(call, etypes)?
                } else {
                    self.parts.shared.advance(call, etypes)?
                }
            }
        };
        let data = data.and_then(|data| view.pieces(offset, data.file_len()).map(|_| data));
        Ok(Task { parts: self.parts.clone(), call, view, hints, atomic, direction: access.direction, offset, data })
    }

    /// Moves the shared pointer past the accesses of all ranks, and returns this one's offset.
    fn take_turn(&self, call: Call, etypes: usize) -> Result<usize> {
        let team = self.team(call)?;
        let all = team.allgather(etypes)?;
        let sum = |ranks: &[usize]| ranks.iter().copied().fold(0, usize::saturating_add);
        let start = team.at_root(|| self.parts.shared.advance(call, sum(&all)))?;
        Ok(start.saturating_add(sum(&all[..team.comm.rank() as usize])))
    }
}
