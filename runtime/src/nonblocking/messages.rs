//! Sends, receives and probes that return at once.

use ringmesh_engine::{self as engine, Call, SendMode};

use super::{Operation, Started};
use crate::{Communicator, Receivable, Request, Result, Sink, Source, Status};

/// Messages that go on while the caller computes, or while its task awaits them.
///
/// Each call takes its buffer, and [`Request::wait`] or `.await` gives it back. An `Arc<[T]>` can be sent to several
/// ranks at a time.
impl Communicator {
    /// Starts a [`send`](Self::send).
    ///
    /// MPI: `MPI_Isend`.
    #[track_caller]
    pub fn start_send<B: Source + Send>(&self, data: B, to: usize, tag: u32) -> Result<Request<B>> {
        let call = Call::here("start_send");
        // SAFETY: the request keeps the buffer.
        Request::start(self, call, data, |data| unsafe {
            Operation::send(self, call, data, (to, tag), SendMode::Standard)
        })
    }

    /// Starts a [`send_synchronous`](Self::send_synchronous).
    ///
    /// MPI: `MPI_Issend`.
    #[track_caller]
    pub fn start_send_synchronous<B: Source + Send>(&self, data: B, to: usize, tag: u32) -> Result<Request<B>> {
        let (call, mode) = (Call::here("start_send_synchronous"), SendMode::Synchronous);
        // SAFETY: the request keeps the buffer.
        Request::start(self, call, data, |data| unsafe { Operation::send(self, call, data, (to, tag), mode) })
    }

    /// Starts a [`receive`](Self::receive).
    ///
    /// MPI: `MPI_Irecv`.
    #[track_caller]
    pub fn start_receive<B: Sink + Send>(
        &self,
        into: B,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<B>> {
        let (call, from, tag) = (Call::here("start_receive"), from.into(), tag.into());
        // SAFETY: the request keeps the buffer.
        Request::start(self, call, into, |into| unsafe { Operation::receive(self, call, into, from, tag) })
    }

    /// Starts a [`probe`](Self::probe).
    ///
    /// MPI: `MPI_Iprobe`.
    #[track_caller]
    pub fn start_probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Request<()>> {
        let call = Call::here("start_probe");
        let (from, tag) = self.pattern(call, from.into(), tag.into())?;
        Request::start(self, call, (), |()| Ok(Operation::Probe { from, tag }))
    }

    /// [`receive_vec`](Self::receive_vec) as a future. It does nothing until it is polled, and dropping it loses no
    /// message.
    ///
    /// MPI: `MPI_Improbe` and `MPI_Imrecv`.
    #[track_caller]
    pub fn receive_vec_async<T: Receivable>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> impl Future<Output = Result<(Vec<T>, Status)>> + Send + 'static {
        let (on, call, from, tag) = (self.clone(), Call::here("receive_vec_async"), from.into(), tag.into());
        async move { on.start_receive_vec(call, from, tag).await?.0.await }
    }

    /// Awaits a message, and starts to receive it into a list of its length. Also tells what the probe found.
    pub(crate) async fn start_receive_vec<T: Receivable>(
        &self,
        call: Call,
        from: Option<usize>,
        tag: Option<u32>,
    ) -> Result<(Request<Vec<T>>, engine::Status)> {
        let (from, tag) = self.pattern(call, from, tag)?;
        let (message, probed) = loop {
            if let Some(found) = self.comm().probe_matched(call, from, tag, false)? {
                break found;
            }
            Request::start(self, call, (), |()| Ok(Operation::Probe { from, tag }))?.await?;
        };
        let (message, values) = self.room_for(call, message, &probed)?;
        // SAFETY: the request keeps the buffer.
        let start =
            |values: &mut Vec<T>| Ok(Started::receive_matched(self, message, unsafe { self.incoming(values) }?));
        Ok((Request::start_with(self, call, values, start)?, probed))
    }
}
