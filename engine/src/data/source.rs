//! Where the payload of a frame comes from.

use ringmesh_transport::{Runs, SingleCopy, Source};

use super::View;

/// What a link should know about a message, to choose how it copies it.
#[derive(Clone, Copy, Default)]
pub(crate) struct CopyHints {
    /// Names the bytes if other peers get them too; else 0.
    pub shared_as: u64,
    /// The bytes stay where they are until the link has taken them all.
    pub may_borrow: bool,
    /// The sender has messages to receive meanwhile.
    pub sender_is_busy: bool,
}

/// The payload of one frame.
pub(crate) struct Payload<'a> {
    pub bytes: View<'a>,
    pub hints: CopyHints,
    /// Where it starts in its message.
    pub offset: usize,
}

impl<'a> Payload<'a> {
    /// Bytes that the link must copy itself.
    #[inline(always)]
    pub fn plain(bytes: View<'a>) -> Self {
        Self { bytes, hints: CopyHints::default(), offset: 0 }
    }
}

impl Source for Payload<'_> {
    #[inline(always)]
    fn copy_to(&self, offset: usize, out: &mut [u8]) {
        self.bytes.read(offset, out);
    }

    fn runs<'a>(&'a self, offset: usize, len: usize, runs: &mut Runs<'a>) {
        self.bytes.slice(offset, len).runs(runs);
    }

    fn shared_as(&self) -> Option<(u64, usize)> {
        (self.hints.shared_as != 0).then_some((self.hints.shared_as, self.offset))
    }

    fn single_copy(&self) -> Option<SingleCopy> {
        let (CopyHints { may_borrow, sender_is_busy, .. }, first) = (self.hints, self.bytes.contiguous()?);
        may_borrow.then(|| SingleCopy { address: first.expose_provenance(), sender_is_busy })
    }
}
