//! A reservation is lost by every write to its line, and by nothing else.

use ringmesh::{ErrorKind, Op, ReservationWindow, Result, Selection};
use ringmesh_tests::{Finish, tool};

use super::everywhere;

type Counter = ReservationWindow<u64>;
type Interference = fn(&Counter) -> Result<()>;

/// Element 17 of rank 0 is reserved. Its line has the elements 16 to 31, and all are 0 before and after.
const WRITES: [(&str, Interference); 10] = [
    ("a put of the same value", |window| window.put(&0u64, 0, 17)),
    ("a put across lines", |window| window.put(&[0u64; 40], 0, 0)),
    ("a scattered put", |window| window.put(&[0u64; 3], 0, &Selection::indices(&[39, 17, 2])?)),
    ("a put beside it", |window| window.put(&0u64, 0, 31)),
    ("an accumulate of nothing", |window| window.accumulate(&[0u64; 2], 0, 16, Op::Sum)),
    ("a fetch-and-op", |window| window.fetch_and_op(0, 0, 17, Op::BitOr).map(drop)),
    ("a swap", |window| window.swap(0, 0, 17).map(drop)),
    ("a compare-and-swap", |window| window.compare_and_swap(0, 0, 0, 17).map(drop)),
    ("a store-conditional", |window| window.update(0, 17, |same| same).map(drop)),
    ("A to B and back", |window| window.swap(1, 0, 17).and_then(|_| window.swap(0, 0, 17)).map(drop)),
];

const HARMLESS: [(&str, Interference); 7] = [
    ("a get", |window| window.get(&mut [0u64; 40], 0, 0)),
    ("a load", |window| window.load(0, 17).map(drop)),
    ("a load-linked", |window| window.load_linked(0, 17).map(drop)),
    ("a failed compare-and-swap", |window| window.compare_and_swap(1, 2, 0, 17).map(drop)),
    ("puts to the lines around it", |window| window.put(&[0u64; 2], 0, &Selection::indices(&[15, 32])?)),
    ("a put to another rank", |window| window.put(&0u64, 1, 17)),
    ("a lock", |window| window.lock(0)?.unlock()),
];

#[test]
fn every_write_and_nothing_else_fails_the_store() {
    everywhere(3, |world| {
        for window in [Counter::allocate(&world, 40)?, Counter::over(&world, vec![0; 40])?] {
            for (holder, writer) in [(0, 0), (0, 1), (1, 2), (2, 0), (1, 1)] {
                let cases = WRITES.iter().map(|case| (case, false)).chain(HARMLESS.iter().map(|case| (case, true)));
                for (&(name, interfere), survives) in cases {
                    let held = (world.rank() == holder).then(|| window.load_linked(0, 17)).transpose()?;
                    window.fence()?;
                    if world.rank() == writer {
                        interfere(&window)?;
                    }
                    window.fence()?;
                    if let Some((value, reservation)) = held {
                        let stored = window.store_conditional(reservation, 9)?;
                        assert_eq!(stored, survives, "{name} by rank {writer}, for rank {holder}");
                        assert_eq!((value, window.swap(0, 0, 17)?), (0, if survives { 9 } else { 0 }));
                    }
                    window.fence()?;
                }
            }
        }
        Ok(())
    });
}

#[test]
fn of_those_that_compete_exactly_one_succeeds() {
    everywhere(4, |world| {
        let window = Counter::allocate(&world, 1)?;
        for round in 0..30 {
            let (value, reservation) = window.load_linked(0, 0)?;
            world.barrier()?;
            let mut winners = u32::from(window.store_conditional(reservation, value + 1)?);
            world.allreduce_in_place(&mut winners, Op::Sum)?;
            assert_eq!((value, winners), (round, 1));
        }
        Ok(())
    });
}

#[test]
fn five_ranks_count_to_5000() {
    everywhere(5, |world| {
        let counter = Counter::allocate(&world, 1)?;
        (0..1000).try_for_each(|_| counter.update(0, 0, |value| value + 1).map(drop))?;
        counter.fence()?;
        assert_eq!(counter.load(0, 0)?, 5000);
        Ok(())
    });
}

#[test]
fn a_whole_line_is_never_seen_torn() {
    everywhere(4, |world| {
        let window = ReservationWindow::<[u64; 16]>::allocate(&world, 2)?;
        let whole = |line: [u64; 16]| {
            assert_eq!(line, [line[0]; 16]);
            line
        };
        for round in 0..300 {
            window.update(0, 1, |line| whole(line).map(|word| word + 1))?;
            match (round + world.rank()) % 3 {
                0 => window.put(&[[round as u64; 16]; 2], 0, 0)?,
                1 => window.accumulate(&[3u64; 16], 0, 1, Op::Sum)?,
                _ => {
                    let mut lines = [[0u64; 16]; 2];
                    window.get(&mut lines, 0, 0)?;
                    lines.into_iter().for_each(|line| _ = whole(line));
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_reservation_is_refused_elsewhere() {
    everywhere(2, |world| {
        let (first, second) = (Counter::allocate(&world, 1)?, Counter::allocate(&world, 1)?);
        let error = second.store_conditional(first.load_linked(0, 0)?.1, 1).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains("this window"), "{error}");
        assert_eq!(first.load_linked(0, 1).unwrap_err().kind(), ErrorKind::OutOfBounds);
        assert_eq!([first.into_vec()?, second.into_vec()?], [[0], [0]]);

        let odd = ReservationWindow::<[u64; 3]>::allocate(&world, 7)?;
        assert!(odd.load_linked(0, 4).is_ok() && odd.load_linked(0, 6).is_ok());
        assert_eq!(odd.load_linked(0, 5).unwrap_err().kind(), ErrorKind::InvalidArgument);
        Ok(())
    });
}

#[test]
fn the_demo_tells_what_each_counter_reached() {
    let output = tool("ringmesh").args(["demo", "counter"]).finish().success();
    let results = Vec::from_iter(output.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace().take(3))));
    assert_eq!(results[1..], [["LL/SC", "5000", "0"], ["fetch-and-add", "5000", "0"]], "{output}");
    let reached_and_lost: u32 = results[0][1..].iter().map(|number| number.parse::<u32>().unwrap()).sum();
    assert_eq!(reached_and_lost, 5000, "{output}");
}
