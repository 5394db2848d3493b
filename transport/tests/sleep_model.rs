//! Checks the real sleep handshake under loom: every reordering, and every interleaving with up to two preemptions.

#[path = "../src/shm/sleep_flag.rs"]
mod sleep_flag;
mod sync {
    pub use loom::sync::atomic::{AtomicU32, Ordering, fence};
}

use loom::sync::Arc;
use sleep_flag::{FRAMES, ROOM, SleepFlag};
use sync::{AtomicU32, Ordering};

/// Two peers publish while the owner goes to sleep. Unless one of them rings, the owner must have seen both.
fn model(wants: u32, news: [u32; 2]) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let flag = Arc::new(SleepFlag(AtomicU32::new(0)));
        let cells = Arc::new([AtomicU32::new(0), AtomicU32::new(0)]);
        let peers = [0, 1].map(|peer| {
            let (flag, cells) = (flag.clone(), cells.clone());
            loom::thread::spawn(move || {
                cells[peer].store(1, Ordering::Release);
                flag.claim(news[peer])
            })
        });
        flag.lower();
        flag.raise(wants);
        let saw_all = cells.iter().all(|cell| cell.load(Ordering::Acquire) == 1);
        let rung = peers.map(|peer| peer.join().unwrap());
        assert!(saw_all || rung.contains(&true), "a wake-up was lost");
    });
}

#[test]
fn no_wake_up_is_lost() {
    model(FRAMES, [FRAMES, FRAMES]);
    model(FRAMES | ROOM, [FRAMES, ROOM]);
}

#[test]
#[should_panic(expected = "a wake-up was lost")]
fn the_model_notices_a_sleeper_that_asks_for_too_little() {
    model(FRAMES, [FRAMES, ROOM]);
}
