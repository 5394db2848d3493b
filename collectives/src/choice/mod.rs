//! Which algorithm runs a call: the cheapest row of [`table`] under the model in [`cost`].

pub(crate) mod cost;
mod table;

use cost::{Problem, Time};

use crate::build::{Builder, Task, Team};
use crate::{Algorithm, Kind, LONGEST_POST};

/// Between two ranks, more than fits beside a header goes quicker through their link.
const LONGEST_POST_IN_PAIR: usize = 32;

/// One algorithm for one kind of collective.
pub(crate) struct Row {
    pub algorithm: Algorithm,
    /// The most bytes of the vector, or of each block, that it takes on at once.
    pub chunk: fn(&Problem) -> usize,
    /// The time of one chunk; `None` where it has no plan.
    pub time: fn(&Problem) -> Option<Time>,
    /// Writes one chunk's steps.
    pub build: fn(&mut Builder, Team, Task),
    /// Whether it can go through slots: each rank sends one thing on the way to the result, and the result.
    pub fits_slots: bool,
    /// Whether its groups are the ranks that share a core.
    pub goes_by_core: bool,
}

/// A row, the problem as it cuts it, and the time of one chunk.
#[derive(Clone, Copy)]
pub(crate) struct Choice<'a> {
    pub row: &'static Row,
    pub problem: Problem<'a>,
    pub time: Time,
}

pub(crate) fn choose<'a>(kind: Kind, problem: &Problem<'a>, forced: Option<Algorithm>) -> Choice<'a> {
    let forced = forced.and_then(|forced| cheapest(kind, &[forced], |row| row.prepare(kind, problem)));
    forced.unwrap_or_else(|| choose_among(kind, problem, &Algorithm::ALL))
}

/// `allowed` must include [`Algorithm::Direct`].
pub(crate) fn choose_among<'a>(kind: Kind, problem: &Problem<'a>, allowed: &[Algorithm]) -> Choice<'a> {
    cheapest(kind, allowed, |row| row.prepare(kind, problem)).expect("direct has a plan for every call")
}

/// For one stage of a hierarchical plan, whose chunks are cut already.
pub(crate) fn choose_stage<'a>(kind: Kind, problem: &Problem<'a>) -> Choice<'a> {
    let stage = |row: &Row| Problem { has_slots: problem.has_slots && row.fits_slots, ..*problem };
    cheapest(kind, &Algorithm::ALL, stage).expect("direct has a plan for every call")
}

impl Row {
    /// Cuts a call into chunks, and decides whether it has slots. Only a call that every rank waits for can: its end
    /// tells each rank that the slots of earlier calls have been read. Since it can hold up later calls, it must not
    /// depend on a user's function.
    fn prepare<'a>(&self, kind: Kind, problem: &Problem<'a>) -> Problem<'a> {
        // What fits a slot is quicker there, whatever core reads it.
        let cores = problem.core_groups.filter(|_| problem.bytes() > LONGEST_POST as f64);
        let problem = Problem { groups: if self.goes_by_core { cores } else { problem.groups }, ..*problem };
        let cut = problem.cut((self.chunk)(&problem));
        let longest_post = match kind {
            Kind::Barrier | Kind::Allreduce => problem.widened(problem.bytes()),
            Kind::Allgather | Kind::AllToAll => problem.size() * problem.bytes(),
            _ => return cut,
        };
        let grouped = Problem { groups: problem.slot_groups, ..cut };
        let link = grouped.groups.filter(|_| self.algorithm == Algorithm::Hierarchical).map_or(cut.link, |it| it.link);
        let longest = if cut.ranks > 2 { LONGEST_POST } else { LONGEST_POST_IN_PAIR };
        let fits =
            self.fits_slots && !cut.is_custom && cut.ranks > 1 && longest_post <= longest as f64 && cut.chunks == 1;
        if fits && link.multicasts { Problem { has_slots: true, ..grouped } } else { cut }
    }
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
