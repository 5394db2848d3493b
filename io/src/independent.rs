//! One rank moves its own pieces, a range of the file at a time, in the cheapest of three ways.
//!
//! | Way | For |
//! |---|---|
//! | A system call for each run | Long or distant runs |
//! | Copying to or from a mapping | Many close runs of a local file |
//! | Sieving: reading the gaps too | Close runs that are few, or of any other file; never for writing |

use ringmesh_datatypes::Basic;
use ringmesh_engine::Buffer;

use crate::hints::Hints;
use crate::memory::{copy_pieces, readable, room, with_buffer, writable};
use crate::storage::Storage;
use crate::view::Pieces;
use crate::{Direction, Result};

/// Staging memory for a local file stays within a core's cache.
pub const LOCAL_STAGING: usize = 256 << 10;
/// Up to this many bytes are read sooner than they are mapped.
const SHORT_SPAN: usize = 128 << 10;
/// The bytes of a local file, and of a remote one, that can be read in the time of one system call.
const SIEVED_PER_CALL: [usize; 2] = [2 << 10, 256 << 10];

/// Whether `runs` runs within `span` bytes are moved faster through a mapping than one by one.
pub fn mapping_pays(direction: Direction, runs: usize, span: usize) -> bool {
    // A mapping costs as much as some calls, and one more for so many bytes. Writes are the dearer calls, and those
    // on one file take turns.
    let (calls, bytes_per_call) = if direction == Direction::Read { (32, 12 << 10) } else { (8, 32 << 10) };
    runs >= calls + span / bytes_per_call
}

/// Moves `pieces` to or from `memory`, which is at least as long. It maps or stages at most `buffer_size` bytes at a
/// time. Returns how many bytes it moved: a read stops at the end of the file.
pub fn transfer(
    storage: &Storage,
    hints: &Hints,
    direction: Direction,
    buffer_size: usize,
    pieces: Pieces,
    memory: &Buffer,
) -> Result<usize> {
    let staging_size = if storage.system.is_local() { buffer_size.min(LOCAL_STAGING) } else { buffer_size };
    let mut mover = Mover { storage, hints, direction, staging: Vec::new(), staging_size, size: None };
    if pieces.is_empty() || !pieces.ascend() || pieces.runs() <= pieces.len().div_ceil(buffer_size) {
        return mover.by_runs(pieces, memory);
    }
    in_steps(
        pieces,
        memory,
        |rest| rest.before((rest.start() / buffer_size + 1) * buffer_size),
        |part, memory| mover.range(part, memory, pieces.skip(pieces.len() - 1).start()),
    )
}

/// Has `action` move the parts that `cut` takes off the front, until one falls short.
fn in_steps<'a>(
    pieces: Pieces<'a>,
    memory: &Buffer,
    cut: impl Fn(Pieces<'a>) -> Pieces<'a>,
    mut action: impl FnMut(Pieces<'a>, &Buffer) -> Result<usize>,
) -> Result<usize> {
    let mut done = 0;
    while done < pieces.len() {
        let part = cut(pieces.skip(done));
        let moved = action(part, &memory.slice(done, part.len()))?;
        done += moved;
        if moved < part.len() {
            break;
        }
    }
    Ok(done)
}

struct Mover<'a> {
    storage: &'a Storage,
    hints: &'a Hints,
    direction: Direction,
    staging: Vec<u8>,
    staging_size: usize,
    /// What the file is known to hold, once a mapping has needed that.
    size: Option<usize>,
}

impl Mover<'_> {
    /// Moves ascending pieces that span at most one buffer. `last` is the offset of the last byte of the whole access.
    fn range(&mut self, pieces: Pieces, memory: &Buffer, last: usize) -> Result<usize> {
        let (span, runs) = (pieces.span().len(), pieces.runs());
        if span == pieces.len() {
            return self.by_runs(pieces, memory);
        }
        let close = (span - pieces.len()) / runs <= SIEVED_PER_CALL[usize::from(!self.storage.system.is_local())];
        let sieves = self.direction == Direction::Read && self.hints.ds_read.decide(close);
        if self.hints.mmap.decide(mapping_pays(self.direction, runs, span) && !(sieves && span <= SHORT_SPAN))
            && let Some(moved) = self.by_mapping(pieces, memory, last)?
        {
            return Ok(moved);
        }
        if sieves { self.by_sieving(pieces, memory) } else { self.by_runs(pieces, memory) }
    }

    fn by_mapping(&mut self, pieces: Pieces, memory: &Buffer, last: usize) -> Result<Option<usize>> {
        let mut size = self.size.map_or_else(|| self.storage.size(), Ok)?;
        if self.direction == Direction::Write && size <= last {
            self.storage.extend_to(last)?;
            size = last + 1;
        }
        self.size = Some(size);
        let pieces = pieces.before(size);
        if pieces.is_empty() {
            return Ok(Some(0));
        }
        let mapping = self.storage.map(pieces.span(), self.direction);
        Ok(mapping.map(|mapping| mapping.copy(pieces, memory)).map(|()| pieces.len()))
    }

    fn by_sieving(&mut self, pieces: Pieces, memory: &Buffer) -> Result<usize> {
        let step = self.staging_size;
        in_steps(
            pieces,
            memory,
            |rest| rest.before(rest.start() + step),
            |part, memory| {
                let span = part.span();
                let image = room(&mut self.staging, span.len());
                let found = part.before(span.start + self.storage.read(image, span.start)?);
                copy_pieces(Direction::Read, found, memory, image, span.start);
                Ok(found.len())
            },
        )
    }

    fn by_runs(&mut self, pieces: Pieces, memory: &Buffer) -> Result<usize> {
        let (storage, direction, step) = (self.storage, self.direction, self.staging_size);
        let moved = match direction {
            Direction::Read => writable(&mut memory.clone()).map(|bytes| read_runs(storage, pieces, bytes)),
            Direction::Write => readable(memory).map(|bytes| write_runs(storage, pieces, bytes)),
        };
        moved.unwrap_or_else(|| {
            in_steps(
                pieces,
                memory,
                |rest| rest.take(step),
                |part, memory| {
                    let packed = room(&mut self.staging, part.len());
                    if direction == Direction::Write {
                        with_buffer(packed, Basic::Byte, |packed| packed.copy_from(memory));
                        return write_runs(storage, part, packed);
                    }
                    let found = read_runs(storage, part, packed)?;
                    with_buffer(&mut packed[..found], Basic::Byte, |packed| memory.copy_from(&packed));
                    Ok(found)
                },
            )
        })
    }
}

fn read_runs(storage: &Storage, pieces: Pieces, into: &mut [u8]) -> Result<usize> {
    each_run(pieces, |done, offset, len| storage.read(&mut into[done..][..len], offset))
}

fn write_runs(storage: &Storage, pieces: Pieces, from: &[u8]) -> Result<usize> {
    each_run(pieces, |done, offset, len| storage.write(&from[done..][..len], offset).map(|()| len))
}

/// `action` gets the bytes done so far and a run, and says how much of it was moved.
fn each_run(pieces: Pieces, mut action: impl FnMut(usize, usize, usize) -> Result<usize>) -> Result<usize> {
    let (mut done, mut outcome) = (0, Ok(()));
    pieces.for_each_run(|offset, len| {
        let moved = action(done, offset, len).map_err(|error| outcome = Err(error)).unwrap_or(0);
        done += moved;
        moved == len
    });
    outcome.map(|()| done)
}
