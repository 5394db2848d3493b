//! Control messages: the framing on any bytes, and the coordinator on any well-formed messages.
//!
//! For the latter, each line of the input is a rank's digit and then an event as JSON.
#![no_main]

use std::time::{Duration, Instant};

use ringmesh_bootstrap::control::{Decoder, FromRank, ToRank, encode};
use ringmesh_bootstrap::coordinator::{Action, Coordinator, Event};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut decoder = Decoder::default();
    let _ = bytes.chunks(7).try_for_each(|chunk| {
        decoder.push(chunk);
        while let Some(message) = decoder.pop::<FromRank>()? {
            assert_eq!(framed(&encode(&message)[4..]).pop().unwrap(), Some(message));
        }
        ringmesh_bootstrap::Result::<()>::Ok(())
    });
    let _ = framed(bytes).pop::<ToRank>();
    coordinate(bytes, false);
    coordinate(bytes, true);
});

fn framed(body: &[u8]) -> Decoder {
    let mut decoder = Decoder::default();
    decoder.push(&(body.len() as u32).to_le_bytes());
    decoder.push(body);
    decoder
}

fn coordinate(bytes: &[u8], keep_going: bool) {
    let mut coordinator = Coordinator::new(vec!["a".to_owned(); 3], keep_going);
    let (mut now, mut ended) = (Instant::now(), false);
    for line in bytes.split(|&byte| byte == b'\n') {
        match line.split_first().map(|(rank, json)| (rank % 4, framed(json).pop::<Event>())) {
            Some((rank, Ok(Some(event)))) => coordinator.handle(now, rank.into(), event),
            _ => now = coordinator.deadline().unwrap_or(now + Duration::from_secs(1)),
        }
        for action in coordinator.actions(now) {
            assert!(!ended, "an action after the end");
            ended = matches!(action, Action::End { .. });
        }
        assert!(coordinator.deadline().is_none_or(|deadline| deadline > now), "the caller would spin");
    }
    assert!(coordinator.table(now).to_string().contains("rank"));
}
