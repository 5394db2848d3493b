//! Divides a collective access into rounds, in each of which every aggregator serves one window of the file.
//!
//! The windows go to the aggregators in turn, so each keeps to the same stripes, and a rank's bytes in one round follow
//! each other in its memory. A round starts at the first byte that any rank still needs, which skips empty ranges.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::pattern;
use crate::team::{Hosts, Team};
use crate::view::Pieces;
use crate::{Error, ErrorKind, Result};

/// In place of an offset: no byte is left.
const NOTHING: usize = usize::MAX;

/// Which aggregator serves which bytes.
#[derive(Clone, Copy)]
pub struct Windows<'a> {
    pub size: usize,
    pub aggregators: usize,
    pub hosts: &'a Hosts,
}

/// What one rank tells another before a round: what it has in that rank's window.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub pattern_len: usize,
    pub data_len: usize,
    /// Its span, as offsets in the window.
    pub start: usize,
    pub end: usize,
    /// As [`pattern::append`] returns them.
    pub bits: usize,
    /// The file offset of its first byte after this round.
    next: usize,
    failed: usize,
}

impl Header {
    fn is_valid(&self, window_size: usize) -> bool {
        self.start <= self.end
            && self.end <= window_size
            && self.data_len <= self.end - self.start
            && self.pattern_len <= self.data_len * pattern::MOST_PER_BYTE
    }
}

/// This rank's bytes in one window.
pub struct Share<'a> {
    pub aggregator: u32,
    pub pieces: Pieces<'a>,
    /// Where they start in this rank's memory.
    pub done: usize,
    /// In the round's patterns.
    pub pattern: Range<usize>,
}

pub struct Round<'a> {
    /// The shares in the windows of other ranks.
    pub outgoing: Vec<Share<'a>>,
    pub own: Option<Share<'a>>,
    pub patterns: Vec<u8>,
    /// The other ranks that have a share in this rank's window.
    pub incoming: Vec<(u32, Header)>,
    /// The file offset of this rank's window.
    pub base: usize,
    /// The part of it that holds all shares.
    pub span: Range<usize>,
    /// The bitwise or of the shares' [`Header::bits`].
    pub bits: usize,
}

pub struct Rounds<'a> {
    pub team: Team<'a>,
    pub windows: Windows<'a>,
    pieces: Pieces<'a>,
    done: usize,
    next: usize,
}

impl<'a> Rounds<'a> {
    /// `start` is the first byte of any rank.
    pub fn new(team: Team<'a>, windows: Windows<'a>, pieces: Pieces<'a>, start: usize) -> Self {
        Self { team, windows, pieces, done: 0, next: start }
    }

    fn next_byte(&self) -> usize {
        if self.done == self.pieces.len() { NOTHING } else { self.pieces.skip(self.done).start() }
    }

    /// A collective. `None` on all ranks once all is done or any has `failed`. `patterns` is memory to use again.
    pub fn next(&mut self, failed: bool, mut patterns: Vec<u8>) -> Result<Option<Round<'a>>> {
        if self.next == NOTHING {
            return Ok(None);
        }
        let (Windows { size, aggregators, hosts }, me) = (self.windows, self.team.comm.rank());
        let first = self.next / size;
        let mut headers = vec![Header::zeroed(); self.team.comm.size() as usize];
        let mut shares = Vec::new();
        patterns.clear();
        while let next = self.next_byte()
            && next != NOTHING
            && next / size < first + aggregators
        {
            let (aggregator, base) = (hosts.aggregator(next / size % aggregators), next - next % size);
            let (pieces, from) = (self.pieces.skip(self.done).before(base + size), patterns.len());
            let bits = pattern::append(pieces, base, &mut patterns);
            let (pattern_len, data_len, end) = (patterns.len() - from, pieces.len(), pieces.span().end - base);
            headers[aggregator as usize] =
                Header { pattern_len, data_len, start: next - base, end, bits, next: 0, failed: 0 };
            shares.push(Share { aggregator, pieces, done: self.done, pattern: from..patterns.len() });
            self.done += pieces.len();
        }
        let next = self.next_byte();
        headers.iter_mut().for_each(|header| (header.next, header.failed) = (next, failed.into()));
        self.team.all_to_all(&mut headers)?;
        if let Some(rank) = headers.iter().position(|header| !header.is_valid(size) || header.next <= self.next) {
            return Err(malformed(self.team, rank as u32));
        }
        if headers.iter().any(|header| header.failed != 0) {
            return Ok(None);
        }
        self.next = headers.iter().map(|header| header.next).min().unwrap_or(NOTHING);

        let own_window = (first..first + aggregators).find(|window| hosts.aggregator(window % aggregators) == me);
        let present = || (0..).zip(headers.iter().copied()).filter(|(_, header)| header.data_len > 0);
        let start = present().map(|(_, header)| header.start).min().unwrap_or(0);
        let end = present().map(|(_, header)| header.end).max().unwrap_or(0);
        let own = shares.extract_if(.., |share| share.aggregator == me).next();
        Ok(Some(Round {
            outgoing: shares,
            own,
            patterns,
            incoming: present().filter(|&(rank, _)| rank != me).collect(),
            base: own_window.unwrap_or(0) * size,
            span: start..end,
            bits: present().fold(0, |bits, (_, header)| bits | header.bits),
        }))
    }

    /// Cuts a round's incoming shares into groups whose patterns and data fit the staging memory. Shares fill a window
    /// only once unless they overlap, so there is usually one group.
    pub fn batches<'b>(
        &self,
        mut incoming: &'b [(u32, Header)],
    ) -> impl Iterator<Item = &'b [(u32, Header)]> + use<'b> {
        let most = 2 * self.windows.size;
        std::iter::from_fn(move || {
            let mut total = 0;
            let fits = |(_, header): &&(u32, Header)| {
                total += header.pattern_len + header.data_len;
                total <= most
            };
            let count = incoming.iter().take_while(fits).count();
            incoming.split_off(..count.max(1))
        })
    }
}

/// Fails the file's communicator, since the other ranks could not tell how to go on.
pub fn malformed(team: Team, rank: u32) -> Error {
    let text = format!("rank {rank} of the file sent a malformed description of its pieces");
    team.comm.revoke(ringmesh_engine::Error::new(ringmesh_engine::ErrorKind::Mismatch, text.clone()));
    Error::new(ErrorKind::NotSame, text)
}
