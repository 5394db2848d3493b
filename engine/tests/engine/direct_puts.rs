//! Puts into the memory of a program on the same host, which the origin does by itself.

use ringmesh_engine::window::{Backing, Completion, Target, Window, WindowOptions};
use ringmesh_engine::{Collective, Comm, Error, ErrorKind};

use crate::{CALL, buffer, on_ranks, pattern, shared_bytes_sent};

const WORDS: usize = 1 << 18;

/// The tests keep `memory` until the window has been freed or has failed.
fn window_over(world: &Comm, memory: &mut [u32], direct_puts: bool) -> Window {
    let (backing, len) = (Backing::Borrowed(memory.as_mut_ptr().expose_provenance()), size_of_val(memory));
    let options = WindowOptions { backing, len, unit: 1, alignment: 4, reservations: false, direct_puts };
    // SAFETY: see above.
    unsafe { Window::new(world, CALL, options) }.unwrap()
}

fn put(window: &Window, words: &mut [u32], first: usize) -> ringmesh_engine::Result<()> {
    let target = Target::bytes(1 - window.comm().rank(), 4 * first as isize, size_of_val(words));
    window.put(CALL, &buffer(words), target, Completion::Deferred).map(drop)
}

#[test]
fn only_the_first_put_needs_a_frame_where_the_target_allows_it() {
    on_ranks(2, |world| {
        for is_direct in [true, false] {
            let mut memory = vec![0; WORDS];
            let window = window_over(&world, &mut memory, is_direct);
            for (round, len) in (0..).zip([1, 1, 700, WORDS - 3]) {
                let (before, mut words) = (shared_bytes_sent(&world), pattern(round + 9 * world.rank(), len));
                put(&window, &mut words, 2).and_then(|()| window.fence(CALL)).unwrap();
                assert!(memory[2..][..len] == pattern(round + 9 * (1 - world.rank()), len));
                assert_eq!((memory[1], memory[2 + len]), (0, 0));
                assert!(before.is_none() || (shared_bytes_sent(&world) == before) == (is_direct && round > 0));
                window.fence(CALL).unwrap();
            }
            window.free(CALL).unwrap();
        }
    });
}

#[test]
fn short_and_long_puts_between_fences_keep_their_order() {
    on_ranks(2, |world| {
        let (mut memory, mut expected) = (vec![0; WORDS], vec![0; WORDS]);
        let window = window_over(&world, &mut memory, true);
        for (round, lens) in (0..).zip([[1, 1], [9, 1], [WORDS, 2], [2, WORDS], [WORDS, 700]]) {
            let words_of = |rank: u32| [0, 1].map(|put| pattern(4 * round + 2 * put + rank, lens[put as usize]));
            let mut own = words_of(world.rank());
            for words in &mut own {
                let target = Target::bytes(1 - world.rank(), 0, size_of_val(&words[..]));
                window.put(CALL, &buffer(words), target, Completion::Fenced).unwrap();
            }
            window.fence(CALL).unwrap();
            words_of(1 - world.rank()).iter().for_each(|words| expected[..words.len()].copy_from_slice(words));
            assert!(memory == expected, "round {round}");
            window.fence(CALL).unwrap();
        }
        window.free(CALL).unwrap();
    });
}

#[test]
fn a_direct_put_does_not_overtake_frames() {
    on_ranks(2, |world| {
        let mut memory = vec![0; WORDS];
        let window = window_over(&world, &mut memory, true);
        for round in 0..20 {
            let mut long = vec![round; 10_000];
            (0..10).for_each(|place| put(&window, &mut [u32::MAX], place).unwrap());
            put(&window, &mut long, 0).and_then(|()| window.fence(CALL)).unwrap();
            assert!(memory[..long.len()] == long);
            window.fence(CALL).unwrap();
        }
        window.free(CALL).unwrap();
    });
}

#[test]
fn no_byte_changes_once_the_target_has_given_up_its_window() {
    on_ranks(2, |world| {
        for _ in 0..20 {
            let (mut memory, mut ones) = (vec![0; WORDS], vec![1; WORDS]);
            let window = window_over(&world, &mut memory, true);
            put(&window, &mut ones, 0).and_then(|()| window.fence(CALL)).unwrap();
            world.run(CALL, &Collective::Barrier).unwrap();
            if world.rank() == 0 {
                // The origin hears nothing of this, and goes on.
                window.comm().abandon(Error::new(ErrorKind::Aborted, "enough"));
                memory.fill(2);
            } else {
                (0..4).for_each(|_| put(&window, &mut ones, 0).unwrap());
            }
            world.run(CALL, &Collective::Barrier).unwrap();
            assert!(world.rank() == 1 || memory.iter().all(|&word| word == 2));
            window.close();
        }
    });
}
