//! Operations that are described once and started many times.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use ringmesh_engine::{Call, SendMode};

use super::Operation;
use crate::{Communicator, Error, ErrorKind, Receivable, Request, Result, Sendable, Status};

/// An operation that owns its buffers and can be started again and again, with no allocation or check of arguments.
///
/// The `persistent_` methods of [`Communicator`] make one. After each [`start`](Self::start), [`wait`](Self::wait) for
/// it, or await a mutable reference to it. Dropping it does what dropping a [`Request`] does.
///
/// MPI: `MPI_Request`.
///
/// ```
/// # ringmesh::testing::run(3, |world| {
/// let mut sum = world.persistent_allreduce(vec![0; 1], ringmesh::Op::Sum)?;
/// for step in 0..4 {
///     sum.input()?[0] = step;
///     sum.start()?;
///     // ... compute ...
///     assert_eq!(sum.output()?, [3 * step]);
/// }
/// # Ok(()) });
/// ```
#[must_use = "a persistent operation does nothing until it is started"]
pub struct Persistent<T: Sendable> {
    request: Request<Buffers<T>>,
    /// It points into the vectors of `request`, which are never resized.
    operation: Operation,
}

/// The input, and the output unless that is the same.
type Buffers<T> = (Vec<T>, Option<Vec<T>>);

impl<T: Sendable> Persistent<T> {
    /// The vectors stay in their places for as long as the operation that `describe` gives can run.
    pub(crate) fn new(
        on: &Communicator,
        call: Call,
        buffers: Buffers<T>,
        describe: impl FnOnce(&mut Buffers<T>) -> Result<Operation>,
    ) -> Result<Self> {
        let mut request = Request::idle(on, call, buffers);
        Ok(Self { operation: describe(request.idle_buffer())?, request })
    }

    /// Starts the operation. It is an error if its previous start has not been waited for.
    ///
    /// MPI: `MPI_Start`.
    #[track_caller]
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        let call = Call::here("start");
        if self.request.started.is_some() {
            let error = Error::new(ErrorKind::InvalidUsage, "the operation is still active: wait for it first");
            return Err(self.request.communicator.blame(call, error));
        }
        self.request.restart(call, &self.operation)
    }

    /// Waits until the operation has ended. If it is not active, this returns at once, with a status of zeros.
    ///
    /// MPI: `MPI_Wait`.
    #[track_caller]
    #[inline]
    pub fn wait(&mut self) -> Result<Status> {
        self.request.finish(Call::here("wait"))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    ///
    /// MPI: `MPI_Request_get_status`.
    pub fn is_done(&self) -> bool {
        self.request.is_done()
    }

    /// Waits for the operation, and gives the values that its next start will send.
    #[track_caller]
    pub fn input(&mut self) -> Result<&mut [T]> {
        self.wait()?;
        Ok(&mut self.request.idle_buffer().0)
    }

    /// Waits for the operation, and gives the values that it has received. With one buffer, they are the input.
    #[track_caller]
    pub fn output(&mut self) -> Result<&[T]> {
        self.wait()?;
        let (input, output) = self.request.idle_buffer();
        Ok(output.as_ref().unwrap_or(input))
    }
}

/// Gives what [`Persistent::wait`] would. The operation goes on if the `.await` is given up.
impl<T: Sendable> Future for &mut Persistent<T> {
    type Output = Result<Status>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.request.poll_status(context)
    }
}

impl<T: Sendable> fmt::Debug for Persistent<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Persistent").field("is_active", &self.request.started.is_some()).finish_non_exhaustive()
    }
}

/// Persistent messages.
impl Communicator {
    /// A [`send`](Self::send) that can be started many times.
    ///
    /// MPI: `MPI_Send_init`.
    #[track_caller]
    pub fn persistent_send<T: Sendable>(&self, data: Vec<T>, to: usize, tag: u32) -> Result<Persistent<T>> {
        let (call, mode) = (Call::here("persistent_send"), SendMode::Standard);
        // SAFETY: the operation keeps the buffer.
        Persistent::new(self, call, (data, None), |(data, _)| unsafe {
            Operation::send(self, call, data, (to, tag), mode)
        })
    }

    /// A [`receive`](Self::receive) that can be started many times.
    ///
    /// MPI: `MPI_Recv_init`.
    #[track_caller]
    pub fn persistent_receive<T: Receivable>(
        &self,
        into: Vec<T>,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Persistent<T>> {
        let (call, from, tag) = (Call::here("persistent_receive"), from.into(), tag.into());
        // SAFETY: the operation keeps the buffer.
        Persistent::new(self, call, (into, None), |(into, _)| unsafe {
            Operation::receive(self, call, into, from, tag)
        })
    }
}
