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

impl Row {
    fn total_time(&self, job: &Job) -> Option<f64> {
        let slabs = job.slab_count((self.slab)(job));
        let time = (self.time)(&Job { count: job.count.div_ceil(slabs), ..*job })?;
        Some(time.alone + (slabs - 1) as f64 * time.pipelined)
    }
}

pub(crate) fn choose(kind: Kind, job: &Job, forced: Option<Algorithm>) -> &'static Row {
    let row = forced.and_then(|forced| cheapest(kind, job, &[forced], Row::total_time));
    row.map_or_else(|| choose_among(kind, job, &Algorithm::ALL), |(row, _)| row)
}

/// `allowed` must include [`Algorithm::Direct`].
pub(crate) fn choose_among(kind: Kind, job: &Job, allowed: &[Algorithm]) -> &'static Row {
    cheapest(kind, job, allowed, Row::total_time).expect("direct has a plan for every call").0
}

/// The algorithm for one stage of a hierarchical slab, which is not cut any further, and its time.
pub(crate) fn choose_stage(kind: Kind, job: &Job) -> (&'static Row, Time) {
    let uncut = |row: &Row, job: &Job| Some((row.time)(job)?.alone);
    let (row, alone) = cheapest(kind, job, &Algorithm::ALL, uncut).expect("direct has a plan for every call");
    (row, Time { alone, pipelined: alone })
}

/// Among equals, the row that stands first.
fn cheapest(
    kind: Kind,
    job: &Job,
    allowed: &[Algorithm],
    time: fn(&Row, &Job) -> Option<f64>,
) -> Option<(&'static Row, f64)> {
    let rows = table::rows(kind).iter().filter(|row| allowed.contains(&row.algorithm));
    rows.filter_map(|row| Some((row, time(row, job)?))).min_by(|a, b| a.1.total_cmp(&b.1))
}
