//! The calls that have a plan, in one form, and the checks of their buffers.

use ringmesh_collectives::{InPlace, Kind, Op, Shape};

use super::Collective;
use super::plans::PlanKey;
use super::signature::CallKind;
use crate::{Buffer, Error, ErrorKind, Reducer, Result};

/// A call that has a plan, in one form for all kinds.
#[derive(Clone, Copy)]
pub(super) struct Planned<'a> {
    pub call_kind: CallKind,
    kind: Kind,
    pub input: Option<&'a Buffer>,
    pub output: Option<&'a Buffer>,
    /// How many blocks each of the two holds here; 0 if it has no meaning on this rank.
    blocks: [usize; 2],
    pub reducer: Option<&'a Reducer>,
    pub root: Option<u32>,
    in_place: InPlace,
}

impl<'a> Planned<'a> {
    #[inline(always)]
    pub fn of(collective: &'a Collective, rank: u32, size: usize) -> Option<Self> {
        let new = |call_kind, kind, input: &'a Option<Buffer>, output, blocks, reducer, root| {
            let in_place = if input.is_some() { InPlace::No } else { InPlace::Yes };
            Self { call_kind, kind, input: input.as_ref(), output, blocks, reducer, root, in_place }
        };
        let bare = |call_kind, kind, output, blocks, root| Self {
            in_place: InPlace::No,
            ..new(call_kind, kind, &None, output, blocks, None, root)
        };
        let at_root = |root: u32, blocks: usize| if root == rank { blocks } else { 0 };
        Some(match collective {
            Collective::Barrier => bare(CallKind::Barrier, Kind::Barrier, None, [0, 0], None),
            Collective::WindowBarrier => bare(CallKind::FreeWindow, Kind::Barrier, None, [0, 0], None),
            Collective::FinalBarrier => bare(CallKind::Finalize, Kind::Barrier, None, [0, 0], None),
            Collective::Broadcast { buffer, root } => {
                bare(CallKind::Broadcast, Kind::Broadcast, Some(buffer), [0, 1], Some(*root))
            }
            Collective::Reduce { input, output, reducer, root } => {
                let call = new(
                    CallKind::Reduce,
                    Kind::Reduce,
                    input,
                    Some(output),
                    [1, at_root(*root, 1)],
                    Some(reducer),
                    Some(*root),
                );
                if *root == rank {
                    call
                } else {
                    Self { input: call.input.or(call.output), in_place: InPlace::No, ..call }
                }
            }
            Collective::Allreduce { input, output, reducer } => {
                new(CallKind::Allreduce, Kind::Allreduce, input, Some(output), [1, 1], Some(reducer), None)
            }
            Collective::Scan { input, output, reducer, exclusive: false } => {
                new(CallKind::Scan, Kind::Scan, input, Some(output), [1, 1], Some(reducer), None)
            }
            Collective::Scan { input, output, reducer, exclusive: true } => {
                let blocks = [1, usize::from(rank > 0 || input.is_none())];
                new(CallKind::ExclusiveScan, Kind::ExclusiveScan, input, Some(output), blocks, Some(reducer), None)
            }
            Collective::ReduceScatter { input, output, reducer, counts, at_front } => {
                let blocks = match (counts, input) {
                    (None, Some(_)) => [size, 1],
                    (None, None) => [0, size],
                    (Some(_), Some(_)) => [1, 0],
                    (Some(_), None) => [0, 1],
                };
                let call =
                    new(CallKind::ReduceScatter, Kind::ReduceScatter, input, Some(output), blocks, Some(reducer), None);
                if *at_front && input.is_none() { Self { in_place: InPlace::AtFront, ..call } } else { call }
            }
            Collective::Gather { input, output, root } => {
                let call = new(
                    CallKind::Gather,
                    Kind::Gather,
                    input,
                    Some(output),
                    [1, at_root(*root, size)],
                    None,
                    Some(*root),
                );
                if *root == rank { call } else { Self { in_place: InPlace::No, ..call } }
            }
            Collective::Scatter { input, output, root } => {
                let in_place = if *root == rank && output.is_none() { InPlace::Yes } else { InPlace::No };
                Self {
                    input: Some(input),
                    in_place,
                    ..bare(CallKind::Scatter, Kind::Scatter, output.as_ref(), [at_root(*root, size), 1], Some(*root))
                }
            }
            Collective::Allgather { input, output } => {
                new(CallKind::Allgather, Kind::Allgather, input, Some(output), [1, size], None, None)
            }
            Collective::AllToAll { input, output } => {
                new(CallKind::AllToAll, Kind::AllToAll, input, Some(output), [size, size], None, None)
            }
            Collective::Exchange { .. } | Collective::Relayed(_) => return None,
        })
    }

    /// A buffer that starts with one rank's data, and the length of that.
    #[inline(always)]
    pub fn block(&self) -> Result<(Option<&'a Buffer>, usize)> {
        let measured = |buffer: Option<&'a Buffer>, blocks: usize| {
            buffer
                .filter(|_| blocks > 0)
                .map(|buffer| (buffer, if blocks == 1 { buffer.len() } else { buffer.len() / blocks }))
        };
        let (input, output) = (measured(self.input, self.blocks[0]), measured(self.output, self.blocks[1]));
        let Some((buffer, len)) = input.or(output) else { return Ok((None, 0)) };
        let fits = |side: Option<(&Buffer, usize)>, blocks| side.is_none_or(|(buffer, _)| buffer.len() == len * blocks);
        if fits(input, self.blocks[0]) && fits(output, self.blocks[1]) {
            Ok((Some(buffer), len))
        } else {
            Err(self.misfit())
        }
    }

    #[cold]
    fn misfit(self) -> Error {
        let sides = [("input", self.input, self.blocks[0]), ("output", self.output, self.blocks[1])];
        let told = sides.into_iter().filter(|side| side.2 > 0).filter_map(|(name, buffer, blocks)| {
            let share = if blocks > 1 { format!(" for {blocks} ranks") } else { String::new() };
            Some(format!("the {name} has {}{share}", buffer?.describe()))
        });
        let told: Vec<String> = told.collect();
        Error::new(ErrorKind::InvalidArgument, format!("buffers of unequal length: {}", told.join(" but ")))
    }

    /// Whether its operation is commutative, widens its elements, and averages.
    #[inline(always)]
    fn traits(&self, op: OpTraits) -> [bool; 3] {
        match self.reducer {
            Some(Reducer::Builtin(kernel)) => [true, kernel.widens(), kernel.op() == Op::Average],
            _ => [op.commutative, false, false],
        }
    }

    #[inline(always)]
    pub fn key(&self, placement: u64, op: OpTraits, count: usize) -> PlanKey {
        let flags = self.traits(op).into_iter().fold(self.in_place as u64, |flags, flag| flags << 1 | u64::from(flag));
        let call = u64::from(self.root.unwrap_or(0)) << 32 | flags << 8 | (self.kind as u64 + 1);
        PlanKey { placement, call, element_size: op.element_size, count }
    }

    pub fn shape(&self, op: OpTraits, count: usize) -> Shape {
        let ([commutative, widens, averages], element_size) = (self.traits(op), op.element_size);
        let (kind, root, in_place) = (self.kind, self.root.unwrap_or(0), self.in_place);
        Shape { kind, count, element_size, root, in_place, commutative, widens, averages }
    }
}

/// What a call's operation says of itself. A user's is asked before the engine is locked.
#[derive(Clone, Copy)]
pub(crate) struct OpTraits {
    pub element_size: usize,
    commutative: bool,
}

impl OpTraits {
    #[inline(always)]
    pub fn of(collective: &Collective) -> Self {
        let Some(reducer) = collective.reducer() else { return Self { element_size: 1, commutative: true } };
        Self {
            element_size: reducer.element_size(),
            commutative: !matches!(reducer, Reducer::Custom(op) if !op.commutative()),
        }
    }

    /// How many elements `len` bytes are.
    #[inline(always)]
    pub(super) fn count(self, len: usize) -> Result<usize> {
        #[cold]
        fn misfit(len: usize, size: usize) -> Error {
            Error::new(
                ErrorKind::InvalidArgument,
                format!("{len} bytes are no whole number of elements of {size} bytes"),
            )
        }
        let count = crate::data::divide(len, self.element_size);
        if count * self.element_size == len { Ok(count) } else { Err(misfit(len, self.element_size)) }
    }
}
