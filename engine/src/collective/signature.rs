//! What all ranks of a collective must agree on. Every message carries it, so checking costs no message.

use std::fmt;

use ringmesh_collectives::Op;
use ringmesh_datatypes::Basic;

use crate::membership::hash;
use crate::{Buffer, Reducer};

/// Only `bench/cost-of-checks` builds without them.
pub(super) const CHECKS: bool = option_env!("RINGMESH_BUILD_WITHOUT_CHECKS").is_none();

/// Which collective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallKind {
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

const CALL_NAMES: [&str; 15] = [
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

const CALL: Field = Field(0, 4);
/// 0 for none, then the built-in ones.
const OP: Field = Field(4, 5);
/// The root plus 1, or 0.
const ROOT: Field = Field(9, 21);
/// An empty call sends nothing, so the next call tells of it: its kind or 0, and a hash of its root and op.
const EMPTY_CALL: Field = Field(30, 4);
const EMPTY_HASH: Field = Field(34, 4);
const EMPTY: Field = Field(30, 8);
/// 0 for bytes, which match any type, then the basic types.
const BASIC: Field = Field(38, 6);
const MIXTURE_HASH: Field = Field(44, 20);
const TYPES: Field = Field(38, 26);
const CUSTOM_OP: u64 = 31;
const MIXED: u64 = 63;

impl Field {
    #[inline]
    fn holding(self, value: u64) -> u64 {
        (value & ((1 << self.1) - 1)) << self.0
    }
}

/// The fields above, and the packed bytes per rank.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Signature(pub [u64; 2]);

impl Signature {
    #[inline(always)]
    pub fn new(call: CallKind, reducer: Option<&Reducer>, root: Option<u32>) -> Self {
        let op = match reducer {
            None => 0,
            Some(Reducer::Builtin(kernel)) => kernel.op() as u64 + 1,
            Some(Reducer::Custom(_)) => CUSTOM_OP,
        };
        Self([CALL.holding(call as u64) | OP.holding(op) | ROOT.holding(root.map_or(0, |root| u64::from(root) + 1)), 0])
    }

    /// Adds the first `len` bytes of `buffer` as the data of one rank.
    #[inline(always)]
    pub fn with_data(self, buffer: &Buffer, len: usize) -> Self {
        let types = match buffer.basic() {
            _ if len == 0 => 0,
            Some(Basic::Byte) => 0,
            Some(basic) => BASIC.holding(basic as u64 + 1),
            None => BASIC.holding(MIXED) | MIXTURE_HASH.holding(buffer.type_hash(len).into()),
        };
        Self([self.0[0] | types, len as u64])
    }

    fn get(self, field: Field) -> u64 {
        self.0[0] >> field.0 & ((1 << field.1) - 1)
    }

    fn without(self, field: Field) -> Self {
        Self([self.0[0] & !field.holding(u64::MAX), self.0[1]])
    }

    fn is_any_of(self, kinds: &[CallKind]) -> bool {
        kinds.iter().any(|&kind| self.get(CALL) == kind as u64)
    }

    /// The packed bytes per rank.
    #[inline]
    pub fn len(self) -> usize {
        self.0[1] as usize
    }

    /// Whether it is a call with data that has none.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0[1] == 0 && (CallKind::Broadcast as u64..CallKind::Exchange as u64).contains(&self.get(CALL))
    }

    /// What the next call carries of this one, which is empty.
    pub fn as_empty_call(self) -> u64 {
        EMPTY_CALL.holding(self.get(CALL)) | EMPTY_HASH.holding(self.get(ROOT) + 5 * self.get(OP))
    }

    /// Adds what [`Self::as_empty_call`] gave, or 0.
    #[inline(always)]
    pub fn after(self, empty_call: u64) -> Self {
        Self([self.0[0] | empty_call, self.0[1]])
    }

    pub fn is_exchange(self) -> bool {
        self.is_any_of(&[CallKind::Exchange])
    }

    pub fn is_finalize(self) -> bool {
        self.is_any_of(&[CallKind::Finalize])
    }

    /// Whether each rank but the root receives once, and passes on only what it has received.
    pub fn flows_from_root(self) -> bool {
        self.is_any_of(&[CallKind::Broadcast, CallKind::Scatter])
    }

    /// The part in which a difference is sure to spoil the result. Data that is only moved keeps its bytes under any
    /// type, and whether it fits shows when it arrives.
    pub fn essential(self) -> Self {
        let mut essential = self.without(EMPTY);
        if self.flows_from_root() || self.is_any_of(&[CallKind::Gather, CallKind::Exchange]) {
            essential.0[1] = 0;
        }
        let basic = (self.get(BASIC) as u8).checked_sub(1).and_then(Basic::from_code);
        match (self.get(OP) as u8).checked_sub(1).map(Op::from_code) {
            None => essential.without(TYPES),
            Some(None | Some(Op::Min | Op::Max | Op::Average)) => essential,
            // The other operations give the same bits for signed and unsigned integers.
            Some(Some(_)) => match basic.and_then(signed) {
                Some(signed) => Self([essential.without(TYPES).0[0] | BASIC.holding(signed as u64 + 1), self.0[1]]),
                None => essential,
            },
        }
    }

    /// A hash of what must be equal on all ranks, and one of the types, which 0 matches whatever they are.
    pub fn digests(self) -> (u64, u64) {
        let essential = self.essential();
        (hash(essential.without(TYPES).0), essential.get(TYPES))
    }

    pub fn types_differ(self, other: Self) -> bool {
        self.get(TYPES) != other.get(TYPES) && self.get(TYPES) != 0 && other.get(TYPES) != 0
    }

    pub fn difference(self, other: Self) -> Option<&'static str> {
        let differs = |field| self.get(field) != other.get(field);
        let types_differ = self.types_differ(other);
        let same_basic = self.get(BASIC) == other.get(BASIC);
        let parts = [
            (differs(CALL), "calls"),
            (differs(ROOT), "roots"),
            (differs(OP), "ops"),
            (types_differ && !same_basic, "types"),
            (self.0[1] != other.0[1], "counts"),
            (types_differ, "types"),
            (differs(EMPTY), "empty calls before it"),
        ];
        parts.into_iter().find_map(|(differs, what)| differs.then_some(what))
    }

    fn name_in(self, field: Field) -> &'static str {
        CALL_NAMES.get(self.get(field) as usize).copied().unwrap_or("an unknown collective")
    }

    /// The arguments in words, such as "count 5, type i32, op sum".
    pub fn arguments(self) -> String {
        let mut parts = Vec::new();
        let bytes = self.0[1];
        match (self.get(BASIC) as u8).checked_sub(1).map(Basic::from_code) {
            Some(Some(basic)) => parts.push(format!("count {}, type {}", bytes / basic.size() as u64, basic.name())),
            Some(None) => parts.push(format!("{bytes} bytes of the mixed type {:05x}", self.get(MIXTURE_HASH))),
            None if bytes > 0 => parts.push(format!("{bytes} bytes")),
            None => {}
        }
        if let Some(code) = (self.get(OP) as u8).checked_sub(1) {
            parts.push(format!("op {}", Op::from_code(code).map_or("of the user's", |op| op.name())));
        }
        parts.extend(self.get(ROOT).checked_sub(1).map(|root| format!("root {root}")));
        parts.join(", ")
    }

    pub fn called_as(self, name: &str) -> String {
        let call = match self.arguments() {
            arguments if arguments.is_empty() => name.to_owned(),
            arguments => format!("{name} ({arguments})"),
        };
        if self.get(EMPTY) == 0 { call } else { format!("{call} after an empty {}", self.name_in(EMPTY_CALL)) }
    }
}

fn signed(unsigned: Basic) -> Option<Basic> {
    use Basic::*;
    [(U8, I8), (U16, I16), (U32, I32), (U64, I64)].into_iter().find(|pair| pair.0 == unsigned).map(|pair| pair.1)
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.called_as(self.name_in(CALL)))
    }
}
