//! Accumulates, atomic operations on one value, and reservations.

use std::sync::atomic::Ordering::Relaxed;

use ringmesh_datatypes::Basic;

use super::handle::POLL;
use super::{Completion, Effect, Element, LINE, Target, Window};
use crate::rma::access::{Operation, VERSION};
use crate::{Buffer, Call, Error, ErrorKind, Request, Result};

/// The right to store into a value unless its line is written first. It holds nothing, so it may just be forgotten.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Reservation {
    window: u64,
    rank: u32,
    unused: u32,
    offset: isize,
    len: usize,
    version: u64,
}

impl Reservation {
    /// Whose part the value lies in.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The size of the value.
    pub fn size(&self) -> usize {
        self.len
    }

    /// For a caller in C to keep.
    pub fn to_words(self) -> [u64; 5] {
        bytemuck::cast(self)
    }

    /// Any words are safe: the store checks them.
    pub fn from_words(words: [u64; 5]) -> Self {
        bytemuck::cast(words)
    }
}

impl Window {
    /// Applies `effect` to each element of the target, atomically for each. With `old`, that gets what they were.
    #[inline(always)]
    pub fn accumulate(
        &self,
        call: Call,
        (element, effect): (Element, Effect),
        operand: &Buffer,
        old: Option<&Buffer>,
        target: Target,
        completion: Completion,
    ) -> Result<Request> {
        if self.update_word(element, effect, operand, old, target).is_some() {
            return Ok(Request::COMPLETE);
        }
        let operation =
            if old.is_some() { Operation::Fetch(element, effect) } else { Operation::Accumulate(element, effect) };
        self.access(call, operation, target, (operand, old.unwrap_or(&Buffer::EMPTY)), completion)
    }

    /// The short way, for one element that one instruction can update. Any doubt is left to the long way.
    #[inline(always)]
    fn update_word(
        &self,
        element: Element,
        effect: Effect,
        operand: &Buffer,
        old: Option<&Buffer>,
        Target { rank, region }: Target,
    ) -> Option<()> {
        let size = region.len;
        let simple = region.layout.is_none() && element.is_word() && size == element.basic.size();
        let fitting = (effect == Effect::Read || operand.len() >= size) && old.is_none_or(|old| old.len() >= size);
        let part = self.members.get(rank as usize)?.part.as_ref()?;
        let word = part.word(region.offset, size).filter(|_| simple && fitting && !self.closed.load(Relaxed))?;
        let given = if effect == Effect::Read { 0 } else { operand.view().read_word(size) };
        let before = word.update(element.basic, effect, given)?;
        old.inspect(|old| old.view().write_word(size, before));
        self.count_direct_access(if effect == Effect::Read { POLL } else { 1 });
        Some(())
    }

    /// Fails unless a lone value of type `basic` may lie at the target. Accumulates of many elements need not ask.
    #[inline(always)]
    pub fn ensure_aligned(&self, call: Call, basic: Basic, Target { rank, region }: Target) -> Result<()> {
        let address =
            self.members.get(rank as usize).map_or(0, |member| member.address.wrapping_add_signed(region.offset));
        if address & (basic.align() - 1) == 0 { Ok(()) } else { Err(self.misaligned(call, basic, rank, region.offset)) }
    }

    #[cold]
    fn misaligned(&self, call: Call, basic: Basic, rank: u32, offset: isize) -> Error {
        let (name, alignment) = (basic.name(), basic.align());
        let text = format!(
            "offset {offset} of the window of rank {rank} is misaligned: an atomic {name} needs an address that is a multiple of {alignment}"
        );
        self.error(call, ErrorKind::InvalidArgument, text)
    }

    /// Stores `new` if the target, which is one `basic`, has the bytes of `expected`. Either way `old` gets what they were.
    #[inline]
    pub fn compare_swap(
        &self,
        call: Call,
        basic: Basic,
        [new, expected, old]: [&Buffer; 3],
        target: Target,
        completion: Completion,
    ) -> Result<Request> {
        let (mut both, len) = ([0u8; 2 * LINE], target.size().min(new.len()).min(expected.len()).min(LINE));
        new.view().read(0, &mut both[..len]);
        expected.view().read(0, &mut both[len..2 * len]);
        // SAFETY: an operand as short as this is copied before the call returns.
        let operand = unsafe { Buffer::of(both.as_ptr(), 2 * len, Basic::Byte) };
        self.access(call, Operation::CompareSwap(basic), target, (&operand, old), completion)
    }

    /// Reads `value.len()` bytes of one line, and reserves them.
    pub fn load_linked(&self, call: Call, value: &mut [u8], rank: u32, offset: isize) -> Result<Reservation> {
        let (mut answer, len) = ([0u8; LINE + VERSION], value.len());
        // SAFETY: the call blocks until it has let go of the buffer.
        let result = unsafe { Buffer::of(answer.as_mut_ptr(), answer.len(), Basic::Byte) };
        let target = Target::bytes(rank, offset, len);
        self.access(call, Operation::LoadLinked, target, (&Buffer::EMPTY, &result), Completion::Blocking)?;
        value.copy_from_slice(&answer[..len]);
        let version = bytemuck::pod_read_unaligned(&answer[len..len + VERSION]);
        Ok(Reservation { window: self.comm.id(), rank, unused: 0, offset, len, version })
    }

    /// Stores `value` unless its line has been written since it was reserved, and says whether it did.
    pub fn store_conditional(&self, call: Call, value: &[u8], reservation: Reservation) -> Result<bool> {
        let Reservation { window, rank, offset, len, version, .. } = reservation;
        if window != self.comm.id() || len != value.len() || len > LINE {
            let text = "the reservation was not taken on this window".into();
            return Err(self.error(call, ErrorKind::InvalidArgument, text));
        }
        let (mut offer, mut stored) = ([0u8; LINE + VERSION], 0u8);
        offer[..len].copy_from_slice(value);
        offer[len..len + VERSION].copy_from_slice(&version.to_le_bytes());
        // SAFETY: the call blocks until it has let go of the buffers.
        let (operand, result) = unsafe {
            (Buffer::of(offer.as_ptr(), offer.len(), Basic::Byte), Buffer::of(&raw mut stored, 1, Basic::Byte))
        };
        let target = Target::bytes(rank, offset, len);
        self.access(call, Operation::StoreConditional, target, (&operand, &result), Completion::Blocking)?;
        Ok(stored != 0)
    }
}
