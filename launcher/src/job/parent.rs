//! The process that started this launcher in order to spawn one world. It is at the other end of our standard input.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use nix::sys::signal::SigSet;
use ringmesh_bootstrap::control::{Decoder, FromRank, ToRank, encode};
use ringmesh_bootstrap::dynamic::{Answer, Ask, SpawnRequest};
use ringmesh_bootstrap::{Down, Up};

use crate::error::Context;
use crate::{Error, Result};

pub(super) struct Parent(UnixStream);

impl Parent {
    /// Waits for its request.
    pub(super) fn meet() -> Result<(Parent, SpawnRequest)> {
        let take_input = || {
            // The thread that started us takes no signals.
            SigSet::empty().thread_set_mask()?;
            let socket = io::stdin().as_fd().try_clone_to_owned()?;
            nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
            io::Result::Ok(Parent(socket.into()))
        };
        let mut parent = take_input().context("cannot use our input")?;
        match parent.receive() {
            Some(Ask::Spawn(request)) => Ok((parent, request)),
            _ => Err(Error::usage("this command is for a process that spawns others, which sent no request")),
        }
    }

    /// If it has gone, that shows when its socket is next read.
    pub(super) fn answer(&mut self, answer: Answer) {
        let _ = self.0.write_all(&encode(&ToRank::Down(Down::Answer(0, answer))));
    }

    /// Once its socket is readable: whether it has finalized, rather than ended without.
    pub(super) fn has_finalized(mut self) -> bool {
        self.receive() == Some(Ask::Confirm)
    }

    fn receive(&mut self) -> Option<Ask> {
        let mut decoder = Decoder::default();
        loop {
            match decoder.pop().ok()? {
                Some(FromRank::Up(Up::Ask(_, ask))) => return Some(ask),
                Some(_) => return None,
                None => {}
            }
            let mut bytes = vec![0; decoder.wants()];
            self.0.read_exact(&mut bytes).ok()?;
            decoder.push(&bytes);
        }
    }
}

impl AsFd for Parent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
