//! Plays any bytes to a target as an origin's frames. Property tests and the fuzzer share it.

use std::sync::Arc;

use ringmesh_transport::{Header, Segment};

use super::target::Server;
use super::wire::{Command, Frame, WINDOW_FRAME};
use crate::message::LONGEST_FOREIGN;
use crate::rma::memory::{Atomicity, Part};

const LEN: usize = 1000;
const MARGIN: usize = 4096;
/// In a dynamic window, these bytes in the middle are not attached.
const HOLE: std::ops::Range<usize> = 400..600;
const UNTOUCHED: u8 = 0xa5;

/// Serves `script` on a window of 1000 bytes, and returns how many commands changed them. It panics if a byte outside
/// changes, or a byte inside through a command that is refused.
///
/// The first byte picks the kind of window. Each frame is then a tag, two arguments, a 16-bit length and the payload.
pub fn replay_frames(script: &[u8]) -> usize {
    let Some((&choice, mut script)) = script.split_first() else { return 0 };
    let dynamic = choice % 4 == 3;
    let atomicity = [Atomicity::Instructions, Atomicity::Lines, Atomicity::Latch, Atomicity::Latch];
    let control = Arc::new(Segment::private(Part::control_size(LEN, true)).expect("a page can be mapped"));
    let mut memory = vec![UNTOUCHED; LEN + 2 * MARGIN];
    let address = memory.as_mut_ptr().expose_provenance() + MARGIN;
    let (start, len) = if dynamic { (0, 0) } else { (address, LEN) };
    // SAFETY: the vector outlives the server, and is only read between its calls.
    let part = unsafe { Part::new(start, len, atomicity[usize::from(choice % 4)], control, 0) };
    let mut server = Server::new(part, dynamic);
    if let Some(attached) = server.attached() {
        attached.attach(address..address + HOLE.start);
        attached.attach(address + HOLE.end..address + LEN);
    }
    let mut changes = 0;
    while let Some((&[tag @ .., low, high], rest)) = script.split_first_chunk::<22>() {
        let (payload, rest) = rest.split_at(usize::from(u16::from_le_bytes([low, high])).min(rest.len()));
        script = rest;
        let arguments: [u64; 2] = bytemuck::pod_read_unaligned(&tag[4..]);
        let header = Header::new(WINDOW_FRAME, payload.len(), 0, bytemuck::pod_read_unaligned(&tag[..4]), arguments);
        let Some(Frame::Command { mut command, .. }) = Frame::decode(&header) else { continue };
        if let Command::Access { offset, .. } = &mut command {
            *offset = offset.wrapping_add_unsigned(address - start);
        }
        let (before, mut refused) = (memory.clone(), false);
        let outcome = server.serve(0, command, true, payload, &mut |_, frame, result: &[u8]| {
            assert!(result.len() <= LONGEST_FOREIGN);
            assert_eq!(Frame::decode(&frame.encode(0, result.len())), Some(frame));
            refused |= matches!(frame, Frame::Answer(Some(_)));
        });
        assert!(memory == before || (outcome.is_ok() && !refused), "a refused command left a trace");
        changes += usize::from(memory != before);
    }
    let hole = if dynamic { &memory[MARGIN..][HOLE] } else { &[] };
    let outside = [&memory[..MARGIN], hole, &memory[MARGIN + LEN..]].concat();
    assert!(outside.iter().all(|&byte| byte == UNTOUCHED), "a byte outside the window was written");
    changes
}
