//! Each parser takes what was written in any split, and refuses everything else without a panic.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use ringmesh_bootstrap::control::{Decoder, FromRank, LONGEST_MESSAGE, ToRank, encode};
use ringmesh_bootstrap::handshake::Handshake;
use ringmesh_bootstrap::pmi::Reply;
use ringmesh_bootstrap::{RankState, Result, Secret, Settings, UniqueId, Up, VERSION, Wait, check_version};

use crate::support::{assert_says, report, seeded};

/// Runs a handshake in pieces of `piece` bytes. `tamper` sees each byte with its place in the whole exchange.
fn converse(ends: &mut [Handshake; 2], piece: usize, tamper: impl Fn(usize, u8) -> u8) -> Result<Vec<u8>> {
    let mut transcript = Vec::new();
    for from in [0, 1, 0] {
        let start = transcript.len();
        transcript.extend((start..).zip(ends[from].take_output()).map(|(at, byte)| tamper(at, byte)));
        assert_eq!(ends[1 - from].wants(), transcript.len() - start);
        transcript[start..].chunks(piece).try_for_each(|bytes| ends[1 - from].feed(bytes))?;
    }
    Ok(transcript)
}

fn ends(secret: &Secret) -> [Handshake; 2] {
    [Handshake::dial(secret, 3, 5), Handshake::accept(secret, 5)]
}

fn message() -> impl Strategy<Value = FromRank> {
    let wait =
        (any::<u64>(), ".{0,20}", any::<u64>(), vec(any::<u32>(), 0..5)).prop_map(|(epoch, call, waited, needs)| {
            report(RankState::Waiting(Wait {
                epoch,
                call,
                waited: Duration::from_nanos(waited),
                needs,
                ..Wait::default()
            }))
        });
    let abort = (any::<i32>(), ".{0,40}").prop_map(|(status, message)| Up::Abort { status, message });
    prop_oneof![wait, abort].prop_map(FromRank::Up)
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_handshake_proves_both_identities(me: u32, peer: u32, piece in 1..70usize) {
        let secret = Secret::random();
        let mut ends = [Handshake::dial(&secret, me, peer), Handshake::accept(&secret, peer)];
        converse(&mut ends, piece, |_, byte| byte).unwrap();
        prop_assert_eq!(ends.map(|end| (end.peer(), end.wants())), [(Some(peer), 0), (Some(me), 0)]);
    }

    #[test]
    fn a_handshake_with_one_wrong_bit_fails(place in 0..128usize, bit in 0..8, piece in 1..70usize) {
        let mut ends = ends(&Secret::random());
        let result = converse(&mut ends, piece, |at, byte| byte ^ (u8::from(at == place) << bit));
        prop_assert!(result.is_err() && ends[1].peer().is_none());
    }

    #[test]
    fn garbage_proves_nothing(greeted in 0..33usize, garbage in vec(any::<u8>(), 64..200)) {
        let secret = Secret::random();
        let greeting = ends(&secret)[0].take_output();
        for mut end in ends(&secret) {
            prop_assert!(end.feed(&[&greeting[..greeted], &garbage].concat()).is_err());
            prop_assert_eq!(end.peer(), None);
        }
    }

    #[test]
    fn control_messages_survive_any_split(messages in vec(message(), 0..5), piece in 1..200usize) {
        let (mut decoder, mut decoded) = (Decoder::default(), Vec::<FromRank>::new());
        for bytes in messages.iter().flat_map(encode).collect::<Vec<_>>().chunks(piece) {
            decoder.push(bytes);
            decoded.extend(std::iter::from_fn(|| decoder.pop().unwrap()));
            prop_assert!(decoder.wants() > 0);
        }
        prop_assert_eq!(decoded, messages);
    }

    #[test]
    fn a_damaged_control_message_is_refused_or_well_formed(message in message(), place: Index, byte: u8) {
        let mut bytes = encode(&message);
        *place.get_mut(&mut bytes) = byte;
        let mut decoder = Decoder::default();
        decoder.push(&bytes);
        match decoder.pop::<FromRank>() {
            Ok(None) => prop_assert!(decoder.wants() > 0),
            Ok(Some(parsed)) => {
                decoder.push(&encode(&parsed));
                prop_assert_eq!(decoder.pop().unwrap(), Some(parsed));
            }
            Err(error) => assert_says(&error, &["control message"]),
        }
    }

    #[test]
    fn an_id_with_one_wrong_byte_is_corrupt(place in 0..128usize, change in 1..=255u8) {
        let id = UniqueId::random().unwrap();
        let mut bytes = id.to_bytes();
        prop_assert_eq!(UniqueId::from_bytes(&bytes).unwrap(), id);
        prop_assert_eq!(UniqueId::try_from(String::from(id)).unwrap(), id);
        assert_says(&UniqueId::from_bytes(&bytes[..place]).unwrap_err(), &["corrupt"]);
        bytes[place] ^= change;
        assert_says(&UniqueId::from_bytes(&bytes).unwrap_err(), &["corrupt"]);
    }

    #[test]
    fn text_is_no_id(text in ".{0,300}") {
        assert_says(&UniqueId::try_from(text).unwrap_err(), &["corrupt"]);
    }

    #[test]
    fn pmi_fields_are_found_in_any_order(
        (value, fields) in "[!-~]{0,40}".prop_flat_map(|value| {
            let fields = ["cmd=get_result", "rc=0", "values=other", &format!("value={value}")].map(str::to_owned);
            (Just(value), Just(fields.to_vec()).prop_shuffle())
        }),
        gap in " {1,3}",
    ) {
        let line = fields.join(&gap);
        prop_assert_eq!(Reply::parse(line.as_bytes(), "get_result").unwrap().field("value"), Some(value.as_str()));
        prop_assert!(Reply::parse(line.as_bytes(), "put_result").is_err());
        prop_assert!(Reply::parse(&[b"rc=-1 ", line.as_bytes()].concat(), "get_result").is_err());
    }

    #[test]
    fn garbage_is_no_pmi_reply(line in vec(any::<u8>(), 0..100)) {
        assert_says(&Reply::parse(&line, "barrier_out").unwrap_err(), &["PMI"]);
    }

    #[test]
    fn a_setting_is_taken_or_named(name in "RINGMESH_(TRANSPORT|TIMEOUT|HOST_TIMEOUT|PORTS)", value in "[-+0-9.einfa ]{0,8}") {
        if let Err(error) = Settings::from_lookup(|wanted| (wanted == name).then(|| value.clone())) {
            assert_says(&error, &[&name, value.trim()]);
        }
    }
}

#[test]
fn another_secret_or_rank_fails_and_a_recording_cannot_be_replayed() {
    let secret = Secret::random();
    let unchanged = |_, byte| byte;
    let mut strangers = [Handshake::dial(&Secret::random(), 3, 5), Handshake::accept(&secret, 5)];
    assert_says(&converse(&mut strangers, 64, unchanged).unwrap_err(), &["secret"]);
    let mut misdirected = [Handshake::dial(&secret, 3, 4), Handshake::accept(&secret, 5)];
    assert_says(&converse(&mut misdirected, 64, unchanged).unwrap_err(), &["another"]);

    let recording = converse(&mut ends(&secret), 64, unchanged).unwrap();
    let [mut dialer, mut acceptor] = ends(&secret);
    assert!(acceptor.feed(&[&recording[..32], &recording[96..]].concat()).is_err());
    assert!(dialer.feed(&recording[32..96]).is_err());
}

#[test]
fn another_version_is_refused_by_name() {
    for greeting in [0, 32] {
        let result = converse(&mut ends(&Secret::random()), 64, |at, byte| if at == greeting + 4 { 99 } else { byte });
        assert_says(&result.unwrap_err(), &["version 99.", VERSION]);
    }
    assert_says(&check_version("9.8.7").unwrap_err(), &["9.8.7", VERSION]);
}

#[test]
fn an_overlong_message_is_refused_from_its_length() {
    let mut decoder = Decoder::default();
    decoder.push(&(LONGEST_MESSAGE as u32 + 1).to_le_bytes());
    assert_says(&decoder.pop::<ToRank>().unwrap_err(), &["exceeds"]);
}

#[test]
fn debug_output_hides_the_secret() {
    assert_eq!(format!("{:?}", Secret::random()), format!("{:?}", Secret::random()));
    assert_eq!(format!("{:?}", UniqueId::random().unwrap()), format!("{:?}", UniqueId::random().unwrap()));
}
