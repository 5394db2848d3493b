//! Working memory for the steps of a collective.

use ringmesh_datatypes::Basic;

use super::Buffer;
use crate::{Error, ErrorKind, Result};

/// More than this is given back after each use.
const KEPT: usize = 8 << 20;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only reached through buffers")] [u8; 64]);

#[derive(Default)]
pub(crate) struct Scratch(Vec<Line>);

impl Scratch {
    /// Two buffers of these lengths. They must be dropped before the next call on `self`.
    pub fn buffers(&mut self, lens: [usize; 2]) -> Result<[Buffer; 2]> {
        let lines = lens.map(|len| len.div_ceil(size_of::<Line>()));
        if let Some(missing) = (lines[0] + lines[1]).checked_sub(self.0.len()) {
            let out_of_memory =
                |_| Error::new(ErrorKind::System, format!("out of memory for {} bytes of scratch", lens[0] + lens[1]));
            self.0.try_reserve_exact(missing).map_err(out_of_memory)?;
            self.0.resize(lines[0] + lines[1], Line([0; 64]));
        }
        let base = self.0.as_mut_ptr();
        // SAFETY: both ranges lie in the vector, which the run that owns it leaves alone until its steps have ended.
        Ok(unsafe {
            [Buffer::of(base.cast(), lens[0], Basic::Byte), Buffer::of(base.add(lines[0]).cast(), lens[1], Basic::Byte)]
        })
    }

    #[inline]
    pub fn trim(&mut self) {
        if self.0.len() > KEPT / size_of::<Line>() {
            self.0 = Vec::new();
        }
    }
}
