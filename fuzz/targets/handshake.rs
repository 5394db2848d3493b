//! No bytes prove a secret that their sender lacks, and no change to an honest exchange goes unnoticed.
#![no_main]

use ringmesh_bootstrap::Secret;
use ringmesh_bootstrap::handshake::Handshake;

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (piece, bytes) = (usize::from(input.0) + 1, input.1);
    let secret = Secret::random();
    let ends = || [Handshake::dial(&secret, 1, 0), Handshake::accept(&secret, 0)];
    for mut end in ends() {
        let _ = bytes.chunks(piece).try_for_each(|chunk| end.feed(chunk));
        assert_eq!(end.peer(), None);
    }

    let (mut ends, mut flips, mut changed) = (ends(), bytes.iter(), false);
    let result = [0, 1, 0].into_iter().try_for_each(|from| {
        let mut message = ends[from].take_output();
        for (byte, flip) in message.iter_mut().zip(&mut flips) {
            *byte ^= flip;
            changed |= *flip != 0;
        }
        message.chunks(piece).try_for_each(|chunk| ends[1 - from].feed(chunk))
    });
    assert_eq!((result.is_err(), ends[1].peer()), (changed, (!changed).then_some(1)));
});
