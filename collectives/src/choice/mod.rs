//! Which algorithm runs a call: the cheapest row of [`table`] under the model in [`cost`].

pub(crate) mod cost;
mod table;

use cost::{Job, Time};

use crate::build::{Builder, Task, Team};
use crate::{Algorithm, Kind};

/// One algorithm for one kind of collective.
pub(crate) struct Row {
    pub algorithm: Algorithm,
    /// The most bytes of the vector, or of each block, that it takes on at once.
    pub slab: fn(&Job) -> usize,
    /// The time of one slab; `None` where it has no plan.
    pub time: fn(&Job) -> Option<Time>,
    /// Writes one slab's steps.
    pub build: fn(&mut Builder, Team, Task),
}

/// A row, the job as it cuts it, and the time of one slab.
#[derive(Clone, Copy)]
pub(crate) struct Choice<'a> {
    pub row: &'static Row,
    pub job: Job<'a>,
    pub time: Time,
}

pub(crate) fn choose<'a>(kind: Kind, job: &Job<'a>, forced: Option<Algorithm>) -> Choice<'a> {
    let forced = forced.and_then(|forced| cheapest(kind, &[forced], |row| job.cut((row.slab)(job))));
    forced.unwrap_or_else(|| choose_among(kind, job, &Algorithm::ALL))
}

/// `allowed` must include [`Algorithm::Direct`].
pub(crate) fn choose_among<'a>(kind: Kind, job: &Job<'a>, allowed: &[Algorithm]) -> Choice<'a> {
    cheapest(kind, allowed, |row| job.cut((row.slab)(job))).expect("direct has a plan for every call")
}

/// For one stage of a hierarchical plan, whose slabs are cut already.
pub(crate) fn choose_stage<'a>(kind: Kind, job: &Job<'a>) -> Choice<'a> {
    cheapest(kind, &Algorithm::ALL, |_| *job).expect("direct has a plan for every call")
}

/// Among equals, the row that stands first.
fn cheapest<'a>(kind: Kind, allowed: &[Algorithm], cut: impl Fn(&Row) -> Job<'a>) -> Option<Choice<'a>> {
    let priced = |row: &'static Row| {
        let job = cut(row);
        Some(Choice { row, job, time: (row.time)(&job)? })
    };
    let choices = table::rows(kind).iter().filter(|row| allowed.contains(&row.algorithm)).filter_map(priced);
    choices.min_by(|a, b| a.job.total(a.time).total_cmp(&b.job.total(b.time)))
}
