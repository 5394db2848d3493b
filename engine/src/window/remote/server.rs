//! The target's side, free of I/O: checks each demand, and applies it to this rank's part. Nothing in one is trusted.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ringmesh_datatypes::Datatype;
use rustc_hash::FxHashMap;

use super::attached::Attached;
use super::lane::{FRAME_COST, LARGEST_BUDGET};
use super::lock_queue::LockQueue;
use super::wire::{Demand, Frame, LONGEST_LAYOUT, Refusal};
use crate::data::View;
use crate::window::access::Spot;
use crate::window::memory::Part;

/// The engine is locked while a demand waits for a latch, so it soon gives up and is tried again later.
const YIELDS: u32 = 16;
const RETRY_AFTER: Duration = Duration::from_millis(1);

/// What a peer sent that it never should.
pub type Breach = &'static str;

/// Takes a frame and its payload for a rank.
pub trait Reply: FnMut(u32, Frame, &[u8]) {}
impl<F: FnMut(u32, Frame, &[u8])> Reply for F {}

/// What is kept for one origin.
#[derive(Default)]
struct Guest {
    layout: Option<(Datatype, usize)>,
    layout_so_far: Vec<u8>,
    /// To be told with the next answer.
    refusal: Option<Refusal>,
    /// The first step of the present operation was refused, so the others are.
    refusing: bool,
    /// A demand that found a latch taken, and those that came after it.
    stalled: VecDeque<(Demand, bool, Vec<u8>)>,
    stalled_cost: usize,
}

/// The memory that is served.
struct Premises {
    part: Part,
    attached: Option<Attached>,
    locks: LockQueue,
    result: Vec<u8>,
}

pub struct Server {
    premises: Premises,
    guests: FxHashMap<u32, Guest>,
    stalled: usize,
}

impl Server {
    /// With `dynamic`, only what is attached later may be touched.
    pub fn new(part: Part, dynamic: bool) -> Self {
        let attached = dynamic.then(Attached::default);
        let premises = Premises { part, attached, locks: LockQueue::default(), result: Vec::new() };
        Self { premises, guests: FxHashMap::default(), stalled: 0 }
    }

    /// Whoever attaches memory promises that it stays valid until it is detached.
    pub fn attached(&mut self) -> Option<&mut Attached> {
        self.premises.attached.as_mut()
    }

    pub fn has_lock_waiters(&self) -> bool {
        !self.premises.locks.is_empty()
    }

    #[inline]
    pub fn serve(
        &mut self,
        origin: u32,
        demand: Demand,
        confirm: bool,
        payload: &[u8],
        reply: &mut impl Reply,
    ) -> Result<(), Breach> {
        let guest = self.guests.entry(origin).or_default();
        if guest.stalled.is_empty() && self.premises.attempt(origin, guest, demand, confirm, payload, reply)? {
            return Ok(());
        }
        guest.stalled.push_back((demand, confirm, payload.to_vec()));
        guest.stalled_cost += payload.len() + FRAME_COST;
        self.stalled += 1;
        if guest.stalled_cost > 2 * LARGEST_BUDGET {
            return Err("more to a window than its budget allows");
        }
        self.resume(origin, reply)
    }

    fn resume(&mut self, origin: u32, reply: &mut impl Reply) -> Result<(), Breach> {
        let guest = self.guests.entry(origin).or_default();
        while let Some((demand, confirm, payload)) = guest.stalled.pop_front() {
            let done = self.premises.attempt(origin, guest, demand, confirm, &payload, reply);
            if done == Ok(false) {
                guest.stalled.push_front((demand, confirm, payload));
                break;
            }
            guest.stalled_cost -= payload.len() + FRAME_COST;
            self.stalled -= 1;
            done?;
        }
        Ok(())
    }

    /// When [`Self::retry`] has something to do.
    #[inline]
    pub fn next_retry(&self) -> Option<Instant> {
        if self.stalled > 0 {
            Some(Instant::now() + RETRY_AFTER)
        } else {
            self.premises.locks.next_turn(&self.premises.part)
        }
    }

    /// Goes on with whatever had to wait, and returns the origins that turn out to have broken the protocol.
    pub fn retry(&mut self, reply: &mut impl Reply) -> Vec<(u32, Breach)> {
        self.premises.admit(reply);
        let waiting = self.guests.iter().filter(|(_, guest)| !guest.stalled.is_empty());
        let origins: Vec<u32> = waiting.map(|(&origin, _)| origin).collect();
        origins.into_iter().filter_map(|origin| Some((origin, self.resume(origin, reply).err()?))).collect()
    }
}

impl Premises {
    /// False if a latch was taken, and nothing was done.
    #[inline]
    fn attempt(
        &mut self,
        origin: u32,
        guest: &mut Guest,
        demand: Demand,
        confirm: bool,
        payload: &[u8],
        reply: &mut impl Reply,
    ) -> Result<bool, Breach> {
        let mut result_len = 0;
        match demand {
            Demand::Access { verb, offset, start, len } => {
                let whole = match (start, &guest.layout) {
                    (None, _) => Spot::bytes(offset, len),
                    (Some(_), Some((datatype, count))) => Spot::typed(offset, *count, datatype),
                    (Some(_), None) => return Err("an access to a window before its layout"),
                };
                let start = start.unwrap_or(0);
                if start + len > whole.len || payload.len() != verb.lengths(len).0 {
                    return Err("an access to a window with the wrong length");
                }
                guest.refusing = (guest.refusing && start > 0) || !self.contains(whole, start, len);
                if guest.refusing {
                    guest.refusal.get_or_insert(Refusal::Outside { offset, len: whole.len });
                } else {
                    let spot = whole.slice(start, len);
                    if verb.objection(spot, self.part.has_reservations()).is_some() {
                        return Err("an access to a window that has no meaning");
                    }
                    result_len = verb.lengths(len).1;
                    self.result.resize(self.result.len().max(result_len), 0);
                    let result = View::of_mut(&mut self.result[..result_len]);
                    // SAFETY: the spot and the verb have just been checked.
                    if unsafe { self.part.apply(verb, spot, View::of(payload), result, YIELDS) }.is_err() {
                        return Ok(false);
                    }
                }
            }
            Demand::Layout { count } => guest.learn(payload, count)?,
            Demand::Flush => {}
            Demand::Lock { mode, token } => {
                self.locks.join(&self.part, origin, token, mode);
                self.admit(reply);
            }
            Demand::Unlock(mode) => {
                self.part.lock().release(mode);
                self.admit(reply);
            }
            Demand::Released => self.admit(reply),
        }
        if confirm {
            reply(origin, Frame::Answer(guest.refusal.take()), &self.result[..result_len]);
        }
        Ok(true)
    }

    fn admit(&mut self, reply: &mut impl Reply) {
        self.locks.admit(&self.part, |origin, token| reply(origin, Frame::Grant { token }, &[]));
    }

    /// Whether a step may be done. The first answers for the whole operation, so a refused one leaves no trace.
    #[inline]
    fn contains(&self, whole: Spot, start: usize, len: usize) -> bool {
        let Some(reach) = whole.reach() else { return false };
        let Some(attached) = &self.attached else { return reach.end <= self.part.len() };
        attached.covers(reach) || {
            // One datatype may name several blocks.
            let mut inside = whole.len <= attached.bytes;
            if inside {
                let checked = if start == 0 { whole } else { whole.slice(start, len) };
                checked.for_each_run(|address, len| inside &= attached.covers(address..address + len));
            }
            inside
        }
    }
}

impl Guest {
    fn learn(&mut self, piece: &[u8], count: Option<usize>) -> Result<(), Breach> {
        if self.layout_so_far.len() + piece.len() > LONGEST_LAYOUT {
            return Err("an overlong datatype");
        }
        self.layout_so_far.extend_from_slice(piece);
        if let Some(count) = count {
            let datatype = Datatype::decode(&std::mem::take(&mut self.layout_so_far));
            self.layout = Some((datatype.map_err(|_| "a malformed datatype")?, count));
        }
        Ok(())
    }
}
