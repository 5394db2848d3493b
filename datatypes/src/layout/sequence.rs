//! Turns a list of parts into the most regular layout that visits the same bytes in the same order.

use std::sync::Arc;

use super::{Form, Layout, Origins, Placed, Sequence};

/// A part with this many runs or fewer is cheaper as plain runs than as a loop of its own.
const FEW_RUNS: usize = 4;
/// Runs that are on average up to this many units long are copied unit by unit, which needs no branch on their length.
const FEW_UNITS: usize = 3;
/// The longest such unit: one vector move.
const LONGEST_UNIT: usize = 32;
/// A list this short is copied as a whole, so regularity within it gains nothing.
const SHORT_LIST: usize = 16;
/// A loop over a longer list pays only with this many rounds.
const FEWEST_ROUNDS: usize = 4;

#[derive(Clone, Copy)]
struct Part<L> {
    offset: isize,
    size: usize,
    layout: L,
}

/// The layout of a part, unless it is a run. A list of nothing but runs has `()`, and is much quicker to arrange.
trait Inner {
    fn get(&self) -> Option<&Arc<Layout>>;
}

impl Inner for () {
    fn get(&self) -> Option<&Arc<Layout>> {
        None
    }
}

impl Inner for Option<Arc<Layout>> {
    fn get(&self) -> Option<&Arc<Layout>> {
        self.as_ref()
    }
}

impl<L: Inner> Part<L> {
    fn is_like(&self, other: &Self) -> bool {
        self.size == other.size && self.layout.get().map(Arc::as_ptr) == other.layout.get().map(Arc::as_ptr)
    }

    fn layout(&self) -> Arc<Layout> {
        self.layout.get().cloned().unwrap_or_else(|| Placed::run(0, self.size).layout)
    }

    /// Whether it is a run that ends at `offset`.
    fn leads_to(&self, offset: isize) -> bool {
        self.layout.get().is_none() && self.offset.wrapping_add_unsigned(self.size) == offset
    }
}

/// The layout of runs, each an offset and a size.
pub(super) fn of_runs(runs: impl Iterator<Item = (isize, usize)>) -> Placed {
    let mut parts = Vec::from_iter(runs.map(|(offset, size)| Part { offset, size, layout: () }));
    parts.dedup_by(|next, last| {
        let joins = last.leads_to(next.offset) || next.size == 0;
        last.size += if joins { next.size } else { 0 };
        joins
    });
    arrange(&parts[parts.iter().take_while(|part| part.size == 0).count()..])
}

#[derive(Default)]
pub(super) struct Builder {
    parts: Vec<Part<Option<Arc<Layout>>>>,
}

impl Builder {
    pub fn with_capacity(parts: usize) -> Self {
        Self { parts: Vec::with_capacity(parts) }
    }

    #[inline]
    pub fn push_run(&mut self, offset: isize, size: usize) {
        match self.parts.last_mut() {
            _ if size == 0 => {}
            Some(last) if last.leads_to(offset) => last.size += size,
            _ => self.parts.push(Part { offset, size, layout: None }),
        }
    }

    pub fn push(&mut self, displacement: isize, Placed { offset, layout }: &Placed) {
        let offset = displacement.wrapping_add(*offset);
        if layout.is_run() {
            self.push_run(offset, layout.size);
        } else {
            self.parts.push(Part { offset, size: layout.size, layout: Some(layout.clone()) });
        }
    }

    pub fn finish(self) -> Placed {
        let are_runs = self.parts.iter().all(|part| part.layout.is_none());
        if are_runs || self.parts.iter().all(|part| part.is_like(&self.parts[0])) {
            return arrange(&self.parts);
        }
        let mut flat = Builder::default();
        for part in self.parts {
            match &part.layout {
                None => flat.push_run(part.offset, part.size),
                Some(layout) if layout.runs > FEW_RUNS => flat.parts.push(part),
                Some(layout) => layout.each_run(part.offset, |offset, size| flat.push_run(offset, size)),
            }
        }
        arrange(&flat.parts)
    }
}

fn arrange(parts: &[Part<impl Inner>]) -> Placed {
    let [first, rest @ ..] = parts else { return Placed::run(0, 0) };
    if rest.is_empty() {
        return Placed { offset: first.offset, layout: first.layout() };
    }
    if let Some(regular) = periodic(parts) {
        return regular;
    }
    if rest.iter().all(|part| part.is_like(first)) {
        return listed(parts.iter().map(|part| part.offset).collect(), first.layout());
    }
    match common_unit(parts) {
        Some(unit) => {
            let units = |part: &Part<_>| {
                let start = part.offset;
                (0..part.size).step_by(unit).map(move |at| start.wrapping_add_unsigned(at))
            };
            listed(parts.iter().flat_map(units).collect(), Placed::run(0, unit).layout)
        }
        None => sequence(parts),
    }
}

/// A strided loop and what is left over, if the first few parts repeat at a fixed distance to the end of the list.
fn periodic(parts: &[Part<impl Inner>]) -> Option<Placed> {
    let period = shortest_period(parts, SHORT_LIST.max(parts.len() / FEWEST_ROUNDS))?;
    // The period fixes only the position of the last part, not its shape.
    let last = parts.len() - 1;
    let count = (last + usize::from(parts[last].is_like(&parts[last % period]))) / period;
    let rest = &parts[count * period..];
    if count < 2 || (!rest.is_empty() && parts.len() <= SHORT_LIST) {
        return None;
    }
    let looped = arrange(&parts[..period]).repeated(count, parts[period].offset.wrapping_sub(parts[0].offset));
    if rest.is_empty() {
        return Some(looped);
    }
    let mut both = Builder::default();
    both.push(0, &looped);
    both.push(0, &arrange(rest));
    Some(sequence(&both.parts))
}

/// The shortest period of the steps, each being a part and the distance to the next. Linear, by the border
/// table of Knuth, Morris and Pratt. `None` if it is above `longest`.
fn shortest_period(parts: &[Part<impl Inner>], longest: usize) -> Option<usize> {
    let distance = |step: usize| parts[step + 1].offset.wrapping_sub(parts[step].offset);
    let same = |a: usize, b: usize| parts[a].is_like(&parts[b]) && distance(a) == distance(b);
    let steps = parts.len() - 1;
    let mut borders = vec![0; steps];
    for step in 1..steps {
        let mut border = borders[step - 1];
        while border > 0 && !same(step, border) {
            border = borders[border - 1];
        }
        borders[step] = border + usize::from(same(step, border));
        (step + 1 - borders[step] <= longest).then_some(())?;
    }
    Some(steps - borders[steps - 1])
}

/// A length that divides all runs of a long list into a few pieces each.
fn common_unit(parts: &[Part<impl Inner>]) -> Option<usize> {
    if parts.len() <= SHORT_LIST || parts.iter().any(|part| part.layout.get().is_some()) {
        return None;
    }
    let size: usize = parts.iter().map(|part| part.size).sum();
    let shortest = size.div_ceil(FEW_UNITS * parts.len());
    (shortest..=LONGEST_UNIT).rev().find(|&unit| parts.iter().all(|part| part.size.is_multiple_of(unit)))
}

fn listed(offsets: Vec<isize>, body: Arc<Layout>) -> Placed {
    let relative = offsets.iter().map(|offset| offset.wrapping_sub(offsets[0]));
    let near: Result<_, _> = relative.clone().map(i32::try_from).collect();
    let origins = near.map_or_else(|_| Origins::Far(relative.collect()), Origins::Near);
    Placed::repeat(offsets[0], offsets.len(), origins, body)
}

fn sequence(parts: &[Part<impl Inner>]) -> Placed {
    let offset = parts[0].offset;
    let runs = parts.iter().map(|part| part.layout.get().map_or(1, |layout| layout.runs)).sum();
    let (mut size, mut starts) = (0, vec![0; parts.len() + 1]);
    for (start, part) in starts[1..].iter_mut().zip(parts) {
        size += part.size;
        *start = size;
    }
    let form = Form::Sequence(Sequence {
        offsets: parts.iter().map(|part| part.offset.wrapping_sub(offset)).collect(),
        starts: starts.into(),
        parts: if runs == parts.len() { Box::default() } else { parts.iter().map(Part::layout).collect() },
    });
    Placed { offset, layout: Arc::new(Layout { size, runs, form }) }
}
