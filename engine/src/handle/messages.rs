//! Sends, receives and probes.

use super::{Comm, Engine};
use crate::collective::Missing;
use crate::data::{CopyHints, CopySink};
use crate::membership::check_rank;
use crate::message::{ANY, Envelope, Key, Messages, ReceiveOptions, SendOptions};
use crate::progress::{Entered, Look, Polled, State};
use crate::request::Owner;
use crate::{Buffer, Call, Error, ErrorKind, Request, Result, Status};

/// When a send is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Once its buffer may be reused.
    Standard,
    /// Once a receive has matched it, too.
    Synchronous,
}

/// What a caller does once its send has started.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Then {
    Waits,
    Receives,
    Returns,
}

/// A message that a matched probe has set aside for [`Engine::receive_matched`].
#[derive(Debug)]
pub struct Message(usize);

impl Engine {
    /// Starts to receive a message that a matched probe of this engine has set aside.
    pub fn receive_matched(&self, message: Message, into: &Buffer) -> Request {
        let mut state = self.shared.enter_quietly();
        let request = state.messages.receive_matched(message.0, into);
        // Programs count on a message to their own rank being there at once, and free its buffers too early otherwise.
        let is_own =
            |state: &State| state.messages.requests.get(request).is_some_and(|it| it.body.key.peer == self.rank());
        let mut before = None;
        while is_own(&state) && before.replace(state.messages.activity()) != before {
            state.progress(Look::Expected);
        }
        request
    }
}

impl Comm {
    #[inline(always)]
    fn key(&self, call: Call, rank: Option<u32>, tag: Option<i32>) -> Result<Key> {
        let peer = rank.map_or(Some(ANY), |rank| self.world_ranks().get(rank as usize).copied());
        match (peer, tag) {
            (Some(peer), None | Some(0..)) => {
                Ok(Key { context: self.id(), peer, tag: tag.map_or(ANY, |tag| tag as u32) })
            }
            _ => Err(self.bad_key(rank, tag).in_call(call, self.engine().rank())),
        }
    }

    #[cold]
    fn bad_key(&self, rank: Option<u32>, tag: Option<i32>) -> Error {
        let bad_tag = || format!("tag {} is out of range: tags are 0 to {}", tag.unwrap_or(0), i32::MAX);
        check_rank("rank", rank.unwrap_or(0), self.size() as usize)
            .err()
            .unwrap_or_else(|| Error::new(ErrorKind::InvalidTag, bad_tag()))
    }

    #[inline(always)]
    fn begin_send(&self, messages: &mut Messages, key: Key, from: &Buffer, mode: SendMode, then: Then) -> Request {
        let more = then == Then::Receives || (then == Then::Returns && messages.in_burst(key.peer));
        let (arguments, synchronous) = ([from.type_tag().into(), self.rank().into()], mode == SendMode::Synchronous);
        if !synchronous && messages.send_inline(key, arguments, from.view(), more) {
            return Request::COMPLETE;
        }
        let sender_is_busy = then == Then::Receives || (then == Then::Returns && messages.is_receiving());
        let hints = CopyHints { may_borrow: true, sender_is_busy, ..CopyHints::default() };
        messages.send(Envelope { key, arguments }, from, SendOptions { owner: Owner::Caller, synchronous, more, hints })
    }

    /// Sends a message.
    #[inline]
    pub fn send(&self, call: Call, from: &Buffer, to: u32, tag: i32, mode: SendMode) -> Result<()> {
        let (key, mut state) = (self.key(call, Some(to), Some(tag))?, self.enter(call)?);
        match self.begin_send(&mut state.messages, key, from, mode, Then::Waits) {
            Request::COMPLETE => Ok(()),
            request => state.wait(call, request).map(drop),
        }
    }

    /// Starts to send a message.
    #[inline(always)]
    pub fn start_send(&self, call: Call, from: &Buffer, to: u32, tag: i32, mode: SendMode) -> Result<Request> {
        let key = self.key(call, Some(to), Some(tag))?;
        Ok(self.begin_send(&mut self.enter(call)?.messages, key, from, mode, Then::Returns))
    }

    /// Receives a message. `None` admits any rank, or any tag.
    #[inline]
    pub fn receive(&self, call: Call, into: &Buffer, from: Option<u32>, tag: Option<i32>) -> Result<Status> {
        let key = self.key(call, from, tag)?;
        self.receive_in(&mut self.enter(call)?, call, key, into, from.unwrap_or(0))
    }

    #[inline(always)]
    fn receive_in(&self, state: &mut Entered, call: Call, key: Key, into: &Buffer, source: u32) -> Result<Status> {
        let polls = if state.messages.expects_long(key.peer, into.len()) { 0 } else { self.engine().shared.polls };
        for tries in 0.. {
            if let Some(header) = state.messages.peek_inline(key, polls) {
                state.messages.receive_inline(key.peer, header.payload_len(), &mut CopySink(into.view()));
                return Ok(Status::of_message(source, header.tag, header.arguments, header.payload_len(), into.len()));
            }
            if let Some(status) = state.messages.receive_held(key, into) {
                return Ok(status);
            }
            let goes_on = key.peer != ANY && state.wait_inline(&Missing::message(key.peer), tries);
            if let Some(error) = &state.messages.communicators[self.0.slot].revoked {
                return Err(error.in_call(call, self.engine().rank()));
            } else if !goes_on {
                break;
            }
        }
        let request = state.messages.receive(key, into, ReceiveOptions { source, ..ReceiveOptions::PLAIN });
        state.wait(call, request)
    }

    /// Sends `outgoing` to a rank with a tag, and meanwhile receives as [`Comm::receive`] does.
    pub fn send_receive(
        &self,
        call: Call,
        (outgoing, to, tag): (&Buffer, u32, i32),
        (incoming, from, wanted_tag): (&Buffer, Option<u32>, Option<i32>),
    ) -> Result<Status> {
        let (destination, origin) = (self.key(call, Some(to), Some(tag))?, self.key(call, from, wanted_tag)?);
        let mut state = self.enter(call)?;
        let send = self.begin_send(&mut state.messages, destination, outgoing, SendMode::Standard, Then::Receives);
        let received = self.receive_in(&mut state, call, origin, incoming, from.unwrap_or(0));
        let sent = state.wait(call, send);
        received.and_then(|status| sent.map(|_| status))
    }

    /// Starts to receive a message.
    #[inline(always)]
    pub fn start_receive(&self, call: Call, into: &Buffer, from: Option<u32>, tag: Option<i32>) -> Result<Request> {
        let (key, options) =
            (self.key(call, from, tag)?, ReceiveOptions { source: from.unwrap_or(0), ..ReceiveOptions::PLAIN });
        Ok(self.enter(call)?.messages.receive(key, into, options))
    }

    /// The same, but a receive from any source outlives the loss of a member. Until that is
    /// [acknowledged](Comm::acknowledge) a wait fails with [`ErrorKind::PeerLostPending`], and the request stays.
    #[inline(always)]
    pub fn start_lasting_receive(
        &self,
        call: Call,
        into: &Buffer,
        from: Option<u32>,
        tag: Option<i32>,
    ) -> Result<Request> {
        let options = ReceiveOptions { source: from.unwrap_or(0), outlives_loss: true, ..ReceiveOptions::PLAIN };
        let key = self.key(call, from, tag)?;
        Ok(self.enter(call)?.messages.receive(key, into, options))
    }

    /// Leaves the message that the receive `request` has stored in `into` for the next receive that admits it.
    /// `status` is the outcome of `request`.
    pub fn put_back(&self, call: Call, request: Request, into: &Buffer, status: &Status) -> Result<()> {
        let (key, arguments) =
            (self.key(call, Some(status.source), Some(status.tag))?, [status.type_tag.into(), status.source.into()]);
        self.enter(call)?.messages.put_back(request, key, arguments, into.view().slice(0, status.bytes));
        Ok(())
    }

    /// Describes the message that such a receive would get. With `block`, waits for one.
    pub fn probe(&self, call: Call, from: Option<u32>, tag: Option<i32>, block: bool) -> Result<Option<Status>> {
        Ok(self.look_for(call, self.key(call, from, tag)?, block, false)?.map(|(_, status)| status))
    }

    /// Like [`Comm::probe`], and sets the message aside so that no other receive can get it.
    pub fn probe_matched(
        &self,
        call: Call,
        from: Option<u32>,
        tag: Option<i32>,
        block: bool,
    ) -> Result<Option<(Message, Status)>> {
        self.look_for(call, self.key(call, from, tag)?, block, true)
    }

    /// An operation that ends once such a probe would find a message, and describes that. Another thread may take it
    /// first.
    pub fn start_probe(&self, call: Call, from: Option<u32>, tag: Option<i32>) -> Result<Request> {
        let key = self.key(call, from, tag)?;
        Ok(self.enter(call)?.messages.start_probe(key))
    }

    fn look_for(&self, call: Call, key: Key, block: bool, take: bool) -> Result<Option<(Message, Status)>> {
        let shared = &self.engine().shared;
        let mut state = if block { shared.enter(call) } else { shared.enter_quietly() };
        let (mut has_polled, mut polls) = (false, if block { shared.passes_before_probe() } else { 0 });
        loop {
            let found = state.messages.find_unexpected(key, take);
            let failure = || state.messages.loss_for(key).filter(|_| found.is_none());
            if let Some(error) = state.messages.communicators[self.0.slot].revoked.as_ref().or_else(failure) {
                return Err(error.in_call(call, self.engine().rank()));
            } else if found.is_some() || has_polled {
                state.messages.flush();
                if found.is_none() {
                    state.polled_in_vain(call, Polled::Message(key));
                }
                return Ok(found.map(|(slot, status)| (Message(slot), status)));
            } else if polls > 0 {
                polls -= 1;
                state.poll();
            } else if block {
                let probe = state.messages.start_probe(key);
                state.wait(call, probe)?;
            } else {
                state.poll();
                has_polled = true;
            }
        }
    }
}
