//! Agreement and shrinking, with deaths at every step of the simulation.

use std::collections::BTreeMap;
use std::sync::Mutex;

use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::{Call, Collective, Comm, ErrorKind, Reducer, Result};

use crate::for_each_seed;
use crate::job::{Death, Job};
use crate::program::{Ledger, buffer};
use crate::script::{Script, Step};

const CALL: Call = Call::named("recover");
/// Each rank clears the bit of its number, and this one if its work has failed.
const HAS_WORKED: u64 = 1 << 63;

#[derive(Clone, Debug, PartialEq)]
struct Decision {
    flags: u64,
    /// World ranks.
    present: Vec<u32>,
    has_unacknowledged_loss: bool,
}

/// What was first decided in each round, perhaps by a rank that has died since.
#[derive(Default)]
pub struct Decisions(Mutex<BTreeMap<usize, Decision>>);

/// Works, agrees on whether that went well, and shrinks until it has.
pub fn recover(mut comm: Comm, ledger: &Ledger) -> Result<()> {
    let (engine, mut round) = (comm.engine().clone(), 0);
    let number = |peer: u32| engine.identity(peer).rank;
    let own = number(engine.rank());
    loop {
        let flags = if work(&comm)? { !(1 << own) } else { !(1 << own | HAS_WORKED) };
        let agreement = comm.agree(CALL, flags)?;
        let members = Vec::from_iter(comm.world_ranks().iter().copied().map(number));
        let decision = Decision {
            flags: agreement.flags(),
            present: agreement.present().map(|rank| members[rank as usize]).collect(),
            has_unacknowledged_loss: agreement.unacknowledged_loss().is_some(),
        };
        let first = ledger.decisions.0.lock().unwrap().entry(round).or_insert(decision.clone()).clone();
        assert_eq!(decision, first, "rank {own} disagrees in round {round}");
        for member in &members {
            let (is_present, has_voted) = (decision.present.contains(member), decision.flags & 1 << member == 0);
            assert!(if is_present { has_voted } else { ledger.is_dead(*member) }, "rank {member} in {decision:?}");
        }
        if decision.flags & HAS_WORKED != 0 && !decision.has_unacknowledged_loss {
            return Ok(());
        }
        (comm, round) = (agreement.shrink(), round + 1);
    }
}

/// Counts the members. False if one is lost.
fn work(comm: &Comm) -> Result<bool> {
    let (mut count, reducer) = ([1], Reducer::Builtin(Kernel::new(Op::Sum, Basic::U32).unwrap()));
    match comm.run(CALL, &Collective::Allreduce { input: None, output: buffer(&mut count), reducer }) {
        Ok(()) => assert_eq!(count, [comm.size()]),
        Err(error) if error.kind() == ErrorKind::PeerLost => comm.revoke(error),
        Err(error) => return Err(error),
    }
    Ok(comm.error().is_none())
}

/// Runs a job with these deaths, and returns how many steps it took.
fn survives(size: u32, seed: u64, deaths: &[Death]) -> u64 {
    let (threads, faults) = (vec![Script { steps: vec![Step::Recover] }], Vec::new());
    let deaths = deaths.to_vec();
    let job = Job { size, first_world: size, threads, faults, deaths, keep_going: true, timeout: None, seed };
    let outcome = job.run();
    assert!(outcome.verdict.is_none() && outcome.errors.is_empty(), "{:?}: {outcome:#?}", job.deaths);
    assert!(outcome.notes.iter().all(|note| note.contains("SIGKILL")), "{:?}: {outcome:#?}", job.deaths);
    outcome.steps
}

/// After the `earlier` deaths, kills one rank of each list in `victims`, in every way and at every step. The seed keeps
/// all that precedes a death as it was without. Returns how many jobs that took.
fn kill_at_every_step(size: u32, seed: u64, earlier: &[Death], victims: &[&[u32]]) -> u64 {
    let steps = survives(size, seed, earlier);
    let Some((next, later)) = victims.split_first() else { return 1 };
    let steps = earlier.last().map_or(0, |death| death.step)..steps;
    let deaths = steps.flat_map(|step| next.iter().map(move |&rank| Death { step, rank }));
    1 + deaths.map(|death| kill_at_every_step(size, seed, &[earlier, &[death]].concat(), later)).sum::<u64>()
}

#[test]
fn any_rank_may_die_at_any_step() {
    for_each_seed(0..1, |random| _ = kill_at_every_step(4, random.u64(..), &[], &[&[0, 1, 2, 3]]));
}

#[test]
fn further_ranks_may_die_meanwhile() {
    for_each_seed(0..200, |random| {
        let (size, seed, mut step) = (random.u32(3..=7), random.u64(..), 0);
        let steps = survives(size, seed, &[]);
        // Half the time it is one leader after the other.
        let mut ranks = Vec::from_iter(0..size);
        if random.bool() {
            random.shuffle(&mut ranks);
        }
        let deaths = ranks[..random.usize(2..ranks.len())].iter().map(|&rank| {
            step += random.u64(..steps / 2);
            Death { step, rank }
        });
        survives(size, seed, &Vec::from_iter(deaths));
    });
}

#[test]
#[ignore = "takes minutes; .ci/long/31-recovery runs it"]
fn the_leader_and_its_successor_may_die_at_any_two_steps() {
    for_each_seed(0..1, |random| println!("{} jobs", kill_at_every_step(4, random.u64(..), &[], &[&[0], &[1]])));
}
