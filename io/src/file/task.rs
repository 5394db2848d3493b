//! One access with all that it needs, so that it can run on any thread.

use std::sync::Arc;

use ringmesh_datatypes::Basic;
use ringmesh_engine::{Buffer, Call};

use super::Parts;
use crate::collective::Transfer;
use crate::error::ensure;
use crate::hints::Hints;
use crate::memory::{room, with_buffer};
use crate::team::Team;
use crate::view::Pieces;
use crate::{Conversion, Data, Direction, ErrorKind, Result, View, independent};

pub struct Task {
    pub(super) parts: Arc<Parts>,
    pub call: Call,
    pub view: Arc<View>,
    pub hints: Hints,
    pub atomic: bool,
    pub direction: Direction,
    /// In etypes.
    pub offset: usize,
    pub data: Result<Data>,
}

/// The bytes that an access has moved. The two differ only if they are converted.
pub struct Moved {
    pub in_file: usize,
    pub in_memory: usize,
}

impl Task {
    pub fn run(mut self, collective: bool) -> Result<Moved> {
        let data = std::mem::replace(&mut self.data, Ok(Data::Native(Buffer::EMPTY)));
        if !self.atomic {
            return self.in_steps(data, collective);
        }
        let Parts { storage, shared, .. } = &*self.parts;
        let outcome = shared.locked(self.call, self.direction, || {
            storage.refresh();
            let moved = self.in_steps(data, false)?;
            if self.direction == Direction::Write { storage.publish().map(|()| moved) } else { Ok(moved) }
        });
        if collective { self.team().agree(outcome) } else { outcome }
    }

    fn team(&self) -> Team<'_> {
        Team { comm: &self.parts.comm, call: self.call }
    }

    /// Native data moves in one step, and converted data in a step for each buffer. A rank that has finished or failed
    /// goes on with empty steps, until the others have too.
    fn in_steps(&self, data: Result<Data>, collective: bool) -> Result<Moved> {
        let len = data.as_ref().map_or(0, Data::file_len);
        let (mut rest, mut data, mut staging) = (self.view.pieces(self.offset, len)?, data, Vec::new());
        let mut in_file = 0;
        loop {
            let outcome = match &mut data {
                Ok(Data::Native(memory)) => {
                    self.transfer(rest, memory, collective)?.map(|moved| Step { moved, is_last: true })
                }
                Ok(Data::Converted(conversion)) => self.convert(rest, &mut **conversion, &mut staging, collective)?,
                Err(error) => self.transfer(rest, &Buffer::EMPTY, collective)?.and(Err(error.clone())),
            };
            let mut more = [outcome.as_ref().is_ok_and(|step| !step.is_last).into()];
            let step = if collective {
                self.team().agree_on("the same kind of access, a read or a write", self.direction, outcome, &mut more)
            } else {
                outcome
            }?;
            in_file += step.moved;
            rest = if step.is_last { rest.take(0) } else { rest.skip(step.moved) };
            if more == [0] {
                let in_memory = if let Ok(Data::Converted(done)) = data { done.memory_done() } else { in_file };
                return Ok(Moved { in_file, in_memory });
            }
        }
    }

    /// The errors are as those of [`Transfer::run`].
    fn transfer(&self, pieces: Pieces, memory: &Buffer, collective: bool) -> Result<Result<usize>> {
        let (Parts { hosts, storage, .. }, hints, direction) = (&*self.parts, &self.hints, self.direction);
        if collective {
            Transfer { team: self.team(), hosts, storage, hints, direction }.run(pieces, memory)
        } else {
            Ok(independent::transfer(storage, hints, direction, hints.buffer_size(direction, false), pieces, memory))
        }
    }

    /// Moves and converts as much of `rest` as one buffer holds.
    fn convert(
        &self,
        rest: Pieces,
        conversion: &mut dyn Conversion,
        staging: &mut Vec<u8>,
        collective: bool,
    ) -> Result<Result<Step>> {
        let reads = self.direction == Direction::Read;
        let size = self.hints.buffer_size(self.direction, collective);
        let bytes = room(staging, size.min(rest.len()));
        let prepared = if reads { Ok(bytes.len()) } else { conversion.encode(bytes) };
        let len = *prepared.as_ref().unwrap_or(&0);
        let moved =
            with_buffer(&mut bytes[..len], Basic::Byte, |memory| self.transfer(rest.take(len), &memory, collective))?;
        Ok(prepared.and(moved).and_then(|found| {
            let moved = if reads { conversion.decode(&mut bytes[..found])? } else { found };
            let is_last = found < len || moved == rest.len();
            ensure(moved > 0 || is_last, ErrorKind::Conversion, || {
                format!("one value takes more bytes in the file than the buffer's {size}")
            })?;
            Ok(Step { moved, is_last })
        }))
    }
}

struct Step {
    /// Bytes of the file.
    moved: usize,
    is_last: bool,
}
