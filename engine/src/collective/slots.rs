//! The slots through which the ranks of one host do a communicator's short collectives.
//!
//! A communicator starts with messages, since many are used only a few times. Then the first rank of each host makes
//! slots and offers them to the others. From the first call that none has begun by the time that all have joined, they
//! use them. So nobody waits for that, and where it fails the calls go on as messages, with the same results.
//!
//! A call ends on no rank before all have begun it. A rank begins one only when it has ended all but the last [`WINDOW`]
//! before it. Together this means that all have done with the slots that it overwrites.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit};
use ringmesh_collectives::{LONGEST_POST, Slot};
use ringmesh_transport::{FirstCall, Header, LinkKind, Post, SlotId, Slots};
use slab::Slab;

use super::Collectives;
use crate::data::{Payload, View};
use crate::membership::Group;
use crate::message::{Key, Messages, kind};

/// How many calls may be in progress. Later ones are held back.
pub(crate) const WINDOW: u64 = Slots::DEPTH / 2;
/// After about this many calls, slots have repaid their making.
const CALLS_BEFORE_SLOTS: u64 = 16;
/// What the slots of all communicators may take of a rank's address space, and of its mappings.
const MOST_MAPPED: usize = 512 << 20;
const MOST_TABLES: usize = 64;
/// The share that they may take of an address space that is limited.
const ADDRESS_SHARE: u64 = 64;
const _: () = assert!(LONGEST_POST <= Slots::LONGEST);

/// The tags of a frame of [`kind::SLOTS`]. The context of the first two is the communicator.
const OFFER: u32 = 0;
const DECLINE: u32 = 1;
const WAKE: u32 = 2;

fn tell(messages: &mut Messages, peer: u32, tag: u32, context: u64) {
    messages.send_frame(peer, Header::new(kind::SLOTS, 0, context, tag, [0; 2]), &[]);
}

/// The slots of one communicator on this host.
pub(super) struct HostSlots {
    pub memory: Slots,
    /// The members' ranks, in order, and their peers.
    ranks: Vec<u32>,
    peers: Vec<u32>,
    own: usize,
}

impl HostSlots {
    /// A slot of `rank`, or of this rank, in the call with this number and tag.
    #[inline(always)]
    pub fn id(&self, (call, tag): (u64, u32), rank: Option<u32>, slot: Slot) -> SlotId {
        SlotId { call, tag, member: rank.map_or(self.own, |rank| self.member(rank)), is_second: slot == Slot::Down }
    }

    #[inline(always)]
    fn member(&self, rank: u32) -> usize {
        let guess = rank.wrapping_sub(self.ranks[0]) as usize;
        if self.ranks.get(guess) == Some(&rank) { guess } else { self.ranks.partition_point(|&other| other < rank) }
    }

    #[inline(always)]
    pub fn post(&self, id: SlotId, arguments: [u64; 2], bytes: View, messages: &mut Messages) {
        let sleepers = self.memory.post(id, arguments, &Payload::plain(bytes), bytes.len());
        if sleepers != 0 {
            self.wake(sleepers, messages);
        }
    }

    /// A sleeper that has no link yet is woken when that is made.
    #[cold]
    fn wake(&self, sleepers: u64, messages: &mut Messages) {
        for (member, &peer) in self.peers.iter().enumerate() {
            if sleepers & Slots::bit_of(member) != 0 && messages.mesh.reaches(peer) {
                tell(messages, peer, WAKE, 0);
            }
        }
    }

    /// Has the owner of a slot wake this rank with its next post.
    pub fn ask_to_be_woken(&self, id: SlotId, messages: &mut Messages) {
        messages.mesh.connect(self.peers[id.member]);
        self.memory.ask_to_be_woken(id.member, self.own);
    }

    #[inline(always)]
    pub fn poll(&self, id: SlotId, polls: u32, messages: &mut Messages) -> Option<Post<'_>> {
        let polls = messages.polls_beside_pending(polls);
        if polls > 0 {
            messages.flush();
        }
        for poll in 0..polls {
            std::hint::spin_loop();
            if let Some(post) = self.memory.read(id) {
                return Some(post);
            } else if messages.has_command_at(poll) {
                break;
            }
        }
        None
    }
}

/// A call that uses slots.
#[derive(Clone, Copy)]
pub(super) struct SlotCall {
    table: usize,
    pub number: u64,
}

struct Table {
    communicator: u64,
    slots: Arc<HostSlots>,
    /// For their maker: the file, and the peers that have yet to get it.
    offer: Option<(OwnedFd, Vec<u32>)>,
    first_call: FirstCall,
    /// The numbers of the calls that have not ended, in order, each with its run if that is held back.
    in_progress: VecDeque<(u64, Option<usize>)>,
    /// The communicator has been freed.
    is_closed: bool,
}

/// The slots of all communicators of a rank.
#[derive(Default)]
pub(super) struct SlotTables(Slab<Table>);

/// What a communicator knows of its slots.
#[derive(Clone, Copy, Default)]
pub(super) struct SlotUse {
    /// How many calls have begun that could use them.
    calls: u64,
    table: Option<usize>,
}

impl SlotTables {
    /// Counts a call that has a program for slots. If it is to use them, [`Self::end`] must follow.
    #[inline(always)]
    pub fn begin(&mut self, usage: &mut SlotUse, id: u64, group: &Group, messages: &mut Messages) -> Option<SlotCall> {
        usage.calls += 1;
        let number = usage.calls;
        let Some(index) = usage.table else {
            if number == CALLS_BEFORE_SLOTS {
                usage.table = self.add(id, group, number, None, messages);
            }
            return None;
        };
        let table = &mut self.0[index];
        if table.first_call == FirstCall::Undecided {
            table.negotiate(number, messages);
        }
        match table.first_call {
            FirstCall::Is(first) if first <= number => {
                table.in_progress.push_back((number, None));
                return Some(SlotCall { table: index, number });
            }
            FirstCall::Never => self.close(usage, true),
            _ => {}
        }
        None
    }

    #[inline(always)]
    pub fn slots(&self, call: SlotCall) -> &Arc<HostSlots> {
        &self.0[call.table].slots
    }

    /// Whether a call that has just begun must wait for earlier ones. [`Self::end`] then names `run` in time.
    #[inline(always)]
    pub fn holds_back(&mut self, call: SlotCall, run: usize) -> bool {
        let calls = &mut self.0[call.table].in_progress;
        let holds = calls.front().is_some_and(|oldest| call.number >= oldest.0 + WINDOW);
        if holds && let Some(latest) = calls.back_mut() {
            latest.1 = Some(run);
        }
        holds
    }

    /// Notes the end of a call on communicator `id`, and tells `release` the runs that may now start.
    #[inline(always)]
    pub fn end(&mut self, call: SlotCall, id: u64, release: impl FnMut(usize)) {
        let Some(table) = self.0.get_mut(call.table).filter(|table| table.communicator == id) else { return };
        let calls = &mut table.in_progress;
        if calls.len() == 1 {
            calls.clear();
        } else if let Ok(place) = calls.binary_search_by_key(&call.number, |call| call.0) {
            calls.remove(place);
            let limit = calls[0].0 + WINDOW;
            calls.iter_mut().take_while(|call| call.0 < limit).filter_map(|call| call.1.take()).for_each(release);
        }
        if table.is_closed && calls.is_empty() {
            self.0.remove(call.table);
        }
    }

    /// For a communicator that will begin no more calls with slots. Those in progress go on, unless it `has_failed`.
    pub fn close(&mut self, usage: &mut SlotUse, has_failed: bool) {
        let Some(index) = usage.table.take() else { return };
        (self.0[index].is_closed, self.0[index].offer) = (true, None);
        if has_failed || self.0[index].in_progress.is_empty() {
            self.0.remove(index);
        }
    }

    /// Joins the slots that a peer offers for communicator `id`, whose state is `usage` if it is open. False if it cannot.
    fn accept(&mut self, from: u32, id: u64, usage: Option<&mut SlotUse>, messages: &mut Messages) -> bool {
        let (file, communicator) = (messages.mesh.take_file(from), messages.communicators.find(id));
        let (Some(file), Some(communicator), Some(usage @ SlotUse { table: None, .. })) = (file, communicator, usage)
        else {
            let why = "it has freed their communicator, has yet to make it, or lacks a descriptor";
            tracing::debug!("rank {} declines slots: {why}", messages.peers.own());
            return false;
        };
        usage.table = self.add(id, &communicator.group, usage.calls, Some(file), messages);
        usage.table.is_some()
    }

    /// Joins the slots in `file` after so many `calls` or, with no file, makes them if that is this rank's part.
    #[cold]
    fn add(&mut self, id: u64, group: &Group, calls: u64, file: Option<OwnedFd>, on: &Messages) -> Option<usize> {
        let first = group.domains(&on.peers.book).nth(group.rank as usize)?;
        if (first == group.rank) != file.is_none() {
            return None;
        }
        let members = (0..).zip(group.domains(&on.peers.book)).filter(|&(_, domain)| domain == first);
        let ranks = Some(Vec::from_iter(members.map(|(rank, _)| rank))).filter(|ranks| ranks.len() > 1)?;
        let own = ranks.partition_point(|&rank| rank < group.rank);
        let peers = Vec::from_iter(ranks.iter().map(|&rank| group.peers[rank as usize]));
        let mapped: usize = self.0.iter().map(|(_, table)| Slots::size(table.slots.ranks.len())).sum();
        let limit = getrlimit(Resource::RLIMIT_AS).map_or(usize::MAX, |(soft, _)| (soft / ADDRESS_SHARE) as usize);
        let made = match file {
            _ if mapped + Slots::size(ranks.len()) > MOST_MAPPED.min(limit) || self.0.len() >= MOST_TABLES => {
                Err(std::io::Error::other("too many other communicators have them, or `ulimit -v` is low"))
            }
            Some(file) => Slots::open(file.as_fd(), ranks.len()).map(|memory| (memory, None)),
            None => Slots::create(ranks.len()).map(|(memory, file)| (memory, Some((file, peers[1..].to_vec())))),
        };
        let log = |error| tracing::debug!("rank {}: a communicator goes on without slots: {error}", on.peers.own());
        let (memory, offer) = made.map_err(log).ok()?;
        memory.join(calls);
        let (slots, in_progress) = (Arc::new(HostSlots { memory, ranks, peers, own }), VecDeque::with_capacity(8));
        Some(self.0.insert(Table {
            communicator: id,
            slots,
            offer,
            first_call: FirstCall::Undecided,
            in_progress,
            is_closed: false,
        }))
    }
}

impl Table {
    #[cold]
    fn negotiate(&mut self, call: u64, messages: &mut Messages) {
        let rank = messages.peers.own();
        if let Some((file, peers)) = &mut self.offer {
            peers.retain(|&peer| {
                messages.mesh.connect(peer);
                if messages.mesh.kind(peer) == LinkKind::None && messages.mesh.reaches(peer) {
                    return true;
                }
                match messages.mesh.send_file(peer, file.as_fd()) {
                    Ok(()) => tell(messages, peer, OFFER, self.communicator),
                    Err(error) => {
                        tracing::debug!("rank {rank} cannot pass slots to rank {peer}: {error}");
                        self.slots.memory.give_up();
                    }
                }
                false
            });
        }
        self.offer.take_if(|(_, peers)| peers.is_empty());
        self.first_call = self.slots.memory.first_call(call);
        if let (FirstCall::Is(first), members) = (self.first_call, self.slots.ranks.len()) {
            tracing::debug!("rank {rank}: {members} ranks share slots, from their short collective number {first} on");
        }
    }
}

impl Collectives {
    /// `communicator` is its index in the table of communicators.
    pub fn has_slots(&self, communicator: usize) -> bool {
        self.histories.open[communicator].slots.table.is_some()
    }

    /// Acts on a frame of [`kind::SLOTS`].
    pub fn handle_slots_frame(&mut self, from: u32, header: &Header, messages: &mut Messages) {
        let id = header.context & !1;
        let usage = messages.communicators.slot_of(id).map(|communicator| &mut self.histories.open[communicator].slots);
        if header.tag == DECLINE
            && let Some(&mut SlotUse { table: Some(index), .. }) = usage
        {
            self.slots.0[index].slots.memory.give_up();
        } else if header.tag == OFFER && !self.slots.accept(from, id, usage, messages) {
            tell(messages, from, DECLINE, id);
        }
    }

    /// Notes the end of a call that used slots, and starts the runs that it has held back.
    #[inline(always)]
    pub(super) fn end_slot_call(&mut self, call: SlotCall, context: u64) {
        let mut released = Vec::new();
        self.slots.end(call, context & !1, |index| released.push(index));
        for index in released {
            self.runs[index].is_held = false;
            self.mark_ready(index);
        }
    }

    /// The tag of the collective whose steps the one with `key` waits for: its own, unless it is held back.
    pub fn tag_awaited_by(&self, key: Key) -> u32 {
        let runs = self.runs.iter().filter(|run| run.request.is_some() && run.context == key.context);
        let is_held = runs.clone().any(|run| run.tag == key.tag && run.is_held);
        let numbered = runs.filter(|_| is_held).filter_map(|run| Some((run.slots.as_ref()?.1.number, run.tag)));
        numbered.min().map_or(key.tag, |(_, tag)| tag)
    }
}
