//! A sender's chunks of payload, which all its local peers can read. Only the sender tracks which are in use.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use ringmesh_bootstrap::maps::FxHashMap;

use super::{PoolView, Segment};

/// Large enough to hide the cost of a cell, small enough for a first-level cache.
pub const CHUNK: usize = 32 << 10;
/// The first page holds the owner's sleep flag, what it has announced of its core, and its doorbell.
pub(super) const FIRST_CHUNK: usize = 4096;
/// With this many chunks in use, each link is held to its minimum. It bounds the memory that a rank touches.
const PLENTY: usize = 128;
/// What a link at its minimum can tie up, with partly filled chunks.
const CHUNKS_PER_LINK: usize = 6;
/// A small job may be joined by others on its host.
const FEWEST_LINKS: usize = 16;

/// Names the content of a chunk that several peers are to read.
pub type Content = (u64, usize);

#[derive(Default)]
struct Chunk {
    users: u32,
    content: Option<Content>,
}

pub struct Pool {
    view: PoolView,
    file: Option<OwnedFd>,
    links: usize,
    /// Only those that have ever been used.
    chunks: Vec<Chunk>,
    /// The last one freed is the first one taken: it is the likeliest to be in a cache.
    free: Vec<u32>,
    by_content: FxHashMap<Content, u32>,
}

impl Pool {
    /// A pool for `links` links. Where no shareable memory can be had, it serves only the link to oneself.
    pub fn new(links: usize, share: bool) -> io::Result<Self> {
        let size = FIRST_CHUNK + (PLENTY + CHUNKS_PER_LINK * links.max(FEWEST_LINKS)) * CHUNK;
        let (segment, file) = match share.then(|| Segment::create(size)) {
            Some(Ok((segment, file))) => (segment, Some(file)),
            refused => {
                if let Some(Err(error)) = refused {
                    tracing::debug!("cannot make a shared segment, so all links will be TCP: {error}");
                }
                (Segment::private(size)?, None)
            }
        };
        let view = PoolView::whole(segment);
        Ok(Self { view, file, links, chunks: Vec::new(), free: Vec::new(), by_content: FxHashMap::default() })
    }

    pub fn links(&self) -> usize {
        self.links
    }

    #[inline]
    pub fn view(&self) -> &PoolView {
        &self.view
    }

    pub fn file(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }

    pub fn is_scarce(&self) -> bool {
        self.chunks.len() - self.free.len() >= PLENTY
    }

    /// Whether the next chunk taken would be one that was never touched.
    #[inline]
    pub fn would_grow(&self) -> bool {
        self.free.is_empty()
    }

    /// A chunk with one user.
    pub fn take(&mut self, content: Option<Content>) -> Option<u32> {
        let chunk = match self.free.pop() {
            Some(chunk) => chunk,
            None if Self::offset(self.chunks.len() as u32) + CHUNK > self.view.head.size() => return None,
            None => {
                self.chunks.push(Chunk::default());
                self.chunks.len() as u32 - 1
            }
        };
        let before = std::mem::replace(&mut self.chunks[chunk as usize], Chunk { users: 1, content });
        if let Some(content) = before.content {
            self.by_content.remove(&content);
        }
        if let Some(content) = content {
            self.by_content.insert(content, chunk);
        }
        Some(chunk)
    }

    /// The chunk that still holds `content`, with one more user.
    pub fn find(&mut self, content: Content) -> Option<u32> {
        let chunk = *self.by_content.get(&content)?;
        if self.chunks[chunk as usize].users == 0 {
            self.free.retain(|&free| free != chunk);
        }
        self.retain(chunk);
        Some(chunk)
    }

    #[inline]
    pub fn retain(&mut self, chunk: u32) {
        self.chunks[chunk as usize].users += 1;
    }

    #[inline]
    pub fn release(&mut self, chunk: u32) {
        let users = &mut self.chunks[chunk as usize].users;
        *users -= 1;
        if *users == 0 {
            self.free.push(chunk);
        }
    }

    /// Where a chunk starts in the segment.
    #[inline]
    pub fn offset(chunk: u32) -> usize {
        FIRST_CHUNK + chunk as usize * CHUNK
    }

    /// Part of a chunk that no cell points at yet.
    #[inline]
    pub fn room(&mut self, offset: usize, len: usize) -> &mut [u8] {
        assert!(offset >= FIRST_CHUNK && offset + len <= self.view.head.size());
        // SAFETY: the range is mapped, and readers come only by way of a cell that is published later.
        unsafe { std::slice::from_raw_parts_mut(self.view.head.as_ptr().add(offset), len) }
    }
}
