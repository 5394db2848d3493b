//! What all ranks of a collective must agree on. Every message carries it, so checking costs no message.

use std::fmt;

use ringmesh_bootstrap::CollectiveCall;
use ringmesh_collectives::Op;
use ringmesh_datatypes::Basic;

use crate::context::derive_id;
use crate::message::Key;
use crate::state::State;
use crate::{Buffer, Call, Error, ErrorKind, Reducer, Result};

/// Only `bench/cost-of-checks` builds without them. The signature itself is made anyway, to find the call's plan.
pub(super) const CHECKS: bool = option_env!("RINGMESH_BUILD_WITHOUT_CHECKS").is_none();

/// Which collective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Barrier = 1,
    FreeWindow,
    Finalize,
    Broadcast,
    Reduce,
    Allreduce,
    Scan,
    ExclusiveScan,
    ReduceScatter,
    Gather,
    Scatter,
    Allgather,
    AllToAll,
    Exchange,
}

const VERBS: [&str; 15] = [
    "a send",
    "barrier",
    "the freeing of a window",
    "finalize",
    "bcast",
    "reduce",
    "allreduce",
    "scan",
    "exscan",
    "reduce_scatter",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
    "a collective with a count per rank",
];

/// A part of the first word: its lowest bit and its width.
#[derive(Clone, Copy)]
struct Field(u32, u32);

const VERB: Field = Field(0, 4);
/// 0 for none, then the built-in ones.
const OP: Field = Field(4, 5);
/// The root plus 1, or 0.
const ROOT: Field = Field(9, 25);
/// 0 for bytes, which match any type, then the basic types.
const BASIC: Field = Field(34, 6);
const MIXTURE_HASH: Field = Field(40, 24);
const TYPES: Field = Field(34, 30);
const CUSTOM_OP: u64 = 31;
const MIXED: u64 = 63;

impl Field {
    #[inline]
    fn holding(self, value: u64) -> u64 {
        (value & ((1 << self.1) - 1)) << self.0
    }
}

/// The fields above, and the packed bytes per rank. All zero on a point-to-point message.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Signature(pub [u64; 2]);

impl Signature {
    #[inline]
    pub fn new(verb: Verb, reducer: Option<&Reducer>, root: Option<u32>) -> Self {
        let op = match reducer {
            None => 0,
            Some(Reducer::Builtin(kernel)) => kernel.op() as u64 + 1,
            Some(Reducer::Custom(_)) => CUSTOM_OP,
        };
        Self([VERB.holding(verb as u64) | OP.holding(op) | ROOT.holding(root.map_or(0, |root| u64::from(root) + 1)), 0])
    }

    /// Adds the first `len` bytes of `buffer` as the data of one rank.
    #[inline]
    pub fn with_data(self, buffer: &Buffer, len: usize) -> Self {
        let signature = buffer.signature(len);
        let types = match signature.basic {
            _ if len == 0 => 0,
            Some(Basic::Byte) => 0,
            Some(basic) => BASIC.holding(basic as u64 + 1),
            None => BASIC.holding(MIXED) | MIXTURE_HASH.holding(signature.hash.into()),
        };
        Self([self.0[0] | types, len as u64])
    }

    fn get(self, field: Field) -> u64 {
        self.0[0] >> field.0 & ((1 << field.1) - 1)
    }

    #[inline]
    pub fn agrees_with(self, other: Self) -> bool {
        self == other || self.difference(other).is_none()
    }

    fn difference(self, other: Self) -> Option<&'static str> {
        let differs = |field| self.get(field) != other.get(field);
        let types_differ = differs(TYPES) && self.get(TYPES) != 0 && other.get(TYPES) != 0;
        let same_basic = self.get(BASIC) == other.get(BASIC);
        let parts = [
            (differs(VERB), "calls"),
            (differs(ROOT), "roots"),
            (differs(OP), "ops"),
            (types_differ && !same_basic, "types"),
            (self.0[1] != other.0[1], "counts"),
            (types_differ, "types"),
        ];
        parts.into_iter().find_map(|(differs, what)| differs.then_some(what))
    }

    fn verb(self) -> &'static str {
        VERBS.get(self.get(VERB) as usize).copied().unwrap_or("an unknown collective")
    }

    /// The arguments in words, such as "count 5, type i32, op sum".
    pub fn arguments(self) -> String {
        let mut parts = Vec::new();
        let bytes = self.0[1];
        match (self.get(BASIC) as u8).checked_sub(1).map(Basic::from_code) {
            Some(Some(basic)) => parts.push(format!("count {}, type {}", bytes / basic.size() as u64, basic.name())),
            Some(None) => parts.push(format!("{bytes} bytes of the mixed type {:06x}", self.get(MIXTURE_HASH))),
            None if bytes > 0 => parts.push(format!("{bytes} bytes")),
            None if self.get(VERB) > Verb::Finalize as u64 && self.get(VERB) != Verb::Exchange as u64 => {
                parts.push("count 0".into())
            }
            None => {}
        }
        if let Some(code) = (self.get(OP) as u8).checked_sub(1) {
            parts.push(format!("op {}", Op::from_code(code).map_or("of the user's", |op| op.name())));
        }
        parts.extend(self.get(ROOT).checked_sub(1).map(|root| format!("root {root}")));
        parts.join(", ")
    }

    fn called_as(self, name: &str) -> String {
        match self.arguments() {
            arguments if arguments.is_empty() => name.to_owned(),
            arguments => format!("{name} ({arguments})"),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.called_as(self.verb()))
    }
}

const REMEMBERED: u64 = 8;

/// The latest collectives of a communicator.
#[derive(Default)]
pub(crate) struct History {
    count: u64,
    latest: [(Signature, &'static str); REMEMBERED as usize],
}

/// The tag on the messages of a communicator's `sequence`th collective.
fn tag_of(sequence: u64) -> u32 {
    sequence as u32 & i32::MAX as u32
}

impl History {
    /// Notes a call and returns the tag of its messages.
    #[inline]
    pub fn record(&mut self, signature: Signature, call: Call) -> u32 {
        if CHECKS {
            self.latest[(self.count % REMEMBERED) as usize] = (signature, call.name);
        }
        self.count += 1;
        tag_of(self.count - 1)
    }

    /// Notes that no call follows, so that one which another rank makes is found to disagree.
    pub fn record_end(&mut self, call: Call) {
        self.record(Signature::new(Verb::Finalize, None, None), call);
    }

    fn calls(&self) -> impl Iterator<Item = (u64, Signature, &'static str)> {
        (self.count.saturating_sub(REMEMBERED)..self.count).map(|sequence| {
            let (signature, name) = self.latest[(sequence % REMEMBERED) as usize];
            (sequence, signature, name)
        })
    }

    /// The same calls, for the coordinator to compare across ranks.
    pub fn marks(&self, communicator: u64) -> impl Iterator<Item = CollectiveCall> {
        self.calls().map(move |(sequence, signature, name)| {
            let untyped = [signature.0[0] & !TYPES.holding(u64::MAX), signature.0[1]];
            let (digest, types) = (derive_id(untyped, &[]), signature.get(TYPES));
            CollectiveCall { communicator, sequence, digest, types, text: signature.called_as(name) }
        })
    }
}

impl State {
    /// Compares a message that no receive wants yet with this rank's own call of that number, if it has made it.
    #[inline]
    pub fn check_early(&mut self, key: Key, theirs: Signature) -> bool {
        if key.context & 1 == 0 || !CHECKS {
            return true;
        }
        let own = self
            .context_of(key.context)
            .and_then(|context| context.history.calls().find(|call| tag_of(call.0) == key.tag));
        match own {
            // The data of an exchange differs from pair to pair.
            Some((_, ours, _)) if ours.get(VERB) == Verb::Exchange as u64 && ours.get(VERB) == theirs.get(VERB) => true,
            Some((_, ours, _)) if !ours.agrees_with(theirs) => {
                self.mismatch(key, ours, theirs);
                false
            }
            _ => true,
        }
    }

    /// Fails a communicator on all its ranks, because the message `key` contradicts this rank's call.
    #[cold]
    pub fn mismatch(&mut self, key: Key, ours: Signature, theirs: Signature) {
        let what = ours.difference(theirs).unwrap_or("algorithms (is RINGMESH_ALGORITHM the same on all ranks?)");
        let text = format!(
            "mismatched collective: the {what} differ\n  rank {} called {ours}\n  rank {} called {theirs}",
            self.rank, key.peer
        );
        self.faults.condemn(key.context & !1, Error::new(ErrorKind::Mismatch, text), true);
    }

    /// Compares all waiting messages of collectives with this rank's calls, which may have come after them.
    pub fn check_arrivals(&mut self) {
        let waiting: Vec<_> = self.arrivals.all.iter().map(|(_, arrival)| (arrival.key, arrival.signature)).collect();
        waiting.into_iter().all(|(key, signature)| self.check_early(key, signature));
    }

    /// At the end of this rank's part in the job: a waiting message of a collective means that it skipped one.
    pub fn check_leftovers(&mut self) -> Result<()> {
        let healthy = |key: Key| self.context_of(key.context).is_some_and(|context| context.error.is_none());
        let mut waiting = self.arrivals.all.iter().map(|(_, arrival)| arrival);
        let Some(left) = waiting.find(|arrival| arrival.key.context & 1 == 1 && healthy(arrival.key)) else {
            return Ok(());
        };
        let (key, theirs) = (left.key, left.signature);
        if self.check_early(key, theirs) {
            self.mismatch(key, Signature::new(Verb::Finalize, None, None), theirs);
        }
        self.handle_trouble();
        self.context_of(key.context).and_then(|context| context.error.clone()).map_or(Ok(()), Err)
    }
}
