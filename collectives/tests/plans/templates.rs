//! A template, multiplied by a count, is a right plan for that count.

use ringmesh_collectives::{Action, Algorithm, InPlace, Kind, Plan, Shape, Span, size_class, template};

use crate::checker::{Call, check};
use crate::placements::Placement::*;

fn multiplied(mut plan: Plan, count: usize) -> Plan {
    for step in &mut plan.steps {
        let spans = match &mut step.action {
            Action::Send { from: span, .. } | Action::Post { from: span, .. } | Action::Average { span } => vec![span],
            Action::Recv { into, fetch, .. } => {
                fetch.iter_mut().for_each(|fetch| fetch.start *= count);
                vec![into]
            }
            Action::RecvReduce { with: from, into, .. } | Action::Copy { from, into } => vec![from, into],
            Action::Reduce { left, right, into } => vec![left, right, into],
        };
        spans.into_iter().for_each(|span| *span = Span { start: span.start * count, len: span.len * count, ..*span });
    }
    let through_slots = plan.through_slots.map(|plan| Box::new(multiplied(*plan, count)));
    Plan { scratch: plan.scratch * count, wide: plan.wide * count, through_slots, ..plan }
}

#[test]
fn every_template_is_right_for_the_counts_of_its_class() {
    let mut proved = 0;
    for (kind, forced) in Kind::ALL.into_iter().flat_map(|kind| Algorithm::ALL.map(|algorithm| (kind, algorithm))) {
        for (ranks, placement, count, in_place) in [
            (2, OneHost, 9, InPlace::Yes),
            (4, OneHost, 5, InPlace::Yes),
            (5, Tcp, 3, InPlace::No),
            (7, Blocks(3), 17, InPlace::Yes),
        ] {
            let shape = Shape { in_place, root: 1, element_size: 4, ..Shape::new(kind, count) };
            let (class, topology) = (Shape { count: size_class(count), ..shape }, placement.topology(ranks));
            let plan = |rank| Some(multiplied(template(&class, &topology, rank, Some(forced))?, count));
            if let Some(plans) = (0..ranks as u32).map(plan).collect::<Option<Vec<_>>>() {
                let mut call = Call::new(shape, ranks);
                call.in_place.fill(in_place);
                check(&call, &plans).unwrap_or_else(|fault| panic!("{fault:?}: {forced} on {placement:?}, {call:?}"));
                proved += 1;
            }
        }
    }
    assert!(proved > 200, "only {proved} calls had a template");
}
