//! Communicators: ordered sets of ranks whose messages never meet another's.

use std::sync::Arc;

use ringmesh_datatypes::Basic;
use ringmesh_transport::{AT_ONCE, Header};

use super::collective::Signature;
use super::context::{Group, derive_id};
use super::data::{Copying, loan_terms};
use super::drive::Entered;
use super::fault::Awaited;
use super::handle::WORLD_SLOT;
use super::message::{ANY, Envelope, Hints, Key, Manner, kind};
use super::operation::{Inbound, Owner};
use super::order::Order;
use super::state::State;
use super::{Buffer, Call, Collective, Engine, Error, ErrorKind, Request, Result, Status};

/// When a send is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Once its buffer may be reused.
    Standard,
    /// Once a receive has matched it, too.
    Synchronous,
}

/// A message that a matched probe has set aside for [`Engine::receive_matched`].
#[derive(Debug)]
pub struct Message {
    pub(super) slot: usize,
    pub(super) key: Key,
    pub(super) source: u32,
}

/// A communicator. Clones are the same one; operations go on after the last is dropped.
#[derive(Clone)]
pub struct Comm(Arc<Inner>);

struct Inner {
    engine: Engine,
    slot: usize,
    id: u64,
    rank: u32,
    group: Arc<Group>,
    order: Order,
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.slot != WORLD_SLOT {
            self.engine.shared.enter_quietly().close_context(self.slot);
        }
    }
}

#[inline]
pub(super) fn check_rank(role: &str, rank: u32, size: usize) -> Result<()> {
    #[cold]
    fn out_of_range(role: &str, rank: u32, size: usize) -> Error {
        Error::new(
            ErrorKind::InvalidRank,
            format!("{role} {rank} is out of range: the communicator has ranks 0 to {}", size - 1),
        )
    }
    if (rank as usize) < size { Ok(()) } else { Err(out_of_range(role, rank, size)) }
}

impl Comm {
    pub(super) fn at(engine: &Engine, state: &State, slot: usize) -> Self {
        let context = &state.contexts[slot];
        Self(Arc::new(Inner {
            engine: engine.clone(),
            slot,
            id: context.id,
            rank: context.rank,
            group: context.group.clone(),
            order: Order::default(),
        }))
    }

    /// This rank's number in the communicator.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.0.rank
    }

    /// How many ranks it has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.world_ranks().len() as u32
    }

    /// Equal on all its members, and on no other communicator of the job.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The rank that this handle belongs to.
    #[inline]
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Each member's rank in the job.
    #[inline]
    pub fn world_ranks(&self) -> &[u32] {
        &self.0.group.world_ranks
    }

    /// A new communicator of the same ranks. All must call it in the same order, but it needs no message.
    pub fn duplicate(&self) -> Comm {
        let mut state = self.engine().shared.enter_quietly();
        let id = self.child_id(&mut state, &[]);
        let slot = state.open_context(id, self.0.group.clone(), self.rank());
        Self::at(self.engine(), &state, slot)
    }

    /// Like [`Comm::duplicate`], for these of its ranks in this order; `None` if this one is not among them.
    /// Ranks that are in no list, or in different ones, call it too. All in the list must be in range.
    pub fn subset(&self, ranks: &[u32]) -> Option<Comm> {
        let world_ranks: Vec<u32> = ranks.iter().map(|&rank| self.world_ranks()[rank as usize]).collect();
        let mut state = self.engine().shared.enter_quietly();
        let id = self.child_id(&mut state, &world_ranks);
        let rank = ranks.iter().position(|&rank| rank == self.rank())?;
        let slot = state.open_context(id, Group::new(world_ranks), rank as u32);
        Some(Self::at(self.engine(), &state, slot))
    }

    fn child_id(&self, state: &mut State, world_ranks: &[u32]) -> u64 {
        let children = &mut state.contexts[self.0.slot].children;
        *children += 1;
        derive_id([self.id(), *children], world_ranks)
    }

    /// A communicator for each colour, ordered by key and then by rank. A collective.
    pub fn split(&self, call: Call, color: Option<u32>, key: i64) -> Result<Option<Comm>> {
        let mut wishes = vec![[color.map_or(-1, i64::from), key]; self.size() as usize];
        // SAFETY: the vector is not touched until the collective has ended.
        let output = unsafe { Buffer::of(wishes.as_mut_ptr().cast(), 2 * wishes.len(), Basic::I64) };
        self.run(call, &Collective::Allgather { input: None, output })?;
        Ok(self.split_as_wished(&wishes))
    }

    /// The local part of a split, given each rank's colour (-1 for none) and key.
    pub(crate) fn split_as_wished(&self, wishes: &[[i64; 2]]) -> Option<Comm> {
        let color = wishes[self.rank() as usize][0];
        let mut ranks: Vec<u32> =
            (0..self.size()).filter(|&rank| color >= 0 && wishes[rank as usize][0] == color).collect();
        ranks.sort_by_key(|&rank| wishes[rank as usize][1]);
        self.subset(&ranks)
    }

    /// Fails the communicator on all its ranks. Here, all its operations have let go of their buffers on return.
    pub fn revoke(&self, error: Error) {
        self.engine().shared.enter_quietly().revoke(self.id(), error, true);
        self.0.order.cancel();
    }

    /// Like [`Comm::revoke`], but tells no other rank, so that none fails before this one has said why it did.
    pub fn abandon(&self, error: Error) {
        self.engine().shared.enter_quietly().revoke(self.id(), error, false);
        self.0.order.cancel();
    }

    /// Why the communicator has failed, if it has.
    pub fn error(&self) -> Option<Error> {
        self.engine().shared.enter_quietly().contexts[self.0.slot].error.clone()
    }

    /// Where its calls queue. Two handles have the same one exactly if they are clones.
    pub(crate) fn order(&self) -> &Order {
        &self.0.order
    }

    /// Copies between two buffers, unless the communicator has failed. A revocation waits for the copy.
    pub(crate) fn copy(&self, call: Call, from: &Buffer, into: &Buffer) -> Result<()> {
        self.enter_for(call, true).map(|_entered| into.copy_from(from))
    }

    /// Locks the engine, unless the communicator has failed.
    #[inline(always)]
    pub(super) fn enter(&self, call: Call) -> Result<Entered<'_>> {
        self.enter_for(call, false)
    }

    #[inline(always)]
    fn enter_for(&self, call: Call, collective: bool) -> Result<Entered<'_>> {
        self.0.order.give_way(collective);
        let state = self.engine().shared.enter(call);
        match &state.contexts[self.0.slot].error {
            None => Ok(state),
            Some(error) => Err(error.in_call(call, state.rank)),
        }
    }

    #[inline(always)]
    fn key(&self, call: Call, peer: Option<u32>, tag: Option<i32>) -> Result<Key> {
        let world_rank = peer.map_or(Some(ANY), |peer| self.world_ranks().get(peer as usize).copied());
        match (world_rank, tag) {
            (Some(peer), None | Some(0..)) => {
                Ok(Key { context: self.0.id, peer, tag: tag.map_or(ANY, |tag| tag as u32) })
            }
            _ => Err(self.bad_key(peer, tag).in_call(call, self.engine().rank())),
        }
    }

    #[cold]
    fn bad_key(&self, peer: Option<u32>, tag: Option<i32>) -> Error {
        check_rank("rank", peer.unwrap_or(0), self.world_ranks().len()).err().unwrap_or_else(|| {
            Error::new(
                ErrorKind::InvalidTag,
                format!("tag {} is out of range: tags are 0 to {}", tag.unwrap_or(0), i32::MAX),
            )
        })
    }

    #[inline(always)]
    fn begin_send(state: &mut State, key: Key, from: &Buffer, mode: SendMode, nonblocking: bool) -> Request {
        let more = nonblocking && state.in_burst(key.peer);
        if mode == SendMode::Standard
            && from.len() <= AT_ONCE
            && state.send_at_once(
                key.peer,
                &Header::new(kind::EAGER, from.len(), key.context, key.tag, [0; 2]),
                from.view(),
                more,
            )
        {
            return Request::COMPLETE;
        }
        let offer_from = if mode == SendMode::Standard { state.limits.eager } else { 0 };
        let hints = {
            let peer = &state.peers[key.peer as usize];
            let (footprint, busy) =
                (from.len().saturating_mul(peer.outgoing.len() + 1), peer.expecting > 0 && nonblocking);
            Hints { shared_as: 0, lendable: loan_terms(from.len(), footprint, false, busy) }
        };
        let manner = Manner { offer_from, more, hints, owner: Owner::Caller };
        state.send(Envelope { key, signature: Signature::default() }, from, manner)
    }

    /// Sends a message.
    #[inline]
    pub fn send(&self, call: Call, from: &Buffer, to: u32, tag: i32, mode: SendMode) -> Result<()> {
        let key = self.key(call, Some(to), Some(tag))?;
        let mut state = self.enter(call)?;
        match Self::begin_send(&mut state, key, from, mode, false) {
            Request::COMPLETE => Ok(()),
            request => state.wait(call, request).map(drop),
        }
    }

    /// Starts to send a message.
    #[inline]
    pub fn start_send(&self, call: Call, from: &Buffer, to: u32, tag: i32, mode: SendMode) -> Result<Request> {
        let key = self.key(call, Some(to), Some(tag))?;
        Ok(Self::begin_send(&mut *self.enter(call)?, key, from, mode, true))
    }

    #[inline(always)]
    fn begin_receive(&self, state: &mut State, key: Key, into: &Buffer, from: Option<u32>) -> Request {
        let inbound = || Inbound::new(into.clone(), from.unwrap_or(0), from.is_none().then(|| self.0.group.clone()));
        state.receive(key, inbound, Owner::Caller)
    }

    /// Receives a message. `None` admits any rank, or any tag.
    #[inline]
    pub fn receive(&self, call: Call, into: &Buffer, from: Option<u32>, tag: Option<i32>) -> Result<Status> {
        let key = self.key(call, from, tag)?;
        let mut state = self.enter(call)?;
        let linger = state.linger();
        if let Some(header) = state.ready_at_once(key, linger, &[]) {
            state.receive_at_once(key.peer, header.payload_len(), &mut Copying(into.view()));
            return Ok(Status::of_message(from.unwrap_or(0), header.tag, header.payload_len(), into.len()));
        }
        let request = self.begin_receive(&mut state, key, into, from);
        state.wait(call, request)
    }

    /// Starts to receive a message.
    #[inline]
    pub fn start_receive(&self, call: Call, into: &Buffer, from: Option<u32>, tag: Option<i32>) -> Result<Request> {
        let key = self.key(call, from, tag)?;
        Ok(self.begin_receive(&mut *self.enter(call)?, key, into, from))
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

    fn look_for(&self, call: Call, key: Key, block: bool, take: bool) -> Result<Option<(Message, Status)>> {
        let shared = &self.engine().shared;
        let mut state = if block { shared.enter(call) } else { shared.enter_quietly() };
        let settled = |state: &mut State| {
            state.contexts[self.0.slot].error.is_some() || state.arrivals.unmatched.find(key, false).is_some()
        };
        match (settled(&mut state), block) {
            (true, _) => state.flush(),
            (false, true) => state.wait_until(call, Awaited::Message(key), settled),
            (false, false) => self.engine().glance(&mut state),
        }
        if let Some(error) = &state.contexts[self.0.slot].error {
            return Err(error.in_call(call, state.rank));
        }
        Ok(state.arrivals.unmatched.find(key, take).map(|slot| {
            let (key, len) = (state.arrivals.all[slot].key, state.arrivals.all[slot].len);
            let source = self.0.group.rank_of(key.peer).unwrap_or(0);
            (Message { slot, key, source }, Status::of_message(source, key.tag, len, len))
        }))
    }

    /// Does a collective.
    #[inline]
    pub fn run(&self, call: Call, collective: &Collective) -> Result<()> {
        let mut state = self.enter_for(call, true)?;
        let linger = state.linger();
        match state.start_collective(self.0.slot, call, collective, Some(linger)) {
            Ok(Request::COMPLETE) => {
                state.flush();
                Ok(())
            }
            Ok(request) => state.wait(call, request).map(drop),
            Err(error) => Err(error.in_call(call, state.rank)),
        }
    }

    /// The algorithm of the latest collective that had one count for all ranks.
    pub fn latest_algorithm(&self) -> Option<ringmesh_collectives::Algorithm> {
        self.engine().shared.enter_quietly().contexts[self.0.slot].plans.latest_algorithm()
    }

    /// For a rank that finalizes without [`Collective::FinalBarrier`]: has the coordinator fail the job if another rank
    /// does more collectives here, even ones in which it only sends. This sends nothing.
    pub fn end_collectives(&self, call: Call) {
        self.engine().shared.enter_quietly().contexts[self.0.slot].history.record_end(call);
    }

    /// Starts a collective.
    pub fn start(&self, call: Call, collective: &Collective) -> Result<Request> {
        let mut state = self.enter_for(call, true)?;
        state.start_collective(self.0.slot, call, collective, None).map_err(|error| error.in_call(call, state.rank))
    }
}
