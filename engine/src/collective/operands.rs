//! The buffers of one collective call, and the steps that need nothing else.

use super::program::{Act, Folding, Part};
use crate::data::{self, Fold, View, WIDE};
use crate::{Buffer, Reducer};

#[derive(Default)]
pub(super) struct Operands {
    pub buffers: Vec<Buffer>,
    pub reducer: Option<Reducer>,
    /// What the offsets of a part are multiplied by.
    pub scale: usize,
}

impl Operands {
    #[inline(always)]
    pub fn view(&self, part: Part) -> View<'_> {
        self.buffers[part.buffer as usize].view().slice(part.start * self.scale, part.len * self.scale)
    }

    pub fn buffer(&self, part: Part) -> Buffer {
        self.buffers[part.buffer as usize].slice(part.start * self.scale, part.len * self.scale)
    }

    #[inline(always)]
    pub fn is_custom(&self) -> bool {
        matches!(self.reducer, Some(Reducer::Custom(_)))
    }

    /// How a receive reduces on arrival. A user's operation cannot.
    #[inline(always)]
    pub fn fold(&self, into: Part, Folding { with, incoming_wide, incoming_left }: Folding) -> Option<Fold> {
        let Some(Reducer::Builtin(kernel)) = self.reducer else { return None };
        Some(Fold { kernel, wide: [into.wide, with.wide, incoming_wide], incoming_left })
    }

    /// Does a step that needs neither a peer nor a user's operation.
    pub fn compute(&self, act: &Act, ranks: usize) {
        match (*act, &self.reducer) {
            (Act::Copy { from, into }, Some(Reducer::Builtin(kernel))) if from.wide != into.wide => {
                let (narrow, wide) = if into.wide { (from, into) } else { (into, from) };
                data::convert(kernel, self.view(narrow), self.view(wide), into.wide);
            }
            (Act::Copy { from, into }, _) => self.view(into).copy_from(self.view(from)),
            (Act::Reduce { left, right, into }, &Some(Reducer::Builtin(kernel))) => {
                let count = data::divide(into.len * self.scale, if into.wide { WIDE } else { kernel.element_size() });
                data::combine(
                    kernel,
                    [self.view(into), self.view(left), self.view(right)],
                    count,
                    [into.wide, left.wide, right.wide],
                );
            }
            (Act::Average { data }, Some(Reducer::Builtin(kernel))) => {
                data::average(kernel, self.view(data), data.wide, ranks)
            }
            _ => unreachable!("a plan reduces only when its shape does"),
        }
    }
}
