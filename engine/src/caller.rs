//! A blocking call that takes several operations.

use std::time::{Duration, Instant};

use crate::{Call, Collective, Comm, Error, ErrorKind, Message, Request, Result, Status};

/// How long after its deadline a transfer may take to end, or its peer to confirm that it is cancelled.
const GRACE: Duration = Duration::from_secs(1);

/// One blocking call on one communicator, with the limits that hold for all its steps.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// The communicator.
    pub comm: &'a Comm,
    /// The name under which its steps are reported.
    pub call: Call,
    /// The most bytes that are allocated for one message whose length a peer decides.
    pub size_limit: usize,
    /// When its waits end with [`ErrorKind::TimedOut`].
    pub deadline: Option<Instant>,
}

impl<'a> Caller<'a> {
    /// A call with no limits.
    #[inline]
    pub fn new(comm: &'a Comm, call: Call) -> Self {
        Self { comm, call, size_limit: usize::MAX, deadline: None }
    }

    /// Does a collective.
    pub fn run(&self, collective: &Collective) -> Result<()> {
        match self.deadline {
            None => self.comm.run(self.call, collective),
            Some(_) => self.wait_for_collective(self.comm.start(self.call, collective)?).map(drop),
        }
    }

    /// Waits for a collective and frees it. One cannot be cancelled, so at the deadline the communicator is revoked.
    #[inline]
    pub fn wait_for_collective(&self, request: Request) -> Result<Status> {
        if let Some(error) = self.wait_until_deadline(request)? {
            self.comm.revoke(error);
        }
        self.comm.engine().wait(self.call, request)
    }

    /// Waits for a send, a receive or a probe, and frees it. At the deadline it is cancelled. If it has matched, and
    /// does not end soon, the communicator is revoked to get the buffer back.
    #[inline]
    pub fn wait_for_message(&self, request: Request) -> Result<Status> {
        match self.wait_until_deadline(request)? {
            None => self.comm.engine().wait(self.call, request),
            Some(error) => self.cancel(request, error),
        }
    }

    #[cold]
    fn cancel(&self, request: Request, timed_out: Error) -> Result<Status> {
        let engine = self.comm.engine();
        engine.cancel(request);
        if engine.wait_any_until(self.call, &[request], Some(Instant::now() + GRACE))?.is_none() {
            self.comm.revoke(timed_out.clone());
        }
        let status = engine.wait(self.call, request)?;
        if status.cancelled { Err(self.blame(timed_out)) } else { Ok(status) }
    }

    /// The error to report, if the deadline passes first.
    #[inline(always)]
    fn wait_until_deadline(&self, request: Request) -> Result<Option<Error>> {
        if self.deadline.is_none() {
            return Ok(None);
        }
        let ended = self.comm.engine().wait_any_until(self.call, &[request], self.deadline)?;
        Ok(ended.is_none().then(|| self.timed_out(&[request])))
    }

    /// The index of an operation that has ended, once one has. At the deadline all go on.
    pub fn wait_any(&self, requests: &[Request]) -> Result<usize> {
        let ended = self.comm.engine().wait_any_until(self.call, requests, self.deadline)?;
        ended.ok_or_else(|| self.blame(self.timed_out(requests)))
    }

    #[cold]
    fn timed_out(&self, requests: &[Request]) -> Error {
        let (rank, wait) = (self.comm.engine().rank(), self.comm.engine().describe_wait(self.call, requests));
        Error::new(ErrorKind::TimedOut, format!("rank {rank} timed out {wait}"))
    }

    /// Waits for a message, and sets it aside as [`Comm::probe_matched`] does.
    pub fn probe_matched(&self, from: Option<u32>, tag: Option<i32>) -> Result<(Message, Status)> {
        loop {
            if let Some(found) = self.comm.probe_matched(self.call, from, tag, self.deadline.is_none())? {
                return Ok(found);
            }
            self.wait_for_message(self.comm.start_probe(self.call, from, tag)?)?;
        }
    }

    /// The error, with the call and the rank that met it.
    #[cold]
    pub fn blame(&self, error: Error) -> Error {
        error.in_call(self.call, self.comm.engine().rank())
    }

    /// For a rank that cannot finish a collective: revokes the communicator, so that no other rank waits for it.
    #[cold]
    pub fn give_up(&self, error: Error) -> Error {
        let error = self.blame(error);
        self.comm.revoke(error.clone());
        error
    }
}
