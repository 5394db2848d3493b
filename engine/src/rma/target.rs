//! The target's side, free of I/O: checks each command, and applies it to this rank's part. Nothing in one is trusted.

use std::collections::VecDeque;

use ringmesh_bootstrap::maps::FxHashMap;
use ringmesh_datatypes::Datatype;

use super::attached::Attached;
use super::lock_queue::LockQueue;
use super::origin::{FRAME_COST, LARGEST_BUDGET};
use super::wire::{Command, Frame, LONGEST_LAYOUT, Refusal};
use crate::data::View;
use crate::message::Violation;
use crate::rma::access::Region;
use crate::rma::memory::Part;

/// The engine is locked while a command waits for a latch, so it only spins, and is tried again at the next tick.
const YIELDS: u32 = 0;

/// Takes a frame and its payload for a rank.
pub trait Reply: FnMut(u32, Frame, &[u8]) {}
impl<F: FnMut(u32, Frame, &[u8])> Reply for F {}

/// What is kept for one origin.
#[derive(Default)]
struct Client {
    layout: Option<(Datatype, usize)>,
    layout_so_far: Vec<u8>,
    /// To be told with the next answer.
    refusal: Option<Refusal>,
    /// The first step of the present operation was refused, so the others are.
    refusing: bool,
    /// A command that found a latch taken, and those that came after it.
    stalled: VecDeque<(Command, bool, Vec<u8>)>,
    stalled_cost: usize,
}

/// The memory that is served.
struct Exposed {
    part: Part,
    attached: Option<Attached>,
    locks: LockQueue,
    result: Vec<u8>,
}

pub struct Server {
    exposed: Exposed,
    clients: FxHashMap<u32, Client>,
    stalled: usize,
}

impl Server {
    /// With `dynamic`, only what is attached later may be touched.
    pub fn new(part: Part, dynamic: bool) -> Self {
        let attached = dynamic.then(Attached::default);
        let exposed = Exposed { part, attached, locks: LockQueue::default(), result: Vec::new() };
        Self { exposed, clients: FxHashMap::default(), stalled: 0 }
    }

    /// Whoever attaches memory promises that it stays valid until it is detached.
    pub fn attached(&mut self) -> Option<&mut Attached> {
        self.exposed.attached.as_mut()
    }

    pub fn part(&self) -> &Part {
        &self.exposed.part
    }

    pub fn has_lock_waiters(&self) -> bool {
        !self.exposed.locks.is_empty()
    }

    #[inline]
    pub fn serve(
        &mut self,
        origin: u32,
        command: Command,
        confirm: bool,
        payload: &[u8],
        reply: &mut impl Reply,
    ) -> Result<(), Violation> {
        let client = self.clients.entry(origin).or_default();
        if client.stalled.is_empty() && self.exposed.attempt(origin, client, command, confirm, payload, reply)? {
            return Ok(());
        }
        client.stalled.push_back((command, confirm, payload.to_vec()));
        client.stalled_cost += payload.len() + FRAME_COST;
        self.stalled += 1;
        if client.stalled_cost > 2 * LARGEST_BUDGET {
            return Err("more to a window than its budget allows");
        }
        self.resume(origin, reply)
    }

    fn resume(&mut self, origin: u32, reply: &mut impl Reply) -> Result<(), Violation> {
        let client = self.clients.entry(origin).or_default();
        while let Some((command, confirm, payload)) = client.stalled.pop_front() {
            let done = self.exposed.attempt(origin, client, command, confirm, &payload, reply);
            if done == Ok(false) {
                client.stalled.push_front((command, confirm, payload));
                break;
            }
            client.stalled_cost -= payload.len() + FRAME_COST;
            self.stalled -= 1;
            done?;
        }
        Ok(())
    }

    /// Whether [`Self::retry`] has something to do at the next tick.
    #[inline]
    pub fn needs_ticks(&self) -> bool {
        self.stalled > 0 || self.exposed.locks.needs_ticks(&self.exposed.part)
    }

    /// Goes on with whatever had to wait, and returns the origins that turn out to have broken the protocol.
    pub fn retry(&mut self, is_tick: bool, reply: &mut impl Reply) -> Vec<(u32, Violation)> {
        if is_tick {
            self.exposed.locks.tick();
        }
        self.exposed.admit(reply);
        let waiting = self.clients.iter().filter(|(_, client)| !client.stalled.is_empty());
        let origins: Vec<u32> = waiting.map(|(&origin, _)| origin).collect();
        origins.into_iter().filter_map(|origin| Some((origin, self.resume(origin, reply).err()?))).collect()
    }
}

impl Exposed {
    /// False if a latch was taken, and nothing was done.
    #[inline]
    fn attempt(
        &mut self,
        origin: u32,
        client: &mut Client,
        command: Command,
        confirm: bool,
        payload: &[u8],
        reply: &mut impl Reply,
    ) -> Result<bool, Violation> {
        let mut result_len = 0;
        match command {
            Command::Access { operation, offset, start, len } => {
                let whole = match (start, &client.layout) {
                    (None, _) => Region::bytes(offset, len),
                    (Some(_), Some((datatype, count))) => Region::typed(offset, *count, datatype),
                    (Some(_), None) => return Err("an access to a window before its layout"),
                };
                let start = start.unwrap_or(0);
                if start + len > whole.len || payload.len() != operation.lengths(len).0 {
                    return Err("an access to a window with the wrong length");
                }
                client.refusing = (client.refusing && start > 0) || !self.contains(whole, start, len);
                if client.refusing {
                    client.refusal.get_or_insert(Refusal::Outside { offset, len: whole.len });
                } else {
                    let region = whole.slice(start, len);
                    if operation.check(region, self.part.has_reservations()).is_some() {
                        return Err("an access to a window that has no meaning");
                    }
                    result_len = operation.lengths(len).1;
                    self.result.resize(self.result.len().max(result_len), 0);
                    let result = View::of_mut(&mut self.result[..result_len]);
                    // SAFETY: the region and the operation have just been checked.
                    if unsafe { self.part.apply(operation, region, View::of(payload), result, YIELDS) }.is_err() {
                        return Ok(false);
                    }
                }
            }
            Command::Layout { count } => client.learn(payload, count)?,
            Command::Flush => {}
            Command::Lock { mode, token } => {
                self.locks.join(&self.part, origin, token, mode);
                self.admit(reply);
            }
            Command::Unlock(mode) => {
                self.part.lock().release(mode);
                self.admit(reply);
            }
            Command::Released => self.admit(reply),
        }
        if confirm {
            reply(origin, Frame::Answer(client.refusal.take()), &self.result[..result_len]);
        }
        Ok(true)
    }

    fn admit(&mut self, reply: &mut impl Reply) {
        self.locks.admit(&self.part, |origin, token| reply(origin, Frame::Grant { token }, &[]));
    }

    /// Whether a step may be done. The first answers for the whole operation, so a refused one leaves no trace.
    #[inline]
    fn contains(&self, whole: Region, start: usize, len: usize) -> bool {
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

impl Client {
    fn learn(&mut self, piece: &[u8], count: Option<usize>) -> Result<(), Violation> {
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
