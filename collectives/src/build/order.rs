//! Software pipelining: the order of the steps, and what each waits for.

use std::cmp::Reverse;

use super::{Entry, Memory};
use crate::{Action, Place, Plan, Span, Step};

/// How many stages may be under way when nothing else makes a step wait. It bounds what the executor has to track.
const STAGES_IN_FLIGHT: usize = 4;

/// Staggers the chunks so that `in_flight` of them overlap, each in working memory of its own. Gives each action its
/// stage.
///
/// Both ends of a message have the same chunk and round, so all ranks agree on the order. Within a stage the younger
/// chunk goes first: its messages travel while the older one waits for those of the stage before.
pub(super) fn interleave(
    mut entries: Vec<Entry>,
    rounds: usize,
    in_flight: usize,
    per_chunk: Memory,
) -> impl Iterator<Item = (usize, Action)> {
    let stagger = rounds.div_ceil(in_flight);
    let stage = move |entry: &Entry| entry.chunk * stagger + entry.round;
    if in_flight > 1 {
        entries.sort_by_key(|entry| (stage(entry), Reverse(entry.chunk)));
    }
    entries.into_iter().map(move |mut entry| {
        let (reads, write) = spans(&mut entry.action);
        for span in reads.into_iter().chain([write]).flatten() {
            match span.place {
                Place::Scratch => span.start += entry.chunk % in_flight * per_chunk.scratch,
                Place::Wide => span.start += entry.chunk % in_flight * per_chunk.wide,
                Place::Input | Place::Output => {}
            }
        }
        (stage(&entry), entry.action)
    })
}

impl Plan {
    /// Makes a plan with two buffers work on one: its result of `len` elements is collected aside, and goes to the
    /// front last. The rest of the buffer keeps its values, which programs rely on.
    pub(crate) fn into_front(mut self, len: usize) -> Plan {
        let aside = Span { place: Place::Scratch, start: self.scratch, len };
        for step in &mut self.steps {
            let (read, written) = spans(&mut step.action);
            for span in read.into_iter().chain([written]).flatten() {
                match span.place {
                    Place::Input => span.place = Place::Output,
                    Place::Output => *span = Span { start: aside.start + span.start, len: span.len, ..aside },
                    Place::Scratch | Place::Wide => {}
                }
            }
        }
        if len > 0 {
            let action = Action::Copy { from: aside, into: Span { place: Place::Output, start: 0, len } };
            self.steps.push(Step { action, after: self.steps.len() as u32 });
        }
        Plan { scratch: self.scratch + len, ..self }
    }
}

/// What an action only reads, and what it writes.
fn spans(action: &mut Action) -> ([Option<&mut Span>; 2], Option<&mut Span>) {
    match action {
        Action::Send { from, .. } | Action::Post { from, .. } => ([Some(from), None], None),
        Action::Recv { into, .. } | Action::Average { span: into } => ([None, None], Some(into)),
        Action::RecvReduce { with: from, into, .. } | Action::Copy { from, into } => ([Some(from), None], Some(into)),
        Action::Reduce { left, right, into } => ([Some(left), Some(right)], Some(into)),
    }
}

/// The spans that steps read, or those that they write, in the order of the steps.
#[derive(Default)]
struct Accesses(Vec<(usize, Span)>);

impl Accesses {
    fn record(&mut self, step: usize, span: Span) {
        if span.len > 0 && span.place != Place::Input {
            self.0.push((step, span));
        }
    }

    /// Raises `after` past the last step that touches `span`.
    fn wait_for(&self, span: Span, after: usize) -> usize {
        if span.len == 0 || span.place == Place::Input {
            return after;
        }
        let mut under_way = self.0.iter().rev().take_while(|(step, _)| *step >= after);
        let meets = |other: &Span| other.place == span.place && other.start < span.end() && span.start < other.end();
        under_way.find(|(_, other)| meets(other)).map_or(after, |(step, _)| step + 1)
    }
}

/// Makes each step wait for the earlier ones whose data it needs or overwrites. A barrier has no data: there a send
/// waits for all receives before it.
pub(super) fn with_waits(actions: impl Iterator<Item = (usize, Action)>, barrier: bool) -> Vec<Step> {
    let mut steps = Vec::with_capacity(actions.size_hint().0);
    let (mut read, mut written) = (Accesses::default(), Accesses::default());
    let (mut stage_starts, mut current_stage) = ([0; STAGES_IN_FLIGHT], 0);
    let (mut after, mut received) = (0, 0);
    for (index, (stage, mut action)) in actions.enumerate() {
        if stage != current_stage {
            current_stage = stage;
            stage_starts.rotate_left(1);
            stage_starts[STAGES_IN_FLIGHT - 1] = index;
            after = after.max(stage_starts[0]);
        }
        match action {
            Action::Recv { .. } => received = index + 1,
            Action::Send { .. } | Action::Post { .. } if barrier => after = after.max(received),
            _ => {}
        }
        let (reads, write) = spans(&mut action);
        let reads = reads.map(|span| span.copied());
        for span in reads.into_iter().flatten() {
            after = written.wait_for(span, after);
        }
        if let Some(&mut span) = write {
            after = read.wait_for(span, written.wait_for(span, after));
            written.record(index, span);
        }
        reads.into_iter().flatten().for_each(|span| read.record(index, span));
        steps.push(Step { action, after: after as u32 });
    }
    steps
}
