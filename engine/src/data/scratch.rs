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
    #[inline(always)]
    pub fn buffers(&mut self, lens: [usize; 2]) -> Result<[Buffer; 2]> {
        let lines = lens.map(|len| len.div_ceil(size_of::<Line>()));
        if lines[0] + lines[1] > self.0.len() {
            self.grow(lines[0] + lines[1])?;
        }
        let base = self.0.as_mut_ptr();
        // SAFETY: both ranges lie in the vector, which the run that owns it leaves alone until its steps have ended.
        Ok(unsafe {
            [Buffer::of(base.cast(), lens[0], Basic::Byte), Buffer::of(base.add(lines[0]).cast(), lens[1], Basic::Byte)]
        })
    }

    #[cold]
    fn grow(&mut self, lines: usize) -> Result<()> {
        let text = || format!("out of memory for {} bytes of scratch", lines.saturating_mul(size_of::<Line>()));
        self.0.try_reserve_exact(lines - self.0.len()).map_err(|_| Error::new(ErrorKind::System, text()))?;
        self.0.resize(lines, Line([0; 64]));
        Ok(())
    }

    #[inline]
    pub fn trim(&mut self) {
        if self.0.len() > KEPT / size_of::<Line>() {
            self.0 = Vec::new();
        }
    }
}
