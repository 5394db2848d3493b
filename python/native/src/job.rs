//! A rank, its process groups, and the work that they have started.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use ringmesh_engine::{Buffer, SendMode};
use ringmesh_engine::{Call, Comm, Engine, Error, ErrorKind, Request, Result, Status};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::lock;
use crate::memory::{Copies, Tensor};
use crate::operation::{Arguments, Kind};

/// How long the ranks that were waiting get to say so, after a timeout.
const ROLL_CALL_TIME: Duration = Duration::from_secs(1);

/// Python's name for one `Work` object.
pub type Key = u64;

/// The operations of one `Work` object.
struct Work {
    call: Call,
    kind: Kind,
    comm: u64,
    requests: SmallVec<[Request; 1]>,
    /// For a barrier: the collectives that were started before it. They belong to other work.
    earlier: Vec<Request>,
    copies: Copies,
}

/// What the groups of one rank share.
struct Job {
    engine: Engine,
    work: Mutex<FxHashMap<Key, Work>>,
    /// Ends to interrupt [`Group::wait_any`].
    interruption: Mutex<Request>,
}

pub struct Group {
    job: Arc<Job>,
    comm: Comm,
    /// The ranks that missed the collective which timed out, in words.
    absentees: OnceLock<String>,
}

impl Group {
    /// The group of all ranks.
    pub fn world(engine: Engine) -> Self {
        engine.promise_not_to_cancel();
        let (comm, interruption) = (engine.world(), Mutex::new(engine.start_external()));
        Self { job: Arc::new(Job { engine, work: Mutex::default(), interruption }), comm, absentees: OnceLock::new() }
    }

    /// A group of these ranks of the job. It needs no message.
    pub fn of_ranks(&self, ranks: &[u32], label: u64) -> Self {
        Self { job: self.job.clone(), comm: self.job.engine.comm_of(ranks, label), absentees: OnceLock::new() }
    }

    /// Starts an operation as part of the work `key`.
    pub fn start(&self, key: Key, arguments: &Arguments, tensors: &[Tensor]) -> Result<()> {
        let ((call, kind), mut copies) = (arguments.call(), Copies::default());
        let request = arguments.start(&self.comm, tensors, &mut copies)?;
        let (mut all, comm) = (lock(&self.job.work), self.comm.id());
        let mut earlier = Vec::new();
        if kind == Kind::Barrier {
            let collectives = all.values().filter(|work| work.comm == comm && work.is_collective());
            earlier.extend(collectives.flat_map(|work| &work.requests));
        }
        let new = || Work { call, kind, comm, requests: SmallVec::new(), earlier, copies: Copies::default() };
        let work = all.entry(key).or_insert_with(new);
        work.requests.push(request);
        work.copies.adopt(copies);
        drop(all);
        // Its first messages must leave now, even if the caller goes on to compute.
        self.job.engine.flush();
        Ok(())
    }

    /// Waits for work, and forgets it once it has ended. Gives the sender of a receive, or `None` after `limit`.
    pub fn wait(&self, key: Key, limit: Duration) -> Result<Option<u32>> {
        let (engine, deadline) = (&self.job.engine, Instant::now() + limit);
        while let Some((call, request)) = self.job.next_of(key) {
            if engine.wait_any_until(call, &[request], Some(deadline))?.is_none() {
                return Ok(None);
            }
        }
        // It is gone if Python was interrupted before it had noted the outcome.
        let Some(work) = lock(&self.job.work).remove(&key) else { return self.comm.error().map_or(Ok(Some(0)), Err) };
        let outcomes = work.requests.iter().map(|&request| engine.wait(work.call, request));
        match outcomes.fold(Ok(Status::default()), Result::and) {
            Ok(Status { truncated: true, source, sent, bytes, .. }) => {
                let text = format!(
                    "rank {} sent {sent} bytes, but the tensor holds {bytes}",
                    self.comm.world_ranks()[source as usize]
                );
                Err(Error::new(ErrorKind::Truncated, text).in_call(work.call, engine.rank()))
            }
            Ok(status) => Ok(Some(status.source)),
            Err(error) if error.kind() == ErrorKind::TimedOut && work.is_collective() && self.comm.size() > 2 => {
                Err(Error::new(
                    error.kind(),
                    format!("{error}{}", self.absentees.get_or_init(|| self.roll_call(work.call))),
                ))
            }
            Err(error) => Err(error),
        }
    }

    /// Waits for any work of the job, and gives its index. `None` after `limit`, or after an interruption.
    pub fn wait_any(&self, keys: &[Key], limit: Duration) -> Result<Option<usize>> {
        let (engine, deadline) = (&self.job.engine, Instant::now() + limit);
        loop {
            let (mut requests, mut first_call) = (Vec::with_capacity(keys.len() + 1), None);
            for (index, &key) in keys.iter().enumerate() {
                let Some((call, request)) = self.job.next_of(key) else { return Ok(Some(index)) };
                first_call.get_or_insert(call);
                requests.push(request);
            }
            let Some(call) = first_call else { return Ok(None) };
            requests.push(*lock(&self.job.interruption));
            match engine.wait_any_until(call, &requests, Some(deadline))? {
                None => return Ok(None),
                Some(index) if index == keys.len() => {
                    let mut interruption = lock(&self.job.interruption);
                    engine.detach(std::mem::replace(&mut interruption, engine.start_external()));
                    return Ok(None);
                }
                Some(_) => {}
            }
        }
    }

    /// Ends the present [`Group::wait_any`] of the job, or else the next.
    pub fn interrupt(&self) {
        self.job.engine.finish_external(*lock(&self.job.interruption), Ok(Status::default()));
    }

    /// The error of work that has been waited for too long. `None` if it has just ended.
    pub fn timeout_of(&self, key: Key, waited: Duration) -> Option<Error> {
        let (engine, (call, request)) = (&self.job.engine, self.job.next_of(key)?);
        let (rank, wait) = (engine.rank(), engine.describe_wait(call, &[request]));
        Some(Error::new(
            ErrorKind::TimedOut,
            format!("rank {rank} timed out after {:.1} s {wait}", waited.as_secs_f64()),
        ))
    }

    /// Fails the group on all its ranks.
    pub fn fail(&self, error: Error) {
        self.comm.revoke(error);
        self.job.engine.progress();
    }

    /// The same, because this rank did `what`.
    pub fn abort(&self, what: &str) {
        let engine = &self.job.engine;
        self.fail(Error::new(
            ErrorKind::Aborted,
            format!("rank {} on {} {what}", engine.rank(), engine.host_of(engine.rank())),
        ));
    }

    /// Ends the group's work on this rank alone, so that its tensors can be freed.
    pub fn abandon(&self) {
        self.comm.abandon(Error::new(ErrorKind::InvalidUsage, "the process group has been destroyed"));
    }

    /// Leaves the job, once all that was sent has left.
    pub fn finalize(&self) -> Result<()> {
        self.job.engine.finalize(Call::named("destroy_process_group"))
    }

    /// A rank may have waited for one that was itself waiting. So all that did wait tell each other, on a communicator
    /// that has not failed.
    fn roll_call(&self, call: Call) -> String {
        let (engine, members) = (&self.job.engine, self.comm.world_ranks());
        let (comm, deadline) = (engine.comm_of(members, !self.comm.id()), Instant::now() + ROLL_CALL_TIME);
        let ask = |peer| {
            engine.detach(comm.start_send(call, &Buffer::EMPTY, peer, 0, SendMode::Standard).ok()?);
            Some((members[peer as usize], comm.start_receive(call, &Buffer::EMPTY, Some(peer), Some(0)).ok()?))
        };
        let mut absent = Vec::from_iter((0..comm.size()).filter(|&peer| peer != comm.rank()).filter_map(ask));
        absent.retain(|&(_, answer)| !matches!(engine.wait_any_until(call, &[answer], Some(deadline)), Ok(Some(_))));
        let ranks = Vec::from_iter(absent.iter().map(|(rank, _)| rank.to_string()));
        absent.iter().for_each(|&(_, answer)| engine.detach(answer));
        match ranks.len() {
            0 => String::new(),
            1 => format!("\n  rank {} did not come to this call", ranks[0]),
            _ => format!("\n  ranks {} did not come to this call", ranks.join(", ")),
        }
    }
}

impl Job {
    /// An operation that the work still needs.
    fn next_of(&self, key: Key) -> Option<(Call, Request)> {
        let all = lock(&self.work);
        let work = all.get(&key)?;
        let pending = work.requests.iter().chain(&work.earlier).find(|&&request| !self.engine.is_done(request));
        pending.map(|&request| (work.call, request))
    }
}

impl Work {
    fn is_collective(&self) -> bool {
        !matches!(self.kind, Kind::Send | Kind::Receive)
    }
}
