//! Translates a call of `torch.distributed` into one of the engine.

use ringmesh_collectives::{Element, Op};
use ringmesh_datatypes::Basic;
use ringmesh_engine::exchange::Side;
use ringmesh_engine::{Buffer, Call, Collective, Comm, Pattern, Reducer, Request, Result, SendMode};

use crate::invalid;
use crate::memory::{Copies, Tensor, Tensors};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Send,
    Receive,
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    Gather,
    Scatter,
    Allgather,
    AllToAll,
    /// An all-to-all with a tensor for each rank.
    Exchange,
}

/// The key by which Python asks for each, its name in errors, and what it does.
const CALLS: [(&str, &str, Kind); 16] = [
    ("send", "send", Kind::Send),
    ("recv", "recv", Kind::Receive),
    ("barrier", "barrier", Kind::Barrier),
    ("monitored_barrier", "monitored_barrier", Kind::Barrier),
    ("broadcast", "broadcast", Kind::Broadcast),
    ("reduce", "reduce", Kind::Reduce),
    ("all_reduce", "all_reduce", Kind::Allreduce),
    ("reduce_scatter", "reduce_scatter", Kind::ReduceScatter),
    ("reduce_scatter_tensor", "reduce_scatter_tensor", Kind::ReduceScatter),
    ("gather", "gather", Kind::Gather),
    ("scatter", "scatter", Kind::Scatter),
    ("all_gather", "all_gather", Kind::Allgather),
    ("all_gather_into_tensor", "all_gather_into_tensor", Kind::Allgather),
    ("all_to_all", "all_to_all", Kind::Exchange),
    ("all_to_all_single", "all_to_all_single", Kind::AllToAll),
    ("all_to_all_single with splits", "all_to_all_single", Kind::Exchange),
];

/// The number of a call, an op or an element, so that Python keeps no copy of those.
pub fn code_of(name: &str) -> Option<usize> {
    let mut elements = (0..=u8::MAX).map_while(Element::from_code);
    (CALLS.iter().position(|call| call.0 == name))
        .or_else(|| Op::ALL.iter().position(|op| op.name() == name))
        .or_else(|| elements.position(|element| element.name() == name))
}

/// A call as Python packs it. Its input tensors follow, and then its output tensors.
#[repr(C)]
pub struct Arguments {
    call: usize,
    element: usize,
    op: usize,
    /// The root or the peer. Negative for a receive from any rank.
    peer: i64,
    tag: i64,
    pub inputs: usize,
    pub outputs: usize,
}

impl Arguments {
    pub fn call(&self) -> (Call, Kind) {
        let (_, name, kind) = CALLS[self.call];
        (Call::named(name), kind)
    }

    pub fn start(&self, comm: &Comm, tensors: &[Tensor], copies: &mut Copies) -> Result<Request> {
        let (call, kind) = self.call();
        let refused = |error: ringmesh_engine::Error| error.in_call(call, comm.engine().rank());
        let (inputs, outputs) = tensors.split_at(self.inputs);
        let side = |list| Tensors::new(list, self.element().stored_as()).map_err(refused);
        let (inputs, outputs) = (side(inputs)?, side(outputs)?);
        let tag = || i32::try_from(self.tag).map_err(|_| refused(invalid(format!("tag {} is out of range", self.tag))));
        match kind {
            Kind::Send => {
                comm.start_send(call, &inputs.joined()?, self.peer().map_err(refused)?, tag()?, SendMode::Standard)
            }
            Kind::Receive => comm.start_receive(call, &outputs.joined()?, self.peer().ok(), Some(tag()?)),
            _ => comm.start(call, &self.collective(kind, comm, inputs, outputs, copies).map_err(refused)?),
        }
    }

    fn collective(
        &self,
        kind: Kind,
        comm: &Comm,
        inputs: Tensors,
        outputs: Tensors,
        copies: &mut Copies,
    ) -> Result<Collective> {
        let (rank, size) = (comm.rank(), comm.size());
        let uneven = inputs.uneven_lengths().or_else(|| outputs.uneven_lengths());
        let in_place = match kind {
            Kind::Allgather => uneven.is_none() && outputs.has_as_block(inputs, rank, size),
            Kind::AllToAll => outputs.has_as_block(inputs, 0, 1),
            _ => false,
        };
        let inputs = if in_place { inputs } else { inputs.apart_from(outputs, copies)? };
        let input = || if in_place || inputs.is_empty() { Ok(None) } else { inputs.joined().map(Some) };
        Ok(match kind {
            Kind::Send | Kind::Receive => unreachable!("they are no collectives"),
            Kind::Barrier => Collective::Barrier,
            Kind::Broadcast => {
                let buffer = if inputs.is_empty() { outputs } else { inputs }.joined()?;
                Collective::Broadcast { buffer, root: self.peer()? }
            }
            Kind::Reduce => Collective::Reduce {
                input: input()?,
                output: outputs.joined()?,
                reducer: self.reducer()?,
                root: self.peer()?,
            },
            Kind::Allreduce => {
                Collective::Allreduce { input: input()?, output: outputs.joined()?, reducer: self.reducer()? }
            }
            Kind::ReduceScatter => {
                let (input, output, reducer) = (input()?, outputs.joined()?, self.reducer()?);
                Collective::ReduceScatter { input, output, reducer, counts: uneven, at_front: false }
            }
            Kind::Gather | Kind::Scatter if uneven.is_some() => {
                return Err(invalid("the tensors of the list differ in size"));
            }
            Kind::Gather => Collective::Gather { input: input()?, output: outputs.joined()?, root: self.peer()? },
            Kind::Scatter => Collective::Scatter {
                input: input()?.unwrap_or(Buffer::EMPTY),
                output: Some(outputs.joined()?),
                root: self.peer()?,
            },
            Kind::Allgather if uneven.is_some() => {
                Collective::allgather_varying(comm, Side::all(comm), Some(inputs.joined()?), outputs.by_rank())
            }
            Kind::Allgather => Collective::Allgather { input: input()?, output: outputs.joined()? },
            Kind::AllToAll => Collective::AllToAll { input: input()?, output: outputs.joined()? },
            Kind::Exchange => {
                Collective::exchange(inputs.by_rank(), outputs.by_rank()).following(Pattern::AllToAll, size)
            }
        })
    }

    fn element(&self) -> Element {
        Element::from_code(self.element as u8).expect("the code came from `code_of`")
    }

    fn peer(&self) -> Result<u32> {
        u32::try_from(self.peer).map_err(|_| invalid(format!("rank {} is out of range", self.peer)))
    }

    fn reducer(&self) -> Result<Reducer> {
        let (element, op) = (self.element(), Op::ALL[self.op]);
        // In PyTorch, a sum or a product of bools is a bool.
        let meant = match (element, op) {
            (Element::Basic(Basic::Bool), Op::Sum) => Op::LogicalOr,
            (Element::Basic(Basic::Bool), Op::Product) => Op::LogicalAnd,
            _ => op,
        };
        let undefined = || invalid(format!("the op \"{}\" is not defined for {}", op.name(), element.name()));
        element.kernel(meant).map(Reducer::Builtin).ok_or_else(undefined)
    }
}
