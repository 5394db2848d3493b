//! The two-phase write. An aggregator writes one window while the shares of the next are on their way.

use std::ops::Range;

use ringmesh_engine::Buffer;

use super::rounds::{Header, Round, Rounds, malformed};
use super::{DATA, PATTERN, overlap_with_io, pattern};
use crate::memory::{Messages, copy_pieces, room};
use crate::storage::Storage;
use crate::team::Team;
use crate::{Direction, Result};

/// An aggregator's window, and which of its bytes some rank has given.
#[derive(Default)]
struct Assembly {
    base: usize,
    bytes: Vec<u8>,
    /// One for each `1 << shift` bytes: 1 if they were given.
    marks: Vec<u8>,
    shift: u32,
    /// The marks in use.
    span: Range<usize>,
}

impl Assembly {
    fn begin(&mut self, round: &Round, window_size: usize) {
        (self.base, self.shift) = (round.base, (round.bits | 1 << 30).trailing_zeros());
        self.span = round.span.start >> self.shift..round.span.end >> self.shift;
        if !self.span.is_empty() {
            room(&mut self.bytes, window_size);
            room(&mut self.marks, window_size >> self.shift)[self.span.clone()].fill(0);
        }
    }

    /// Writes the bytes that were given, and never a gap between them: someone else may be writing that.
    fn flush(&mut self, storage: &Storage) -> Result<()> {
        let Range { mut start, end } = std::mem::take(&mut self.span);
        let complete = start < end && !self.marks[start..end].contains(&0);
        let find = |from: usize, mark: u8| {
            self.marks[from..end].iter().position(|&found| found == mark).map_or(end, |distance| from + distance)
        };
        while start < end {
            let stop = if complete { end } else { find(start, 0) };
            storage.write(&self.bytes[start << self.shift..stop << self.shift], self.base + (start << self.shift))?;
            start = find(stop, 1);
        }
        Ok(())
    }
}

/// Starts to receive the pattern and the data of each share, one after the other.
fn receive<'a>(team: Team<'a>, batch: &[(u32, Header)], mut staging: Vec<u8>) -> Result<Messages<'a>> {
    room(&mut staging, batch.iter().map(|(_, header)| header.pattern_len + header.data_len).sum());
    let (mut messages, mut at) = (Messages::new(team.comm, team.call, staging), 0);
    for (rank, header) in batch {
        for (len, tag) in [(header.pattern_len, PATTERN), (header.data_len, DATA)] {
            let into = messages.staged(at..at + len);
            messages.receive(&into, *rank, tag)?;
            at += len;
        }
    }
    Ok(messages)
}

fn place(team: Team, batch: &[(u32, Header)], mut staging: &[u8], assembly: &mut Assembly) -> Result<()> {
    batch.iter().try_for_each(|(rank, header)| {
        let mut place = || {
            let (pattern, data) = (staging.split_off(..header.pattern_len)?, staging.split_off(..header.data_len)?);
            pattern::scatter(pattern, data, &mut assembly.bytes)?;
            pattern::mark(pattern, assembly.shift, &mut assembly.marks)
        };
        place().ok_or_else(|| malformed(team, *rank))
    })
}

/// The outer error is one of the messages; the inner one is this rank's file's.
pub fn write(mut rounds: Rounds, storage: &Storage, memory: &Buffer) -> Result<Result<()>> {
    let (team, mut assembly, mut outcome) = (rounds.team, Assembly::default(), Ok(()));
    let (mut patterns, mut staging, mut own_pattern) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(mut round) = rounds.next(outcome.is_err(), patterns)? {
        own_pattern.clear();
        round.own.iter().for_each(|own| own_pattern.extend_from_slice(&round.patterns[own.pattern.clone()]));
        let mut sends = Messages::new(team.comm, team.call, std::mem::take(&mut round.patterns));
        let mut batches = rounds.batches(&round.incoming);
        let mut batch = batches.next().unwrap_or_default();
        let mut receives = receive(team, batch, staging)?;
        for share in &round.outgoing {
            let pattern = sends.staged(share.pattern.clone());
            sends.send(&pattern, share.aggregator, PATTERN)?;
            sends.send(&memory.slice(share.done, share.pieces.len()), share.aggregator, DATA)?;
        }

        overlap_with_io(team, storage);
        outcome = outcome.and_then(|()| assembly.flush(storage));

        assembly.begin(&round, rounds.windows.size);
        if let Some(own) = &round.own {
            let memory = memory.slice(own.done, own.pieces.len());
            copy_pieces(Direction::Write, own.pieces, &memory, &mut assembly.bytes, round.base);
            pattern::mark(&own_pattern, assembly.shift, &mut assembly.marks);
        }
        loop {
            staging = receives.finish()?.0;
            place(team, batch, &staging, &mut assembly)?;
            let Some(next) = batches.next() else { break };
            (batch, receives) = (next, receive(team, next, staging)?);
        }
        patterns = sends.finish()?.0;
    }
    Ok(outcome.and_then(|()| assembly.flush(storage)))
}
