//! Runs all ranks' plans with sends that do not buffer.
//!
//! Starting or completing a step never holds another back. So if this one order of events gets to the end, all do.

use std::collections::{BTreeMap, HashMap, VecDeque};

use ringmesh_collectives::{Action, Fetch, Plan};

use super::Fault;

/// A rank and the index of one of its steps.
pub type At = (usize, usize);

#[derive(Clone, Copy)]
pub enum Event {
    Local(At),
    /// `send` is a post if `recv` fetches.
    Message {
        send: At,
        recv: At,
    },
}

#[derive(Default)]
struct Channel {
    sends: VecDeque<usize>,
    recvs: VecDeque<usize>,
}

/// The rank whose slot an action reads, and where.
pub fn fetch_of(action: Action) -> Option<(usize, Fetch)> {
    let (Action::Recv { from, fetch, .. } | Action::RecvReduce { from, fetch, .. }) = action else { return None };
    Some((from as usize, fetch?))
}

/// An order in which all steps can complete.
pub fn events(plans: &[Plan]) -> Result<Vec<Event>, Fault> {
    let mut done: Vec<Vec<bool>> = plans.iter().map(|plan| vec![false; plan.steps.len()]).collect();
    let (mut started, mut complete) = (vec![0; plans.len()], vec![0; plans.len()]);
    let mut channels: Vec<BTreeMap<usize, Channel>> = plans.iter().map(|_| BTreeMap::new()).collect();
    let mut runnable: Vec<usize> = (0..plans.len()).collect();
    let (mut events, mut posts) = (Vec::new(), HashMap::new());
    let mut fetching: Vec<Vec<usize>> = vec![Vec::new(); plans.len()];
    while let Some(rank) = runnable.pop() {
        loop {
            complete[rank] += done[rank][complete[rank]..].iter().take_while(|&&done| done).count();
            let index = started[rank];
            let Some(step) = plans[rank].steps.get(index).filter(|step| step.after as usize <= complete[rank]) else {
                break;
            };
            if let Some((from, Fetch { slot, .. })) = fetch_of(step.action) {
                let Some(&post) = posts.get(&(from, slot)) else {
                    fetching.get_mut(from).ok_or(Fault::BadPeer)?.push(rank);
                    break;
                };
                (started[rank], done[rank][index]) = (index + 1, true);
                events.push(Event::Message { send: (from, post), recv: (rank, index) });
                continue;
            }
            started[rank] += 1;
            if let Action::Post { slot, .. } = step.action {
                posts.insert((rank, slot), index).map_or(Ok(()), |_| Err(Fault::Malformed))?;
                runnable.append(&mut fetching[rank]);
            }
            let (from, to) = match step.action {
                Action::Send { to, .. } => (rank, to as usize),
                Action::Recv { from, .. } | Action::RecvReduce { from, .. } => (from as usize, rank),
                _ => {
                    done[rank][index] = true;
                    events.push(Event::Local((rank, index)));
                    continue;
                }
            };
            if from == to || from.max(to) >= plans.len() {
                return Err(Fault::BadPeer);
            }
            let channel = channels[from].entry(to).or_default();
            if from == rank { &mut channel.sends } else { &mut channel.recvs }.push_back(index);
            if let (Some(&send), Some(&recv)) = (channel.sends.front(), channel.recvs.front()) {
                channel.sends.pop_front();
                channel.recvs.pop_front();
                (done[from][send], done[to][recv]) = (true, true);
                events.push(Event::Message { send: (from, send), recv: (to, recv) });
                runnable.push(from + to - rank);
            }
        }
    }
    if done.iter().flatten().all(|&done| done) { Ok(events) } else { Err(Fault::Deadlock) }
}

/// Follows what each rank can have heard by its end. It starts with `own`; a message carries `hop` of all that its
/// sender had heard from the steps it waited for; `merge` joins two pieces of news.
pub fn hearsay<T: Copy>(
    plans: &[Plan],
    events: &[Event],
    own: impl Fn(usize) -> T,
    hop: impl Fn(T) -> T,
    merge: impl Fn(T, T) -> T,
) -> Vec<T> {
    let mut heard: Vec<Vec<T>> =
        plans.iter().enumerate().map(|(rank, plan)| vec![own(rank); plan.steps.len()]).collect();
    let mut known: Vec<(usize, T)> = (0..plans.len()).map(|rank| (0, own(rank))).collect();
    // What a rank knows once its first so many steps are complete.
    let mut prefixes: Vec<Vec<T>> = known.iter().map(|&(_, own)| vec![own]).collect();
    let mut after = |heard: &[Vec<T>], rank: usize, steps: usize| {
        let (merged, news) = &mut known[rank];
        while *merged < steps {
            *news = merge(*news, heard[rank][*merged]);
            *merged += 1;
            prefixes[rank].push(*news);
        }
        prefixes[rank][steps]
    };
    for event in events {
        if let Event::Message { send: (from, send), recv: (to, recv) } = *event {
            heard[to][recv] = hop(after(&heard, from, plans[from].steps[send].after as usize));
        }
    }
    plans.iter().enumerate().map(|(rank, plan)| after(&heard, rank, plan.steps.len())).collect()
}
