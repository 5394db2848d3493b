//! The types of a message and its receive are compared.

use ringmesh::{ErrorKind::Mismatch, Group, Receivable, Selection, Sendable, testing};
use ringmesh_tests::Program;

use crate::{LONG, fails, on_both_transports};

#[derive(Clone, Copy, Default, Sendable, Receivable)]
struct Particle {
    mass: f64,
    id: u32,
}

#[test]
fn another_type_is_one_warning_or_an_error_if_strict() {
    let program = Program::rust(|world| {
        let (other, mut bits) = (1 - world.rank(), [0i32; 2]);
        (0..3).try_for_each(|_| world.send_receive(&[1.0f32; 2], other, &mut bits, other, 0).map(drop))?;
        assert_eq!(bits, [1.0f32.to_bits() as i32; 2]);
        Ok(())
    });
    let outcome = program.job(2, "auto").run();
    let reports = ["rank 0 sent f32, but rank 1 receives i32", "rank 1 sent f32, but rank 0 receives i32"];
    assert_eq!(reports.iter().map(|report| outcome.stderr.matches(report).count()).sum::<usize>(), 1, "{outcome}");
    assert!(outcome.status == 0 && outcome.stderr.lines().count() == 1, "{outcome}");
    program.job(2, "auto").env("RINGMESH_CHECKS", "strict").run().fails(1, &["sent f32, but rank", "receives i32"]);
}

#[test]
fn every_kind_of_receive_checks() {
    on_both_transports(2, |world| {
        let (world, report) = (world.with_strict_types().duplicate(), "rank 0 sent f32, but rank 1 receives i32");
        for len in [1, LONG] {
            let (data, mut into) = (vec![1f32; len], vec![0i32; len]);
            if world.rank() == 0 {
                (0..3).try_for_each(|_| world.send(&data, 1, 0))?;
                world.start_send(data.clone(), 1, 0)?.wait()?;
                world.scope(|scope| scope.send(&data, 1, 0).map(drop))?;
                Group::new().send(&world, &data, 1, 0).run()?;
                continue;
            }
            fails(world.scope(|scope| scope.receive(&mut into, 0, 0).map(drop)), Mismatch, report);
            fails(world.start_receive(into.clone(), 0, 0)?.wait(), Mismatch, report);
            fails(Group::new().receive(&world, &mut into, 0, 0).run(), Mismatch, report);
            fails(world.receive(&mut into, 0, 0), Mismatch, report);
            fails(world.receive_vec::<i32>(0, 0), Mismatch, report);
            let mut persistent = world.persistent_receive(into, 0, 0)?;
            fails(persistent.start().and_then(|()| persistent.wait()), Mismatch, report);
        }
        world.barrier()
    });
}

#[test]
fn types_match_by_their_numbers_and_bytes_match_all() {
    testing::run(1, |world| {
        let (world, particles) = (world.with_strict_types(), [Particle::default(); 3]);
        world.send_receive(&particles, 0, &mut [(0f64, 0u32); 5], 0, 0)?;
        world.send_receive(&particles, 0, &mut Selection::strided(0..9, 2)?.view_mut(&mut [particles[0]; 9])?, 0, 0)?;
        world.send_receive(&[[1f32; 2]; 2], 0, &mut [(0f32, 0f32); 2], 0, 0)?;
        world.send_receive(&particles, 0, &mut [0u8; 36], 0, 0)?;
        world.send_receive(&[0u8; 4], 0, &mut 0f32, 0, 0)?;
        world.send_receive(&[0f32; 0], 0, &mut 0i32, 0, 0)?;

        let outcome = world.send_receive(&particles, 0, &mut [0f64; 5], 0, 0);
        fails(outcome, Mismatch, "sent structs of u32 and f64, but rank 0 receives f64");
        let outcome = world.send_receive(&particles, 0, &mut [(0u32, 0f64); 3], 0, 0);
        fails(outcome, Mismatch, "receives structs of u32 and f64 with other fields");
        fails(world.send_receive(&[0i64; 3], 0, &mut [particles[0]; 2], 0, 0), Mismatch, "sent i64");
        world.send_value(&vec![1.0], 0, 0)?;
        fails(world.receive(&mut 0f64, 0, 0), Mismatch, "sent a serde value");
        Ok(())
    });
}

#[test]
fn lists_of_another_type_fail_the_collective() {
    testing::run(2, |world| {
        let outcome = if world.rank() == 0 {
            world.allgather_vec(&[1f32]).map(drop)
        } else {
            world.allgather_vec(&[1i32]).map(drop)
        };
        assert!(["f32", "i32"].iter().all(|name| outcome.clone().unwrap_err().to_string().contains(name)));
        Ok(())
    });
}

#[test]
fn overlapping_parts_of_a_slice_send_their_old_values() {
    on_both_transports(2, |world| {
        let (other, mut slice) = (1 - world.rank(), vec![world.rank(); LONG]);
        let (data, into) = (Selection::range(0..LONG - 7)?, Selection::range(7..LONG)?);
        world.with_strict_types().send_receive_within(&mut slice, &data, other, &into, other, 0)?;
        assert!(slice[..7] == [world.rank(); 7] && slice[7..].iter().all(|&value| value == other));
        Ok(())
    });
}
