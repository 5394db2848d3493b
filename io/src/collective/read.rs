//! The two-phase read. An aggregator reads one window while the shares of the one before are on their way.

use ringmesh_engine::Buffer;

use super::rounds::{Header, Rounds, malformed};
use super::{DATA, PATTERN, overlap_with_io, pattern};
use crate::memory::{Messages, copy_pieces, room};
use crate::storage::Storage;
use crate::team::Team;
use crate::{Direction, Result};

/// An aggregator's window.
struct Window<'a> {
    bytes: &'a [u8],
    /// Set if the file ends within the part that is needed.
    end_of_file: Option<usize>,
}

fn receive_patterns(team: Team, batch: &[(u32, Header)], mut staging: Vec<u8>) -> Result<Vec<u8>> {
    room(&mut staging, batch.iter().map(|(_, header)| header.pattern_len).sum());
    let (mut messages, mut at) = (Messages::new(team.comm, team.call, staging), 0);
    for (rank, header) in batch {
        let into = messages.staged(at..at + header.pattern_len);
        messages.receive(&into, *rank, PATTERN)?;
        at += header.pattern_len;
    }
    Ok(messages.finish()?.0)
}

/// Starts to send each rank its share. A message that is too short tells of the end of the file.
fn answer<'a>(
    team: Team<'a>,
    batch: &[(u32, Header)],
    mut patterns: &[u8],
    window: &Window,
    mut staging: Vec<u8>,
) -> Result<Messages<'a>> {
    room(&mut staging, batch.iter().map(|(_, header)| header.data_len).sum());
    let (mut answers, mut at) = (Vec::new(), 0);
    for (rank, header) in batch {
        let pattern = patterns.split_off(..header.pattern_len).unwrap_or_default();
        let data = &mut staging[at..][..header.data_len];
        pattern::gather(pattern, window.bytes, data).ok_or_else(|| malformed(team, *rank))?;
        let len = window.end_of_file.map_or(header.data_len, |end| pattern::bytes_before(pattern, end));
        answers.push((*rank, at..at + len));
        at += header.data_len;
    }
    let mut messages = Messages::new(team.comm, team.call, staging);
    for (rank, range) in answers {
        let data = messages.staged(range);
        messages.send(&data, rank, DATA)?;
    }
    Ok(messages)
}

/// The outer error is one of the messages; the inner one is this rank's file's. Returns how many bytes this rank got.
pub fn read(mut rounds: Rounds, storage: &Storage, memory: &Buffer) -> Result<Result<usize>> {
    let (team, mut outcome, mut received) = (rounds.team, Ok(()), 0);
    let none = || Messages::new(team.comm, team.call, Vec::new());
    let (mut requests, mut answers) = (none(), none());
    let (mut image, mut spare_patterns, mut their_patterns) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(round) = rounds.next(outcome.is_err(), spare_patterns)? {
        let earlier = std::mem::replace(&mut requests, Messages::new(team.comm, team.call, round.patterns));
        for share in &round.outgoing {
            requests.receive(&memory.slice(share.done, share.pieces.len()), share.aggregator, DATA)?;
            let pattern = requests.staged(share.pattern.clone());
            requests.send(&pattern, share.aggregator, PATTERN)?;
        }

        overlap_with_io(team, storage);
        let bytes = room(&mut image, if round.span.is_empty() { 0 } else { rounds.windows.size });
        let found = storage.read(&mut bytes[round.span.clone()], round.base + round.span.start);
        let end = round.span.start + found.map_err(|error| outcome = Err(error)).unwrap_or(0);

        let (patterns, arrived) = earlier.finish()?;
        (spare_patterns, received) = (patterns, received + arrived);
        let window = Window { bytes, end_of_file: (end < round.span.end).then_some(end) };
        for batch in rounds.batches(&round.incoming) {
            their_patterns = receive_patterns(team, batch, their_patterns)?;
            answers = answer(team, batch, &their_patterns, &window, answers.finish()?.0)?;
        }
        if let Some(own) = &round.own {
            let found = own.pieces.before(round.base + end);
            copy_pieces(Direction::Read, found, &memory.slice(own.done, found.len()), bytes, round.base);
            received += found.len();
        }
    }
    received += requests.finish()?.1;
    answers.finish()?;
    Ok(outcome.map(|()| received))
}
