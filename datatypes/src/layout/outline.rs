//! A range of a layout as runs and loops, for code that follows a layout without a list of all its runs.

use std::ops::{ControlFlow, Range};

use super::{Form, Layout, Origins, Repeat, Visitor};
use crate::Datatype;

/// Receives runs in packing order, with regular repetitions left as loops.
pub trait Outline {
    /// `len` adjacent bytes at a displacement. Inside loops it is that of their first turn.
    fn run(&mut self, at: isize, len: usize);

    /// What `body` reports happens `count` times, each time `stride` bytes further on.
    fn repeat(&mut self, count: usize, stride: isize, body: impl FnOnce(&mut Self));
}

/// Reports `len` bytes from `offset` on of the packed stream of an array of `datatype`. The work grows with the
/// type's description, not with its runs.
pub fn outline(datatype: &Datatype, offset: usize, len: usize, into: &mut impl Outline) {
    let _ = datatype.walk(offset, len, &mut Outliner(into));
}

/// Whether each byte of one element lies beyond the one that is packed before it.
pub fn is_ascending(datatype: &Datatype) -> bool {
    datatype.element().layout.end_if_ascending().is_some()
}

struct Outliner<'a, O>(&'a mut O);

impl<O: Outline> Visitor for Outliner<'_, O> {
    #[inline]
    fn run(&mut self, at: isize, len: usize) -> ControlFlow<()> {
        self.0.run(at, len);
        ControlFlow::Continue(())
    }

    fn bodies(&mut self, repeat: &Repeat, at: isize, which: Range<usize>) -> ControlFlow<()> {
        match repeat.origins {
            Origins::Strided { stride, .. } if which.len() > 1 => {
                self.0.repeat(which.len(), stride, |into| {
                    let _ = repeat.walk_each(at, which.start..which.start + 1, &mut Outliner(into));
                });
                ControlFlow::Continue(())
            }
            _ => repeat.walk_each(at, which, self),
        }
    }
}

impl Layout {
    /// The offset past its last byte.
    fn end_if_ascending(&self) -> Option<isize> {
        let follow = |end: isize, start: isize, span: isize| start.checked_add(span).filter(|_| start >= end);
        match &self.form {
            Form::Run => Some(self.size as isize),
            Form::Repeat(Repeat { origins, body, .. }) => {
                let span = body.end_if_ascending()?;
                match *origins {
                    Origins::Strided { count, stride } if stride >= span => follow(0, origins.get(count - 1), span),
                    _ => (0..origins.len()).try_fold(0, |end, body| follow(end, origins.get(body), span)),
                }
            }
            Form::Sequence(sequence) => sequence.offsets.iter().enumerate().try_fold(0, |end, (part, &start)| {
                let span = match sequence.parts.get(part) {
                    Some(layout) => layout.end_if_ascending()?,
                    None => sequence.size_of(part) as isize,
                };
                follow(end, start, span)
            }),
        }
    }
}
