//! Hash tables for the state of a rank, which lives as long as the process.
//!
//! The standard ones keep only a pointer into the middle of their memory, so valgrind tells a C program that it is
//! "possibly lost". These are the same tables, with a pointer to its start too.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering};

use allocator_api2::alloc::{AllocError, Allocator, Global};
pub use hashbrown::hash_map::Entry;
use rustc_hash::FxBuildHasher;

/// A map with a fast hash, for keys that no outsider chooses.
pub type FxHashMap<K, V> = hashbrown::HashMap<K, V, FxBuildHasher, KeepsStart>;
/// A set with a fast hash, for keys that no outsider chooses.
pub type FxHashSet<K> = hashbrown::HashSet<K, FxBuildHasher, KeepsStart>;

/// The global allocator, with the address of the latest block. A table has one block at a time.
#[derive(Default)]
pub struct KeepsStart(AtomicPtr<u8>);

impl Clone for KeepsStart {
    fn clone(&self) -> Self {
        Self::default()
    }
}

// SAFETY: every block is the global allocator's, so any copy may free it.
unsafe impl Allocator for KeepsStart {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        Global.allocate(layout).inspect(|block| self.0.store(block.as_ptr().cast(), Ordering::Relaxed))
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { Global.deallocate(block, layout) }
    }
}
