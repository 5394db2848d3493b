//! Compares the type of a message with that of its receive, by a tag that travels in the message's header.
//!
//! As in MPI, two types match if they are the same list of basic types, whatever their layout. Bytes match anything.
//!
//! | Tag | The message holds |
//! |---|---|
//! | 0 | Bytes, or the data of a face that sets no tag |
//! | A basic type's code | Numbers of that type |
//! | [`MIXED`], a bit for each basic type, and a hash of their list | Structs or tuples |
//! | [`SERIALIZED`], with a basic type's code if it is a plain list of numbers | A serialized value |

use ringmesh_datatypes::{Basic, Datatype, Signature};

use crate::{Buffer, Call, Comm, Error, ErrorKind, Result, Status};

/// Marks the tag of data that mixes basic types.
pub const MIXED: u32 = 1 << 31;
/// Marks the tag of a serialized value.
pub const SERIALIZED: u32 = 1 << 30;

const UNTYPED: u32 = 0;
const HASH: u32 = 0xffff;
/// The set of basic types has room for those that Rust has: the codes from `I8` to `F64`.
const BASIC_SET: u32 = !(MIXED | SERIALIZED | HASH);
const BASIC_SET_SHIFT: u32 = HASH.count_ones() - Basic::I8 as u32;
/// The tag of a receive's buffer is never sent, so it can say that a mismatch is an error.
const STRICT: u32 = 1;
const WARNING_TOPIC: &str = "message types";

#[inline(always)]
fn basic_tag(basic: Basic) -> u32 {
    if matches!(basic, Basic::Byte | Basic::U8) { UNTYPED } else { basic as u32 }
}

fn signature_tag(signature: Signature, of: &Datatype) -> u32 {
    signature
        .basic
        .map_or(MIXED | (of.basic_types() << BASIC_SET_SHIFT & BASIC_SET) | (signature.hash & HASH), basic_tag)
}

/// The tag of one element of `datatype`.
pub fn tag_of_type(datatype: &Datatype) -> u32 {
    signature_tag(datatype.signature(1), datatype)
}

#[inline(always)]
fn tag_of(buffer: &Buffer) -> u32 {
    buffer.basic().map_or_else(|| tag_of_mixed(buffer, buffer.len()), basic_tag)
}

/// The tag that a message must have to fill `len` bytes of a buffer that mixes types.
fn tag_of_mixed(buffer: &Buffer, len: usize) -> u32 {
    let Some(datatype) = buffer.mixed_type() else { return UNTYPED };
    let is_whole = len == buffer.len();
    let signature =
        if is_whole { Some(datatype.signature(len / datatype.size())) } else { datatype.signature_of_bytes(len) };
    signature.map_or(MIXED, |signature| signature_tag(signature, datatype))
}

/// A buffer to send, whose messages tell their type.
#[inline(always)]
pub fn tagged(buffer: Buffer) -> Buffer {
    let tag = tag_of(&buffer);
    buffer.with_type_tag(tag)
}

/// A buffer to receive into. If `strict`, [`check`] fails on a mismatch whatever the settings.
#[inline(always)]
pub fn expecting(buffer: Buffer, strict: bool) -> Buffer {
    buffer.with_type_tag(if strict { STRICT } else { 0 })
}

/// Reports a message of another type than the buffer that has received it: by one warning for the job, or by an error.
#[inline(always)]
pub fn check(comm: &Comm, call: Call, into: &Buffer, status: &Status) -> Result<()> {
    if into.basic().is_some_and(|basic| basic_tag(basic) == status.type_tag) || status.type_tag == UNTYPED {
        return Ok(());
    }
    compare(comm, call, into, *status)
}

fn compare(comm: &Comm, call: Call, into: &Buffer, status: Status) -> Result<()> {
    let expected = into.basic().map_or_else(|| tag_of_mixed(into, status.bytes), basic_tag);
    // A short message need not hold every type of a view's elements, and a truncated one has another hash.
    let compared = match (status.type_tag & expected & MIXED != 0, status.truncated) {
        (true, true) => MIXED,
        (true, false) => MIXED | HASH,
        (false, _) => u32::MAX,
    };
    let is_strict = into.type_tag() == STRICT || comm.engine().settings().strict;
    if expected == UNTYPED
        || status.sent == 0
        || (status.type_tag ^ expected) & compared == 0
        || (!is_strict && comm.engine().has_warned(WARNING_TOPIC))
    {
        return Ok(());
    }
    let error = mismatch(comm, status.source, status.type_tag, tag_of(into)).in_call(call, comm.engine().rank());
    if is_strict {
        return Err(error);
    }
    let advice = "The bytes were delivered unchanged. RINGMESH_CHECKS=strict makes this an error";
    comm.engine().warn(WARNING_TOPIC, &format!("{error}. {advice}"));
    Ok(())
}

/// Says that the rank `source` of `comm` sent one type, where this rank expects another.
#[cold]
pub fn mismatch(comm: &Comm, source: u32, sent: u32, expected: u32) -> Error {
    let (sender, receiver) = (comm.world_ranks().get(source as usize).unwrap_or(&source), comm.engine().rank());
    let (sent, expected) = (describe(sent), describe(expected));
    let order = if sent == expected { " with other fields" } else { "" };
    Error::new(
        ErrorKind::Mismatch,
        format!("rank {sender} sent {sent}, but rank {receiver} receives {expected}{order}"),
    )
}

fn describe(tag: u32) -> String {
    if tag & MIXED != 0 {
        let codes = (0..Basic::COUNT as u8).filter(|code| (tag & BASIC_SET) >> BASIC_SET_SHIFT >> code & 1 != 0);
        let names = Vec::from_iter(codes.filter_map(Basic::from_code).map(Basic::name));
        format!("structs of {}", names.join(" and "))
    } else if tag & SERIALIZED != 0 {
        "a serde value".into()
    } else if tag == UNTYPED {
        "u8".into()
    } else {
        u8::try_from(tag).ok().and_then(Basic::from_code).map_or("an unknown type", Basic::name).into()
    }
}
