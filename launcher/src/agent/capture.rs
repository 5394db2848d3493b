//! Reads one output stream of a rank and cuts it into whole lines.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{OutputFlags, SetArg, tcgetattr, tcsetattr};

use crate::link::Terminal;
use crate::system::{read_available, set_nonblocking};

/// How long the start of a line waits for its end, before it is taken for a prompt or a progress bar.
const PARTIAL_LINE_DELAY: Duration = Duration::from_millis(100);
/// A longer line goes on in pieces, which the launcher still prints together.
const LONGEST_HELD: usize = 1 << 20;
/// The capacity of a pipe, so that one read usually empties it.
const READ_SIZE: usize = 64 << 10;

pub(super) struct Capture {
    source: Option<File>,
    held: Vec<u8>,
    due: Option<Instant>,
    delay: Duration,
}

impl Capture {
    /// Also returns the end that the rank writes to: a terminal if the user's is one, so that it buffers as it would.
    pub(super) fn open(terminal: Option<Terminal>) -> io::Result<(Capture, OwnedFd)> {
        let (ours, theirs) = match terminal.and_then(|size| open_terminal(size).ok()) {
            Some(ends) => ends,
            None => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        set_nonblocking(&ours)?;
        Ok((Capture { source: Some(ours.into()), held: Vec::new(), due: None, delay: PARTIAL_LINE_DELAY }, theirs))
    }

    /// Passes on every byte at once, as a person at a prompt needs.
    pub(super) fn unbuffered(self) -> Capture {
        Capture { delay: Duration::ZERO, ..self }
    }

    /// Nothing once it has ended.
    pub(super) fn source(&self) -> Option<&File> {
        self.source.as_ref()
    }

    /// When `take_overdue` has something.
    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    /// The lines that are complete after one read.
    pub(super) fn read_lines(&mut self) -> Vec<u8> {
        let before = self.held.len();
        self.read(READ_SIZE);
        let end = match self.held[before..].iter().rposition(|&byte| byte == b'\n') {
            _ if self.source.is_none() || self.held.len() > LONGEST_HELD => self.held.len(),
            Some(newline) => before + newline + 1,
            None => 0,
        };
        self.take(end)
    }

    /// An unfinished line that has waited long enough.
    pub(super) fn take_overdue(&mut self, now: Instant) -> Vec<u8> {
        if self.due.is_some_and(|due| due <= now) { self.take(self.held.len()) } else { Vec::new() }
    }

    /// All that the rank has written so far. A child that still writes cannot keep this going.
    pub(super) fn drain(&mut self) -> Vec<u8> {
        self.read(LONGEST_HELD);
        self.take(self.held.len())
    }

    fn read(&mut self, limit: usize) {
        self.source.take_if(|source| !read_available(&*source, limit, &mut self.held));
    }

    fn take(&mut self, end: usize) -> Vec<u8> {
        let mut taken = Vec::new();
        if end > 0 {
            let rest = self.held.split_off(end);
            taken = std::mem::replace(&mut self.held, rest);
            self.due = None;
        }
        if !self.held.is_empty() {
            self.due.get_or_insert_with(|| Instant::now() + self.delay);
        }
        taken
    }
}

fn open_terminal(Terminal { rows, columns }: Terminal) -> nix::Result<(OwnedFd, OwnedFd)> {
    let ends = openpty(&Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    for end in [&ends.master, &ends.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    // The user's terminal adds the carriage returns.
    let mut modes = tcgetattr(&ends.slave)?;
    modes.output_flags.remove(OutputFlags::OPOST);
    tcsetattr(&ends.slave, SetArg::TCSANOW, &modes)?;
    Ok((ends.master, ends.slave))
}
