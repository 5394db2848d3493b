//! Relays our standard input to the ranks that cannot simply inherit it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};

use crate::system::{Watch, is_transient};

/// The most that may be on its way to a rank that reads slowly.
const WINDOW: usize = 1 << 20;
/// While we are in the background and someone types, how often we look whether that has changed.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Input {
    source: Option<File>,
    /// For each rank that still reads, how much it has yet to take.
    unread: BTreeMap<u32, usize>,
    paused_until: Option<Instant>,
    /// The modes that our terminal gets back.
    saved_modes: Option<Termios>,
}

/// Whether our input is a terminal whose foreground process group is not ours.
pub(super) fn is_in_background() -> bool {
    tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground != getpgrp())
}

impl Input {
    pub(super) fn open(readers: impl Iterator<Item = u32>) -> io::Result<Input> {
        let source = Some(io::stdin().as_fd().try_clone_to_owned()?.into());
        Ok(Input { source, unread: readers.map(|rank| (rank, 0)).collect(), paused_until: None, saved_modes: None })
    }

    /// From now on each key is read as it is pressed, Ctrl-C too, and is not echoed here.
    pub(super) fn read_keys(&mut self) -> nix::Result<()> {
        let saved = self.saved_modes.insert(tcgetattr(io::stdin())?);
        let mut raw = saved.clone();
        cfmakeraw(&mut raw);
        raw.output_flags = saved.output_flags;
        tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)
    }

    pub(super) fn readers(&self) -> Vec<u32> {
        self.unread.keys().copied().collect()
    }

    pub(super) fn watch<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        let has_room = || self.unread.values().all(|&unread| unread < WINDOW);
        let Some(source) = self.source.as_ref().filter(|_| has_room()) else { return };
        match self.paused_until.filter(|&until| until > Instant::now()) {
            None => watch.readable(source, event),
            until => watch.until(until),
        }
    }

    /// The next bytes for the readers, once the source is readable. They are empty at the end.
    pub(super) fn read(&mut self) -> Option<Vec<u8>> {
        if is_in_background() {
            self.paused_until = Some(Instant::now() + BACKGROUND_PAUSE);
            return None;
        }
        let mut bytes = vec![0; 64 << 10];
        let count = match self.source.as_ref()?.read(&mut bytes) {
            Err(error) if is_transient(&error) => return None,
            outcome => outcome.unwrap_or(0),
        };
        if count == 0 {
            self.source = None;
        }
        self.unread.values_mut().for_each(|unread| *unread += count);
        bytes.truncate(count);
        Some(bytes)
    }

    pub(super) fn on_taken(&mut self, rank: u32, count: usize) {
        self.unread.entry(rank).and_modify(|unread| *unread = unread.saturating_sub(count));
    }

    /// Returns whether any reader is left.
    pub(super) fn on_closed(&mut self, rank: u32) -> bool {
        self.unread.remove(&rank);
        !self.unread.is_empty()
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if let Some(modes) = &self.saved_modes {
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, modes);
        }
    }
}
