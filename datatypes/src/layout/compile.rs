//! From a description to a layout.

use std::sync::Arc;

use super::sequence::{Builder, of_runs};
use super::{Form, Layout, Origins, Placed, Repeat};
use crate::Datatype;
use crate::copy::Strategy;
use crate::typemap::{Axis, PerBlock, Shape};

impl Datatype {
    /// The layout of one element. Each node is compiled once, however many types contain it.
    #[inline]
    pub(crate) fn element(&self) -> &Placed {
        self.0.element.get_or_init(|| if self.size() == 0 { Placed::run(0, 0) } else { compile(&self.0.shape) })
    }

    /// The layout of as many elements as a `usize` can count the bytes of.
    #[inline]
    pub(crate) fn stream(&self) -> &Placed {
        self.0.stream.get_or_init(|| self.array(usize::MAX / self.size().max(1)))
    }

    /// The layout of `count` elements.
    pub(crate) fn array(&self, count: usize) -> Placed {
        self.element().repeated(count, self.extent())
    }
}

fn compile(shape: &Shape) -> Placed {
    match shape {
        Shape::Basic(basic) => Placed::run(0, basic.size()),
        Shape::Strided { count, length, stride, of } => of.array(*length).repeated(*count, *stride),
        Shape::Blocks { displacements, lengths, types } => blocks(displacements, lengths, types),
        Shape::Grid { axes, of } => {
            let (mut all, mut step) = (of.element().clone(), of.extent());
            for axis in axes {
                all = select(&all, axis, step);
                step = step.wrapping_mul(axis.size as isize);
            }
            all
        }
        Shape::Resized { of, .. } => of.element().clone(),
    }
}

fn blocks(displacements: &[isize], lengths: &PerBlock<usize>, types: &PerBlock<Datatype>) -> Placed {
    if let PerBlock::Same(of) = types
        && let (Some(offset), size) = (of.contiguous_offset(2), of.size())
    {
        let offsets = displacements.iter().map(|displacement| displacement.wrapping_add(offset));
        return match lengths {
            PerBlock::Same(length) => of_runs(offsets.map(|offset| (offset, length * size))),
            PerBlock::Each(lengths) => of_runs(offsets.zip(lengths).map(|(offset, length)| (offset, length * size))),
        };
    }
    let mut builder = Builder::with_capacity(displacements.len());
    // Equal neighbours share one layout, by which the builder knows them as equal.
    let mut latest: Option<(&Datatype, usize, Placed)> = None;
    for (block, &displacement) in displacements.iter().enumerate() {
        let (of, length) = (types.get(block), *lengths.get(block));
        if let Some(offset) = of.contiguous_offset(length) {
            builder.push_run(displacement.wrapping_add(offset), length * of.size());
            continue;
        }
        latest.take_if(|(known, count, _)| !Arc::ptr_eq(&known.0, &of.0) || *count != length);
        builder.push(displacement, &latest.get_or_insert_with(|| (of, length, of.array(length))).2);
    }
    builder.finish()
}

/// The chosen indices of one axis, where `item` is index 0 and `step` leads to the next.
fn select(item: &Placed, axis: &Axis, step: isize) -> Placed {
    let offset_of = |index: usize| step.wrapping_mul(index as isize);
    let (whole, rest) = (axis.count / axis.block, axis.count % axis.block);
    let mut builder = Builder::default();
    if whole > 0 {
        builder.push(offset_of(axis.start), &item.repeated(axis.block, step).repeated(whole, offset_of(axis.period)));
    }
    if rest > 0 {
        builder.push(offset_of(axis.start + whole * axis.period), &item.repeated(rest, step));
    }
    builder.finish()
}

impl Placed {
    pub(super) fn run(offset: isize, size: usize) -> Placed {
        Placed { offset, layout: Arc::new(Layout { size, runs: 1, form: Form::Run }) }
    }

    /// `count` copies of `body`, of which the first has origin 0.
    pub(super) fn repeat(offset: isize, count: usize, origins: Origins, body: Arc<Layout>) -> Placed {
        let (size, runs) = (count * body.size, count * body.runs);
        let form = Form::Repeat(Repeat { origins, body, strategy: Strategy::default() });
        Placed { offset, layout: Arc::new(Layout { size, runs, form }) }
    }

    /// `count` copies, `stride` bytes apart. A loop that just continues the one inside it joins that one.
    pub(super) fn repeated(&self, count: usize, stride: isize) -> Placed {
        let strided = |count, stride, body: &Arc<Layout>| {
            Placed::repeat(self.offset, count, Origins::Strided { count, stride }, body.clone())
        };
        let size = count * self.layout.size;
        match &self.layout.form {
            _ if count == 1 => self.clone(),
            _ if size == 0 => Placed::run(0, 0),
            Form::Run if stride == self.layout.size as isize => Placed::run(self.offset, size),
            Form::Repeat(Repeat { origins: Origins::Strided { count: inner, stride: step }, body, .. })
                if step.checked_mul(*inner as isize) == Some(stride) =>
            {
                strided(count * inner, *step, body)
            }
            _ => strided(count, stride, &self.layout),
        }
    }
}
