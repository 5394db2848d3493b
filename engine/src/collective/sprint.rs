//! The executor's first gear. While each step of a program of short messages can be done on the spot, it needs no
//! operation and no run. At the first step that has to wait, a run takes over from there.

use ringmesh_transport::Header;

use super::operands::Operands;
use super::program::{Act, Program};
use super::signature::{CHECKS, Signature};
use crate::data::{Copying, Discard, Folded};
use crate::message::{Key, Linger, kind};
use crate::state::State;

impl State {
    /// Returns how many steps it did. `key` has the context and tag of the collective's messages.
    #[inline(always)]
    pub(super) fn sprint(
        &mut self,
        program: &Program,
        operands: &Operands,
        key: Key,
        signature: Signature,
        linger: Linger,
    ) -> usize {
        let arguments = if CHECKS { signature.0 } else { [0; 2] };
        // Only a rank that hears from all others can know that none of them needs its core.
        let hears_all = program.is_two_way && program.first_senders.len() + 1 == operands.ranks;
        let mut unheard = if hears_all { &program.first_senders[..] } else { &[] };
        for (step, instruction) in program.instructions.iter().enumerate() {
            match &instruction.act {
                Act::Send { to, from, .. } => {
                    let header = Header::new(kind::EAGER, from.len, key.context, key.tag, arguments);
                    if !self.send_at_once(*to, &header, operands.view(*from), true) {
                        return step;
                    }
                }
                act @ &Act::Receive { from, into, len, may_linger, .. } => {
                    let header = self.ready_at_once(
                        Key { peer: from, ..key },
                        if may_linger { linger } else { Linger::No },
                        unheard,
                    );
                    unheard.split_off_first();
                    if header
                        .is_none_or(|header| header.payload_len() != len || (CHECKS && header.arguments != signature.0))
                    {
                        return step;
                    }
                    match operands.fold(act) {
                        _ if len == 0 => self.receive_at_once(from, 0, &mut Discard),
                        Some(fold) => self.receive_at_once(from, len, &mut Folded(operands.view(into), fold)),
                        None => self.receive_at_once(from, len, &mut Copying(operands.view(into))),
                    }
                }
                act => operands.compute(act),
            }
        }
        program.instructions.len()
    }
}
