//! The predefined types that a datatype consists of, in order, for converting them to another representation.

use std::ops::{ControlFlow, Range};

use super::Description;
use super::named::Element;
use crate::abi::*;
use crate::errors::{Error, Result};

/// Gives the bytes that a predefined type takes in some representation, which are at least 1.
pub type Sizes<'a> = &'a dyn Fn(DatatypeHandle, Element) -> Result<usize>;

/// The sequence of predefined types that repeats in the packed data of a datatype.
pub struct Entries {
    /// The bytes of the sequence, packed in memory and in the representation.
    packed: usize,
    stored: usize,
    form: Form,
}

enum Form {
    Predefined(Element),
    /// Each member with how often it repeats.
    Struct(Vec<(usize, Entries)>),
}

fn too_large() -> Error {
    Error::new(ERR_COUNT, "in this representation the data is larger than any file".to_owned())
}

impl Entries {
    pub fn of(mut description: &Description, sizes: Sizes) -> Result<Entries> {
        // A type that only repeats another adds nothing to the sequence.
        while let (None, [only]) = (description.predefined(), description.recipe.types.as_slice()) {
            description = only;
        }
        let (packed, recipe) = (description.layout.size().max(1), &description.recipe);
        if let Some((handle, element)) = description.predefined() {
            return Ok(Entries { packed, stored: sizes(handle, element)?, form: Form::Predefined(element) });
        }
        let (mut members, mut stored) = (Vec::new(), 0usize);
        for (block, member) in recipe.types.iter().enumerate() {
            let len = recipe.block_length(block) * member.layout.size();
            if len > 0 {
                let entries = Entries::of(member, sizes)?;
                stored = stored.checked_add(entries.stored_len(len)?).ok_or_else(too_large)?;
                members.push((len / entries.packed, entries));
            }
        }
        Ok(Entries { packed, stored, form: Form::Struct(members) })
    }

    /// What `len` packed bytes of whole elements take in the representation.
    pub fn stored_len(&self, len: usize) -> Result<usize> {
        (len / self.packed).checked_mul(self.stored).filter(|&len| len <= isize::MAX as usize).ok_or_else(too_large)
    }

    /// Visits runs of equal values, as many of those in the `packed` bytes as fit whole in `room` stored bytes. The
    /// range starts at a value and ends with an element. Returns the packed and the stored bytes of the runs.
    pub fn take(&self, packed: Range<usize>, room: usize, visit: impl FnMut(Element, usize)) -> (usize, usize) {
        let mut walk = Walk { visit, packed: 0, room };
        let _ = walk.over(self, packed.start, packed.end / self.packed);
        (walk.packed, room - walk.room)
    }
}

struct Walk<F> {
    visit: F,
    packed: usize,
    room: usize,
}

impl<F: FnMut(Element, usize)> Walk<F> {
    /// Visits `count` repetitions of `entries` without their first `skip` packed bytes.
    fn over(&mut self, entries: &Entries, skip: usize, count: usize) -> ControlFlow<()> {
        let (count, mut skip) = (count - skip / entries.packed, skip % entries.packed);
        match &entries.form {
            Form::Predefined(element) => {
                let fitting = count.min(self.room / entries.stored);
                (self.visit)(*element, fitting);
                (self.packed, self.room) =
                    (self.packed + fitting * entries.packed, self.room - fitting * entries.stored);
                if fitting < count { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            }
            Form::Struct(members) => (0..count).flat_map(|_| members).try_for_each(|(count, member)| {
                let skipped = skip.min(count * member.packed);
                skip -= skipped;
                self.over(member, skipped, *count)
            }),
        }
    }
}
