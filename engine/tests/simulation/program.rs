//! What a simulated rank does with a script, and the checks of its data.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use ringmesh_bootstrap::Contact;
use ringmesh_collectives::{Kernel, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::exchange::Side;
use ringmesh_engine::platform::{Parker, Platform};
use ringmesh_engine::window::{Backing, Completion, Effect, Target, Window, WindowOptions};
use ringmesh_engine::{
    Buffer, Call, Collective, Comm, CustomOp, Engine, ErrorKind, Reducer, Request, Result, SendMode, Status,
};

use crate::agreement::{Decisions, recover};
use crate::scheduler::{self, Simulated};
use crate::script::{Kind, Receiving, Script, Step};

const CALL: Call = Call::named("step");

/// What the simulation knows and the ranks do not.
#[derive(Default)]
pub struct Ledger {
    dead: Mutex<BTreeSet<u32>>,
    errors: Mutex<Vec<String>>,
    pub decisions: Decisions,
}

impl Ledger {
    pub fn note_death(&self, rank: u32) {
        self.dead.lock().unwrap().insert(rank);
    }

    pub fn is_dead(&self, rank: u32) -> bool {
        self.dead.lock().unwrap().contains(&rank)
    }

    pub fn take_errors(&self) -> Vec<String> {
        std::mem::take(&mut self.errors.lock().unwrap())
    }
}

/// One rank's whole program. Returns its exit status.
pub fn main(engine: &Engine, contacts: &[Contact], scripts: &[Script], ledger: &Arc<Ledger>) -> i32 {
    let all = engine.comm_of(&engine.add_peers(contacts), 0);
    let mut threads = scripts.iter().map(|script| {
        (Thread { comm: all.duplicate(), ledger: ledger.clone(), is_sound: is_sound(script) }, script.clone())
    });
    let (own, script) = threads.next().unwrap();
    let others = Vec::from_iter(
        threads.map(|(thread, script)| scheduler::spawn(all.rank(), true, move || thread.follow(&script))),
    );
    own.follow(&script);
    others.into_iter().for_each(|join| join());
    own.excuse(engine.finalize(CALL), &[]);
    0
}

/// A lone barrier shifts its rank's later collectives, which may then pair with others of the same shape.
fn is_sound(script: &Script) -> bool {
    !script.steps.iter().any(|step| matches!(step, Step::LoneBarrier { .. }))
}

/// The callers leave `words` alone until the operations on it have ended.
pub fn buffer(words: &mut [u32]) -> Buffer {
    // SAFETY: see above.
    unsafe { Buffer::of(words.as_mut_ptr().cast(), words.len(), Basic::U32) }
}

fn pattern(tag: i32, from: u32, len: usize) -> Vec<u32> {
    (0..len as u32).map(|index| index * 64 + tag as u32 * 8 + from).collect()
}

/// Keeps its left operand, so the result shows whether rank order was kept.
struct First;

impl CustomOp for First {
    fn element_size(&self) -> usize {
        4
    }

    fn commutative(&self) -> bool {
        false
    }

    fn apply(&self, left: &[u8], right: &mut [u8]) {
        scheduler::sleep(Duration::from_micros(30));
        right.copy_from_slice(left);
    }
}

struct Unpark(Box<dyn Parker>);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A collective that has started: its request, its input, its output, and what that must become.
struct Started(
    Result<Request>,
    #[expect(dead_code, reason = "it must outlive the request")] Vec<u32>,
    Vec<u32>,
    Vec<u32>,
);

struct Thread {
    comm: Comm,
    ledger: Arc<Ledger>,
    is_sound: bool,
}

impl Thread {
    /// The value of a call, which may fail only if this rank or one of `involved` is dead.
    fn excuse<T>(&self, result: Result<T>, involved: &[u32]) -> Option<T> {
        let dead = self.ledger.dead.lock().unwrap();
        let error = result.as_ref().err().filter(|_| !dead.contains(&self.comm.rank()));
        if let Some(error) = error
            .filter(|error| error.kind() != ErrorKind::PeerLost || !involved.iter().any(|rank| dead.contains(rank)))
        {
            self.ledger.errors.lock().unwrap().push(error.to_string());
        }
        result.ok()
    }

    fn everyone(&self) -> Vec<u32> {
        Vec::from_iter(0..self.comm.size())
    }

    fn follow(&self, script: &Script) {
        let (rank, mut overlapping) = (self.comm.rank(), None);
        for (tag, step) in (0..).zip(&script.steps) {
            let earlier = overlapping.take();
            match *step {
                Step::Message { from, to, len, synchronous, .. } if rank == from => {
                    self.send(to, tag, len, synchronous)
                }
                Step::Message { from, to, len, receiving, .. } if rank == to => self.receive(from, tag, len, receiving),
                Step::Exchange { len } => self.exchange(tag, len),
                // Only a caller can run a user's operation, and the next step may be a long computation.
                Step::Collective { kind, len, overlaps: true } if !matches!(kind, Kind::UserReduction) => {
                    overlapping = Some(self.start(kind, tag, len))
                }
                Step::Collective { kind, len, .. } => self.finish(self.start(kind, tag, len)),
                Step::Accumulate => _ = self.excuse(self.accumulate(), &self.everyone()),
                Step::Compute { rank: busy, length } if rank == busy => scheduler::sleep(length),
                Step::Flood { ranks, len } if ranks.contains(&rank) => self.flood(ranks[0] + ranks[1] - rank, tag, len),
                Step::UnansweredReceive { rank: stuck, from } if rank == stuck => {
                    _ = self.excuse(self.comm.receive(CALL, &Buffer::EMPTY, from, Some(tag)), &[])
                }
                Step::UnprovableCycle { length } => _ = self.excuse(self.look_in_vain(tag, length), &[]),
                Step::ManyCommunicators { count } => _ = self.excuse(self.use_communicators(count), &[]),
                Step::Recover => _ = self.excuse(recover(self.comm.clone(), &self.ledger), &[]),
                Step::OtherType => {
                    let (mut words, basic) = (pattern(tag, rank, 9), if rank == 0 { Basic::U32 } else { Basic::F32 });
                    // SAFETY: the words are left alone until the call has returned.
                    let buffer = unsafe { Buffer::of(words.as_mut_ptr().cast(), words.len(), basic) };
                    self.excuse(self.comm.run(CALL, &Collective::Broadcast { buffer, root: 0 }), &[]);
                    assert_eq!(words, pattern(tag, 0, 9));
                }
                Step::LoneEmptyCall { rank: root } if rank == root => {
                    _ = self.excuse(self.comm.run(CALL, &Collective::Broadcast { buffer: Buffer::EMPTY, root }), &[])
                }
                Step::LoneBarrier { rank: stuck } if rank == stuck => {
                    _ = self.excuse(self.comm.run(CALL, &Collective::WindowBarrier), &[])
                }
                _ => {}
            }
            earlier.into_iter().for_each(|started| self.finish(started));
        }
        overlapping.into_iter().for_each(|started| self.finish(started));
    }

    fn send(&self, to: u32, tag: i32, len: usize, synchronous: bool) {
        let mode = if synchronous { SendMode::Synchronous } else { SendMode::Standard };
        self.excuse(self.comm.send(CALL, &buffer(&mut pattern(tag, self.comm.rank(), len)), to, tag, mode), &[to]);
    }

    fn receive(&self, from: u32, tag: i32, len: usize, how: Receiving) {
        let (comm, mut words) = (&self.comm, vec![0; len]);
        let into = buffer(&mut words);
        let started = || comm.start_receive(CALL, &into, Some(from), Some(tag));
        let status = match how {
            Receiving::Plainly => comm.receive(CALL, &into, Some(from), Some(tag)),
            Receiving::FromAnySource => self.receive_from_any(&into, from, tag),
            Receiving::AfterProbe => comm
                .probe_matched(CALL, Some(from), Some(tag), true)
                .and_then(|found| comm.engine().wait(CALL, comm.engine().receive_matched(found.unwrap().0, &into))),
            Receiving::ByPolling => started().and_then(|request| self.poll(request)),
            Receiving::AsFuture => started().and_then(|request| self.block_on(request)),
        };
        if let Some(status) = self.excuse(status, &[from]) {
            assert_eq!((status.source, status.tag, status.bytes), (from, tag, 4 * len));
            assert!(words == pattern(tag, from, len), "wrong data in message {tag}");
        }
    }

    fn receive_from_any(&self, into: &Buffer, sender: u32, tag: i32) -> Result<Status> {
        let (engine, request) = (self.comm.engine(), self.comm.start_lasting_receive(CALL, into, None, Some(tag))?);
        while !self.comm.failed().contains(&sender) {
            match engine.wait(CALL, request) {
                Err(error) if error.kind() == ErrorKind::PeerLostPending => _ = self.comm.acknowledge(usize::MAX),
                outcome => return outcome,
            }
        }
        engine.cancel(request);
        match engine.wait(CALL, request)? {
            status if status.cancelled => self.comm.receive(CALL, into, Some(sender), Some(tag)),
            status => Ok(status),
        }
    }

    /// It polls for a while only, since a cycle of polls is reported but ends nothing.
    fn poll(&self, request: Request) -> Result<Status> {
        let attempt = |_| {
            scheduler::sleep(Duration::from_micros(70));
            self.comm.engine().test(request)
        };
        (0..20).find_map(attempt).unwrap_or_else(|| self.comm.engine().wait(CALL, request))
    }

    /// The same for a future, which the progress thread alone must wake.
    fn block_on(&self, request: Request) -> Result<Status> {
        let task = Arc::new(Unpark(Simulated(0).parker().unwrap()));
        let deadline = scheduler::now() + Duration::from_secs(2);
        while scheduler::now() < deadline {
            if let Poll::Ready(outcome) = self.comm.engine().poll(CALL, request, &Waker::from(task.clone())) {
                return outcome;
            }
            task.0.park(false, Some(deadline));
        }
        self.comm.engine().wait(CALL, request)
    }

    fn look_in_vain(&self, tag: i32, length: Duration) -> Result<()> {
        const PAUSE: Duration = Duration::from_millis(100);
        let (comm, engine, rank) = (&self.comm, self.comm.engine(), self.comm.rank());
        let (next, end) = (Some((rank + 1) % comm.size()), scheduler::now() + length);
        let request = comm.start_receive(CALL, &Buffer::EMPTY, next, Some(tag))?;
        let task = Waker::from(Arc::new(Unpark(Simulated(0).parker().unwrap())));
        if rank == 2 {
            assert!(engine.poll(CALL, request, &task).is_pending());
        }
        while scheduler::now() < end {
            match rank {
                0 => _ = engine.test_any(Call::named("test"), &[request]),
                1 => _ = comm.probe(Call::named("probe"), next, Some(tag), false)?,
                2 => {}
                3 => _ = engine.wait_any_until(Call::named("wait_until"), &[request], Some(end))?,
                _ => {
                    _ = engine.wait_any_until(Call::named("short_wait"), &[request], Some(scheduler::now() + PAUSE))?
                }
            }
            scheduler::sleep(PAUSE);
        }
        comm.send(CALL, &Buffer::EMPTY, (rank + comm.size() - 1) % comm.size(), tag, SendMode::Standard)?;
        engine.wait(CALL, request).map(drop)
    }

    fn use_communicators(&self, count: usize) -> Result<()> {
        let all = Vec::from_iter((0..count).map(|_| self.comm.duplicate()));
        all.iter().try_for_each(|comm| comm.run(CALL, &Collective::Barrier))?;
        scheduler::sleep(Duration::from_secs((self.comm.rank() == 0).into()));
        self.comm.run(CALL, &Collective::Barrier)
    }

    fn exchange(&self, tag: i32, len: usize) {
        let (comm, mut sent) = (&self.comm, pattern(tag, self.comm.rank(), len));
        let (mut received, mut pending) = (vec![vec![0; len]; comm.size() as usize], Vec::new());
        for (peer, words) in (0..).zip(&mut received) {
            let started = [
                comm.start_send(CALL, &buffer(&mut sent), peer, tag, SendMode::Standard),
                comm.start_receive(CALL, &buffer(words), Some(peer), Some(tag)),
            ];
            pending.extend(
                started
                    .into_iter()
                    .zip([false, true])
                    .filter_map(|(request, receives)| Some((self.excuse(request, &[peer])?, peer, receives))),
            );
        }
        while !pending.is_empty() {
            let index = comm.engine().wait_any(CALL, &Vec::from_iter(pending.iter().map(|entry| entry.0))).unwrap();
            let (request, peer, receives) = pending.swap_remove(index);
            if self.excuse(comm.engine().wait(CALL, request), &[peer]).is_some() && receives {
                assert!(received[peer as usize] == pattern(tag, peer, len), "wrong data in exchange {tag}");
            }
        }
    }

    fn start(&self, kind: Kind, tag: i32, len: usize) -> Started {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        let of = |rank: u32| pattern(tag, rank, len);
        let sum = |ranks: u32| Vec::from_iter(of(0).into_iter().map(|word| word * ranks + ranks * (ranks - 1) / 2));
        let share = |rank: u32| len * rank as usize / size as usize;
        let (mut input, expected) = match kind {
            Kind::Barrier => (Vec::new(), Vec::new()),
            Kind::Broadcast { root } => (of(rank), of(root)),
            Kind::Allreduce => (of(rank), sum(size)),
            Kind::UserReduction => (of(rank), of(0)),
            Kind::Scan => (of(rank), sum(rank + 1)),
            Kind::AllToAll => (
                (0..size).flat_map(|to| pattern(to as i32, rank, len)).collect(),
                (0..size).flat_map(|from| pattern(rank as i32, from, len)).collect(),
            ),
            Kind::AllgatherVarying => {
                (pattern(tag, rank, share(rank)), (0..size).flat_map(|from| pattern(tag, from, share(from))).collect())
            }
        };
        let mut result = if matches!(kind, Kind::Broadcast { .. }) { input.clone() } else { vec![0; expected.len()] };
        let (source, output, reducer) = (
            Some(buffer(&mut input)),
            buffer(&mut result),
            Reducer::Builtin(Kernel::new(Op::Sum, Basic::U32).unwrap()),
        );
        let collective = match kind {
            Kind::Barrier => Collective::Barrier,
            Kind::Broadcast { root } => Collective::Broadcast { buffer: output, root },
            Kind::Allreduce => Collective::Allreduce { input: source, output, reducer },
            Kind::UserReduction => {
                Collective::Allreduce { input: source, output, reducer: Reducer::Custom(Arc::new(First)) }
            }
            Kind::Scan => Collective::Scan { input: source, output, reducer, exclusive: false },
            Kind::AllToAll => Collective::AllToAll { input: source, output },
            Kind::AllgatherVarying => {
                let block = |from: u32| output.slice(4 * (0..from).map(share).sum::<usize>(), 4 * share(from));
                Collective::allgather_varying(
                    &self.comm,
                    Side::all(&self.comm),
                    source,
                    (0..size).map(|from| (from, block(from))).collect(),
                )
            }
        };
        Started(self.comm.start(CALL, &collective), input, result, expected)
    }

    fn finish(&self, started: Started) {
        let outcome = started.0.clone().and_then(|request| self.comm.engine().wait(CALL, request));
        if self.excuse(outcome, &self.everyone()).is_some() && self.is_sound {
            assert!(started.2 == started.3, "wrong data in a collective");
        }
    }

    fn accumulate(&self) -> Result<()> {
        let options = WindowOptions {
            backing: Backing::Allocated,
            len: 4,
            unit: 1,
            alignment: 4,
            reservations: false,
            direct_puts: false,
        };
        // SAFETY: the memory is the library's.
        let window = unsafe { Window::new(&self.comm, CALL, options) }?;
        let (mut word, add) = ([1], (Basic::U32.into(), Effect::Combine(Op::Sum)));
        for rank in self.everyone() {
            window.accumulate(CALL, add, &buffer(&mut word), None, Target::bytes(rank, 0, 4), Completion::Deferred)?;
        }
        window.fence(CALL)?;
        let next = (self.comm.rank() + 1) % self.comm.size();
        window.get(CALL, &buffer(&mut word), Target::bytes(next, 0, 4), Completion::Blocking)?;
        assert_eq!(word, [self.comm.size()]);
        window.free(CALL)
    }

    fn flood(&self, peer: u32, tag: i32, len: usize) {
        let messages = 2_560_000 / len;
        let (mut own, theirs, mut words) = (pattern(tag, self.comm.rank(), len), pattern(tag, peer, len), vec![0; len]);
        (0..messages)
            .for_each(|_| _ = self.excuse(self.comm.send(CALL, &buffer(&mut own), peer, tag, SendMode::Standard), &[]));
        for _ in 0..messages {
            words.fill(0);
            if self.excuse(self.comm.receive(CALL, &buffer(&mut words), Some(peer), Some(tag)), &[]).is_some() {
                assert!(words == theirs, "wrong data in a flood");
            }
        }
    }
}
