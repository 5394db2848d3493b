//! Visits any range of a layout's packed bytes. It keeps no state: the seek is a division or a bisection per level.

use std::ops::{ControlFlow, Range};

use super::{Form, Layout, Repeat, Sequence};
use crate::Datatype;

/// Receives the bytes of a walk in packing order. It may take whole groups at once, to be faster than run by run.
pub(crate) trait Visitor: Sized {
    fn run(&mut self, at: isize, len: usize) -> ControlFlow<()>;

    /// Some whole bodies of a loop that starts at `at`.
    fn bodies(&mut self, repeat: &Repeat, at: isize, which: Range<usize>) -> ControlFlow<()> {
        repeat.walk_each(at, which, self)
    }

    /// Some whole runs of a sequence of runs that starts at `at`.
    fn runs(&mut self, sequence: &Sequence, at: isize, mut which: Range<usize>) -> ControlFlow<()> {
        which.try_for_each(|part| sequence.walk_part(at, part, 0..sequence.size_of(part), self))
    }
}

impl<F: FnMut(isize, usize) -> ControlFlow<()>> Visitor for F {
    fn run(&mut self, at: isize, len: usize) -> ControlFlow<()> {
        self(at, len)
    }
}

impl Layout {
    /// Visits the packed `bytes`, which are not empty and lie within the size, of the layout that starts at `at`.
    #[inline]
    pub fn walk(&self, at: isize, bytes: Range<usize>, visitor: &mut impl Visitor) -> ControlFlow<()> {
        match &self.form {
            Form::Run => visitor.run(at.wrapping_add_unsigned(bytes.start), bytes.len()),
            Form::Repeat(repeat) => repeat.walk(at, bytes, visitor),
            Form::Sequence(sequence) => sequence.walk(at, bytes, visitor),
        }
    }

    /// Visits all runs of a layout that is not empty.
    pub fn each_run(&self, at: isize, mut visit: impl FnMut(isize, usize)) {
        let _ = self.walk(at, 0..self.size, &mut |at, len| {
            visit(at, len);
            ControlFlow::Continue(())
        });
    }
}

impl Repeat {
    fn walk(&self, at: isize, bytes: Range<usize>, visitor: &mut impl Visitor) -> ControlFlow<()> {
        let size = self.body.size;
        let (mut first, head) = if bytes.start == 0 { (0, 0) } else { (bytes.start / size, bytes.start % size) };
        let (last, tail) = (bytes.end / size, bytes.end % size);
        let origin = |body| at.wrapping_add(self.origins.get(body));
        if first == last {
            return self.body.walk(origin(first), head..tail, visitor);
        }
        if head > 0 {
            self.body.walk(origin(first), head..size, visitor)?;
            first += 1;
        }
        if first < last {
            visitor.bodies(self, at, first..last)?;
        }
        if tail > 0 { self.body.walk(origin(last), 0..tail, visitor) } else { ControlFlow::Continue(()) }
    }

    /// Visits whole bodies one by one.
    pub fn walk_each(&self, at: isize, mut which: Range<usize>, visitor: &mut impl Visitor) -> ControlFlow<()> {
        which.try_for_each(|body| self.body.walk(at.wrapping_add(self.origins.get(body)), 0..self.body.size, visitor))
    }
}

impl Sequence {
    fn walk(&self, at: isize, bytes: Range<usize>, visitor: &mut impl Visitor) -> ControlFlow<()> {
        let part_of = |byte: usize| self.starts.partition_point(|&start| start <= byte) - 1;
        let (mut first, last) = match self.offsets.len() {
            count if bytes.len() == self.starts[count] => (0, count),
            _ => (part_of(bytes.start), part_of(bytes.end)),
        };
        let (head, tail) = (bytes.start - self.starts[first], bytes.end - self.starts[last]);
        if first == last {
            return self.walk_part(at, first, head..tail, visitor);
        }
        if head > 0 {
            self.walk_part(at, first, head..self.size_of(first), visitor)?;
            first += 1;
        }
        if self.parts.is_empty() {
            visitor.runs(self, at, first..last)?;
        } else {
            (first..last).try_for_each(|part| self.walk_part(at, part, 0..self.size_of(part), visitor))?;
        }
        if tail > 0 { self.walk_part(at, last, 0..tail, visitor) } else { ControlFlow::Continue(()) }
    }

    pub fn size_of(&self, part: usize) -> usize {
        self.starts[part + 1] - self.starts[part]
    }

    fn walk_part(&self, at: isize, part: usize, bytes: Range<usize>, visitor: &mut impl Visitor) -> ControlFlow<()> {
        let at = at.wrapping_add(self.offsets[part]);
        match self.parts.get(part) {
            Some(layout) => layout.walk(at, bytes, visitor),
            None => visitor.run(at.wrapping_add_unsigned(bytes.start), bytes.len()),
        }
    }
}

impl Datatype {
    /// Visits `len` bytes from `offset` on of the packed stream of an unbounded array.
    #[inline]
    pub(crate) fn walk(&self, offset: usize, len: usize, visitor: &mut impl Visitor) -> ControlFlow<()> {
        let stream = self.stream();
        let bytes = offset..offset.saturating_add(len).min(stream.layout.size);
        if bytes.is_empty() { ControlFlow::Continue(()) } else { stream.layout.walk(stream.offset, bytes, visitor) }
    }

    /// Calls `visit` with the displacement and the length of each run of adjacent bytes, for `len` bytes from `offset`
    /// on of the packed stream of an array of elements. It stops when `visit` returns `false`.
    pub fn for_each_run(&self, offset: usize, len: usize, mut visit: impl FnMut(isize, usize) -> bool) {
        let (mut start, mut pending) = (0isize, 0);
        let walked = self.walk(offset, len, &mut |at, len| {
            if at != start.wrapping_add_unsigned(pending) {
                if pending > 0 && !visit(start, pending) {
                    return ControlFlow::Break(());
                }
                (start, pending) = (at, 0);
            }
            pending += len;
            ControlFlow::Continue(())
        });
        if walked.is_continue() && pending > 0 {
            visit(start, pending);
        }
    }
}
