//! What is chosen, and the form of the plans that matter most.

use ringmesh_collectives::{Action, Algorithm, Kind, Place, Shape, plan};

use crate::checker::Call;
use crate::placements::Placement::*;
use crate::scale::{floats, sends};

/// The manual's table of families, as (family, kinds).
fn documented() -> Vec<(Algorithm, Vec<String>)> {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/collectives.md")).unwrap();
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let family = cells.get(1)?.trim_matches('`').parse().ok()?;
        Some((family, cells[2].split(", ").map(|kind| kind.replace(['-', ' '], "")).collect()))
    };
    manual.lines().filter_map(row).collect()
}

#[test]
fn a_forced_family_is_used_just_where_the_manual_says() {
    let documented = documented();
    assert_eq!(documented.iter().map(|(family, _)| *family).collect::<Vec<_>>(), Algorithm::ALL);
    for (family, kinds) in documented {
        for kind in Kind::ALL {
            let name = format!("{kind:?}").to_lowercase().replace("exclusive", "");
            for count in [0, 1, 50_000] {
                let used = plan(&floats(kind, count), &Blocks(3).topology(6), 1, Some(family)).algorithm;
                assert_eq!(
                    used == family,
                    kinds.contains(&name) || kinds == ["all"],
                    "{family} for {count} of {kind:?}"
                );
            }
        }
    }
}

#[test]
fn a_family_that_would_break_rank_order_is_not_forced() {
    let shape = Shape { commutative: false, ..floats(Kind::Allreduce, 100) };
    for family in [Algorithm::Ring, Algorithm::Halving, Algorithm::Hierarchical] {
        assert_ne!(plan(&shape, &Cyclic(2).topology(6), 0, Some(family)).algorithm, family);
    }
}

#[test]
fn names_are_parsed_and_a_wrong_one_lists_the_right_ones() {
    assert!(Algorithm::ALL.into_iter().all(|family| family.to_string().parse() == Ok(family)));
    let error = "rnig".parse::<Algorithm>().unwrap_err().to_string();
    assert!(error.contains("`rnig`") && Algorithm::ALL.iter().all(|family| error.contains(family.name())), "{error}");
}

#[test]
fn two_ranks_copy_nothing_that_they_could_reduce_on_arrival() {
    for kind in [Kind::Allreduce, Kind::ReduceScatter, Kind::Reduce] {
        for (count, placement) in [(2, OneHost), (2, Tcp), (300_000, OneHost), (8 << 20, Tcp)] {
            for plan in Call::new(floats(kind, count), 2).plans(&placement.topology(2), None) {
                assert!(
                    plan.steps.iter().all(|step| !matches!(step.action, Action::Copy { .. } | Action::Reduce { .. }))
                );
                assert!(count > 2 || plan.steps.len() <= 2);
            }
        }
    }
}

#[test]
fn a_local_copy_comes_after_the_messages_have_started() {
    for kind in [Kind::Allgather, Kind::AllToAll, Kind::Gather, Kind::Scatter] {
        let steps = plan(&floats(kind, 1000), &OneHost.topology(3), 0, None).steps;
        assert_eq!(steps.iter().position(|step| matches!(step.action, Action::Copy { .. })), Some(steps.len() - 1));
        assert!(steps.iter().all(|step| step.after == 0));
    }
}

#[test]
fn a_large_allreduce_sends_each_result_before_it_has_reduced_much_more() {
    for placement in [OneHost, Tcp] {
        let shape = floats(Kind::Allreduce, 8 << 20);
        let plan = plan(&shape, &placement.topology(2), 0, Some(Algorithm::Ring));
        assert!(sends(&shape, &plan).all(|(_, bytes)| bytes <= 1 << 20));
        let mut unsent = 0;
        for step in &plan.steps {
            match step.action {
                Action::RecvReduce { .. } => unsent += 1,
                Action::Send { from, .. } if from.place == Place::Output => unsent -= 1,
                _ => {}
            }
            assert!(unsent <= 2);
        }
    }
}

/// On 2 cores, one round of P² messages measured 1.7 times as fast as the star with 4 ranks, and slower from 8 on.
#[test]
fn few_oversubscribed_ranks_take_one_round_and_more_send_the_fewest_messages() {
    for (ranks, best) in [(3, Algorithm::Direct), (4, Algorithm::Direct), (8, Algorithm::Star), (16, Algorithm::Star)] {
        for shape in [floats(Kind::Barrier, 0), floats(Kind::Allreduce, 2), floats(Kind::Allreduce, 200)] {
            assert_eq!(plan(&shape, &Oversubscribed.topology(ranks), 0, None).algorithm, best, "{ranks} ranks");
        }
    }
}

#[test]
fn a_long_allreduce_on_shared_cores_crosses_between_them_once_each_way() {
    for (ranks, count) in [(4, 1 << 13), (6, 1 << 20), (16, 1 << 13), (32, 1 << 20)] {
        let (shape, topology) = (floats(Kind::Allreduce, count), Oversubscribed.topology(ranks));
        let core_of = |rank: u32| rank as usize / (ranks / 2);
        let crossing = |rank: u32| {
            let plan = plan(&shape, &topology, rank, None);
            sends(&shape, &plan).filter(|&(to, _)| core_of(to) != core_of(rank)).map(|(_, bytes)| bytes).sum::<usize>()
        };
        assert_eq!((0..ranks as u32).map(crossing).sum::<usize>(), 2 * 4 * count, "{ranks} ranks");
    }
}

#[test]
fn an_empty_allreduce_still_meets_the_other_ranks() {
    for family in Algorithm::ALL {
        let shape = floats(Kind::Allreduce, 0);
        let plans = Call::new(shape, 5).plans(&Blocks(2).topology(5), Some(family));
        assert!(plans.iter().all(|plan| sends(&shape, plan).count() > 0), "{family}");
    }
}
