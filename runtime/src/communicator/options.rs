//! The limits and checks that a handle on a communicator carries.

use std::time::{Duration, Instant};

use ringmesh_engine::caller::Caller;
use ringmesh_engine::region::{readable, writable};
use ringmesh_engine::{Buffer, Call, Collective, type_check};

use crate::{Communicator, Result, Sink, Source};

#[derive(Clone, Copy, Default)]
pub(super) struct Options {
    timeout: Option<Duration>,
    size_limit: Option<usize>,
    strict_types: bool,
}

/// Each of these gives a clone that differs in one option. They send nothing, and other ranks need not call them.
/// Communicators that are made from the clone inherit its options.
impl Communicator {
    /// A clone whose blocking sends, receives, probes and collectives each end after `timeout`, with
    /// [`ErrorKind::TimedOut`](crate::ErrorKind::TimedOut). So do the waits of its scopes and requests; `.await` does
    /// not.
    ///
    /// A send, a receive or a probe is cancelled, and the communicator stays usable. A collective cannot be cancelled,
    /// so the communicator fails on all its ranks; it does so too if a transfer that has begun takes another second.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # ringmesh::testing::run(1, |world| {
    /// let outcome = world.with_timeout(Duration::from_millis(5)).receive(&mut 0, 0, 0);
    /// assert_eq!(outcome.unwrap_err().kind(), ringmesh::ErrorKind::TimedOut);
    /// world.barrier()
    /// # });
    /// ```
    #[must_use = "only the result has the timeout"]
    pub fn with_timeout(&self, timeout: impl Into<Option<Duration>>) -> Self {
        Self { options: Options { timeout: timeout.into(), ..self.options }, ..self.clone() }
    }

    /// A clone that allocates at most `bytes` for a `Vec` or a serialized value whose length another rank decides.
    ///
    /// A longer message is dropped, and gives [`ErrorKind::Truncated`](crate::ErrorKind::Truncated). In a collective
    /// that fails the communicator. By default only the memory sets a limit.
    #[must_use = "only the result has the limit"]
    pub fn with_size_limit(&self, bytes: usize) -> Self {
        Self { options: Options { size_limit: Some(bytes), ..self.options }, ..self.clone() }
    }

    /// A clone whose receives fail with [`ErrorKind::Mismatch`](crate::ErrorKind::Mismatch) if the message has another
    /// type, as all do under `RINGMESH_CHECKS=strict`. Otherwise the job prints one warning. `u8` matches any type.
    ///
    /// ```
    /// # ringmesh::testing::run(1, |world| {
    /// world.send(&1.0f32, 0, 0)?;
    /// let error = world.with_strict_types().receive(&mut 0i32, 0, 0).unwrap_err();
    /// assert!(error.to_string().ends_with("rank 0 sent f32, but rank 0 receives i32"));
    /// # Ok(()) });
    /// ```
    #[must_use = "only the result is strict"]
    pub fn with_strict_types(&self) -> Self {
        Self { options: Options { strict_types: true, ..self.options }, ..self.clone() }
    }

    #[inline(always)]
    pub(crate) fn has_timeout(&self) -> bool {
        self.options.timeout.is_some()
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        self.options.timeout
    }

    /// A call that begins now.
    #[inline(always)]
    pub(crate) fn caller(&self, call: Call) -> Caller<'_> {
        let deadline = self.options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Caller { comm: &self.comm, call, size_limit: self.options.size_limit.unwrap_or(usize::MAX), deadline }
    }

    /// Does a collective.
    #[inline(always)]
    pub(crate) fn run(&self, call: Call, collective: &Collective) -> Result<()> {
        if self.has_timeout() { self.caller(call).run(collective) } else { self.comm.run(call, collective) }
    }

    /// `buffer` as the destination of a receive.
    #[inline(always)]
    pub(crate) fn expecting(&self, buffer: Buffer) -> Buffer {
        type_check::expecting(buffer, self.options.strict_types)
    }

    /// The data of a send.
    ///
    /// # Safety
    /// As for [`readable`].
    #[inline(always)]
    pub(crate) unsafe fn outgoing(&self, data: &(impl Source + ?Sized)) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        Ok(type_check::tagged(unsafe { readable(data) }?))
    }

    /// The destination of a receive.
    ///
    /// # Safety
    /// As for [`writable`].
    #[inline(always)]
    pub(crate) unsafe fn incoming(&self, into: &mut (impl Sink + ?Sized)) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        Ok(self.expecting(unsafe { writable(into) }?))
    }
}
