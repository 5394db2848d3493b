//! The connection that a rank keeps to its coordinator.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::pmi;
use super::wire::{Outlet, Wire};
use crate::control::{Cause, Decoder, Down, FromRank, Report, ToRank, Up, Verdict, encode};
use crate::coordinator::words;
use crate::net;

/// How long a rank waits for a service in its own process to pass on its last message.
const HANDOVER_TIME: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Role {
    pub rank: u32,
    pub launched: bool,
    pub leaves_last: bool,
}

/// A rank's control channel. Dropping it without a final report tells the other ranks that this one is lost.
#[derive(Debug)]
pub struct Channel {
    outlet: Outlet,
    role: Role,
    has_service: bool,
    host_timeout: Duration,
    /// Held while writing, so that messages stay whole.
    sending: Mutex<Option<pmi::Client>>,
    inbox: Mutex<Inbox>,
}

#[derive(Debug)]
struct Inbox {
    decoder: Decoder,
    /// The ranks in the service's process that are still in the job, with their host.
    colocated: Vec<(u32, String)>,
    /// Once the connection is lost: the messages that stand for the loss, yet to be delivered.
    after_loss: Option<VecDeque<Down>>,
}

impl Channel {
    pub(super) fn new(
        wire: Wire,
        role: Role,
        mut colocated: Vec<(u32, String)>,
        pmi: Option<pmi::Client>,
        host_timeout: Duration,
    ) -> Channel {
        let has_service = colocated.iter().any(|(rank, _)| *rank == role.rank);
        if has_service {
            colocated.clear();
        }
        let inbox = Mutex::new(Inbox { decoder: wire.decoder, colocated, after_loss: None });
        Channel { outlet: wire.outlet, role, has_service, host_timeout, sending: Mutex::new(pmi), inbox }
    }

    /// Sends a whole message, and may block briefly. An abort returns once the other ranks have been told, if the
    /// service lives in this process.
    pub fn send(&self, message: &Up) -> io::Result<()> {
        let _sending = lock(&self.sending);
        let sent = self.outlet.write(&encode(&FromRank::Up(message.clone())));
        if self.has_service && matches!(message, Up::Abort { .. }) {
            self.await_close(Some(HANDOVER_TIME));
        } else if let Err(error) = &sent {
            // The kernel reports the cause only once.
            self.note_loss(&mut lock(&self.inbox), error, net::is_silence(error));
        }
        sent
    }

    /// Sends the final report, which must be the rank's last act in the job.
    ///
    /// If the service lives in this process, the call returns once the others have been told. On rank 0 of a job
    /// started by PMI or `RANK`, it returns once they have all left too, or fails with the verdict on them.
    pub fn finalize(&self, report: Report) -> Result<(), Verdict> {
        let mut pmi = lock(&self.sending);
        let sent = self.outlet.write(&encode(&FromRank::Up(Up::Report(report))));
        let limit = (!self.role.leaves_last).then_some(HANDOVER_TIME);
        let verdict = if self.has_service { self.await_close(limit) } else { None };
        drop(pmi.take());
        match (sent, verdict) {
            // A service, unlike the launcher, may rightly be gone by now.
            (Err(error), _) if self.role.launched => {
                Err(Verdict::new(Cause::Unreachable, format!("cannot reach the launcher: {error}")))
            }
            (_, Some(verdict)) if self.role.leaves_last => Err(verdict),
            _ => Ok(()),
        }
    }

    /// The next message, if one is there. An error means that the coordinator is lost.
    ///
    /// The loss of a service is first told as what it means for the job: [`Down::Lost`] for the ranks that lived in its
    /// process, or [`Down::Fail`] if its host fell silent.
    pub fn try_receive(&self) -> io::Result<Option<Down>> {
        let inbox = &mut *lock(&self.inbox);
        match self.outlet.try_receive(&mut inbox.decoder) {
            Ok(None) => Ok(None),
            Ok(Some(ToRank::Down(down))) => {
                if let Down::Finalized { rank } | Down::Lost { rank, .. } = &down {
                    inbox.colocated.retain(|(colocated, _)| colocated != rank);
                }
                Ok(Some(down))
            }
            Ok(Some(_)) => Err(io::Error::other("the coordinator sent a message out of turn")),
            Err(error) => {
                self.note_loss(inbox, &error, true);
                inbox.after_loss.as_mut().and_then(VecDeque::pop_front).map(Some).ok_or(error)
            }
        }
    }

    fn note_loss(&self, inbox: &mut Inbox, error: &io::Error, nothing_left_to_read: bool) {
        if inbox.after_loss.is_some() || !nothing_left_to_read {
            return;
        }
        let lost = |(rank, host): &(u32, String)| Down::Lost {
            rank: *rank,
            why: format!("rank {rank} on {host} died or exited without finalizing (by MPI_Finalize or its like)"),
        };
        inbox.after_loss = Some(if net::is_silence(error) {
            let host = match inbox.colocated.first() {
                Some((rank, host)) => format!("rank {rank} on {host} was lost: its host"),
                None => "the host that made the unique id".to_owned(),
            };
            let message = format!("{host} was silent for {}", words::seconds(self.host_timeout));
            [Down::Fail(Verdict::new(Cause::Unreachable, message))].into()
        } else {
            inbox.colocated.iter().map(lost).collect()
        });
    }

    /// Waits until the service closes the connection, so that this process may end. Gives its last verdict.
    fn await_close(&self, limit: Option<Duration>) -> Option<Verdict> {
        let mut last = None;
        while let Ok(Some(message)) = self.outlet.receive(&mut lock(&self.inbox).decoder, limit) {
            if let ToRank::Down(Down::Fail(verdict)) = message {
                last = Some(verdict);
            }
        }
        last
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.outlet.as_fd()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
