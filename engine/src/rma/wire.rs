//! The frames of windows. A header's context is the window's id, and its tag holds a code and the operation's details.

use ringmesh_collectives::Op;
use ringmesh_datatypes::Basic;
use ringmesh_transport::Header;

use crate::message::{LONGEST_FOREIGN, kind};
use crate::rma::access::{Operation, STEP};
use crate::rma::{Effect, Element, LockMode};

/// The kind of all frames of windows.
pub(crate) const WINDOW_FRAME: u8 = kind::FIRST_FOREIGN;
const _: () = assert!(STEP <= LONGEST_FOREIGN);
/// The longest description of a datatype that a target collects.
pub const LONGEST_LAYOUT: usize = 256 << 20;

/// A step's length and its start share a word; no process has an address space that needs more than the rest.
const LEN_BITS: u32 = STEP.ilog2() + 1;
const NONE: u8 = 0xff;
/// In place of the type of an index.
const QUADRUPLE: u8 = NONE - 1;

mod code {
    pub const PUT: u8 = 0;
    pub const GET: u8 = 1;
    pub const ACCUMULATE: u8 = 2;
    pub const FETCH: u8 = 3;
    pub const COMPARE_SWAP: u8 = 4;
    pub const LOAD_LINKED: u8 = 5;
    pub const STORE_CONDITIONAL: u8 = 6;
    pub const LAYOUT: u8 = 7;
    pub const FLUSH: u8 = 8;
    pub const LOCK: u8 = 9;
    pub const UNLOCK: u8 = 10;
    pub const RELEASED: u8 = 11;
    pub const ANSWER: u8 = 12;
    pub const GRANT: u8 = 13;
    /// The meaning of this bit depends on the code.
    pub const FLAG: u8 = 0x40;
    pub const CONFIRM: u8 = 0x80;
}

/// What an origin wants of a target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    /// One step, whose operand is the payload. With a `start`, it lies that far into the origin's latest layout.
    Access {
        operation: Operation,
        offset: isize,
        start: Option<usize>,
        len: usize,
    },
    /// The payload is a piece of an encoded datatype. The last piece says how many elements of it make the layout.
    Layout {
        count: Option<usize>,
    },
    /// Nothing but the confirmation.
    Flush,
    Lock {
        mode: LockMode,
        token: u64,
    },
    Unlock(LockMode),
    /// The sender has freed the lock in shared memory, and saw that others are queued.
    Released,
}

/// Why a target did nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Outside {
        offset: isize,
        len: usize,
    },
    /// The target has freed the window.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame {
    Command {
        command: Command,
        confirm: bool,
    },
    /// The payload is the result, if there is one. The refusal is the first since the last answer.
    Answer(Option<Refusal>),
    Grant {
        token: u64,
    },
}

impl Frame {
    #[inline]
    pub fn encode(self, window: u64, payload_len: usize) -> Header {
        let flag = |set: bool| if set { code::FLAG } else { 0 };
        let exclusive = |mode| flag(mode == LockMode::Exclusive);
        let mut details = [0; 3];
        let (code, arguments) = match self {
            Self::Answer(None) => (code::ANSWER, [0; 2]),
            Self::Answer(Some(Refusal::Closed)) => (code::ANSWER | code::FLAG, [0; 2]),
            Self::Answer(Some(Refusal::Outside { offset, len })) => (code::ANSWER, [offset as u64, len.max(1) as u64]),
            Self::Grant { token } => (code::GRANT, [token, 0]),
            Self::Command { command, confirm } => {
                let (code, arguments) = match command {
                    Command::Access { operation, offset, start, len } => {
                        let code = encode_operation(operation, &mut details) | flag(start.is_some());
                        (code, [offset as u64, (start.unwrap_or(0) << LEN_BITS | len) as u64])
                    }
                    Command::Layout { count } => (code::LAYOUT | flag(count.is_some()), [count.unwrap_or(0) as u64, 0]),
                    Command::Flush => (code::FLUSH, [0; 2]),
                    Command::Lock { mode, token } => (code::LOCK | exclusive(mode), [token, 0]),
                    Command::Unlock(mode) => (code::UNLOCK | exclusive(mode), [0; 2]),
                    Command::Released => (code::RELEASED, [0; 2]),
                };
                (code | if confirm { code::CONFIRM } else { 0 }, arguments)
            }
        };
        let tag = u32::from_le_bytes([code, details[0], details[1], details[2]]);
        Header::new(WINDOW_FRAME, payload_len, window, tag, arguments)
    }

    /// `None` if the header means nothing.
    #[inline]
    pub fn decode(header: &Header) -> Option<Self> {
        let ([code, details @ ..], [first, second]) = (header.tag.to_le_bytes(), header.arguments);
        let flag = code & code::FLAG != 0;
        let mode = if flag { LockMode::Exclusive } else { LockMode::Shared };
        let command = match code & !(code::FLAG | code::CONFIRM) {
            code::ANSWER if flag => return Some(Self::Answer(Some(Refusal::Closed))),
            code::ANSWER => {
                let outside = Refusal::Outside { offset: first as isize, len: second as usize };
                return Some(Self::Answer((second != 0).then_some(outside)));
            }
            code::GRANT => return Some(Self::Grant { token: first }),
            code::LAYOUT => Command::Layout { count: flag.then_some(first as usize) },
            code::FLUSH => Command::Flush,
            code::LOCK => Command::Lock { mode, token: first },
            code::UNLOCK => Command::Unlock(mode),
            code::RELEASED => Command::Released,
            operation => Command::Access {
                operation: decode_operation(operation, details)?,
                offset: first as isize,
                start: flag.then_some((second >> LEN_BITS) as usize),
                len: Some(second as usize & ((1 << LEN_BITS) - 1)).filter(|len| (1..=STEP).contains(len))?,
            },
        };
        Some(Self::Command { command, confirm: code & code::CONFIRM != 0 })
    }
}

fn encode_operation(operation: Operation, details: &mut [u8; 3]) -> u8 {
    if let Operation::Accumulate(element, effect) | Operation::Fetch(element, effect) = operation {
        let effect = match effect {
            Effect::Read => 0,
            Effect::Replace => 1,
            Effect::Combine(op) => 2 + op as u8,
        };
        let no_index = if element.is_quadruple { QUADRUPLE } else { NONE };
        *details = [effect, element.basic as u8, element.index.map_or(no_index, |index| index as u8)];
    }
    match operation {
        Operation::Put => code::PUT,
        Operation::Get => code::GET,
        Operation::Accumulate(..) => code::ACCUMULATE,
        Operation::Fetch(..) => code::FETCH,
        Operation::CompareSwap(basic) => {
            details[1] = basic as u8;
            code::COMPARE_SWAP
        }
        Operation::LoadLinked => code::LOAD_LINKED,
        Operation::StoreConditional => code::STORE_CONDITIONAL,
    }
}

fn decode_operation(code: u8, [effect, basic, index]: [u8; 3]) -> Option<Operation> {
    let accumulate = |operation: fn(Element, Effect) -> Operation| {
        let is_quadruple = index == QUADRUPLE;
        let index = if index == NONE || is_quadruple { None } else { Some(Basic::from_code(index)?) };
        let effect = match effect {
            0 => Effect::Read,
            1 => Effect::Replace,
            op => Effect::Combine(Op::from_code(op - 2)?),
        };
        Some(operation(Element { basic: Basic::from_code(basic)?, index, is_quadruple }, effect))
    };
    match code {
        code::PUT => Some(Operation::Put),
        code::GET => Some(Operation::Get),
        code::ACCUMULATE => accumulate(Operation::Accumulate),
        code::FETCH => accumulate(Operation::Fetch),
        code::COMPARE_SWAP => Basic::from_code(basic).map(Operation::CompareSwap),
        code::LOAD_LINKED => Some(Operation::LoadLinked),
        code::STORE_CONDITIONAL => Some(Operation::StoreConditional),
        _ => None,
    }
}
