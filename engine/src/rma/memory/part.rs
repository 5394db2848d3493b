//! Applies one operation to a part that this process has mapped.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::{ptr, slice};

use ringmesh_transport::Segment;
use smallvec::SmallVec;

use super::latch::Latch;
use super::lock_word::LockWord;
use super::word::{Row, Word};
use super::{Busy, racy, retry};
use crate::data::{View, combine};
use crate::rma::access::{Operation, Region, VERSION};
use crate::rma::{Effect, Element, LINE};

/// What makes operations on a part atomic. All that reach the part use the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Atomicity {
    /// For memory that processes share: atomic instructions for integers, and the part's latch for other elements.
    /// Puts and gets are plain copies, so one that meets a write may see or leave any mix of the bytes.
    Instructions,
    /// For memory that only its owner touches: the part's latch around everything, and vector loops inside.
    Latch,
    /// For reservations: each line's latch around everything.
    Lines,
}

/// The words that guard a part. The latches of its lines follow. All zero is the initial state.
#[repr(C, align(128))]
struct Control {
    lock: LockWord,
    latch: Latch,
    /// Not 0 while other processes may write straight into the owner's memory.
    is_exposed: AtomicU32,
}

/// One rank's memory. A window of attached memory has a part that starts at address 0.
#[derive(Clone)]
pub struct Part {
    address: usize,
    len: usize,
    atomicity: Atomicity,
    segment: Arc<Segment>,
    /// Where in the segment the control words lie.
    control: usize,
}

impl Part {
    /// How many bytes the control words of such a part take; a multiple of their alignment.
    pub fn control_size(len: usize, reservations: bool) -> usize {
        let lines = if reservations { len.div_ceil(LINE) } else { 0 };
        (size_of::<Control>() + lines * size_of::<Latch>()).next_multiple_of(align_of::<Control>())
    }

    /// # Safety
    /// The bytes that operations will be given stay valid while this value or a clone is used. Those of the segment
    /// from `control` on, which is a sum of control sizes, serve no other purpose.
    pub unsafe fn new(address: usize, len: usize, atomicity: Atomicity, segment: Arc<Segment>, control: usize) -> Self {
        assert!(control + Self::control_size(len, atomicity == Atomicity::Lines) <= segment.size());
        Self { address, len, atomicity, segment, control }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn has_reservations(&self) -> bool {
        self.atomicity == Atomicity::Lines
    }

    fn control(&self) -> &Control {
        // SAFETY: the promise made to `new`; the words are atomics, for which any bytes are valid.
        unsafe { &*self.segment.as_ptr().add(self.control).cast() }
    }

    pub fn lock(&self) -> &LockWord {
        &self.control().lock
    }

    pub fn is_exposed(&self) -> bool {
        self.control().is_exposed.load(SeqCst) != 0
    }

    /// For the owner: begins or ends the time in which other processes may write straight into its memory.
    pub fn expose(&self, exposed: bool) {
        self.control().is_exposed.store(exposed.into(), SeqCst);
    }

    /// Only under [`Atomicity::Lines`].
    fn line_latches(&self) -> &[Latch] {
        // SAFETY: as for `control`; `new` has checked that the segment has room for them.
        unsafe {
            let first = self.segment.as_ptr().add(self.control + size_of::<Control>());
            slice::from_raw_parts(first.cast(), self.len.div_ceil(LINE))
        }
    }

    /// The word there, if it lies in the part and one instruction is all that an operation on it takes.
    #[inline(always)]
    pub fn word(&self, offset: isize, size: usize) -> Option<Word<'_>> {
        let address = self.address.wrapping_add_signed(offset);
        // SAFETY: it fits, and is memory of the part.
        (self.shares(offset, size) && Word::fits(address, size)).then(|| unsafe { Word::at(address, size) })
    }

    /// The bytes there, if they lie in the part and a put or a get of them is a plain copy.
    #[inline(always)]
    pub fn row(&self, offset: isize, len: usize) -> Option<View<'_>> {
        let first = ptr::with_exposed_provenance_mut(self.address.wrapping_add_signed(offset));
        // SAFETY: they are memory of the part.
        self.shares(offset, len).then(|| unsafe { View::new(first, 0, len, None) })
    }

    /// Whether these bytes are memory of the part, and it is under [`Atomicity::Instructions`].
    #[inline(always)]
    fn shares(&self, offset: isize, len: usize) -> bool {
        self.atomicity == Atomicity::Instructions
            && self.len.checked_sub(len).is_some_and(|last| offset as usize <= last)
    }

    /// Whether this operation takes no latch, and so may be of any length.
    pub fn is_plain_copy(&self, operation: Operation) -> bool {
        self.atomicity == Atomicity::Instructions && matches!(operation, Operation::Put | Operation::Get)
    }

    /// Does all of an operation, or nothing. The operand and the result have the operation's lengths.
    ///
    /// # Safety
    /// The region has a reach, its bytes are memory of the part, and the operation has no check to it.
    pub unsafe fn apply(
        &self,
        operation: Operation,
        region: Region,
        operand: View,
        result: View,
        yields: u32,
    ) -> Result<(), Busy> {
        let base = ptr::with_exposed_provenance_mut(self.address.wrapping_add_signed(region.offset));
        // SAFETY: the caller's promise.
        let memory = unsafe { View::new(base, region.start, region.len, region.layout.map(|layout| layout.0)) };
        let plainly = |version| apply_plainly(operation, memory, operand, result, version);
        match (self.atomicity, operation) {
            (Atomicity::Lines, _) => return self.with_lines(region, yields, plainly),
            // SAFETY: the caller's promise.
            _ if self.is_plain_copy(operation) => unsafe { self.copy(operation, region, operand, result) },
            (_, Operation::CompareSwap(basic))
                if Element::from(basic).is_word() && self.word(region.offset, region.len).is_some() =>
            {
                let [new, expected] =
                    [0, region.len].map(|start| operand.slice(start, region.len).read_word(region.len));
                let old = self.word(region.offset, region.len).map_or(0, |word| word.compare_swap(expected, new));
                result.write_word(region.len, old);
            }
            (Atomicity::Instructions, Operation::Accumulate(element, effect) | Operation::Fetch(element, effect))
                if element.is_word() =>
            {
                let (mut whole, mut aligned) = (true, true);
                region.for_each_run(|offset, len| {
                    whole &= len & (element.size() - 1) == 0;
                    aligned &= Word::fits(self.address + offset, element.size());
                });
                // SAFETY: the caller's promise; it is only called if the runs are whole elements.
                let by_rows = || unsafe { self.apply_by_rows(operation, (element, effect), region, operand, result) };
                match (whole, aligned) {
                    (true, true) => by_rows(),
                    (true, false) => self.with_latch(yields, by_rows)?,
                    (false, _) => self.with_latch(yields, || _ = plainly(0))?,
                }
            }
            _ => self.with_latch(yields, || _ = plainly(0))?,
        }
        Ok(())
    }

    /// Does a put or a get that takes no latch.
    ///
    /// # Safety
    /// As for [`Self::apply`].
    unsafe fn copy(&self, operation: Operation, region: Region, operand: View, result: View) {
        let local = if operation == Operation::Put { operand } else { result };
        let rows = |region: Region, local: View| {
            let mut done = 0;
            region.for_each_run(|offset, len| {
                // SAFETY: the caller's promise.
                let row = unsafe { View::new(ptr::with_exposed_provenance_mut(self.address + offset), 0, len, None) };
                if operation == Operation::Put {
                    racy::put(row, local.slice(done, len))
                } else {
                    racy::get(row, local.slice(done, len))
                }
                done += len;
            });
        };
        if local.contiguous().is_some() || region.layout.is_none() {
            return rows(region, local);
        }
        // Finding a place in a scattered buffer for each row would be slow.
        racy::in_steps(region.len, |offset, bounce| {
            let step = region.slice(offset, bounce.len());
            if operation == Operation::Put {
                local.read(offset, bounce);
            }
            rows(step, View::of_mut(bounce));
            if operation == Operation::Get {
                local.write(offset, bounce);
            }
        });
    }

    fn with_latch(&self, yields: u32, work: impl FnOnce()) -> Result<(), Busy> {
        let latch = &self.control().latch;
        retry(yields, || latch.try_take())?;
        work();
        latch.release(false);
        Ok(())
    }

    /// Runs `work` with every line of the region latched. It gets the last line's version, and says whether it wrote.
    fn with_lines(&self, region: Region, yields: u32, work: impl FnOnce(u64) -> bool) -> Result<(), Busy> {
        let mut spans = SmallVec::<[Range<usize>; 4]>::new();
        region.for_each_run(|offset, len| {
            let lines = offset / LINE..(offset + len).div_ceil(LINE);
            match spans.last_mut() {
                Some(last) if (last.start..=last.end).contains(&lines.start) => last.end = last.end.max(lines.end),
                _ => spans.push(lines),
            }
        });
        // All take their lines in rising order, so none waits in a circle.
        spans.sort_unstable_by_key(|span| span.start);
        spans.iter_mut().fold(0, |end, span| {
            *span = span.start.max(end)..span.end.max(end);
            span.end
        });
        let latches = || spans.iter().flat_map(|span| &self.line_latches()[span.clone()]);
        let mut taken = 0;
        let version = latches().try_fold(0, |_, latch| retry(yields, || latch.try_take()).inspect(|_| taken += 1));
        let written = version.map(work);
        latches().take(taken).for_each(|latch| latch.release(matches!(written, Ok(true))));
        written.map(drop)
    }

    /// Accumulates with instructions, but for misaligned runs, which the caller has latched.
    ///
    /// # Safety
    /// As for [`Self::apply`], and each run is a whole number of elements of the size of a word.
    unsafe fn apply_by_rows(
        &self,
        operation: Operation,
        rule: (Element, Effect),
        region: Region,
        operand: View,
        result: View,
    ) {
        let (size, effect, kernel) = (rule.0.size(), rule.1, rule.1.kernel(rule.0));
        let (mut given, mut old) = ([0; Row::LONGEST], [0; Row::LONGEST]);
        let mut done = 0;
        region.for_each_run(|offset, run| {
            for first in (0..run).step_by(Row::LONGEST) {
                let (address, len) = (self.address + offset + first, Row::LONGEST.min(run - first));
                let (operand_len, result_len) = operation.lengths(len);
                let (given, old) = (&mut given[..operand_len], &mut old[..len]);
                operand.read(done.min(operand.len()), given);
                if Word::fits(address, size) {
                    // SAFETY: the caller's promise.
                    let row = unsafe { Row::at(address, len, size) };
                    match (&kernel, effect) {
                        (Some(kernel), _) => row.combine(kernel, given, old),
                        (None, Effect::Replace) if result_len == 0 => row.store(given),
                        (None, Effect::Replace) => row.swap(given, old),
                        (None, _) => row.load(old),
                    }
                } else {
                    // SAFETY: the caller's promise.
                    let memory = unsafe { View::new(ptr::with_exposed_provenance_mut(address), 0, len, None) };
                    apply_plainly(operation, memory, View::of(given), View::of_mut(old), 0);
                }
                result.write(done.min(result.len()), &old[..result_len]);
                done += len;
            }
        });
    }
}

/// Does an operation on memory that is latched or needs no latch, and says whether it wrote.
fn apply_plainly(operation: Operation, memory: View, operand: View, result: View, version: u64) -> bool {
    let len = memory.len();
    if !matches!(operation, Operation::Put | Operation::Accumulate(..) | Operation::StoreConditional) {
        result.copy_from(memory);
    }
    let stores = match operation {
        Operation::Get => false,
        Operation::Put => true,
        Operation::Accumulate(element, effect) | Operation::Fetch(element, effect) => match effect.kernel(element) {
            Some(kernel) => {
                combine(kernel, [memory, memory, operand], len / element.size(), [false; 3]);
                return true;
            }
            None => effect == Effect::Replace,
        },
        Operation::CompareSwap(_) => {
            let (mut present, mut expected) = ([0; LINE], [0; LINE]);
            memory.read(0, &mut present[..len]);
            operand.read(len, &mut expected[..len]);
            present == expected
        }
        Operation::LoadLinked => {
            result.write(len, &version.to_le_bytes());
            false
        }
        Operation::StoreConditional => {
            let mut reserved = [0; VERSION];
            operand.read(len, &mut reserved);
            let holds = reserved == version.to_le_bytes();
            result.write(0, &[holds.into()]);
            holds
        }
    };
    if stores {
        memory.copy_from(operand);
    }
    stores
}
