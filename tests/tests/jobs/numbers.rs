//! The numeric rules of reductions, on whole jobs.

use std::fmt::Debug;
use std::time::Duration;

use ringmesh::{Communicator, Op, Receivable, Result, bf16, f16};
use ringmesh_collectives::Algorithm;
use ringmesh_tests::{Program, TRANSPORTS};

/// The reduction of `values`, one on each rank, in each of their rotations, in a short and in a long buffer.
fn reduced<T: Receivable>(world: &Communicator, values: &[T], op: Op) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for count in [values.len(), 4000] {
        let mut data: Vec<T> = values.iter().copied().cycle().skip(world.rank()).take(count).collect();
        world.allreduce_in_place(&mut data, op)?;
        all.extend(data);
    }
    Ok(all)
}

#[track_caller]
fn check<T: Receivable + PartialEq + Debug>(world: &Communicator, values: &[T], op: Op, expected: T) -> Result<()> {
    assert_eq!(reduced(world, values, op)?.iter().find(|&&result| result != expected), None, "{op:?} of {values:?}");
    Ok(())
}

fn under_each_algorithm(program: &Program, ranks: usize) {
    let algorithms = Algorithm::ALL.map(Algorithm::name).into_iter().zip(TRANSPORTS.into_iter().cycle());
    for (algorithm, transport) in algorithms.chain(TRANSPORTS.map(|transport| ("auto", transport))) {
        program.job(ranks, transport).env("RINGMESH_ALGORITHM", algorithm).run().success();
    }
}

#[test]
fn integers_compare_by_their_sign_and_wrap() {
    fn extremes<T: Receivable + PartialEq + Debug>(world: &Communicator, least: T, most: T) -> Result<()> {
        check(world, &[least, most], Op::Min, least)?;
        check(world, &[least, most], Op::Max, most)
    }
    let program = Program::rust(|world| {
        extremes(&world, 0, u8::MAX)?;
        extremes(&world, 0, u16::MAX)?;
        extremes(&world, 0, u32::MAX)?;
        extremes(&world, 0, u64::MAX)?;
        extremes(&world, 0, u128::MAX)?;
        extremes(&world, i64::MIN, i64::MAX)?;
        check(&world, &[200u8, 100], Op::Sum, 44)?;
        check(&world, &[200u8, 100], Op::Average, 22)?;
        check(&world, &[-4i32, 1], Op::Average, -1)?;
        check(&world, &[1i16 << 8, 1 << 8], Op::Product, 0)
    });
    for transport in TRANSPORTS {
        program.job(2, transport).run().success();
    }
}

#[test]
fn nan_wins_min_and_max_on_any_rank() {
    fn nan_wins<T: Receivable + Into<f64>>(world: &Communicator, from: fn(f32) -> T) -> Result<()> {
        for op in [Op::Min, Op::Max] {
            let results = reduced(world, &[1.0, f32::NAN, 3.0, 4.0].map(from), op)?;
            assert!(results.into_iter().all(|result| result.into().is_nan()), "{op:?}");
        }
        Ok(())
    }
    let program = Program::rust(|world| {
        nan_wins(&world, f16::from_f32)?;
        nan_wins(&world, bf16::from_f32)?;
        nan_wins(&world, f32::from)?;
        nan_wins(&world, f64::from)
    });
    under_each_algorithm(&program, 4);
}

#[test]
fn half_floats_are_rounded_once() {
    let program = Program::rust(|world| {
        check(&world, &[256.0, 1.0, 1.0, 1.0, 1.0].map(bf16::from_f32), Op::Sum, bf16::from_f32(260.0))?;
        check(&world, &[2048.0, 1.0, 1.0, 1.0, 1.0].map(f16::from_f32), Op::Sum, f16::from_f32(2052.0))
    });
    under_each_algorithm(&program, 5);
}

#[test]
fn a_sum_has_the_same_bits_on_all_ranks_whatever_the_timing() {
    let program = Program::rust(|world| {
        let mut first = None;
        for run in 0..100u64 {
            let delay = (run * 4 + world.rank() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 55;
            std::thread::sleep(Duration::from_micros(delay));
            let bits: Vec<u32> =
                reduced(&world, &[1e8f32, 1.0, -1e8, 1.0], Op::Sum)?.into_iter().map(f32::to_bits).collect();
            assert!(bits == *first.get_or_insert_with(|| bits.clone()), "run {run} differs");
        }
        println!("{first:?}");
        Ok(())
    });
    for transport in TRANSPORTS {
        let lines = [(); 2].map(|()| program.job(4, transport).run().sorted_lines()).concat();
        assert!(lines.len() == 8 && lines.iter().all(|line| *line == lines[0]));
    }
}
