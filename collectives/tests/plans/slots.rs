//! What goes through slots. The checker proves such plans beside those that send messages.

use ringmesh_collectives::{Action, Kind, LONGEST_POST, Place, Plan, Shape, plan};

use crate::checker::{Call, check, schedule};
use crate::placements::Placement::{self, *};
use crate::scale::{floats, sends};

const KINDS: [Kind; 4] = [Kind::Barrier, Kind::Allreduce, Kind::Allgather, Kind::AllToAll];

fn through_slots(shape: Shape, placement: Placement, ranks: usize) -> Option<Vec<Plan>> {
    let plans = Call::new(shape, ranks).plans(&placement.topology(ranks), None);
    plans.into_iter().map(|plan| plan.through_slots.map(|plan| *plan)).collect()
}

#[test]
fn short_reductions_send_no_message_within_a_host_and_no_rank_reads_many_slots() {
    let hosts = [(OneHost, 3), (OneHost, 16), (Oversubscribed, 16), (OneHost, 64), (Caches(8), 192), (Caches(56), 112)];
    for (placement, ranks) in hosts.into_iter().chain([(Sockets(96, 12), 384), (Blocks(64), 256)]) {
        for shape in [floats(Kind::Barrier, 0), floats(Kind::Allreduce, 2), floats(Kind::Allreduce, 16)] {
            let context = format!("{:?} on {ranks} ranks, {placement:?}", shape.kind);
            for (rank, plan) in (0..).zip(through_slots(shape, placement, ranks).expect(&context)) {
                let fetched = Vec::from_iter(plan.steps.iter().filter_map(|step| schedule::fetch_of(step.action)));
                let is_local = |peer| placement.host(peer) == placement.host(rank);
                assert!(sends(&shape, &plan).all(|(to, _)| !is_local(to)), "{context}: {}", plan.algorithm);
                assert!(fetched.len() <= 32 && fetched.iter().all(|fetch| is_local(fetch.0 as u32)), "{context}");
            }
        }
    }
}

#[test]
fn hosts_with_several_caches_are_proved() {
    for (placement, ranks) in [(Sockets(32, 4), 63), (Sockets(20, 1), 50), (Caches(20), 60)] {
        for (kind, widens) in [(Kind::Barrier, false), (Kind::Allreduce, true), (Kind::Allgather, false)] {
            let call = Call::new(Shape { widens, ..floats(kind, 2) }, ranks);
            check(&call, &call.plans(&placement.topology(ranks), None)).unwrap();
        }
    }
}

/// The engine reuses slots on the strength of this.
#[test]
fn a_post_fits_its_slot_and_no_rank_ends_before_all_have_begun() {
    let mut tried = 0;
    for (placement, ranks) in [(OneHost, 5), (Oversubscribed, 16), (Caches(4), 40), (Sockets(12, 3), 30)] {
        for (kind, count) in KINDS.into_iter().flat_map(|kind| [1, 25, 200, 512, 1024, 1025].map(|count| (kind, count)))
        {
            let shape = Shape { element_size: 2, widens: kind == Kind::Allreduce, ..Shape::new(kind, count) };
            let Some(plans) = through_slots(shape, placement, ranks) else { continue };
            for step in plans.iter().flat_map(|plan| &plan.steps) {
                let Action::Post { from, .. } = step.action else { continue };
                assert!(from.len * if from.place == Place::Wide { 4 } else { 2 } <= LONGEST_POST);
            }
            let events = schedule::events(&plans).unwrap();
            let heard_of = schedule::hearsay(&plans, &events, |rank| 1u64 << rank, |news| news, |a, b| a | b);
            assert!(heard_of.iter().all(|heard| heard.count_ones() as usize == ranks), "{kind:?}, {placement:?}");
            tried += 1;
        }
    }
    assert!(tried > 40, "only {tried} calls had slots");
}

#[test]
fn a_call_in_which_some_rank_can_run_ahead_or_needs_its_caller_has_no_slots() {
    for kind in Kind::ALL.into_iter().filter(|kind| !KINDS.contains(kind)) {
        assert_eq!(plan(&floats(kind, 1), &OneHost.topology(8), 0, None).through_slots, None);
    }
    let custom = Shape { is_custom: true, ..floats(Kind::Allreduce, 1) };
    assert_eq!(plan(&custom, &OneHost.topology(8), 0, None).through_slots, None);
}
