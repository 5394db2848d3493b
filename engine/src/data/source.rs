//! Where the payload of a frame comes from.

use ringmesh_transport::{Runs, SingleCopy, Source};

use super::View;
use super::caches::{is_beyond_caches, single_copy_pays};

/// What a link should know about a message, to choose how it copies it.
#[derive(Clone, Copy, Default)]
pub(crate) struct CopyHints {
    /// Names the bytes if other peers get them too; else 0.
    pub shared_as: u64,
    /// All the bytes that the call sends. 0 rules out a single copy.
    pub footprint: usize,
    /// The receiver reduces the bytes.
    pub is_reduced: bool,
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
        let CopyHints { footprint, is_reduced, sender_is_busy, .. } = self.hints;
        let (address, needs_help) = (self.bytes.contiguous()?.expose_provenance(), is_beyond_caches(footprint));
        (footprint > 0 && single_copy_pays(self.bytes.len(), is_reduced, needs_help)).then_some(SingleCopy {
            address,
            sender_is_busy,
            needs_help,
        })
    }
}
