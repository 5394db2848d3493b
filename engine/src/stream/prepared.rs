//! Collectives whose input is copied or scaled first, once their stream has reached them.

use ringmesh_collectives::{Element, Op};
use ringmesh_datatypes::Basic;

use super::Work;
use crate::{Buffer, Call, Collective, Comm, Error, ErrorKind, Reducer, Result};

/// The bytes that are scaled in one step. They stay in the first cache, beside as many of the factor.
const STEP: usize = 4096;

/// One element, by which a rank multiplies its contribution.
#[derive(Clone)]
pub enum Factor {
    /// Its bytes.
    Value(Vec<u8>),
    /// Where to read it when the collective starts.
    At(Buffer),
}

/// A copy, perhaps a multiplication of that, and then a collective.
pub struct Prepared {
    from: Buffer,
    into: Buffer,
    scaling: Option<Scaling>,
    pub(super) collective: Collective,
}

struct Scaling {
    product: Reducer,
    factor: Factor,
    /// [`STEP`] bytes, for the factor over and over.
    factors: Buffer,
    /// Holds `factors` and the scaled input.
    _memory: Vec<u128>,
}

impl Work {
    /// Copies `from` to `into`, which do not overlap, and then does `collective`.
    pub fn after_copy(from: Buffer, into: Buffer, collective: Collective) -> Self {
        Self::Prepared(Box::new(Prepared { from, into, scaling: None, collective }))
    }

    /// Does a reduction, an allreduce or an even reduce-scatter on this rank's contribution times `factor`.
    pub fn premultiplied(comm: &Comm, mut collective: Collective, element: Element, factor: Factor) -> Result<Self> {
        let refused = |text: String| Error::new(ErrorKind::InvalidArgument, text);
        let (input, from) = match &mut collective {
            Collective::ReduceScatter { input: input @ None, output, .. } => {
                let block = output.len() / comm.size() as usize;
                let own = output.slice(comm.rank() as usize * block, block);
                (input, std::mem::replace(output, own))
            }
            Collective::Allreduce { input, output, .. }
            | Collective::Reduce { input, output, .. }
            | Collective::ReduceScatter { input, output, .. } => {
                let from = input.take().unwrap_or_else(|| output.clone());
                (input, from)
            }
            _ => return Err(refused("only a reduction can be multiplied".into())),
        };
        let product =
            element.kernel(Op::Product).ok_or_else(|| refused(format!("{} has no product", element.name())))?;
        let (mut memory, basic) = (Vec::<u128>::new(), element.stored_as());
        let no_memory = |_| Error::new(ErrorKind::System, format!("no memory for a copy of {} bytes", from.len()));
        memory.try_reserve_exact((STEP + from.len()).div_ceil(size_of::<u128>())).map_err(no_memory)?;
        // SAFETY: the capacity is that long, lives as long as the work, and is written before it is read.
        let whole = unsafe { Buffer::of(memory.as_mut_ptr().cast(), (STEP + from.len()) / basic.size(), basic) };
        let (factors, into) = (whole.slice(0, STEP), whole.slice(STEP, from.len()));
        *input = Some(into.clone());
        let scaling = Scaling { product: Reducer::Builtin(product), factor, factors, _memory: memory };
        Ok(Self::Prepared(Box::new(Prepared { from, into, scaling: Some(scaling), collective })))
    }
}

impl Prepared {
    /// Does the local steps, and gives the collective that is left.
    pub(super) fn prepare(&self, comm: &Comm, call: Call) -> Result<&Collective> {
        comm.copy(call, &self.from, &self.into)?;
        if let Some(scaling) = &self.scaling {
            scaling.load_factor(comm, call)?;
            for start in (0..self.into.len()).step_by(STEP) {
                scaling
                    .product
                    .accumulate(&scaling.factors, &self.into.slice(start, STEP.min(self.into.len() - start)));
            }
        }
        Ok(&self.collective)
    }
}

impl Scaling {
    fn load_factor(&self, comm: &Comm, call: Call) -> Result<()> {
        let mut filled = self.product.element_size();
        let factor = match &self.factor {
            // SAFETY: the bytes are only read, and outlive the copy.
            Factor::Value(bytes) => unsafe { Buffer::of(bytes.as_ptr(), bytes.len(), Basic::Byte) },
            Factor::At(buffer) => buffer.clone(),
        };
        assert_eq!(factor.len(), filled, "a factor is one element");
        comm.copy(call, &factor, &self.factors)?;
        while filled < STEP {
            self.factors.slice(filled, filled).copy_from(&self.factors.slice(0, filled));
            filled *= 2;
        }
        Ok(())
    }
}
