//! The two questions that safe views ask of a layout: does it overlap itself, and does it touch padding?

use std::collections::HashSet;
use std::ops::Range;

use super::{Form, Layout, Origins, Repeat};
use crate::Datatype;

impl Datatype {
    /// The displacement of a byte that `count` elements name twice. Their byte range must be one of real memory.
    pub(crate) fn overlap(&self, count: usize) -> Option<isize> {
        let (range, size) = (self.byte_range(count)?, count * self.size());
        if size == 0 || (size <= range.len() && self.array(count).layout.span_if_apart().is_some()) {
            return None;
        }
        let (mut seen, mut twice) = (vec![0u64; range.len().div_ceil(64)], None);
        self.for_each_run(0, size, |at, len| {
            let (mut byte, end) = (at.abs_diff(range.start), at.abs_diff(range.start) + len);
            while byte < end && twice.is_none() {
                let (word, bits) = (byte / 64, (end - byte).min(64 - byte % 64));
                let mask = u64::MAX >> (64 - bits) << (byte % 64);
                if seen[word] & mask != 0 {
                    twice = Some(range.start + (word * 64) as isize + (seen[word] & mask).trailing_zeros() as isize);
                }
                seen[word] |= mask;
                byte += bits;
            }
            twice.is_none()
        });
        twice
    }

    /// Whether all bytes of `count` elements (at least one) are data of an unbounded array of the Rust type `element`.
    pub(crate) fn lies_on_data_of(&self, count: usize, element: &Datatype) -> bool {
        if element.size() == 0 || element.size() as isize == element.extent() {
            return element.size() > 0;
        }
        let mut data = Vec::new();
        element.element().layout.each_run(element.element().offset, |at, len| data.push(at..at + len as isize));
        data.sort_by_key(|run| run.start);
        let mut padding = Vec::new();
        let mut end = 0;
        for run in data.into_iter().chain(Some(element.extent()..element.extent())) {
            padding.extend(Some(end..run.start).filter(|gap| !gap.is_empty()));
            end = run.end;
        }
        let all = self.array(count);
        Padding { period: element.extent(), gaps: padding, passed: HashSet::new() }.missed_by(&all.layout, all.offset)
    }
}

impl Layout {
    /// The offsets that it spans, if its structure alone shows that no two of its bytes coincide.
    fn span_if_apart(&self) -> Option<Range<isize>> {
        let shifted = |span: &Range<isize>, by: isize| span.start + by..span.end + by;
        match &self.form {
            Form::Run => Some(0..self.size as isize),
            Form::Repeat(Repeat { origins: Origins::Strided { .. }, .. }) => {
                // The order of nested loops does not matter here, so a transposition passes too.
                let (mut loops, mut inner) = (Vec::new(), self);
                while let Form::Repeat(Repeat { origins: Origins::Strided { count, stride }, body, .. }) = &inner.form {
                    loops.push((*count, *stride));
                    inner = body;
                }
                loops.sort_by_key(|(_, stride)| stride.unsigned_abs());
                loops.into_iter().try_fold(inner.span_if_apart()?, |span, (count, stride)| {
                    let last = stride * (count as isize - 1);
                    (stride.unsigned_abs() >= span.len()).then(|| span.start + last.min(0)..span.end + last.max(0))
                })
            }
            Form::Repeat(Repeat { origins, body, .. }) => {
                let span = body.span_if_apart()?;
                join_if_apart((0..origins.len()).map(|body| shifted(&span, origins.get(body))).collect())
            }
            Form::Sequence(sequence) => {
                let spans = sequence.offsets.iter().enumerate().map(|(part, &offset)| match sequence.parts.get(part) {
                    Some(layout) => layout.span_if_apart().map(|span| shifted(&span, offset)),
                    None => Some(offset..offset + sequence.size_of(part) as isize),
                });
                join_if_apart(spans.collect::<Option<_>>()?)
            }
        }
    }
}

fn join_if_apart(mut spans: Vec<Range<isize>>) -> Option<Range<isize>> {
    spans.sort_unstable_by_key(|span| span.start);
    spans.windows(2).all(|pair| pair[0].end <= pair[1].start).then(|| spans[0].start..spans[spans.len() - 1].end)
}

/// The sorted gaps of a struct, which repeat every `period` bytes.
struct Padding {
    period: isize,
    gaps: Vec<Range<isize>>,
    /// Only a layout's place within the period matters, so the work is bounded however many entries there are.
    passed: HashSet<(*const Layout, isize)>,
}

impl Padding {
    fn missed_by(&mut self, layout: &Layout, at: isize) -> bool {
        let place = at.rem_euclid(self.period);
        match &layout.form {
            Form::Run => self.missed_by_run(at, layout.size),
            _ if !self.passed.insert((layout, place)) => true,
            Form::Repeat(Repeat { origins, body, .. }) => {
                let distinct = match origins {
                    Origins::Strided { count, .. } => (*count).min(self.period as usize),
                    _ => origins.len(),
                };
                (0..distinct).all(|index| self.missed_by(body, at.wrapping_add(origins.get(index))))
            }
            Form::Sequence(sequence) => {
                sequence.offsets.iter().enumerate().all(|(part, &offset)| match sequence.parts.get(part) {
                    Some(layout) => self.missed_by(layout, at.wrapping_add(offset)),
                    None => self.missed_by_run(at.wrapping_add(offset), sequence.size_of(part)),
                })
            }
        }
    }

    fn missed_by_run(&self, at: isize, len: usize) -> bool {
        let place = at.rem_euclid(self.period);
        let next = self.gaps.get(self.gaps.partition_point(|gap| gap.end <= place));
        len as isize <= next.map_or(self.period - place + self.gaps[0].start, |gap| gap.start - place)
    }
}
