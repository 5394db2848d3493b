//! Prefix reductions, in rank order.
//!
//! Direct: 1 round, and (P-1) n. Doubling: log P rounds, one more if exclusive, and n log P. Chain: P-2+s rounds for s
//! chunks, and n.

use super::direct::Fold;
use super::ring;
use crate::build::{Builder, Incoming, Task, Team};
use crate::choice::cost::{Problem, Time, Work};

pub(crate) fn direct<const EXCLUSIVE: bool>(b: &mut Builder, team: Team, task: Task) {
    (team.me + 1..team.size).for_each(|member| b.send(team.rank(member), task.source));
    let members = if EXCLUSIVE { team.me } else { team.me + 1 };
    let own_is_sent = team.me + 1 < team.size;
    match members {
        0 => {}
        1 if EXCLUSIVE => receive_prefix(b, team, task),
        _ => {
            let first = members.saturating_sub(2);
            Fold { members, own: task.source, own_is_sent, first, in_turn: false }.run(b, team, task.goal())
        }
    }
}

/// Member 1's exclusive prefix is member 0's operand.
fn receive_prefix(b: &mut Builder, team: Team, task: Task) {
    let still_needed = task.source == task.target && team.size > 2;
    let prefix = if still_needed { b.temporary(task.source.len, false) } else { task.target };
    b.recv(team.rank(0), prefix);
    b.deliver(prefix, task.goal());
}

pub(crate) fn direct_time(problem: &Problem) -> Option<Time> {
    // The average rank does half of what the first one sends and the last one receives.
    let (first, last) = (
        problem.multicast(problem.bytes()),
        problem.fan(problem.bytes()) + Work::local(2.0 * problem.peers() * problem.bytes()),
    );
    Some(problem.uneven(1.0, last + Work::message(problem.bytes()), (first + last) * 0.5))
}

pub(crate) fn doubling<const EXCLUSIVE: bool>(b: &mut Builder, team: Team, task: Task) {
    let (len, goal) = (task.source.len, task.goal());
    let mut value = task.source;
    // An exclusive scan moves every operand one rank up and scans those.
    let first = usize::from(EXCLUSIVE);
    if EXCLUSIVE {
        if team.me + 1 < team.size {
            b.send(team.rank(team.me + 1), value);
        }
        if team.me == 0 {
            return;
        }
        value = b.temporary(len, false);
        b.recv(team.rank(team.me - 1), value);
    }
    let (operand, mut spare) = (value, None);
    for distance in team.doubling_distances() {
        if team.me + distance < team.size {
            b.send(team.rank(team.me + distance), value);
        }
        if team.me >= first + distance {
            let from = team.me - distance;
            let passed_on = team.me + 2 * distance < team.size;
            let complete = from < first + distance;
            let into = match spare {
                _ if complete && !(passed_on && b.problem.widens) => b.result_span_while_sending(goal, value),
                Some(spare) => spare,
                None => b.partial(len),
            };
            let wide = b.problem.widens && distance > 1 && from > first;
            b.recv_reduce(Incoming { from: team.rank(from), wide, left: true }, value, into);
            spare = (value != operand).then_some(value);
            value = into;
        }
    }
    b.deliver(value, goal);
}

pub(crate) fn doubling_time<const EXCLUSIVE: bool>(problem: &Problem) -> Option<Time> {
    let rounds = problem.levels() + f64::from(u8::from(EXCLUSIVE));
    Some(
        problem
            .even(rounds, (Work::exchange(problem.widened(problem.bytes())) + Work::local(problem.bytes())) * rounds),
    )
}

pub(crate) fn chain<const EXCLUSIVE: bool>(b: &mut Builder, team: Team, task: Task) {
    let (own, goal) = (task.source, task.goal());
    let next = (team.me + 1 < team.size).then(|| team.rank(team.me + 1));
    let wide = b.problem.widens && team.me > 1;
    let (mut result, mut inclusive) = (own, own);
    if team.me > 0 && EXCLUSIVE {
        let overwrites_own = own == goal.span && next.is_some();
        result = if wide || overwrites_own { b.temporary(own.len, wide) } else { goal.span };
        b.recv(team.rank(team.me - 1), result);
        if next.is_some() {
            inclusive = b.partial(own.len);
            b.reduce(result, own, inclusive);
        }
    } else if team.me > 0 {
        inclusive = if next.is_some() { b.accumulator(goal) } else { b.result_span(goal) };
        b.recv_reduce(Incoming { from: team.rank(team.me - 1), wide, left: true }, own, inclusive);
        result = inclusive;
    }
    if let Some(next) = next {
        b.send(next, inclusive);
    }
    if team.me > 0 || !EXCLUSIVE {
        b.deliver(result, goal);
    }
}

pub(crate) fn chain_time(problem: &Problem) -> Option<Time> {
    Some(ring::chain_time(problem, problem.widened(problem.bytes()), problem.bytes()))
}
