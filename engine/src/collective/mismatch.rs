//! Judges a message whose signature is not that of this rank's call.
//!
//! A difference that loses or misreads no data gets a warning, unless checks are strict. Any other is fatal.

use super::Collectives;
use super::program::Act;
use super::run::Run;
use super::signature::{CHECKS, CallKind, Signature};
use crate::membership::Peers;
use crate::message::{Key, Messages};
use crate::{Error, ErrorKind};

/// The place of a planned call's output among the buffers of its run.
const OUTPUT: u32 = 1;

/// A disagreement between two ranks.
pub(crate) enum Mismatch {
    /// The communicator with this id must be revoked.
    Fatal(u64, Error),
    /// The user must be warned: what differs, and the whole text.
    Tolerated(&'static str, String),
}

impl Run {
    /// Whether a step can do with a message of `len` bytes, from a rank whose blocks are shorter than those here.
    fn accept_shorter(&mut self, step: u32, len: usize, [ours, theirs]: [Signature; 2]) -> bool {
        let program = self.program();
        let Act::Receive { into, len: expected, .. } = program.instructions[step as usize].act else { return false };
        if self.is_exchange {
            // Cells of another size would be cut into the wrong blocks.
            return self.operands.reducer.is_none() && self.relay.as_ref().is_none_or(|relay| step >= relay.steps);
        }
        let is_one_block = into.buffer == OUTPUT && expected * self.operands.scale == ours.len() && len == theirs.len();
        if is_one_block && !program.is_two_way {
            return true;
        }
        // A program that is scaled by the length of a block can pass on shorter blocks as well.
        let is_scalable = self.operands.scale == ours.len() && into.start == 0 && len == expected * theirs.len();
        let can_forward = is_scalable && ours.flows_from_root();
        if can_forward {
            (self.operands.scale, self.signature) = (theirs.len(), theirs);
        }
        can_forward
    }

    fn will_receive(&self, key: Key) -> bool {
        let later = || self.program().instructions.iter().skip(self.next as usize);
        self.request.is_some()
            && (self.context, self.tag) == (key.context, key.tag)
            && later().any(|step| matches!(step.act, Act::Receive { from, .. } if self.steps().key(from) == key))
    }
}

impl Collectives {
    /// Whether a run goes on after a step has received a message of `len` bytes that is not exactly as expected.
    #[inline(never)]
    pub(super) fn tolerates(&mut self, index: usize, step: u32, theirs: Signature, len: usize, on: &Messages) -> bool {
        let run = &mut self.runs[index];
        let Act::Receive { from, into, len: expected, .. } = run.program().instructions[step as usize].act else {
            return true;
        };
        let (key, ours) = (run.steps().key(from), run.steps().signature_of(into));
        // The signature of an exchange does not say whether it reduces.
        let misreads = run.is_exchange && run.operands.reducer.is_some() && ours.types_differ(theirs);
        let is_harmless = (!CHECKS || (ours.essential().difference(theirs.essential()).is_none() && !misreads))
            && match theirs.len().cmp(&ours.len()) {
                std::cmp::Ordering::Less => run.accept_shorter(step, len, [ours, theirs]),
                std::cmp::Ordering::Equal => len == expected * run.operands.scale,
                std::cmp::Ordering::Greater => false,
            };
        match ours.difference(theirs) {
            None if is_harmless => true,
            Some(what) if is_harmless && !self.strict => {
                self.note_tolerated(what, key, [ours, theirs], on);
                true
            }
            _ => {
                self.note_fatal(key, [ours, theirs], &on.peers);
                false
            }
        }
    }

    /// Compares a message that no receive wants yet with this rank's own call of that number, if it has made it.
    pub fn check_unexpected(&mut self, key: Key, arguments: [u64; 2], messages: &Messages) {
        let theirs = Signature(arguments);
        if let Some((ours, _)) = self.own_call(key, messages)
            && ours != theirs
            && ours.essential().difference(theirs.essential()).is_some()
        {
            self.note_fatal(key, [ours, theirs], &messages.peers);
        }
    }

    /// The same for all waiting messages, since this rank's calls may have come after them.
    pub fn check_all_unexpected(&mut self, messages: &Messages) {
        for (key, arguments) in messages.unexpected() {
            let Some((ours, _)) = self.own_call(key, messages) else { continue };
            // Counts that differ may lead to different algorithms, in which a message has no receive.
            let theirs = Signature(arguments);
            if !ours.is_exchange() && ours.len() != theirs.len() && !self.runs.iter().any(|run| run.will_receive(key)) {
                self.note_fatal(key, [ours, theirs], &messages.peers);
            } else {
                self.check_unexpected(key, arguments, messages);
            }
        }
    }

    /// At the end of this rank's part in the job: a waiting message of a collective means that it skipped one.
    pub fn check_leftovers(&mut self, messages: &Messages) {
        let is_healthy =
            |key: Key| messages.communicators.find(key.context).is_some_and(|found| found.error().is_none());
        // A final barrier that was skipped leaves its messages behind.
        let is_skipped = |key, theirs| {
            Signature(theirs).is_finalize() && self.own_call(key, messages).is_some_and(|call| call.0.is_finalize())
        };
        let is_leftover =
            |&(key, theirs): &(Key, _)| key.is_collective() && is_healthy(key) && !is_skipped(key, theirs);
        if let Some((key, theirs)) = messages.unexpected().find(is_leftover) {
            let ours = self.own_call(key, messages).map(|call| call.0);
            let ours = ours.unwrap_or(Signature::new(CallKind::Finalize, None, None));
            self.note_fatal(key, [ours, Signature(theirs)], &messages.peers);
        }
    }

    /// The first fatal mismatch that has not been acted on.
    pub fn first_mismatch(&self) -> Option<Error> {
        self.mismatches.iter().find_map(|mismatch| match mismatch {
            Mismatch::Fatal(_, error) => Some(error.clone()),
            Mismatch::Tolerated(..) => None,
        })
    }

    #[cold]
    fn note_fatal(&mut self, key: Key, [ours, theirs]: [Signature; 2], peers: &Peers) {
        let what = ours.essential().difference(theirs.essential()).or(ours.difference(theirs));
        let what = what.unwrap_or("algorithms (is RINGMESH_ALGORITHM the same on all ranks?)");
        let text = format!("mismatched collective: the {what} differ\n{}", both_sides(key, [ours, theirs], peers));
        self.mismatches.push(Mismatch::Fatal(key.communicator(), Error::new(ErrorKind::Mismatch, text)));
    }

    fn note_tolerated(&mut self, what: &'static str, key: Key, signatures: [Signature; 2], messages: &Messages) {
        if !self.tolerated.contains(&what) {
            self.tolerated.push(what);
            let name = self.own_call(key, messages).map_or("a collective", |call| call.1);
            let text = format!(
                "{name} goes on although the {what} differ, since no data is lost; RINGMESH_CHECKS=strict makes this \
                 an error\n{}",
                both_sides(key, signatures, &messages.peers)
            );
            self.mismatches.push(Mismatch::Tolerated(what, text));
        }
    }
}

fn both_sides(key: Key, [ours, theirs]: [Signature; 2], peers: &Peers) -> String {
    format!("  {} called {ours}\n  {} called {theirs}", peers.name(peers.own()), peers.name(key.peer))
}
