//! User memory seen as a stream of packed bytes.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::ops::Range;
use std::{ptr, slice};

use ringmesh_datatypes::{Basic, Datatype, copy_bytes};
use ringmesh_transport::Runs;

/// From this mean length on, the kernel walks a list of runs faster than we can pack them.
const VECTORED_RUN: usize = 2048;
/// The step of a copy between two scattered layouts.
const BOUNCE: usize = 8 << 10;

/// Memory that an operation reads or writes, with its layout. Making one is the unsafe step.
#[derive(Clone)]
pub struct Buffer {
    /// The start of the packed stream if contiguous, else the address that the type's displacements count from.
    base: *mut u8,
    /// Where the buffer starts in the packed stream.
    start: usize,
    len: usize,
    /// Kept only where the layout or the signature needs it, so plain buffers touch no reference count.
    datatype: Option<Datatype>,
    form: Form,
}

/// The type of all entries if they have one, whether they are scattered, and the type tag. It is one word because a
/// buffer is often moved just after it was made, and a load that spans narrower stores has to wait for them.
#[derive(Clone, Copy)]
struct Form(NonZeroU64);

impl Form {
    const MIXED: u8 = u8::MAX;

    #[inline(always)]
    const fn new(basic: Option<Basic>, scattered: bool) -> Self {
        let code = if let Some(basic) = basic { basic as u8 } else { Self::MIXED };
        Self(NonZeroU64::MIN.saturating_add(code as u64 | (scattered as u64) << 8))
    }

    #[inline(always)]
    fn basic(self) -> Option<Basic> {
        Basic::from_code((self.0.get() - 1) as u8)
    }

    #[inline(always)]
    fn is_scattered(self) -> bool {
        self.0.get() as u32 > 1 << 8
    }
}

// SAFETY: the constructors' contract holds for every thread.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// No memory at all.
    pub const EMPTY: Self =
        Self { base: ptr::dangling_mut(), start: 0, len: 0, datatype: None, form: Form::new(Some(Basic::Byte), false) };

    /// `count` elements of a basic type.
    ///
    /// # Safety
    /// As for [`Buffer::typed`].
    #[inline]
    pub unsafe fn of(base: *const u8, count: usize, basic: Basic) -> Self {
        let base = if count == 0 { ptr::dangling_mut() } else { base.cast_mut() };
        Self { base, start: 0, len: count * basic.size(), datatype: None, form: Form::new(Some(basic), false) }
    }

    /// `count` elements of any type.
    ///
    /// # Safety
    /// Until every operation that is given this buffer has ended, the bytes of the type map must be readable and not be
    /// written by others. If an operation stores into it, they must also be writable, not be read by others, and
    /// allow any value.
    pub unsafe fn typed(base: *const u8, count: usize, datatype: &Datatype) -> Self {
        let (len, basic) = (count * datatype.size(), datatype.signature(1).basic);
        if len == 0 {
            return Self::EMPTY;
        }
        let offset = datatype.contiguous_offset(count);
        Self {
            base: base.cast_mut().wrapping_offset(offset.unwrap_or(0)),
            start: 0,
            len,
            datatype: (offset.is_none() || basic.is_none()).then(|| datatype.clone()),
            form: Form::new(basic, offset.is_none()),
        }
    }

    /// Names the type of its elements in the face's language. A receive finds the name in its
    /// [`Status`](crate::Status).
    #[inline(always)]
    pub fn with_type_tag(mut self, tag: u32) -> Self {
        self.form.0 |= u64::from(tag) << 32;
        self
    }

    /// What [`Buffer::with_type_tag`] was given, or 0.
    #[inline(always)]
    pub fn type_tag(&self) -> u32 {
        (self.form.0.get() >> 32) as u32
    }

    /// The length in packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first byte, if all follow it with no gap.
    #[inline]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.view().contiguous()
    }

    /// Copies as many packed bytes as both have.
    pub fn copy_from(&self, from: &Buffer) {
        self.view().copy_from(from.view());
    }

    /// `len` packed bytes from `start` on.
    #[inline]
    pub fn slice(&self, start: usize, len: usize) -> Self {
        let View { base, start, len, .. } = self.view().slice(start, len);
        Self { base, start, len, datatype: self.datatype.clone(), ..*self }
    }

    /// Whether both are known to be the same bytes in the same order.
    #[inline]
    pub(crate) fn is(&self, other: &Buffer) -> bool {
        self.len == other.len && self.contiguous().is_some_and(|base| other.contiguous() == Some(base))
    }

    /// The addresses between which its bytes lie.
    #[inline]
    pub(super) fn span(&self) -> Range<usize> {
        let whole = |layout: &Datatype| layout.byte_range((self.start + self.len).div_ceil(layout.size()));
        let range = self.view().layout.and_then(whole).unwrap_or(self.start as isize..(self.start + self.len) as isize);
        self.base.addr().wrapping_add_signed(range.start)..self.base.addr().wrapping_add_signed(range.end)
    }

    /// Tells its layout from those of other buffers that exist now.
    pub(super) fn layout_id(&self) -> Option<(usize, usize, isize, usize)> {
        self.view().layout.map(|layout| (layout.address(), layout.size(), layout.extent(), self.start))
    }

    /// Visits the addresses of its bytes, none of them empty.
    pub(super) fn for_each_run(&self, mut visit: impl FnMut(Range<usize>)) {
        match self.view().layout {
            _ if self.len == 0 => {}
            None => visit(self.span()),
            Some(layout) => layout.for_each_run(self.start, self.len, |offset, len| {
                let start = self.base.addr().wrapping_add_signed(offset);
                visit(start..start + len);
                true
            }),
        }
    }

    /// The length in words, for an error.
    pub(crate) fn describe(&self) -> String {
        match self.form.basic() {
            Some(Basic::Byte) | None => format!("{} bytes", self.len),
            Some(basic) => format!("{} elements of {}", self.len / basic.size(), basic.name()),
        }
    }

    /// The type of all entries, if they have one.
    #[inline(always)]
    pub(crate) fn basic(&self) -> Option<Basic> {
        self.form.basic()
    }

    /// The type of its elements, if they mix basic types.
    pub(crate) fn mixed_type(&self) -> Option<&Datatype> {
        self.datatype.as_ref().filter(|_| self.form.basic().is_none())
    }

    /// The hash of the types in the first `len` bytes, if they are mixed.
    #[inline(never)]
    pub(crate) fn type_hash(&self, len: usize) -> u32 {
        self.mixed_type().map_or(0, |datatype| datatype.signature(super::divide(len, datatype.size())).hash)
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        let layout = if self.form.is_scattered() { self.datatype.as_ref() } else { None };
        View { base: self.base, start: self.start, len: self.len, layout }
    }
}

/// A borrowed part of a buffer. Every access is checked against its length.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    base: *mut u8,
    start: usize,
    len: usize,
    layout: Option<&'a Datatype>,
}

impl<'a> View<'a> {
    /// Bytes that will only be read.
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        Self { base: bytes.as_ptr().cast_mut(), start: 0, len: bytes.len(), layout: None }
    }

    /// Bytes that may be written.
    #[inline]
    pub fn of_mut(bytes: &'a mut [u8]) -> Self {
        Self { base: bytes.as_mut_ptr(), start: 0, len: bytes.len(), layout: None }
    }

    /// `len` bytes from `start` on, of those at `base` or of the packed stream of a layout there.
    ///
    /// # Safety
    /// As for [`Buffer::typed`], while the view is used.
    #[inline]
    pub unsafe fn new(base: *mut u8, start: usize, len: usize, layout: Option<&'a Datatype>) -> Self {
        Self { base, start, len, layout }
    }

    /// The first `size` bytes, at most 8, as a little-endian number. The usual sizes cost one load.
    #[inline(always)]
    pub fn read_word(self, size: usize) -> u64 {
        let mut bytes = [0; 8];
        match size {
            8 => self.read(0, &mut bytes),
            4 => self.read(0, &mut bytes[..4]),
            _ => self.read(0, &mut bytes[..size]),
        }
        u64::from_le_bytes(bytes)
    }

    /// The reverse of [`Self::read_word`].
    #[inline(always)]
    pub fn write_word(self, size: usize, value: u64) {
        match size {
            8 => self.write(0, &value.to_le_bytes()),
            4 => self.write(0, &value.to_le_bytes()[..4]),
            _ => self.write(0, &value.to_le_bytes()[..size]),
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn slice(self, start: usize, len: usize) -> Self {
        assert!(start <= self.len && len <= self.len - start);
        Self { start: self.start + start, len, ..self }
    }

    /// The first byte of a view without a layout.
    #[inline(always)]
    fn first(self) -> *mut u8 {
        self.base.wrapping_add(self.start)
    }

    /// The first byte, if all follow it.
    #[inline]
    pub fn contiguous(self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.first())
    }

    #[inline(always)]
    pub fn read(self, offset: usize, out: &mut [u8]) {
        let part = self.slice(offset, out.len());
        // SAFETY: the part lies in the buffer, which its maker promised to be readable.
        unsafe {
            match part.layout {
                None => copy(part.first(), out.as_mut_ptr(), part.len),
                Some(layout) => layout.pack(part.base, part.start, out.as_mut_ptr(), part.len),
            }
        }
    }

    #[inline(always)]
    pub fn write(self, offset: usize, bytes: &[u8]) {
        let part = self.slice(offset, bytes.len());
        // SAFETY: the part lies in the buffer, which its maker promised to be writable.
        unsafe {
            match part.layout {
                None => copy(bytes.as_ptr(), part.first(), part.len),
                Some(layout) => layout.unpack(part.base, part.start, bytes.as_ptr(), part.len),
            }
        }
    }

    /// Like [`View::write`], for bytes that will have left the caches before they are read.
    pub fn write_past_caches(self, offset: usize, bytes: &[u8]) {
        match self.slice(offset, bytes.len()).contiguous() {
            // SAFETY: as in `write`; what arrives from a link never lies in a user's buffer.
            Some(to) => unsafe { super::streaming::stream(bytes.as_ptr(), to, bytes.len()) },
            None => self.write(offset, bytes),
        }
    }

    /// The memory itself, for the kernel to read into.
    pub fn room(self) -> Option<&'a mut [MaybeUninit<u8>]> {
        // SAFETY: the buffer's maker promised that nobody else touches it.
        self.contiguous().map(|base| unsafe { slice::from_raw_parts_mut(base.cast(), self.len) })
    }

    /// Appends the memory that holds the first bytes, or nothing if its runs are so short that packing is faster.
    pub fn runs(self, runs: &mut Runs<'a>) {
        let mut push = |offset: isize, len: usize| {
            // SAFETY: this is a run of the buffer, which its maker promised to be readable.
            runs.push(IoSlice::new(unsafe { slice::from_raw_parts(self.base.wrapping_offset(offset), len) }));
            runs.len() < 256
        };
        match self.layout {
            None => _ = push(self.start as isize, self.len),
            Some(layout) if layout.mean_run() >= VECTORED_RUN => layout.for_each_run(self.start, self.len, push),
            Some(_) => {}
        }
    }

    /// Copies as many bytes as both have. If the two overlap, `self` must not start later.
    #[inline(always)]
    pub fn copy_from(self, from: View) {
        let len = self.len.min(from.len);
        // SAFETY: both are valid for `len` bytes by their makers' promise.
        unsafe {
            match (self.layout, from.layout) {
                (None, None) => copy(from.first(), self.first(), len),
                (None, Some(layout)) => layout.pack(from.base, from.start, self.first(), len),
                (Some(layout), None) => layout.unpack(self.base, self.start, from.first(), len),
                (Some(_), Some(_)) => self.copy_by_steps(from, len),
            }
        }
    }

    #[inline(never)]
    fn copy_by_steps(self, from: View, len: usize) {
        let mut bounce = [0; BOUNCE];
        for offset in (0..len).step_by(BOUNCE) {
            let bounce = &mut bounce[..BOUNCE.min(len - offset)];
            from.read(offset, bounce);
            self.write(offset, bounce);
        }
    }
}

/// `memmove`, without the call for the few bytes of a short message.
///
/// # Safety
/// As for [`ptr::copy`].
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// Moves the first and the last `T`, which cover it all.
    unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both lie within the `len` bytes.
        unsafe {
            let words = [from, from.add(last)].map(|word| word.cast::<MaybeUninit<T>>().read_unaligned());
            let [first_word, last_word] = words;
            to.cast::<MaybeUninit<T>>().write_unaligned(first_word);
            to.add(last).cast::<MaybeUninit<T>>().write_unaligned(last_word);
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            8..=16 => ends::<u64>(from, to, len),
            4..8 => ends::<u32>(from, to, len),
            0 => {}
            _ => copy_bytes(from, to, len),
        }
    }
}
