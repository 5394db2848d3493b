//! The checker finds each kind of fault in a plan that was broken on purpose.

use ringmesh_collectives::{Action, Algorithm, InPlace, Kind, Place, Plan, Shape, Span};

use crate::checker::{Call, Fault, check};
use crate::placements::Placement;

const ALLREDUCE: Shape = Shape::new(Kind::Allreduce, 8);

fn verdict(shape: Shape, ranks: usize, algorithm: Algorithm, spoil: impl FnOnce(&mut [Plan])) -> Option<Fault> {
    let call = Call::new(shape, ranks);
    let mut plans = call.plans(&Placement::OneHost.topology(ranks), Some(algorithm));
    assert_eq!(check(&call, &plans).err(), None);
    spoil(&mut plans);
    check(&call, &plans).err()
}

fn edit(plan: &mut Plan, change: impl Fn(&mut Action)) {
    plan.steps.iter_mut().for_each(|step| change(&mut step.action));
}

fn swap_operands(action: &mut Action) {
    if let Action::RecvReduce { incoming_left, .. } = action {
        *incoming_left = !*incoming_left;
    }
}

#[test]
fn a_send_that_counts_on_buffering() {
    let spoil = |plans: &mut [Plan]| plans.iter_mut().for_each(|plan| plan.steps[1].after = 1);
    assert_eq!(verdict(ALLREDUCE, 2, Algorithm::Direct, spoil), Some(Fault::Deadlock));
}

#[test]
fn a_message_that_nobody_receives() {
    assert_eq!(verdict(ALLREDUCE, 2, Algorithm::Direct, |plans| plans[0].steps.truncate(1)), Some(Fault::Deadlock));
}

#[test]
fn any_wait_that_is_cut_short() {
    let call = Call::new(Shape { in_place: InPlace::Yes, ..ALLREDUCE }, 4);
    let plans = call.plans(&Placement::OneHost.topology(4), Some(Algorithm::Doubling));
    let waits: Vec<_> =
        (1..plans[0].steps.len()).filter(|&i| plans[0].steps[i].after > plans[0].steps[i - 1].after).collect();
    assert!(!waits.is_empty());
    for index in waits {
        let mut spoiled = plans.clone();
        spoiled[0].steps[index].after -= 1;
        assert_eq!(check(&call, &spoiled).err(), Some(Fault::Race));
    }
}

#[test]
fn a_contribution_dropped_or_doubled() {
    let drop = |action: &mut Action| {
        if let Action::RecvReduce { from, into, fetch, .. } = *action {
            *action = Action::Recv { from, into, fetch };
        }
    };
    let double = |action: &mut Action| {
        if let Action::Reduce { right, .. } = action {
            *right = Span { place: Place::Input, start: 0, len: 8 };
        }
    };
    assert_eq!(verdict(ALLREDUCE, 3, Algorithm::Ring, |plans| edit(&mut plans[1], drop)), Some(Fault::WrongResult));
    assert_eq!(
        verdict(ALLREDUCE, 3, Algorithm::Direct, |plans| edit(&mut plans[0], double)),
        Some(Fault::WrongOperands)
    );
}

#[test]
fn operands_swapped() {
    let spoil = |plans: &mut [Plan]| edit(&mut plans[1], swap_operands);
    assert_eq!(verdict(ALLREDUCE, 2, Algorithm::Direct, spoil), Some(Fault::RanksDiffer));
    assert_eq!(
        verdict(Shape { commutative: false, ..ALLREDUCE }, 2, Algorithm::Direct, spoil),
        Some(Fault::OutOfOrder)
    );
}

#[test]
fn a_partial_sum_rounded() {
    let call = Call::new(Shape { widens: true, ..ALLREDUCE }, 3);
    let narrow = Call::new(ALLREDUCE, 3).plans(&Placement::OneHost.topology(3), Some(Algorithm::Ring));
    assert_eq!(check(&call, &narrow).err(), Some(Fault::RoundedTwice));
}

#[test]
fn an_average_forgotten() {
    let spoil = |plans: &mut [Plan]| plans[0].steps.truncate(2);
    assert_eq!(verdict(Shape { averages: true, ..ALLREDUCE }, 2, Algorithm::Direct, spoil), Some(Fault::WrongResult));
}

#[test]
fn bad_spans_and_peers() {
    let with_send = |change: fn(&mut u32, &mut Span)| {
        verdict(Shape::new(Kind::Broadcast, 8), 2, Algorithm::Direct, |plans| {
            let Action::Send { to, from } = &mut plans[0].steps[0].action else { panic!("the root sends") };
            change(to, from);
        })
    };
    assert_eq!(with_send(|_, from| from.len -= 1), Some(Fault::Mismatch));
    assert_eq!(with_send(|_, from| from.start += 1), Some(Fault::OutOfBounds));
    assert_eq!(with_send(|to, _| *to = 0), Some(Fault::BadPeer));
    assert_eq!(verdict(ALLREDUCE, 3, Algorithm::Direct, |plans| plans[0].scratch -= 1), Some(Fault::OutOfBounds));
    assert_eq!(verdict(ALLREDUCE, 1, Algorithm::Direct, |plans| plans[0].steps.clear()), Some(Fault::Unwritten));
}

#[test]
fn a_barrier_that_does_not_wait() {
    let spoil = |plans: &mut [Plan]| plans[0].steps.iter_mut().for_each(|step| step.after = 0);
    assert_eq!(verdict(Shape::new(Kind::Barrier, 0), 4, Algorithm::Dissemination, spoil), Some(Fault::LeavesEarly));
}
