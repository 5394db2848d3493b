//! Recursive doubling: partners at distances 1, 2, 4, … swap their sums.
//!
//! log P rounds, and n log P. If P is no power of two, the first ranks pair up beforehand, and half of them sit out and
//! are given the result afterwards. Rank order is kept, and partners compute the same expression.

use crate::build::{Builder, Incoming, Task, Team};
use crate::choice::cost::{Problem, Time, Work};

pub(crate) fn allreduce(b: &mut Builder, team: Team, task: Task) {
    let (source, goal) = (task.source, task.goal());
    let rounds = team.size.ilog2() as usize;
    let pairs = team.size - (1 << rounds);
    let paired = team.me < 2 * pairs;
    if paired && team.me % 2 == 1 {
        b.send(team.rank(team.me - 1), source);
        return b.recv(team.rank(team.me - 1), goal.span);
    }
    let mut value = source;
    if paired {
        value = b.partial(source.len);
        b.recv_reduce(Incoming { from: team.rank(team.me + 1), wide: source.is_wide(), left: false }, source, value);
    }
    let new_rank = if paired { team.me / 2 } else { team.me - pairs };
    let mut spare = None;
    for round in 0..rounds {
        let other = new_rank ^ (1 << round);
        let partner = team.rank(other + other.min(pairs));
        let wide = if round == 0 && other >= pairs { source.is_wide() } else { b.problem.widens };
        let into = match spare {
            _ if round + 1 == rounds => b.result_span_while_sending(goal, value),
            Some(spare) => spare,
            None => b.partial(source.len),
        };
        b.send(partner, value);
        b.recv_reduce(Incoming { from: partner, wide, left: other < new_rank }, value, into);
        spare = (value != source).then_some(value);
        value = into;
    }
    b.deliver(value, goal);
    if paired {
        b.send(team.rank(team.me + 1), goal.span);
    }
}

pub(crate) fn allreduce_time(problem: &Problem) -> Option<Time> {
    let rounds = f64::from(problem.ranks.ilog2());
    let swap = Work::exchange(problem.widened(problem.bytes())) + Work::local(problem.bytes());
    if problem.ranks.is_power_of_two() {
        return Some(problem.even(rounds.max(1.0), swap * rounds));
    }
    let active = rounds.exp2() / problem.size();
    Some(problem.uneven(rounds + 2.0, swap * (rounds + 2.0), swap * (rounds * active + 2.0 * (1.0 - active))))
}
