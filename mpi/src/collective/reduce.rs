//! Reductions and scans.

use ringmesh_engine::{Buffer, Collective, Pattern, Reducer};

use super::staged::Staged;
use super::{Role, launch, unless_in_place};
use crate::abi::*;
use crate::comm::{self, Communicator};
use crate::errors::{Result, natural};
use crate::objects::Ref;
use crate::request::Form;
use crate::{datatype, op};

/// The input beside an output at `receive`. The standard forbids the two to be the same, but its meaning is clear.
#[inline(always)]
fn input(
    comm: &Communicator,
    send: Address,
    receive: Address,
    count: i64,
    datatype: DatatypeHandle,
) -> Result<Option<Buffer>> {
    if send.value() == receive.value() && !comm.is_inter() {
        Ok(None)
    } else {
        unless_in_place(comm, send, count, datatype)
    }
}

/// Every process of an intercommunicator gets the reduction of the other group's inputs.
fn reduce_remote_group(comm: &Communicator, input: &Buffer, output: &Buffer, reducer: Reducer) -> Collective {
    Collective::allreduce_remote(&comm.engine, *comm.peers, input, output, reducer)
}

pub fn allreduce(
    send: Address,
    receive: Address,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let (input, output) = (input(&comm, send, receive, count, datatype)?, receive.buffer(count, datatype)?);
    let reducer = op::reducer(op, datatype)?;
    let collective = match input {
        Some(input) if comm.is_inter() => reduce_remote_group(&comm, &input, &output, reducer),
        input => Collective::Allreduce { input, output, reducer },
    };
    launch(&comm, collective, form)
}

pub fn reduce(
    send: Address,
    receive: Address,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    root: i32,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let (role, reducer) = (Role::new(&comm, root)?, || op::reducer(op, datatype));
    let collective = match (role, comm.is_inter()) {
        (Role::Root, false) => {
            let (input, output) = (input(&comm, send, receive, count, datatype)?, receive.buffer(count, datatype)?);
            Collective::Reduce { input, output, reducer: reducer()?, root: comm.rank }
        }
        (Role::Leaf(root), false) => {
            let input = Some(send.buffer(count, datatype)?);
            Collective::Reduce { input, output: Buffer::EMPTY, reducer: reducer()?, root }
        }
        (Role::Root, true) => {
            Collective::reduce_from(*comm.peers, vec![], &receive.buffer(count, datatype)?, reducer()?)
        }
        (Role::Leaf(root), true) => Collective::exchange(vec![(root, send.buffer(count, datatype)?)], vec![]),
        (Role::Idle, _) => Collective::exchange(vec![], vec![]),
    };
    launch(&comm, if comm.is_inter() { role.relay(&comm, collective, Pattern::Gather) } else { collective }, form)
}

fn prefix(
    exclusive: bool,
    send: Address,
    receive: Address,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    comm.ensure_intra()?;
    let (input, reducer) = (input(&comm, send, receive, count, datatype)?, op::reducer(op, datatype)?);
    // The first rank of an exclusive scan gets no result, and need not have room for one.
    let unused = exclusive && comm.rank == 0 && input.is_some();
    let output = if unused { Buffer::EMPTY } else { receive.buffer(count, datatype)? };
    launch(&comm, Collective::Scan { input, output, reducer, exclusive }, form)
}

pub fn scan(
    send: Address,
    receive: Address,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    prefix(false, send, receive, count, datatype, op, comm, form)
}

pub fn exscan(
    send: Address,
    receive: Address,
    count: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    prefix(true, send, receive, count, datatype, op, comm, form)
}

/// How the result is divided, in elements.
struct Shares {
    before_own: i64,
    own: i64,
    total: i64,
    /// All of them, unless they are equal.
    uneven: Option<Vec<i64>>,
}

fn reduce_and_scatter(
    comm: &Ref<Communicator>,
    send: Address,
    receive: Address,
    shares: Shares,
    datatype: DatatypeHandle,
    op: OpHandle,
    form: Form,
) -> Result<()> {
    let input = input(comm, send, receive, shares.total, datatype)?;
    let output = receive.buffer(if input.is_some() { shares.own } else { shares.total }, datatype)?;
    let reducer = op::reducer(op, datatype)?;
    let size = datatype::get(datatype)?.layout().size();
    match input {
        // A group does not know how the other divides its result, so whole vectors travel.
        Some(input) if comm.is_inter() => {
            let staged = Staged::with_memory(input.len(), |whole| {
                let mut staged = Staged::new(reduce_remote_group(comm, &input, &whole, reducer));
                staged.after.push((output.clone(), whole.slice(shares.before_own as usize * size, output.len())));
                staged
            });
            staged?.launch(comm, form)
        }
        input => {
            let counts = shares.uneven.map(|counts| counts.iter().map(|&count| count as usize * size).collect());
            launch(comm, Collective::ReduceScatter { input, output, reducer, counts, at_front: true }, form)
        }
    }
}

pub fn reduce_scatter(
    send: Address,
    receive: Address,
    counts: Counts,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    let counts = counts.to_vec(comm.local.len as usize)?;
    for (rank, &count) in counts.iter().enumerate() {
        natural(count, ERR_COUNT, format_args!("recvcounts[{rank}]"))?;
    }
    let sum = |counts: &[i64]| counts.iter().fold(0, |sum, &count| count.saturating_add(sum));
    let (before_own, own, total) = (sum(&counts[..comm.rank as usize]), counts[comm.rank as usize], sum(&counts));
    // Every rank has the same counts, so all agree to take the engine's faster plans for equal ones.
    let uneven = counts.iter().any(|&count| count != own).then_some(counts);
    reduce_and_scatter(&comm, send, receive, Shares { before_own, own, total, uneven }, datatype, op, form)
}

pub fn reduce_scatter_block(
    send: Address,
    receive: Address,
    own: i64,
    datatype: DatatypeHandle,
    op: OpHandle,
    comm: CommHandle,
    form: Form,
) -> Result<()> {
    let comm = comm::get(comm)?;
    natural(own, ERR_COUNT, "recvcount")?;
    let [before_own, total] = [comm.rank, comm.local.len].map(|blocks| own.saturating_mul(blocks.into()));
    reduce_and_scatter(&comm, send, receive, Shares { before_own, own, total, uneven: None }, datatype, op, form)
}
