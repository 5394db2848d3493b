//! The unit that travels on a link: a node's number, two lengths, a message in JSON, and a payload of raw bytes.

use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The number that the launcher gives a host of its job.
pub(crate) type NodeId = u32;

/// Addresses a frame to all agents.
pub(crate) const EVERY_NODE: NodeId = u32::MAX;
/// Marks a frame for the other end of the link, which does not pass it on.
pub(crate) const NEIGHBOUR: NodeId = u32::MAX - 1;

const HEADER: usize = 12;

/// An encoded frame. Clones share the bytes, and an agent passes one on without decoding it.
#[derive(Clone)]
pub(crate) struct Frame(Rc<Vec<u8>>);

impl Frame {
    pub(crate) fn new(node: NodeId, message: &impl Serialize, payload: &[u8]) -> Frame {
        let mut bytes = Vec::with_capacity(HEADER + 64 + payload.len());
        bytes.resize(HEADER, 0);
        serde_json::to_writer(&mut bytes, message).expect("the link's messages are plain data");
        let header = [node, (bytes.len() - HEADER) as u32, payload.len() as u32];
        bytes[..HEADER].copy_from_slice(header.map(u32::to_le_bytes).as_flattened());
        bytes.extend_from_slice(payload);
        Frame(Rc::new(bytes))
    }

    /// The frame at the start of `bytes`, if all of it is there.
    pub(super) fn first_in(bytes: &[u8]) -> Option<Frame> {
        let [_, message, payload] = header(bytes.first_chunk()?);
        Some(Frame(Rc::new(bytes.get(..HEADER + message as usize + payload as usize)?.to_vec())))
    }

    /// Where it goes, on the way from the launcher; where it comes from, on the way there.
    pub(crate) fn node(&self) -> NodeId {
        self.header()[0]
    }

    pub(crate) fn message<Message: DeserializeOwned>(&self) -> serde_json::Result<Message> {
        serde_json::from_slice(&self.0[HEADER..][..self.header()[1] as usize])
    }

    pub(crate) fn payload(&self) -> &[u8] {
        &self.0[HEADER + self.header()[1] as usize..]
    }

    pub(crate) fn bytes(&self) -> Rc<Vec<u8>> {
        self.0.clone()
    }

    fn header(&self) -> [u32; 3] {
        header(self.0.first_chunk().expect("a frame starts with its header"))
    }
}

fn header(bytes: &[u8; HEADER]) -> [u32; 3] {
    std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]))
}
