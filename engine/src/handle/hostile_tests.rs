//! No frame, however wrong, makes the engine panic or write outside a buffer.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringmesh_bootstrap::{Settings, Ticket};
use ringmesh_datatypes::Basic;
use ringmesh_transport::Header;

use crate::progress::Look;
use crate::{Buffer, Call, Engine, Error, ErrorKind, SendMode};

const CALL: Call = Call::named("test");
const GUARD: u8 = 0xa5;

/// Words that mean something more often than random ones: small numbers, extremes, and the requests of the test.
fn word() -> impl Strategy<Value = u64> {
    prop_oneof![0..70u64, (1..6u64).prop_map(|serial| serial << 32 | (serial - 1)), Just(u64::MAX), any::<u64>()]
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_frames_are_survived(frames in vec((0..20u8, 0..3u64, 0..3u32, [word(), word()], vec(word(), 0..9)), 1..12)) {
        let engine = Engine::with_ticket(Ticket::alone(), Settings::default()).unwrap();
        let (world, mut memory) = (engine.world(), [GUARD; 256]);
        let base = memory.as_mut_ptr();
        // SAFETY: `memory` is left alone until the communicator has been revoked.
        let part = |index: usize| unsafe { Buffer::of(base.add(64 * index), 20, Basic::U8) };
        world.start_receive(CALL, &part(0), Some(0), Some(0)).unwrap();
        world.start_receive(CALL, &part(1), None, Some(1)).unwrap();
        world.start_send(CALL, &part(2), 0, 2, SendMode::Synchronous).unwrap();
        for (kind, context, tag, arguments, payload) in frames {
            let mut state = engine.shared.enter_quietly();
            let payload = bytemuck::cast_slice(&payload);
            state.messages.send_frame(0, Header::new(kind, payload.len(), world.id() + context, tag, arguments), payload);
            state.progress(Look::Thorough);
        }
        let _ = world.start_receive(CALL, &part(3), None, None);
        engine.progress();
        world.revoke(Error::new(ErrorKind::Aborted, "the test is over"));
        prop_assert!(memory.chunks(64).all(|part| part[20..] == [GUARD; 44]));
    }
}
