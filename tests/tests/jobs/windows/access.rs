//! Puts, gets, accumulates and atomics give what the same calls on a vector would.

use std::sync::Barrier;

use ringmesh::{ErrorKind, Op, Receivable, ReservationWindow, Result, Selection, Sendable, Window};

use super::{everywhere, placements};

/// A seeded stream of numbers.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }
}

/// Random calls on the elements of `rank`, of every size from one element to several frames.
fn compare_with_a_vector(window: &Window<u32>, rank: usize, seed: u64) -> Result<()> {
    let len = window.len_of(rank).unwrap();
    let (mut model, mut random) = (vec![0u32; len], Random(seed));
    for turn in 0..60 {
        let (step, longest) = (1 + random.below(3), [3, 300, len / 3][if turn % 10 == 0 { 2 } else { turn % 2 }]);
        let count = 1 + random.below(longest);
        let start = random.below(len - (count - 1) * step);
        let places: Vec<usize> = (start..).step_by(step).take(count).collect();
        let selection = match random.below(2) {
            0 if count < 1000 => Selection::indices(&places)?,
            _ => Selection::strided(start..places[count - 1] + 1, step)?,
        };
        // The data has gaps too.
        let mut spread: Vec<u32> = (0..2 * count).map(|_| random.below(1 << 31) as u32).collect();
        let every_second = Selection::strided(0..2 * count, 2)?;
        let data: Vec<u32> = spread.iter().copied().step_by(2).collect();
        let mut apply = |change: fn(u32, u32) -> u32| {
            places.iter().zip(&data).for_each(|(&place, &value)| model[place] = change(model[place], value));
        };
        match random.below(5) {
            0 if step == 1 => window.put(&data, rank, start).map(|()| apply(|_, new| new))?,
            0 | 1 => window.put(&every_second.view(&spread)?, rank, &selection).map(|()| apply(|_, new| new))?,
            2 => window.accumulate(&data, rank, &selection, Op::Sum).map(|()| apply(u32::wrapping_add))?,
            3 => {
                window.accumulate(&every_second.view(&spread)?, rank, &selection, Op::Max).map(|()| apply(u32::max))?
            }
            _ => {
                window.get(&mut every_second.view_mut(&mut spread)?, rank, &selection)?;
                assert!(places.iter().zip(spread.iter().step_by(2)).all(|(&place, &got)| model[place] == got));
            }
        }
        assert_eq!(window.fetch_and_op(7, rank, start, Op::BitXor)?, model[start]);
        assert_eq!(window.compare_and_swap(model[start], 1, rank, start)?, model[start] ^ 7);
        assert_eq!(window.compare_and_swap(model[start] ^ 7, 2, rank, start)?, model[start] ^ 7);
        assert_eq!(window.swap(model[start], rank, start)?, 2);
    }
    let mut all = vec![0; len];
    window.get(&mut all, rank, 0)?;
    assert!(all == model, "seed {seed}");
    Ok(())
}

#[test]
fn every_kind_of_window_behaves_as_a_vector() {
    const LEN: usize = 100_000;
    for job in &placements(2)[..2] {
        job.run(|world| {
            let seed = world.rank() as u64;
            let other = 1 - world.rank();
            compare_with_a_vector(&Window::allocate(&world, LEN)?, other, seed)?;
            compare_with_a_vector(&Window::over(&world, vec![0; LEN])?, other, seed + 2)?;
            compare_with_a_vector(&*ReservationWindow::allocate(&world, LEN)?, other, seed + 4)?;
            compare_with_a_vector(&*ReservationWindow::over(&world, vec![0; LEN])?, world.rank(), seed + 6)
        });
    }
}

#[test]
fn more_than_the_budget_flows_both_ways_at_once() {
    for job in &placements(2)[..2] {
        job.run(|world| {
            let (other, len) = (1 - world.rank(), 1 << 20);
            let window = Window::over(&world, vec![0u64; len])?;
            let mut data = vec![world.rank() as u64 + 1; len];
            window.put(&data, other, 0)?;
            data.fill(0);
            (0..5000).try_for_each(|_| window.accumulate(&1u64, other, len - 1, Op::Sum))?;
            window.get(&mut data, other, 0)?;
            assert_eq!(data.pop(), Some(world.rank() as u64 + 5001));
            assert!(data.iter().all(|&value| value == world.rank() as u64 + 1));
            assert_eq!(window.into_vec()?[len - 2..], [other as u64 + 1, other as u64 + 5001]);
            Ok(())
        });
    }
}

#[test]
fn atomics_of_all_ranks_exclude_each_other() {
    const ROUNDS: u64 = 200;
    everywhere(4, |world| {
        let (words, wide) = (Window::<u64>::allocate(&world, 70)?, Window::<u128>::allocate(&world, 1)?);
        let (halves, reals) = (Window::<u16>::allocate(&world, 9)?, Window::<f64>::allocate(&world, 1)?);
        let mut fetched = Vec::new();
        for _ in 0..ROUNDS {
            fetched.push(words.fetch_and_op(1, 0, 3, Op::Sum)?);
            words.accumulate(&[1u64; 70], 0, 0, Op::Sum)?;
            let mut guess = 0;
            while let seen = words.compare_and_swap(guess, guess + 1, 0, 69)?
                && seen != guess
            {
                guess = seen;
            }
            wide.fetch_and_op(1 << 63, 0, 0, Op::Sum)?;
            halves.accumulate(&[1u16; 8], 0, 1, Op::Sum)?;
            halves.fetch_and_op(1, 0, 5, Op::Sum)?;
            reals.fetch_and_op(0.25, 0, 0, Op::Sum)?;
            let mut guess = 0.0;
            while let seen = reals.compare_and_swap(guess, guess + 0.25, 0, 0)?
                && seen != guess
            {
                guess = seen;
            }
        }
        let mut all = vec![0; 4 * fetched.len()];
        world.allgather(&fetched, &mut all)?;
        all.sort_unstable();
        assert!(all.windows(2).all(|pair| pair[0] < pair[1]), "a value was fetched twice");
        words.fence()?;
        halves.fence()?;
        let total = 4 * ROUNDS;
        assert_eq!([words.load(0, 0)?, words.load(0, 3)?, words.load(0, 69)?], [total, 2 * total, 2 * total]);
        assert_eq!([0, 4, 5].map(|index| halves.load(0, index).unwrap()), [0, total as u16, 2 * total as u16]);
        assert_eq!((wide.load(0, 0)?, reals.load(0, 0)?), (u128::from(total) << 63, total as f64 / 2.0));
        Ok(())
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Sendable, Receivable)]
#[repr(C)]
struct Padded {
    kind: u8,
    mass: f64,
}

#[test]
fn structs_travel_and_can_be_reserved() {
    everywhere(2, |world| {
        let item = |kind| Padded { kind, mass: f64::from(kind) / 4.0 };
        let window = ReservationWindow::over(&world, vec![item(9); 4])?;
        let other = 1 - world.rank();
        window.put(&[item(1), item(2)], other, 1)?;
        assert_eq!(window.update(other, 2, |old| item(old.kind + 1))?.old, item(2));
        assert_eq!(window.accumulate(&item(1), other, 0, Op::Sum).unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_eq!(window.into_vec()?, [9, 1, 3, 9].map(item));
        Ok(())
    });
}

#[test]
fn a_bad_access_is_refused_and_touches_nothing() {
    everywhere(2, |world| {
        let len = 4 + world.rank();
        for window in [Window::<u64>::allocate(&world, len)?, Window::over(&world, vec![0; len])?] {
            let outside = [
                window.put(&[1u64; 2], 0, 3),
                window.put(&1u64, 1, 5),
                window.put(&1u64, 0, usize::MAX),
                window.put(&1u64, 0, usize::MAX / 8 + 1),
                window.get(&mut [0u64; 5], 0, 0),
                window.accumulate(&[1u64; 2], 0, &Selection::indices(&[0, 4])?, Op::Sum),
                window.fetch_and_op(1, 0, 4, Op::Sum).map(drop),
                window.compare_and_swap(0, 1, 1, 5).map(drop),
            ];
            assert_eq!(outside.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::OutOfBounds; 8]);
            let invalid = [
                window.put(&[1u64; 2], 0, &Selection::range(0..3)?),
                window.put(&[1u64; 2], 0, &Selection::indices(&[1, 1])?),
                window.fetch_and_op(1, 0, 0, Op::Average).map(drop),
            ];
            assert_eq!(invalid.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::InvalidArgument; 3]);
            assert_eq!(window.load(2, 0).unwrap_err().kind(), ErrorKind::InvalidRank);
            let text = window.put(&[1u64; 2], 0, 3).unwrap_err().to_string();
            assert!(
                text.starts_with("put on rank") && text.contains("bytes 24 to 39") && text.contains("32"),
                "{text}"
            );
            assert_eq!(window.into_vec()?, vec![0; len]);
        }
        Ok(())
    });
}

#[test]
fn a_window_that_cannot_be_made_fails_on_all_ranks() {
    everywhere(3, |world| {
        let len = if world.rank() == 2 { usize::MAX / 4 } else { 1 };
        let error = ReservationWindow::<u64>::allocate(&world, len).unwrap_err();
        assert!(error.kind() == ErrorKind::System && error.to_string().contains("rank 2 cannot"), "{error}");
        let error = match world.rank() {
            0 => Window::<u8>::allocate(&world, 1).unwrap_err(),
            _ => Window::<u64>::allocate(&world, 1).unwrap_err(),
        };
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        world.barrier()
    });
}

#[test]
fn a_target_serves_while_it_is_away_and_after_its_drop() {
    for job in placements(2) {
        let outside = Barrier::new(2);
        job.run(|world| {
            let window = Window::over(&world, vec![5u64])?;
            if world.rank() == 0 {
                outside.wait();
                drop(window);
                outside.wait();
            } else {
                assert_eq!(window.swap(6, 0, 0)?, 5);
                outside.wait();
                outside.wait();
                assert_eq!(window.load(0, 0)?, 6);
            }
            Ok(())
        });
    }
}
