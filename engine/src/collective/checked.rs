//! A collective call whose arguments have been checked, in one of the two forms that the executor knows.

use ringmesh_collectives::{InPlace, Kind, Op, Shape};

use super::signature::{CallKind, Signature};
use super::{Collective, Pattern};
use crate::data::divide;
use crate::membership::{Group, check_rank};
use crate::{Buffer, Error, ErrorKind, Reducer, Result};

pub(super) static NO_BUFFER: Buffer = Buffer::EMPTY;

/// Making one asks a user's operation about itself, so that is done before the engine is locked.
pub(crate) struct Checked<'a> {
    pub(super) form: Form<'a>,
    pub(super) reducer: Option<&'a Reducer>,
    pub(super) element_size: usize,
    pub(super) signature: Signature,
}

pub(super) enum Form<'a> {
    /// `buffers` are the input and the output. `uneven` has the block lengths of a reduce-scatter, if they differ.
    Planned {
        shape: Shape,
        buffers: [&'a Buffer; 2],
        uneven: Option<&'a [usize]>,
    },
    Exchange {
        exchange: Exchange<'a>,
        pattern: Option<&'a Pattern>,
    },
}

/// The messages of a call that has no plan. Its buffers are numbered with the sends first.
#[derive(Clone, Copy)]
pub(super) struct Exchange<'a> {
    pub sends: &'a [(u32, Buffer)],
    pub receives: &'a [(u32, Buffer)],
}

/// The arguments of a call that has a plan, alike for all kinds.
#[derive(Clone, Copy)]
struct Planned<'a> {
    kinds: (CallKind, Kind),
    input: Option<&'a Buffer>,
    output: Option<&'a Buffer>,
    /// How many blocks each of the two holds here; 0 if it has no meaning on this rank.
    blocks: [usize; 2],
    reducer: Option<&'a Reducer>,
    root: Option<u32>,
    in_place: InPlace,
}

impl<'a> Planned<'a> {
    /// With no `input`, the call is in place.
    #[inline(always)]
    fn new(kinds: (CallKind, Kind), input: &'a Option<Buffer>, output: &'a Buffer, blocks: [usize; 2]) -> Self {
        let in_place = if input.is_some() { InPlace::No } else { InPlace::Yes };
        Self { input: input.as_ref(), output: Some(output), blocks, in_place, ..Self::without_data(kinds) }
    }

    #[inline(always)]
    fn without_data(kinds: (CallKind, Kind)) -> Self {
        Self { kinds, input: None, output: None, blocks: [0; 2], reducer: None, root: None, in_place: InPlace::No }
    }

    #[inline(always)]
    fn reducing(self, reducer: &'a Reducer) -> Self {
        Self { reducer: Some(reducer), ..self }
    }

    #[inline(always)]
    fn check(self, size: usize) -> Result<Checked<'a>> {
        if let Some(root) = self.root {
            check_rank("root", root, size)?;
        }
        let ((block, len), element_size) = (self.block()?, self.reducer.map_or(1, Reducer::element_size));
        let (commutative, widens, averages) = match self.reducer {
            None => (true, false, false),
            Some(Reducer::Builtin(kernel)) => (true, kernel.widens(), kernel.op() == Op::Average),
            Some(Reducer::Custom(op)) => (op.commutative(), false, false),
        };
        let (kind, count, root, in_place) =
            (self.kinds.1, elements(len, element_size)?, self.root.unwrap_or(0), self.in_place);
        let is_custom = matches!(self.reducer, Some(Reducer::Custom(_)));
        let shape = Shape { kind, count, element_size, root, in_place, commutative, widens, averages, is_custom };
        let buffers = [self.input.unwrap_or(&NO_BUFFER), self.output.unwrap_or(&NO_BUFFER)];
        let signature = Signature::new(self.kinds.0, self.reducer, self.root).with_data(block, len);
        Ok(Checked {
            form: Form::Planned { shape, buffers, uneven: None },
            reducer: self.reducer,
            element_size,
            signature,
        })
    }

    /// A buffer that starts with one rank's data, and the length of that.
    #[inline(always)]
    fn block(self) -> Result<(&'a Buffer, usize)> {
        let [inputs, outputs] = self.blocks;
        let (input, output) = (self.input.filter(|_| inputs > 0), self.output.filter(|_| outputs > 0));
        let (buffer, len) = match (input, output) {
            (Some(input), _) => (input, divide(input.len(), inputs)),
            (None, Some(output)) => (output, divide(output.len(), outputs)),
            (None, None) => (&NO_BUFFER, 0),
        };
        let fits = |side: Option<&Buffer>, blocks| side.is_none_or(|buffer| buffer.len() == len * blocks);
        if fits(input, inputs) && fits(output, outputs) {
            Ok((buffer, len))
        } else {
            Err(misfit(input, inputs, output, outputs))
        }
    }
}

#[cold]
fn misfit(input: Option<&Buffer>, inputs: usize, output: Option<&Buffer>, outputs: usize) -> Error {
    let told =
        [("input", input, inputs), ("output", output, outputs)].into_iter().filter_map(|(name, buffer, blocks)| {
            let share = if blocks > 1 { format!(" for {blocks} ranks") } else { String::new() };
            Some(format!("the {name} has {}{share}", buffer?.describe()))
        });
    Error::new(ErrorKind::InvalidArgument, format!("buffers of unequal length: {}", Vec::from_iter(told).join(" but ")))
}

/// How many elements of `size` bytes `len` bytes are.
#[inline(always)]
pub(super) fn elements(len: usize, size: usize) -> Result<usize> {
    #[cold]
    fn remainder(len: usize, size: usize) -> Error {
        Error::new(ErrorKind::InvalidArgument, format!("{len} bytes are no whole number of elements of {size} bytes"))
    }
    let count = divide(len, size);
    if count * size == len { Ok(count) } else { Err(remainder(len, size)) }
}

impl<'a> Checked<'a> {
    /// With `strict`, a rank may not send itself less than it has room for. Each kind gets its own copy of the checks,
    /// of which the compiler leaves only the few that can fail.
    #[inline(always)]
    pub fn of(collective: &'a Collective, group: &Group, strict: bool) -> Result<Self> {
        let (rank, size) = (group.rank, group.size());
        let barrier = |call| Planned::without_data((call, Kind::Barrier));
        match *collective {
            Collective::Barrier => barrier(CallKind::Barrier).check(size),
            Collective::WindowBarrier => barrier(CallKind::FreeWindow).check(size),
            Collective::FinalBarrier => barrier(CallKind::Finalize).check(size),
            Collective::Broadcast { ref buffer, root } => {
                let call = Planned::without_data((CallKind::Broadcast, Kind::Broadcast));
                Planned { output: Some(buffer), blocks: [0, 1], root: Some(root), ..call }.check(size)
            }
            Collective::Reduce { ref input, ref output, ref reducer, root } => {
                let call = Planned::new((CallKind::Reduce, Kind::Reduce), input, output, [1, 1]).reducing(reducer);
                let leaf = Planned { input: call.input.or(call.output), blocks: [1, 0], in_place: InPlace::No, ..call };
                Planned { root: Some(root), ..if root == rank { call } else { leaf } }.check(size)
            }
            Collective::Allreduce { ref input, ref output, ref reducer } => {
                Planned::new((CallKind::Allreduce, Kind::Allreduce), input, output, [1, 1])
                    .reducing(reducer)
                    .check(size)
            }
            Collective::Scan { ref input, ref output, ref reducer, exclusive } => {
                let kinds = match exclusive {
                    true => (CallKind::ExclusiveScan, Kind::ExclusiveScan),
                    false => (CallKind::Scan, Kind::Scan),
                };
                let has_output = !exclusive || rank > 0 || input.is_none();
                Planned::new(kinds, input, output, [1, has_output.into()]).reducing(reducer).check(size)
            }
            Collective::ReduceScatter { ref input, ref output, ref reducer, ref counts, at_front } => {
                let blocks = match (counts, input) {
                    (None, Some(_)) => [size, 1],
                    (None, None) => [0, size],
                    (Some(_), Some(_)) => [1, 0],
                    (Some(_), None) => [0, 1],
                };
                let call = Planned::new((CallKind::ReduceScatter, Kind::ReduceScatter), input, output, blocks);
                let in_place = if at_front && input.is_none() { InPlace::AtFront } else { call.in_place };
                let mut checked = Planned { in_place, ..call }.reducing(reducer).check(size)?;
                if let Form::Planned { uneven, .. } = &mut checked.form {
                    *uneven = counts.as_deref();
                }
                Ok(checked)
            }
            Collective::Gather { ref input, ref output, root } => {
                let call = Planned::new((CallKind::Gather, Kind::Gather), input, output, [1, size]);
                let leaf = Planned { blocks: [1, 0], in_place: InPlace::No, ..call };
                Planned { root: Some(root), ..if root == rank { call } else { leaf } }.check(size)
            }
            Collective::Scatter { ref input, ref output, root } => {
                let in_place = if root == rank && output.is_none() { InPlace::Yes } else { InPlace::No };
                let (blocks, root) = ([if root == rank { size } else { 0 }, 1], Some(root));
                let call = Planned::without_data((CallKind::Scatter, Kind::Scatter));
                Planned { input: Some(input), output: output.as_ref(), blocks, root, in_place, ..call }.check(size)
            }
            Collective::Allgather { ref input, ref output } => {
                Planned::new((CallKind::Allgather, Kind::Allgather), input, output, [1, size]).check(size)
            }
            Collective::AllToAll { ref input, ref output } => {
                Planned::new((CallKind::AllToAll, Kind::AllToAll), input, output, [size, size]).check(size)
            }
            Collective::Exchange { .. } | Collective::Relayed(_) => {
                let (exchange, pattern) = match collective {
                    Collective::Relayed(relayed) => (&relayed.0, Some(&relayed.1)),
                    _ => (collective, None),
                };
                let Collective::Exchange { sends, receives, reducer } = exchange else {
                    return Err(Error::new(ErrorKind::InvalidArgument, "only an exchange can follow a pattern"));
                };
                let (exchange, reducer) = (Exchange { sends, receives }, reducer.as_ref());
                let element_size = reducer.map_or(1, Reducer::element_size);
                exchange.check(group, element_size, reducer.is_none() && !strict)?;
                // Between two groups only some ranks reduce, so the op is no part of it.
                let signature = Signature::new(CallKind::Exchange, None, None);
                Ok(Self { form: Form::Exchange { exchange, pattern }, reducer, element_size, signature })
            }
        }
    }
}

impl Exchange<'_> {
    #[inline(never)]
    fn check(self, group: &Group, element_size: usize, allows_room: bool) -> Result<()> {
        for transfers in [self.sends, self.receives] {
            for (peer, buffer) in transfers {
                check_rank("rank", *peer, group.size())?;
                if element_size > 1 {
                    elements(buffer.len(), element_size)?;
                }
            }
        }
        let is_own = |transfer: &&(u32, Buffer)| transfer.0 == group.rank;
        let mut to_self = self.sends.iter().filter(is_own);
        for (_, into) in self.receives.iter().filter(is_own) {
            let (sent, room) = (to_self.next().map_or(0, |send| send.1.len()), into.len());
            if sent > room || (sent < room && !allows_room) {
                return Err(own_misfit(sent, room));
            }
        }
        Ok(())
    }
}

#[cold]
fn own_misfit(sent: usize, room: usize) -> Error {
    Error::new(ErrorKind::Mismatch, format!("this rank sends itself {sent} bytes but expects {room}"))
}
