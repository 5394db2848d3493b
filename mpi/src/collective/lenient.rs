//! Calls that the standard forbids, but whose meaning is clear and which other libraries run: buffers that overlap, and
//! a receive count that is the room in the buffer. They go on with a warning.

use ringmesh_engine::exchange::Transfers;
use ringmesh_engine::{Buffer, Collective};

use super::staged::Staged;
use crate::comm::Communicator;
use crate::environment::lifecycle::engine;
use crate::errors::Result;
use crate::objects::Ref;
use crate::p2p::tolerate_overlap;
use crate::request::Form;

/// The bytes that this rank sends to each and has room for from each, if that is more.
#[inline(always)]
fn spare_room(collective: &Collective, comm: &Communicator) -> Option<[usize; 2]> {
    let size = || comm.peers.len as usize;
    let [sent, room] = match collective {
        Collective::Gather { input: Some(input), output, .. }
        | Collective::Allgather { input: Some(input), output } => [input.len().saturating_mul(size()), output.len()],
        Collective::Scatter { input, output: Some(output), root } if *root == comm.rank => {
            [input.len(), output.len().saturating_mul(size())]
        }
        Collective::AllToAll { input: Some(input), output } => [input.len(), output.len()],
        _ => return None,
    };
    (sent < room).then(|| [sent / size(), room / size()])
}

#[inline(always)]
pub(super) fn is_needed(collective: &Collective, comm: &Communicator) -> bool {
    collective.has_overlap() || spare_room(collective, comm).is_some()
}

#[cold]
pub(super) fn launch(comm: &Ref<Communicator>, mut collective: Collective, form: Form) -> Result<()> {
    let mut before = Vec::new();
    if let Some([sent, room]) = spare_room(&collective, comm) {
        let fault = format_args!("it sends blocks of {sent} bytes, but receives blocks of {room}");
        engine().tolerate(form.call, "counts", fault, "The data goes to the start of each block")?;
        let blocks = |all: &Buffer, len: usize| -> Transfers {
            comm.peers.assign((0..comm.peers.len as usize).map(|rank| all.slice(rank * len, len)))
        };
        match &mut collective {
            // Other ranks may send more than this one.
            Collective::Gather { input, output, .. } | Collective::Allgather { input, output } => {
                before.extend(input.take().map(|own| (output.slice(comm.rank as usize * room, sent), own)));
            }
            Collective::Scatter { output: Some(output), .. } => *output = output.slice(0, sent),
            Collective::AllToAll { input: Some(input), output } => {
                collective = Collective::exchange(blocks(input, sent), blocks(output, room));
            }
            _ => {}
        }
    }
    let mut staged = if collective.has_overlap() {
        tolerate_overlap(form.call)?;
        let total = collective.inputs().iter().fold(0_usize, |total, input| total.saturating_add(input.len()));
        Staged::with_memory(total, |memory| {
            let mut start = 0;
            for input in collective.inputs() {
                let copy = memory.slice(start, input.len());
                start += copy.len();
                before.push((copy.clone(), std::mem::replace(input, copy)));
            }
            Staged::new(collective)
        })?
    } else {
        Staged::new(collective)
    };
    staged.before = before;
    staged.launch(comm, form)
}
