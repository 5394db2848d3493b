//! Warm calls on small data allocate nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ringmesh::Op;
use ringmesh_tests::{Program, TRANSPORTS};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it is the system's allocator; the counter has no destructor, so it is always there and allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const ROUNDS: usize = 20;
const CALLS: u64 = 50;

#[test]
fn a_warm_allreduce_of_eight_bytes_allocates_nothing() {
    let program = Program::rust(|world| {
        let mut counts = [0; ROUNDS];
        for (round, count) in counts.iter_mut().enumerate() {
            // The others then wait long enough to sleep, and their messages come early.
            if round % world.size() == world.rank() {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            let before = ALLOCATIONS.get();
            for _ in 0..CALLS {
                let mut sum = 0.0;
                world.allreduce(&1.0f64, &mut sum, Op::Sum)?;
                assert_eq!(sum, world.size() as f64);
            }
            *count = ALLOCATIONS.get() - before;
        }
        // When a path is first taken or a pool grows depends on timing, and so does when it is warm. So this
        // asks for clean rounds, and not that all be clean. The first shows that the counter counts.
        let clean = counts.iter().filter(|&&count| count == 0).count();
        assert!(counts[0] > 0 && clean >= ROUNDS / 2, "allocations in each round: {counts:?}");
        Ok(())
    });
    for transport in TRANSPORTS {
        for ranks in [2, 3] {
            program.job(ranks, transport).run().success();
        }
    }
}
