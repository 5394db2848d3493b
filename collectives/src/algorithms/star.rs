//! To rank 0 and back.
//!
//! 2 rounds. Rank 0 sends P-1 messages and (P-1) n, every other rank one message. That is the least work in all, which
//! is what counts for small messages among many ranks on few cores.

use super::direct;
use crate::Span;
use crate::build::{Builder, Task, Team};
use crate::choice::cost::{Problem, Time};

pub(crate) fn allreduce(b: &mut Builder, team: Team, task: Task) {
    let task = Task { root: 0, ..task };
    direct::reduce(b, team, task);
    b.turn_back();
    direct::broadcast(b, team, task);
}

pub(crate) fn allreduce_time(problem: &Problem) -> Option<Time> {
    Some(direct::reduce_time(problem)?.round_trip(direct::broadcast_time(problem)?))
}

pub(crate) fn allgather(b: &mut Builder, team: Team, task: Task) {
    let task = Task { root: 0, ..task };
    direct::gather(b, team, task);
    b.turn_back();
    direct::broadcast(b, team, Task { target: Span { len: team.size * task.target.len, ..task.target }, ..task });
}

pub(crate) fn allgather_time(problem: &Problem) -> Option<Time> {
    Some(direct::gather_time(problem)?.round_trip(direct::broadcast_time(&problem.gathered())?))
}
