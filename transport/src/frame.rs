//! Frames, and the two ends between which their payload moves.

use std::io::IoSlice;
use std::mem::MaybeUninit;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

/// The longest payload of one frame.
pub const MAX_PAYLOAD: usize = (1 << 24) - 1;

/// A frame with up to this much payload is written whole or not at all, and reaches its sink in one piece once
/// [`crate::Mesh::peek_whole`] has shown it.
pub const MAX_INLINE: usize = 8 << 10;

/// The 32 bytes before each payload. All supported targets are little-endian, so this is also the wire form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// Payload length in bits 0-23 and kind in bits 24-30. Bit 31 belongs to the shared-memory ring.
    pub(crate) word: u32,
    /// Free for the layer above.
    pub tag: u32,
    /// Free for the layer above.
    pub context: u64,
    /// Free for the layer above.
    pub arguments: [u64; 2],
}

impl Header {
    pub(crate) const SIZE: usize = size_of::<Self>();

    /// A header of `kind` (below 128) for `len` bytes of payload.
    #[inline]
    pub fn new(kind: u8, len: usize, context: u64, tag: u32, arguments: [u64; 2]) -> Self {
        debug_assert!(kind < 128 && len <= MAX_PAYLOAD);
        Self { word: len as u32 | u32::from(kind) << 24, tag, context, arguments }
    }

    /// What the layer above says this frame is.
    #[inline]
    pub fn kind(&self) -> u8 {
        (self.word >> 24) as u8 & 0x7f
    }

    /// How many bytes lie between it and its payload in a TCP stream.
    ///
    /// The kernel starts a send at the start of a page. Without this gap, a buffer from `malloc` would land 16 bytes
    /// further into its page than it came from, and some processors copy 15 times slower over such a distance.
    #[inline]
    pub fn gap(&self) -> usize {
        if self.payload_len() > PAGE { 96 } else { 0 }
    }

    /// How many bytes follow.
    #[inline]
    pub fn payload_len(&self) -> usize {
        self.word as usize & MAX_PAYLOAD
    }
}

/// The pieces of one vectored write.
pub type Runs<'a> = SmallVec<[IoSlice<'a>; 4]>;

/// Where a frame's payload comes from. Offsets count from the start of the payload.
pub trait Source {
    /// Fills `out` with the bytes from `offset` on.
    fn copy_to(&self, offset: usize, out: &mut [u8]);

    /// Appends the memory that holds some of the `len` bytes from `offset` on, or nothing if packing is faster.
    fn runs<'a>(&'a self, offset: usize, len: usize, runs: &mut Runs<'a>);

    /// A name for these bytes if other peers are about to get the same, so that one copy can serve them all.
    fn shared_as(&self) -> Option<(u64, usize)> {
        None
    }

    /// Set if the receiver may copy the payload straight from this process. It must then stay where it is until the
    /// write is done or [recalled](crate::Link::recall).
    fn single_copy(&self) -> Option<SingleCopy> {
        None
    }
}

/// A contiguous payload that the receiver could fetch by itself.
#[derive(Clone, Copy)]
pub struct SingleCopy {
    /// Its first byte.
    pub address: usize,
    /// The sender has other work, so it is better spared its share of the copying.
    pub sender_is_busy: bool,
}

/// Views bytes as room for a system call, which stores only initialised bytes.
pub(crate) fn as_room(bytes: &mut [u8]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: the layout is the same, and no caller stores anything uninitialised.
    unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) }
}

/// The step in which payload passes from the kernel to a sink that has no room of its own. It fits a second-level cache.
const BOUNCE: usize = 128 << 10;
const PAGE: usize = 4096;

/// Memory for that. It starts in the middle of a page, for the reason given at [`Header::gap`].
#[derive(Default)]
pub(crate) struct Bounce(Vec<u8>);

impl Bounce {
    pub fn up_to(&mut self, len: usize) -> &mut [u8] {
        let len = len.min(BOUNCE);
        if self.0.len() < PAGE + len {
            self.0.resize(PAGE + len, 0);
        }
        let start = (PAGE / 2).wrapping_sub(self.0.as_ptr().addr()) % PAGE;
        &mut self.0[start..][..len]
    }
}

/// Where a frame's payload goes. It arrives in order, cut anywhere.
pub trait Sink {
    /// Takes the next bytes.
    fn put(&mut self, bytes: &[u8]);

    /// Memory into which the next bytes, at most `len`, may be read directly. [`Sink::filled`] must follow.
    fn room(&mut self, _len: usize) -> Option<&mut [MaybeUninit<u8>]> {
        None
    }

    /// Like [`Sink::put`], for bytes that will have left the caches before they are read.
    fn put_past_caches(&mut self, bytes: &[u8]) {
        self.put(bytes);
    }

    /// The first `len` bytes of [`Sink::room`] were written.
    fn filled(&mut self, _len: usize) {}
}

impl Source for &[u8] {
    #[inline]
    fn copy_to(&self, offset: usize, out: &mut [u8]) {
        out.copy_from_slice(&self[offset..offset + out.len()]);
    }

    fn runs<'a>(&'a self, offset: usize, len: usize, runs: &mut Runs<'a>) {
        runs.push(IoSlice::new(&self[offset..offset + len]));
    }
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}
