//! The buffers of one collective call, and the steps that need nothing else.

use std::borrow::Borrow;

use super::program::{Act, Part};
use crate::data::{self, Fold, View, WIDE};
use crate::{Buffer, Reducer};

pub(super) struct Operands<'a, B = &'a Buffer> {
    pub buffers: &'a [B],
    pub reducer: Option<&'a Reducer>,
    pub ranks: usize,
}

impl<'a, B: Borrow<Buffer>> Operands<'a, B> {
    #[inline(always)]
    pub fn view(&self, part: Part) -> View<'a> {
        self.buffers[part.buffer as usize].borrow().view().slice(part.start, part.len)
    }

    /// How a receive reduces, if it does.
    #[inline(always)]
    pub fn fold(&self, act: &Act) -> Option<Fold<'a>> {
        let Act::Receive { into, folding: Some(folding), .. } = act else { return None };
        let wide = [into.wide, folding.with.wide, folding.incoming_wide];
        Some(Fold { reducer: self.reducer?, with: self.view(folding.with), wide, incoming_left: folding.incoming_left })
    }

    /// Does a step that needs no peer.
    pub fn compute(&self, act: &Act) {
        match (*act, self.reducer) {
            (Act::Copy { from, into }, Some(Reducer::Builtin(kernel))) if from.wide != into.wide => {
                let (narrow, wide) = if into.wide { (from, into) } else { (into, from) };
                data::convert(kernel, self.view(narrow), self.view(wide), into.wide);
            }
            (Act::Copy { from, into }, _) => self.view(into).copy_from(self.view(from)),
            (Act::Reduce { left, right, into }, Some(reducer)) => {
                let count = data::divide(into.len, if into.wide { WIDE } else { reducer.element_size() });
                reducer.combine(
                    [self.view(into), self.view(left), self.view(right)],
                    count,
                    [into.wide, left.wide, right.wide],
                );
            }
            (Act::Average { data }, Some(Reducer::Builtin(kernel))) => {
                data::average(kernel, self.view(data), data.wide, self.ranks)
            }
            _ => unreachable!("a plan reduces only when its shape does"),
        }
    }
}
