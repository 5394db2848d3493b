//! The symbolic checker. It shares no code with the planner.
//!
//! [`races`] shows that a rank's results do not depend on timing, and [`schedule`] that no timing deadlocks. So one run
//! on symbolic values speaks for all runs.

mod memory;
mod races;
pub mod schedule;
pub mod value;

use std::collections::HashMap;

use memory::Memory;
use ringmesh_collectives::{Action, Algorithm, InPlace, Kind, Place, Plan, Shape, Span, Topology};
use schedule::Event;
use value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Malformed,
    BadPeer,
    Race,
    Deadlock,
    /// The ends of a message differ in length or width.
    Mismatch,
    /// Also a write to what the caller expects unchanged.
    OutOfBounds,
    Unwritten,
    /// A contribution counts twice, or elements of different positions meet.
    WrongOperands,
    RoundedTwice,
    WrongResult,
    OutOfOrder,
    RanksDiffer,
    LeavesEarly,
}

/// One collective, as all ranks call it.
#[derive(Clone, Debug)]
pub struct Call {
    pub shape: Shape,
    /// For each rank.
    pub in_place: Vec<InPlace>,
    /// The blocks of an uneven reduce-scatter.
    pub counts: Option<Vec<usize>>,
}

impl Call {
    pub fn new(shape: Shape, ranks: usize) -> Call {
        Call { shape, in_place: vec![shape.in_place; ranks], counts: None }
    }

    pub fn plans(&self, topology: &Topology, forced: Option<Algorithm>) -> Vec<Plan> {
        let plan = |(rank, &in_place)| {
            let shape = Shape { in_place, ..self.shape };
            match &self.counts {
                Some(counts) => ringmesh_collectives::reduce_scatter_uneven(&shape, counts, rank),
                None => ringmesh_collectives::plan(&shape, topology, rank, forced),
            }
        };
        (0..).zip(&self.in_place).map(plan).collect()
    }
}

/// Gives every rank's result.
pub fn check(call: &Call, plans: &[Plan]) -> Result<Vec<Vec<Value>>, Fault> {
    plans.iter().try_for_each(races::check)?;
    let events = schedule::events(plans)?;
    let mut memories: Vec<_> = plans.iter().enumerate().map(|(rank, plan)| Memory::new(call, rank, plan)).collect();
    let mut posts = Posts::new();
    for &event in &events {
        run(event, plans, &mut memories, &mut posts, call.shape.widens)?;
    }
    let results = memories.iter().map(|memory| judge(call, memory)).collect::<Result<Vec<_>, _>>()?;
    if call.shape.kind == Kind::Allreduce && results.iter().any(|result| *result != results[0]) {
        return Err(Fault::RanksDiffer);
    }
    if call.shape.kind == Kind::Barrier {
        let heard_of = schedule::hearsay(plans, &events, |rank| 1u64 << rank, |news| news, |a, b| a | b);
        if heard_of.iter().any(|ranks| ranks.count_ones() as usize != plans.len()) {
            return Err(Fault::LeavesEarly);
        }
    }
    let through_slots = Vec::from_iter(plans.iter().filter_map(|plan| plan.through_slots.as_deref().cloned()));
    if !through_slots.is_empty() && (through_slots.len() < plans.len() || check(call, &through_slots)? != results) {
        return Err(Fault::RanksDiffer);
    }
    Ok(results)
}

/// What each post has stored.
type Posts = HashMap<schedule::At, (Span, Vec<Value>)>;

fn run(event: Event, plans: &[Plan], memories: &mut [Memory], posts: &mut Posts, widens: bool) -> Result<(), Fault> {
    let action = |(rank, index): schedule::At| plans[rank].steps[index].action;
    let (at, sent) = match event {
        Event::Local(at) => (at, None),
        Event::Message { send, recv } => match (action(send), action(recv)) {
            (Action::Send { from, .. }, _) => (recv, Some((from, memories[send.0].read(from)?))),
            (_, fetch @ (Action::Recv { into, .. } | Action::RecvReduce { into, .. })) => {
                let ((from, values), start) = (&posts[&send], schedule::fetch_of(fetch).unwrap().1.start);
                let part = values.get(start..start + into.len).ok_or(Fault::Mismatch)?;
                (recv, Some((Span { len: into.len, ..*from }, part.to_vec())))
            }
            _ => unreachable!("messages end at receives"),
        },
    };
    let incoming = |into: Span, wide: bool| {
        let fits = |from: Span| from.len == into.len && (from.len == 0 || (from.place == Place::Wide) == wide);
        sent.and_then(|(from, values)| fits(from).then_some(values)).ok_or(Fault::Mismatch)
    };
    let combine = |left: Vec<Value>, right: Vec<Value>| {
        left.into_iter().zip(right).map(|(left, right)| left.combine(right, widens)).collect::<Result<Vec<_>, _>>()
    };
    let memory = &mut memories[at.0];
    let (into, values) = match action(at) {
        Action::Send { .. } => unreachable!("messages end at receives"),
        Action::Post { from, .. } => {
            posts.insert(at, (from, memory.read(from)?));
            return Ok(());
        }
        Action::Recv { into, .. } => (into, incoming(into, into.place == Place::Wide)?),
        Action::RecvReduce { with, into, incoming_wide, incoming_left, .. } => {
            let (theirs, mine) = (incoming(into, incoming_wide)?, memory.read(with)?);
            (into, if incoming_left { combine(theirs, mine) } else { combine(mine, theirs) }?)
        }
        Action::Reduce { left, right, into } => (into, combine(memory.read(left)?, memory.read(right)?)?),
        Action::Copy { from, into } => (into, memory.read(from)?),
        Action::Average { span } => {
            (span, memory.read(span)?.into_iter().map(|value| value.average(widens)).collect::<Result<_, _>>()?)
        }
    };
    memory.write(into, values)
}

fn judge(call: &Call, memory: &Memory) -> Result<Vec<Value>, Fault> {
    let averaged = call.shape.averages && call.in_place.len() > 1;
    let result = memory.result()?;
    for (value, wanted) in result.iter().zip(&memory.wanted) {
        if (value.contributors, value.position, value.averaged) != (wanted.contributors, wanted.position, averaged) {
            return Err(Fault::WrongResult);
        }
        if !value.ordered && !call.shape.commutative {
            return Err(Fault::OutOfOrder);
        }
    }
    Ok(result)
}
