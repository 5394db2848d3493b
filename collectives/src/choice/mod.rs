//! Which algorithm runs a call: the cheapest row of [`table`] under the model in [`cost`].

pub(crate) mod cost;
mod table;

use cost::{Problem, Time};

use crate::build::{Builder, Task, Team};
use crate::{Algorithm, Kind};

/// One algorithm for one kind of collective.
pub(crate) struct Row {
    pub algorithm: Algorithm,
    /// The most bytes of the vector, or of each block, that it takes on at once.
    pub chunk: fn(&Problem) -> usize,
    /// The time of one chunk; `None` where it has no plan.
    pub time: fn(&Problem) -> Option<Time>,
    /// Writes one chunk's steps.
    pub build: fn(&mut Builder, Team, Task),
}

/// A row, the problem as it cuts it, and the time of one chunk.
#[derive(Clone, Copy)]
pub(crate) struct Choice<'a> {
    pub row: &'static Row,
    pub problem: Problem<'a>,
    pub time: Time,
}

pub(crate) fn choose<'a>(kind: Kind, problem: &Problem<'a>, forced: Option<Algorithm>) -> Choice<'a> {
    let forced = forced.and_then(|forced| cheapest(kind, &[forced], |row| problem.cut((row.chunk)(problem))));
    forced.unwrap_or_else(|| choose_among(kind, problem, &Algorithm::ALL))
}

/// `allowed` must include [`Algorithm::Direct`].
pub(crate) fn choose_among<'a>(kind: Kind, problem: &Problem<'a>, allowed: &[Algorithm]) -> Choice<'a> {
    cheapest(kind, allowed, |row| problem.cut((row.chunk)(problem))).expect("direct has a plan for every call")
}

/// For one stage of a hierarchical plan, whose chunks are cut already.
pub(crate) fn choose_stage<'a>(kind: Kind, problem: &Problem<'a>) -> Choice<'a> {
    cheapest(kind, &Algorithm::ALL, |_| *problem).expect("direct has a plan for every call")
}

/// Among equals, the row that stands first.
fn cheapest<'a>(kind: Kind, allowed: &[Algorithm], cut: impl Fn(&Row) -> Problem<'a>) -> Option<Choice<'a>> {
    let priced = |row: &'static Row| {
        let problem = cut(row);
        Some(Choice { row, problem, time: (row.time)(&problem)? })
    };
    let choices = table::rows(kind).iter().filter(|row| allowed.contains(&row.algorithm)).filter_map(priced);
    choices.min_by(|a, b| a.problem.total(a.time).total_cmp(&b.problem.total(b.time)))
}
