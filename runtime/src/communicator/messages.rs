//! Blocking sends, receives and probes.

use ringmesh_engine::region::{of_region, packed_size};
use ringmesh_engine::{self as engine, Buffer, Call, Message, SendMode, lists, type_check};

use crate::nonblocking::{Operation, Started};
use crate::{Communicator, Error, ErrorKind, Receivable, Result, Selection, Sink, Source, Status};

/// In place of a sender's rank: a message from any rank.
///
/// MPI: `MPI_ANY_SOURCE`.
pub const ANY_SOURCE: Option<usize> = None;
/// In place of a tag: a message with any tag.
///
/// MPI: `MPI_ANY_TAG`.
pub const ANY_TAG: Option<u32> = None;

/// Messages between two ranks.
///
/// Tags go from 0 to `i32::MAX`. Of two messages from one rank that a receive admits, it gets the earlier.
///
/// The types of both sides are compared; see [`with_strict_types`](Self::with_strict_types).
impl Communicator {
    /// Sends a message, and returns when `data` may be changed. For a long message, that is once it is being received.
    ///
    /// MPI: `MPI_Send`.
    #[track_caller]
    #[inline]
    pub fn send(&self, data: &(impl Source + ?Sized), to: usize, tag: u32) -> Result<()> {
        self.send_as(Call::here("send"), data, to, tag, SendMode::Standard)
    }

    /// Sends a message, and returns only once a receive has matched it.
    ///
    /// MPI: `MPI_Ssend`.
    #[track_caller]
    pub fn send_synchronous(&self, data: &(impl Source + ?Sized), to: usize, tag: u32) -> Result<()> {
        self.send_as(Call::here("send_synchronous"), data, to, tag, SendMode::Synchronous)
    }

    #[inline(always)]
    fn send_as(&self, call: Call, data: &(impl Source + ?Sized), to: usize, tag: u32, mode: SendMode) -> Result<()> {
        // SAFETY: the send has ended when the call returns.
        self.send_buffer(call, unsafe { self.outgoing(data) }?, to, tag, mode)
    }

    #[inline(always)]
    pub(crate) fn send_buffer(&self, call: Call, data: Buffer, to: usize, tag: u32, mode: SendMode) -> Result<()> {
        let (to, tag) = (self.peer(call, "rank", to)?, self.tag(call, tag)?);
        if self.has_timeout() {
            return self.run_with_timeout(call, Operation::Send { data, to, tag, mode }).map(drop);
        }
        self.comm.send(call, &data, to, tag, mode)
    }

    #[cold]
    fn run_with_timeout(&self, call: Call, operation: Operation) -> Result<Status> {
        let caller = self.caller(call);
        operation.start(self, call)?.wait(self, caller)
    }

    /// Receives a message into the start of `into`. `from` may be [`ANY_SOURCE`], and `tag` [`ANY_TAG`].
    ///
    /// A longer message than `into` holds is consumed, and gives [`ErrorKind::Truncated`].
    ///
    /// MPI: `MPI_Recv`.
    #[track_caller]
    #[inline]
    pub fn receive(
        &self,
        into: &mut (impl Sink + ?Sized),
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        let call = Call::here("receive");
        let (from, tag) = self.pattern(call, from.into(), tag.into())?;
        // SAFETY: the receive has ended when the call returns.
        let into = unsafe { self.incoming(into) }?;
        if self.has_timeout() {
            return self.run_with_timeout(call, Operation::Receive { into, from, tag });
        }
        Status::of_receive(self, call, &into, self.comm.receive(call, &into, from, tag)?)
    }

    /// Receives a message of any length.
    ///
    /// MPI: `MPI_Mprobe` and `MPI_Mrecv`.
    #[track_caller]
    pub fn receive_vec<T: Receivable>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(Vec<T>, Status)> {
        let call = Call::here("receive_vec");
        let (caller, (from, tag)) = (self.caller(call), self.pattern(call, from.into(), tag.into())?);
        let (message, probed) = caller.probe_matched(from, tag)?;
        let (message, mut values) = self.room_for(call, message, &probed)?;
        // SAFETY: the receive is waited for at once.
        let receive = Started::receive_matched(self, message, unsafe { self.incoming(&mut values) }?);
        receive.wait(self, caller).map(|status| (values, status))
    }

    /// A list of the length of a probed message. If that is refused, the message is dropped.
    pub(crate) fn room_for<T: Receivable>(
        &self,
        call: Call,
        message: Message,
        probed: &engine::Status,
    ) -> Result<(Message, Vec<T>)> {
        let count = probed.sent.checked_div(packed_size::<T>()).unwrap_or(0);
        match lists::zeroed(count, probed.source - self.peers.first, self.caller(call).size_limit) {
            Ok(values) => Ok((message, values)),
            Err(error) => Err(self.discard(call, message, error)),
        }
    }

    /// Drops a probed message because of `error`.
    #[cold]
    pub(crate) fn discard(&self, call: Call, message: Message, error: Error) -> Error {
        let engine = self.comm.engine();
        engine.detach(engine.receive_matched(message, &Buffer::EMPTY));
        self.blame(call, error)
    }

    /// Sends and receives at the same time, so that ranks in a ring or in pairs cannot block each other.
    ///
    /// MPI: `MPI_Sendrecv`.
    #[track_caller]
    pub fn send_receive(
        &self,
        data: &(impl Source + ?Sized),
        to: usize,
        into: &mut (impl Sink + ?Sized),
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Status> {
        // SAFETY: both have ended when `exchange` returns.
        let buffers = unsafe { [self.outgoing(data)?, self.incoming(into)?] };
        self.exchange(Call::here("send_receive"), buffers, to, from.into(), tag)
    }

    /// Like [`send_receive`](Self::send_receive) with two parts of one slice, as in a halo exchange.
    ///
    /// For an element that is in both parts, its old value is sent.
    ///
    /// MPI: `MPI_Sendrecv`.
    #[track_caller]
    pub fn send_receive_within<T: Receivable>(
        &self,
        slice: &mut [T],
        data: &Selection<T>,
        to: usize,
        into: &Selection<T>,
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Status> {
        let call = Call::here("send_receive_within");
        let refused = |error: crate::DatatypeError| self.blame(call, error.into());
        let view = data.view(slice).map_err(refused)?;
        let region = view.region()?;
        let (address, count, datatype) = (region.base.addr(), region.count, region.datatype().clone());
        let sent = region.address_range();
        let mut view = into.view_mut(slice).map_err(refused)?;
        let region = view.region_mut()?;
        let received = region.address_range();
        // SAFETY: both parts were checked against the slice, which is borrowed until both have ended, and both
        // pointers derive from that borrow. If they may overlap, the first is only copied, before the receive starts.
        let (data, into) =
            unsafe { (Buffer::typed(region.base.with_addr(address), count, &datatype), of_region(&region)) };
        let (mut data, mut copy) = (type_check::tagged(data), Vec::<u8>::new());
        if sent.start < received.end && received.start < sent.end {
            copy.resize(data.len(), 0);
            // SAFETY: the copy outlives the exchange.
            let packed = unsafe { engine::region::writable(&mut copy) }?;
            packed.copy_from(&data);
            data = packed.with_type_tag(data.type_tag());
        }
        self.exchange(call, [data, self.expecting(into)], to, from.into(), tag)
    }

    fn exchange(
        &self,
        call: Call,
        [data, into]: [Buffer; 2],
        to: usize,
        from: Option<usize>,
        tag: u32,
    ) -> Result<Status> {
        let (to, (from, _), tag) =
            (self.peer(call, "rank", to)?, self.pattern(call, from, None)?, self.tag(call, tag)?);
        let (caller, tag_wanted) = (self.caller(call), Some(tag));
        let send = self.comm.start_send(call, &data, to, tag, SendMode::Standard)?;
        let received = match caller.deadline {
            None => self.comm.receive(call, &into, from, tag_wanted),
            Some(_) => self
                .comm
                .start_receive(call, &into, from, tag_wanted)
                .and_then(|receive| caller.wait_for_message(receive)),
        };
        caller.wait_for_message(send)?;
        Status::of_receive(self, call, &into, received?)
    }

    /// Waits for a message that such a receive would get, and describes it without receiving it.
    ///
    /// MPI: `MPI_Probe`.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Status> {
        let call = Call::here("probe");
        let (from, tag) = self.pattern(call, from.into(), tag.into())?;
        Operation::Probe { from, tag }.start(self, call)?.wait(self, self.caller(call))
    }

    /// Like [`probe`](Self::probe), but gives `None` rather than wait.
    ///
    /// MPI: `MPI_Iprobe`.
    #[track_caller]
    pub fn try_probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Option<Status>> {
        let call = Call::here("try_probe");
        let (from, tag) = self.pattern(call, from.into(), tag.into())?;
        Ok(self.comm.probe(call, from, tag, false)?.map(|status| Status::of_message(self, status)))
    }

    /// The engine's form of what a receive admits.
    #[inline(always)]
    pub(crate) fn pattern(
        &self,
        call: Call,
        from: Option<usize>,
        tag: Option<u32>,
    ) -> Result<(Option<u32>, Option<i32>)> {
        let from = from.map(|from| self.peer(call, "rank", from)).transpose()?;
        Ok((from, tag.map(|tag| self.tag(call, tag)).transpose()?))
    }

    /// The engine's form of a tag.
    #[inline(always)]
    pub(crate) fn tag(&self, call: Call, tag: u32) -> Result<i32> {
        tag.try_into().map_err(|_| self.no_such_tag(call, tag))
    }

    #[cold]
    fn no_such_tag(&self, call: Call, tag: u32) -> Error {
        let text = format!("tag {tag} is out of range: tags are 0 to {}", i32::MAX);
        self.blame(call, Error::new(ErrorKind::InvalidTag, text))
    }
}
