//! Partitioned messages. The partitions travel together once the last is ready, as the standard allows.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use ringmesh_engine::{Buffer, Call, Comm, Request, SendMode};

use crate::abi::*;
use crate::comm::{self, Communicator, label};
use crate::environment::lifecycle::engine;
use crate::errors::{Error, Result, ensure, index, natural};
use crate::info::Info;
use crate::objects::lock;
use crate::request::{self, Activity, Form, Held, Mode, Operation, Signal, report_receive};

/// The channels of this process to itself that still lack their other end: each with its tag and its direction.
#[derive(Default)]
pub struct Loopback(Mutex<Vec<(i32, bool, Comm)>>);

/// A communicator for one pair of requests. They match by the order of their making, and never match plain messages.
#[derive(Clone)]
struct Channel {
    comm: Comm,
    /// The peer's rank in it.
    peer: u32,
}

impl Channel {
    /// `None` for `MPI_PROC_NULL`.
    fn open(comm: &Communicator, peer: i32, tag: i32, sending: bool) -> Result<Option<Channel>> {
        if peer == PROC_NULL {
            return Ok(None);
        }
        natural(tag, ERR_TAG, "tag")?;
        let peer = comm.peers.member(peer, ERR_RANK, if sending { "dest" } else { "source" })?;
        let (me, peer) = (engine().rank(), comm.engine.world_ranks()[peer as usize]);
        let label = label(("partitioned", comm.engine.id(), tag));
        if peer != me {
            let ends = if sending { [me, peer] } else { [peer, me] };
            return Ok(Some(Channel { comm: engine().comm_of(&ends, label), peer: sending.into() }));
        }
        let mut open = lock(&comm.loopback.0);
        let other_end = open.extract_if(.., |entry| (entry.0, entry.1) == (tag, !sending)).next();
        let comm = other_end.map(|entry| entry.2).unwrap_or_else(|| {
            let comm = engine().comm_of(&[me], label);
            open.push((tag, sending, comm.clone()));
            comm
        });
        Ok(Some(Channel { comm, peer: 0 }))
    }
}

/// One round of a send.
struct Sending {
    buffer: Buffer,
    channel: Option<Channel>,
    call: Call,
    ready: Box<[AtomicBool]>,
    missing: AtomicUsize,
    all_ready: Signal,
    send: OnceLock<ringmesh_engine::Result<Held>>,
}

impl Sending {
    fn mark(&self, partition: i32) -> Result<()> {
        let was_ready =
            self.ready[index(partition, self.ready.len(), ERR_ARG, "partition")?].swap(true, Ordering::Relaxed);
        ensure(!was_ready, ERR_ARG, || format!("partition {partition} is ready already"))?;
        // AcqRel: the thread that marks the last partition sends what the others wrote.
        if self.missing.fetch_sub(1, Ordering::AcqRel) == 1 { self.launch() } else { Ok(()) }
    }

    fn launch(&self) -> Result<()> {
        if let Some(Channel { comm, peer }) = &self.channel {
            self.send.get_or_init(|| comm.start_send(self.call, &self.buffer, *peer, 0, SendMode::Standard).map(Held));
        }
        self.all_ready.raise()
    }
}

impl Operation for Sending {
    fn blocker(&self) -> Option<Request> {
        self.all_ready.blocker().or_else(|| self.send.get()?.as_ref().ok()?.blocker())
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        status.fill_blank(false);
        self.send.get().map_or(Ok(()), |send| send.as_ref().map_err(Clone::clone)?.outcome().map(drop))
    }
}

/// One round of a receive.
struct Receiving {
    receive: Held,
    partitions: usize,
    source: u32,
    tag: i32,
}

impl Operation for Receiving {
    fn blocker(&self) -> Option<Request> {
        self.receive.blocker()
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        let mut received = self.receive.outcome()?;
        (received.source, received.tag) = (self.source, self.tag);
        report_receive(&received, 0, status)
    }
}

fn whole(address: Address, partitions: i32, count: i64, datatype: DatatypeHandle, info: InfoHandle) -> Result<Buffer> {
    Info::hints(info)?;
    address.blocks(count, datatype, natural(partitions, ERR_ARG, "partitions")? as u32)
}

pub fn psend_init(
    address: Address,
    partitions: i32,
    count: i64,
    datatype: DatatypeHandle,
    dest: i32,
    tag: i32,
    comm: CommHandle,
    info: InfoHandle,
    request: Out<RequestHandle>,
    call: Call,
) -> Result<()> {
    let (comm, buffer) = (comm::get(comm)?, whole(address, partitions, count, datatype, info)?);
    let channel = Channel::open(&comm, dest, tag, true)?;
    Form { call, mode: Mode::Persistent(request) }.issue(&comm, move |_, call| {
        let round = Sending {
            buffer: buffer.clone(),
            channel: channel.clone(),
            call,
            ready: (0..partitions).map(|_| AtomicBool::new(false)).collect(),
            missing: AtomicUsize::new(partitions as usize),
            all_ready: Signal::new(call)?,
            send: OnceLock::new(),
        };
        if partitions == 0 {
            round.launch()?;
        }
        Ok(Activity::other(round))
    })
}

pub fn precv_init(
    address: Address,
    partitions: i32,
    count: i64,
    datatype: DatatypeHandle,
    source: i32,
    tag: i32,
    comm: CommHandle,
    info: InfoHandle,
    request: Out<RequestHandle>,
    call: Call,
) -> Result<()> {
    let (comm, buffer) = (comm::get(comm)?, whole(address, partitions, count, datatype, info)?);
    let channel = Channel::open(&comm, source, tag, false)?;
    Form { call, mode: Mode::Persistent(request) }.issue(&comm, move |_, call| {
        let Some(Channel { comm, peer }) = &channel else { return Ok(Activity::FromNobody) };
        let receive = Held(comm.start_receive(call, &buffer, Some(*peer), Some(0))?);
        Ok(Activity::other(Receiving { receive, partitions: partitions as usize, source: source as u32, tag }))
    })
}

fn not_partitioned(request: RequestHandle, direction: &str) -> Error {
    Error::new(ERR_REQUEST, format!("{request} is not an active partitioned {direction}"))
}

fn mark_ready(request: RequestHandle, partitions: impl IntoIterator<Item = i32>) -> Result<()> {
    let (activity, blame) = request::inspect(request)?;
    let round = activity.downcast::<Sending>().ok_or_else(|| not_partitioned(request, "send"));
    round
        .and_then(|round| partitions.into_iter().try_for_each(|partition| round.mark(partition)))
        .map_err(|error| error.blaming(blame))
}

pub fn pready(partition: i32, request: RequestHandle) -> Result<()> {
    mark_ready(request, [partition])
}

pub fn pready_range(low: i32, high: i32, request: RequestHandle) -> Result<()> {
    mark_ready(request, low..=high)
}

pub fn pready_list(length: i32, partitions: Array<i32>, request: RequestHandle) -> Result<()> {
    mark_ready(request, partitions.slice(natural(length, ERR_ARG, "length")?)?.iter().copied())
}

pub fn parrived(request: RequestHandle, partition: i32, flag: Out<i32>) -> Result<()> {
    let (activity, blame) = request::inspect(request)?;
    if !matches!(activity, Activity::Inactive | Activity::FromNobody) {
        let round = activity.downcast::<Receiving>().ok_or_else(|| not_partitioned(request, "receive"));
        round
            .and_then(|round| index(partition, round.partitions, ERR_ARG, "partition"))
            .map_err(|error| error.blaming(blame))?;
        engine().test_any(Call::named("MPI_Parrived"), activity.blocker().as_slice());
    }
    flag.set(activity.blocker().is_none().into());
    Ok(())
}
