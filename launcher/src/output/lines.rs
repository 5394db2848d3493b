//! Merges the ranks' output into one stream in which no line mixes ranks. Free of I/O.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How long others wait for the end of a line that is already partly shown.
const PATIENCE: Duration = Duration::from_secs(1);
/// How much they may pile up meanwhile, before they are held back.
const MOST_WAITING: usize = 4 << 20;

/// A rank, or the launcher itself.
type Author = Option<u32>;

/// Some output of one author.
pub(super) struct Piece {
    /// What each of its lines starts with.
    pub label: Option<String>,
    pub text: Vec<u8>,
}

/// Agents send whole lines, except for prompts, progress bars and huge lines. The author of such a piece keeps the
/// stream until the line ends.
pub(super) struct Lines {
    /// The rank whose line is unfinished.
    open: Option<u32>,
    /// The unfinished line ends in a carriage return, so it is meant to be overwritten.
    overwritable: bool,
    waiting: VecDeque<(Author, Piece)>,
    waiting_bytes: usize,
    due: Option<Instant>,
    merged: Vec<u8>,
}

impl Lines {
    pub(super) fn new() -> Lines {
        let (waiting, merged) = (VecDeque::new(), Vec::new());
        Lines { open: None, overwritable: false, waiting, waiting_bytes: 0, due: None, merged }
    }

    pub(super) fn add(&mut self, author: Author, piece: Piece, now: Instant) {
        self.waiting_bytes += piece.text.len();
        if self.open.is_some() && self.open == author {
            self.show(author, piece);
        } else {
            self.waiting.push_back((author, piece));
        }
        self.advance(now);
    }

    /// No more will come from `rank`, so nobody should wait for the end of its line.
    pub(super) fn retire(&mut self, rank: u32, now: Instant) {
        self.overwritable |= self.open == Some(rank);
        self.advance(now);
    }

    /// When `advance` next has something to do.
    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    /// The rank for whose line too much is waiting.
    pub(super) fn bottleneck(&self) -> Option<u32> {
        self.open.filter(|_| self.waiting_bytes > MOST_WAITING)
    }

    /// Starts the wait again, because the open line's author was not being listened to.
    pub(super) fn postpone(&mut self, now: Instant) {
        self.due = self.due.map(|_| now + PATIENCE);
    }

    pub(super) fn advance(&mut self, now: Instant) {
        while !self.waiting.is_empty() {
            // While the clock runs, nothing that waits is by the open line's author: `add` shows that at once.
            let mut candidates = self.waiting.iter().take_while(|_| self.due.is_none());
            let mut next = candidates.position(|(author, _)| self.open.is_none() || *author == self.open);
            if next.is_none() {
                let due = *self.due.get_or_insert(now + PATIENCE);
                next = (self.overwritable || due <= now).then_some(0);
            }
            let Some((author, piece)) = next.and_then(|at| self.waiting.remove(at)) else { return };
            self.show(author, piece);
        }
        self.due = None;
    }

    /// Shows all that waits.
    pub(super) fn finish(&mut self) {
        while let Some(due) = self.due {
            self.advance(due);
        }
    }

    pub(super) fn end_line(&mut self) {
        if self.open.take().is_some() {
            self.merged.push(b'\n');
        }
    }

    pub(super) fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.merged)
    }

    fn show(&mut self, author: Author, Piece { label, text }: Piece) {
        self.waiting_bytes -= text.len();
        let Some(&last) = text.last() else { return };
        let same_line = self.open.is_some() && self.open == author;
        // With no labels the bytes that come out are the bytes written.
        if !same_line && (label.is_some() || author.is_none()) {
            self.end_line();
        }
        match label {
            Some(label) => {
                for (index, line) in text.split_inclusive(|&byte| byte == b'\n').enumerate() {
                    if index > 0 || !same_line {
                        self.merged.extend_from_slice(label.as_bytes());
                    }
                    self.merged.extend_from_slice(line);
                }
            }
            None if self.merged.is_empty() => self.merged = text,
            None => self.merged.extend_from_slice(&text),
        }
        if !same_line || last == b'\n' {
            self.due = None;
        }
        self.open = author.filter(|_| last != b'\n');
        self.overwritable = last == b'\r';
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(labels: bool, pieces: &[(Author, &str, u64)]) -> String {
        let (mut lines, start) = (Lines::new(), Instant::now());
        for &(author, text, seconds) in pieces {
            let now = start + Duration::from_secs(seconds);
            lines.advance(now);
            let label = author.filter(|_| labels).map(|rank| format!("[{rank}] "));
            lines.add(author, Piece { label, text: text.into() }, now);
        }
        String::from_utf8(lines.take()).unwrap()
    }

    #[test]
    fn others_wait_for_the_end_of_an_open_line() {
        let pieces =
            [(Some(0), "a", 0), (Some(1), "b", 0), (Some(2), "c\n", 0), (Some(1), "b\n", 0), (Some(0), "a\n", 0)];
        assert_eq!(merged(false, &pieces), "aa\nbb\nc\n");
        assert_eq!(merged(true, &pieces), "[0] aa\n[1] bb\n[2] c\n");
    }

    #[test]
    fn a_line_that_never_ends_delays_the_others_only_briefly() {
        let pieces = [(Some(0), "name? ", 0), (Some(1), "b\n", 0), (Some(0), "ok\n", 5)];
        assert_eq!(merged(false, &pieces), "name? b\nok\n");
        assert_eq!(merged(true, &pieces), "[0] name? \n[1] b\n[0] ok\n");
    }

    #[test]
    fn progress_bars_hold_nobody_up_and_our_own_words_get_a_line() {
        let pieces = [(Some(0), "1%\r", 0), (Some(1), "2%\r", 0), (None, "ringmesh: note\n", 0)];
        assert_eq!(merged(false, &pieces), "1%\r2%\r\nringmesh: note\n");
    }
}
