//! The dissemination barrier: each rank signals the ranks 1, 2, 4, … places on.
//!
//! log P rounds of one empty message, for any P.

use crate::build::{Builder, Task, Team};
use crate::choice::cost::{Problem, Time, Work};

pub(crate) fn barrier(b: &mut Builder, team: Team, _: Task) {
    for distance in team.doubling_distances() {
        b.send(team.rank(team.ahead(distance)), Builder::NOTHING);
        b.recv(team.rank(team.behind(distance)), Builder::NOTHING);
    }
}

pub(crate) fn barrier_time(problem: &Problem) -> Option<Time> {
    Some(problem.even(problem.levels(), Work::exchange(0.0) * problem.levels()))
}
