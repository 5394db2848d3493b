//! No two steps that may run at once touch the same element, unless both only read it.

use ringmesh_collectives::{Action, Plan, Span};

use super::Fault;

fn accesses(action: Action) -> ([Option<Span>; 2], Option<Span>) {
    match action {
        Action::Send { from, .. } | Action::Post { from, .. } => ([Some(from), None], None),
        Action::Recv { into, .. } => ([None, None], Some(into)),
        Action::RecvReduce { with, into, .. } => ([Some(with), None], Some(into)),
        Action::Reduce { left, right, into } => ([Some(left), Some(right)], Some(into)),
        Action::Copy { from, into } => ([Some(from), None], Some(into)),
        Action::Average { span } => ([None, None], Some(span)),
    }
}

fn overlap(a: Span, b: Span) -> bool {
    a.place == b.place && a.start.max(b.start) < (a.start + a.len).min(b.start + b.len)
}

pub fn check(plan: &Plan) -> Result<(), Fault> {
    if !plan.steps.is_sorted_by_key(|step| step.after) {
        return Err(Fault::Malformed);
    }
    let all: Vec<_> = plan.steps.iter().map(|step| accesses(step.action)).collect();
    let hits = |write: Option<Span>, others: &[Option<Span>]| {
        write.is_some_and(|write| others.iter().flatten().any(|&other| overlap(write, other)))
    };
    for (index, (step, &(reads, write))) in plan.steps.iter().zip(&all).enumerate() {
        let moves = matches!(step.action, Action::Copy { .. });
        let ill_fitting =
            |read: Span, write: Span| read.len != write.len || (read != write && overlap(read, write) && !moves);
        if write.is_some_and(|write| reads.iter().flatten().any(|&read| ill_fitting(read, write))) {
            return Err(Fault::Malformed);
        }
        let beside = all.get(step.after as usize..index).ok_or(Fault::Malformed)?;
        if beside.iter().any(|&([a, b], written)| hits(write, &[a, b, written]) || hits(written, &reads)) {
            return Err(Fault::Race);
        }
    }
    Ok(())
}
