//! The frame decoder gives back what was sent however the stream is cut, and survives any bytes.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringmesh_transport::{Header, Inbox};

fn decode(mut stream: &[u8], cuts: &[usize]) -> Vec<(Header, Vec<u8>)> {
    let (mut inbox, mut frames, mut payload) = (Inbox::default(), Vec::new(), Vec::new());
    for &cut in cuts.iter().cycle() {
        let room = inbox.room();
        let len = cut.min(room.len()).min(stream.len());
        room[..len].copy_from_slice(&stream[..len]);
        inbox.filled(len);
        stream = &stream[len..];
        while let Some(header) = inbox.header() {
            if inbox.drain(&mut payload) > 0 {
                break;
            }
            frames.push((header, std::mem::take(&mut payload)));
        }
        if stream.is_empty() {
            break;
        }
    }
    frames
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn frames_survive_any_split(
        shapes in vec((0..128u8, prop_oneof![0..70usize, 0..40_000usize], any::<u64>()), 0..8),
        cuts in vec(prop_oneof![1..40usize, 1..30_000usize], 1..6),
    ) {
        let frames: Vec<(Header, Vec<u8>)> = shapes
            .iter()
            .map(|&(kind, len, seed)| {
                let header = Header::new(kind, len, seed, seed as u32, [!seed, 7]);
                (header, (0..len).map(|i| (i % 251) as u8 ^ seed as u8).collect())
            })
            .collect();
        let stream: Vec<u8> = frames
            .iter()
            .flat_map(|(header, bytes)| [bytemuck::bytes_of(header), &vec![0; header.gap()], bytes].concat())
            .collect();
        prop_assert_eq!(decode(&stream, &cuts), frames);
    }

    #[test]
    fn garbage_decodes_the_same_in_any_split(
        stream in vec(prop_oneof![8 => Just(0u8), 1 => any::<u8>()], 0..600),
        cuts in vec(1..50usize, 1..6),
    ) {
        prop_assert_eq!(decode(&stream, &cuts), decode(&stream, &[usize::MAX]));
    }
}
