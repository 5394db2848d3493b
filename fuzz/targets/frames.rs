//! A TCP stream decodes to the same frames however it is cut.
#![no_main]

use ringmesh_transport::{Header, Inbox};

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (piece, stream) = input;
    assert_eq!(frames(stream, usize::from(piece) + 1), frames(stream, usize::MAX));
});

fn frames(mut stream: &[u8], piece: usize) -> Vec<(Header, Vec<u8>)> {
    let (mut inbox, mut payload, mut whole) = (Inbox::default(), Vec::new(), Vec::new());
    while !stream.is_empty() {
        let room = inbox.room();
        let bytes = stream.split_off(..piece.min(room.len()).min(stream.len())).unwrap();
        room[..bytes.len()].copy_from_slice(bytes);
        inbox.filled(bytes.len());
        while let Some(header) = inbox.header().filter(|_| inbox.drain(&mut payload) == 0) {
            assert_eq!(payload.len(), header.payload_len());
            whole.push((header, std::mem::take(&mut payload)));
        }
    }
    whole
}
