//! Blocking sends, receives and probes.

use crate::{Communicator, Error, ErrorKind, Receivable, Result, Selection, Sink, Source, Status};
use ringmesh_engine::region::{of_region, packed_size, readable, writable};
use ringmesh_engine::{Buffer, Call, SendMode};

/// In place of a sender's rank: a message from any rank.
pub const ANY_SOURCE: Option<usize> = None;
/// In place of a tag: a message with any tag.
pub const ANY_TAG: Option<u32> = None;

/// Messages between two ranks.
///
/// Tags go from 0 to `i32::MAX`. Of two messages from one rank that a receive admits, it gets the earlier.
impl Communicator {
    /// Sends a message, and returns when `data` may be changed. For a long message, that is once it is being received.
    #[track_caller]
    #[inline]
    pub fn send(&self, data: &(impl Source + ?Sized), to: usize, tag: u32) -> Result<()> {
        self.send_as(Call::here("send"), data, to, tag, SendMode::Standard)
    }

    /// Sends a message, and returns only once a receive has matched it.
    #[track_caller]
    pub fn send_synchronous(&self, data: &(impl Source + ?Sized), to: usize, tag: u32) -> Result<()> {
        self.send_as(Call::here("send_synchronous"), data, to, tag, SendMode::Synchronous)
    }

    #[inline(always)]
    fn send_as(&self, call: Call, data: &(impl Source + ?Sized), to: usize, tag: u32, mode: SendMode) -> Result<()> {
        let (to, tag) = (self.peer(call, "rank", to)?, self.tag(call, tag)?);
        // SAFETY: the send has ended when the call returns.
        self.comm.send(call, &unsafe { readable(data) }?, to, tag, mode)
    }

    /// Receives a message into the start of `into`. `from` may be [`ANY_SOURCE`], and `tag` [`ANY_TAG`].
    ///
    /// A longer message than `into` holds is consumed, and gives [`ErrorKind::Truncated`].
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
        Status::checked(self.comm.receive(call, &unsafe { writable(into) }?, from, tag)?, call, &self.comm)
    }

    /// Receives a message of any length.
    #[track_caller]
    pub fn receive_vec<T: Receivable>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(Vec<T>, Status)> {
        let call = Call::here("receive_vec");
        let (from, tag) = self.pattern(call, from.into(), tag.into())?;
        let (message, probed) = self.comm.probe_matched(call, from, tag, true)?.expect("a blocking probe finds one");
        let count = probed.sent.checked_div(packed_size::<T>()).unwrap_or(0);
        let mut values = Vec::new();
        let room = values.try_reserve_exact(count).map(|()| values.resize(count, T::zeroed()));
        let engine = self.comm.engine();
        // SAFETY: the receive is waited for at once.
        let status = engine.wait(call, engine.receive_matched(message, &unsafe { writable(&mut values) }?))?;
        if room.is_err() {
            let text = format!("there is no memory for a message of {} bytes", probed.sent);
            return Err(self.blame(call, Error::new(ErrorKind::System, text)));
        }
        Ok((values, Status::checked(status, call, &self.comm)?))
    }

    /// Sends and receives at the same time, so that ranks in a ring or in pairs cannot block each other.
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
        let buffers = unsafe { [readable(data)?, writable(into)?] };
        self.exchange(Call::here("send_receive"), buffers, to, from.into(), tag)
    }

    /// Like [`send_receive`](Self::send_receive) with two parts of one slice, as in a halo exchange.
    ///
    /// For an element that is in both parts, either its old or its new value is sent.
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
        if to == self.rank() {
            // The engine copies such a message from buffer to buffer, which must not overlap.
            let mut packed = Vec::new();
            crate::pack(&data.view(slice).map_err(refused)?, &mut packed)?;
            let mut into = into.view_mut(slice).map_err(refused)?;
            // SAFETY: both have ended when `exchange` returns.
            let buffers = unsafe { [readable(&packed)?, writable(&mut into)?] };
            return self.exchange(call, buffers, to, from.into(), tag);
        }
        let view = data.view(slice).map_err(refused)?;
        let region = view.region()?;
        let (address, count, datatype) = (region.base.addr(), region.count, region.datatype().clone());
        let mut view = into.view_mut(slice).map_err(refused)?;
        let region = view.region_mut()?;
        // SAFETY: both parts were checked against the slice, which is borrowed until both have ended, and both
        // pointers derive from that borrow. The engine's reads and writes of it take turns, and any bytes make a `T`.
        let buffers = unsafe { [Buffer::typed(region.base.with_addr(address), count, &datatype), of_region(&region)] };
        self.exchange(call, buffers, to, from.into(), tag)
    }

    fn exchange(&self, call: Call, buffers: [Buffer; 2], to: usize, from: Option<usize>, tag: u32) -> Result<Status> {
        let (to, (from, _), tag) =
            (self.peer(call, "rank", to)?, self.pattern(call, from, None)?, self.tag(call, tag)?);
        let send = self.comm.start_send(call, &buffers[0], to, tag, SendMode::Standard)?;
        let received = self.comm.receive(call, &buffers[1], from, Some(tag));
        self.comm.engine().wait(call, send)?;
        Status::checked(received?, call, &self.comm)
    }

    /// Waits for a message that such a receive would get, and describes it without receiving it.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Status> {
        Ok(self.look(Call::here("probe"), from.into(), tag.into(), true)?.expect("a blocking probe finds one"))
    }

    /// Like [`probe`](Self::probe), but gives `None` rather than wait.
    #[track_caller]
    pub fn try_probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Result<Option<Status>> {
        self.look(Call::here("try_probe"), from.into(), tag.into(), false)
    }

    fn look(&self, call: Call, from: Option<usize>, tag: Option<u32>, block: bool) -> Result<Option<Status>> {
        let (from, tag) = self.pattern(call, from, tag)?;
        self.comm.probe(call, from, tag, block)?.map(|status| Status::checked(status, call, &self.comm)).transpose()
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
