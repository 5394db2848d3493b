//! The engine's protocol, on ranks that are threads of this process.

mod direct_puts;
mod failure;
mod relay;
mod slots;
mod traffic;
mod window_models;
mod window_target;

use ringmesh_datatypes::Basic;
use ringmesh_engine::{Buffer, Call, Comm, Engine, Settings, UniqueId};

const CALL: Call = Call::named("test");

/// Runs `body` on each rank of a job, once per transport.
fn on_ranks(size: u32, body: impl Fn(Comm) + Sync) {
    on_ranks_with(Settings::default(), size, body);
}

fn on_ranks_with(settings: Settings, size: u32, body: impl Fn(Comm) + Sync) {
    for tcp_only in [false, true] {
        let id = UniqueId::serve(true).unwrap();
        let (body, settings) = (&body, &settings);
        std::thread::scope(|scope| {
            for rank in 0..size {
                scope.spawn(move || {
                    let engine = Engine::join(&id, rank, size, Settings { tcp_only, ..settings.clone() }).unwrap();
                    body(engine.world());
                    // Tests that fail a job on purpose have checked its error already.
                    let healthy = engine.world().error().is_none();
                    let outcome = engine.finalize(CALL);
                    assert!(!healthy || outcome.is_ok(), "{outcome:?}");
                });
            }
        });
    }
}

/// The tests leave `words` alone until the operations on it have ended.
fn buffer(words: &mut [u32]) -> Buffer {
    // SAFETY: see above.
    unsafe { Buffer::of(words.as_mut_ptr().cast(), words.len(), Basic::U32) }
}

/// The payload bytes that a rank has sent through links of shared memory, if it has any such link.
fn shared_bytes_sent(comm: &Comm) -> Option<u64> {
    let shares = comm.world_ranks().iter().all(|&peer| comm.engine().shares_memory(peer));
    shares.then(|| comm.engine().counters().bytes_sent[0])
}

fn pattern(seed: u32, len: usize) -> Vec<u32> {
    (0..len as u32).map(|i| i.wrapping_mul(2_654_435_761) ^ seed).collect()
}
