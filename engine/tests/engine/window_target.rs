//! A target checks each demand itself, whatever its origin has or has not checked.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ringmesh_datatypes::{Basic, Datatype};
use ringmesh_engine::window::replay_frames;

const PUT: u8 = 0;
const LAYOUT: u8 = 7;
/// On an access, that it lies in the layout; on a layout, that it is complete.
const FLAG: u8 = 0x40;
const DYNAMIC: u8 = 3;

fn frame(tag: [u8; 4], arguments: [u64; 2], payload: &[u8]) -> Vec<u8> {
    [&tag, bytemuck::bytes_of(&arguments), &(payload.len() as u16).to_le_bytes(), payload].concat()
}

fn layout(count: u64, datatype: &Datatype) -> Vec<u8> {
    let mut encoded = Vec::new();
    datatype.encode(&mut encoded);
    frame([LAYOUT | FLAG, 0, 0, 0], [count, 0], &encoded)
}

/// How many of the frames changed the window, which has 1000 bytes.
fn changes(kind: u8, frames: &[Vec<u8>]) -> usize {
    replay_frames(&[vec![kind], frames.concat()].concat())
}

#[test]
fn a_target_refuses_what_reaches_outside() {
    let put = |offset: i64, flag| frame([PUT | flag, 0, 0, 0], [offset as u64, 8], &[1; 8]);
    let ends = |gap| layout(1, &Datatype::hvector(2, 4, gap, Basic::U8.datatype()).unwrap());
    for kind in 0..4 {
        assert_eq!(changes(kind, &[put(0, 0), put(992, 0), ends(980), put(8, FLAG)]), 3);
        assert_eq!(changes(kind, &[-8, -1, 993, 1000, i64::MAX, i64::MIN].map(|offset| put(offset, 0))), 0);
        assert_eq!(changes(kind, &[ends(997), put(0, FLAG), ends(-4), put(3, FLAG)]), 0);
        // The first step lies inside, but the whole operation does not.
        assert_eq!(changes(kind, &[layout(1001, Basic::U8.datatype()), put(0, FLAG)]), 0);
    }
    assert_eq!(changes(DYNAMIC, &[put(393, 0), put(500, 0), put(599, 0), ends(500), put(0, FLAG)]), 0);
}

fn word() -> impl Strategy<Value = u64> {
    prop_oneof![8 => 0..1100u64, 1 => (0..40u64).prop_map(u64::wrapping_neg), 1 => any::<u64>()]
}

/// Frames that mean something more often than random bytes do.
fn demand() -> impl Strategy<Value = Vec<u8>> {
    let details = (0..16u8, 0..21u8, prop_oneof![4 => Just(0xff), 1 => 0..21u8]);
    let len = prop_oneof![(0..6u32).prop_map(|power| 1usize << power), 0..200usize];
    let access = (0..14u8, any::<bool>(), details, word(), (0..3u64, len), 0..6usize, any::<u8>()).prop_map(
        |(code, flagged, (effect, basic, index), offset, (start, len), choice, byte)| {
            let payload = vec![byte; [len, len, len, 0, 2 * len, len + 8][choice]];
            frame(
                [code | if flagged { FLAG } else { 0 }, effect, basic, index],
                [offset, start << 17 | len as u64],
                &payload,
            )
        },
    );
    let vector =
        (word(), 0..20usize, 0..9usize, -50..90isize, 0..20u8).prop_map(|(count, blocks, len, stride, basic)| {
            let datatype = Datatype::hvector(blocks, len, stride, Basic::from_code(basic).unwrap().datatype()).unwrap();
            layout(if count < 1000 { count % 3 } else { count }, &datatype)
        });
    prop_oneof![12 => access, 3 => vector]
}

#[test]
fn no_demand_harms_a_target() {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(5), ..Config::default() });
    let scripts = (0..4u8, vec(demand(), 1..40), vec(any::<u8>(), 0..60));
    let mut acted_on = 0;
    for _ in 0..600 {
        let (kind, mut frames, noise) = scripts.new_tree(&mut runner).unwrap().current();
        frames.push(noise);
        acted_on += changes(kind, &frames);
    }
    assert!(acted_on > 100, "only {acted_on} demands got past the checks, so this test shows little");
}
