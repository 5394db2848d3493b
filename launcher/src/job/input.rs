//! Relays our standard input to a rank 0 that cannot simply inherit it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::unistd::{getpgrp, tcgetpgrp};

use crate::system::{Watch, is_transient};

/// The most that may be on its way to a rank that reads slowly.
const WINDOW: usize = 1 << 20;
/// While we are in the background and someone types, how often we look whether that has changed.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Input {
    source: Option<File>,
    unread: usize,
    paused_until: Option<Instant>,
}

/// Whether our input is a terminal whose foreground process group is not ours.
pub(super) fn is_in_background() -> bool {
    tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground != getpgrp())
}

impl Input {
    pub(super) fn open() -> io::Result<Input> {
        Ok(Input { source: Some(io::stdin().as_fd().try_clone_to_owned()?.into()), unread: 0, paused_until: None })
    }

    pub(super) fn watch<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, event: Event) {
        let Some(source) = self.source.as_ref().filter(|_| self.unread < WINDOW) else { return };
        match self.paused_until.filter(|&until| until > Instant::now()) {
            None => watch.readable(source, event),
            until => watch.until(until),
        }
    }

    /// The next bytes for rank 0, once the source is readable. They are empty at the end.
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
        self.unread += count;
        bytes.truncate(count);
        Some(bytes)
    }

    pub(super) fn on_taken(&mut self, count: usize) {
        self.unread = self.unread.saturating_sub(count);
    }
}
