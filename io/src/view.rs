//! Views: which bytes of a file a rank sees. They are searched and walked as datatypes, never flattened.

use std::ops::Range;

use ringmesh_datatypes::{Basic, Datatype, Outline, is_ascending, outline};

use crate::error::ensure;
use crate::{ErrorKind, Result};

/// Copies of a filetype, laid end to end over a file from some byte on.
#[derive(Clone)]
pub struct View {
    displacement: usize,
    /// The bytes of one etype, the unit of offsets and file pointers.
    unit: usize,
    filetype: Datatype,
    ascending: bool,
    pub(crate) representation: Vec<u8>,
    /// Conversions to this representation call the program, so no background thread may run them.
    pub(crate) calls_back: bool,
}

impl Default for View {
    /// Every byte of the file.
    fn default() -> Self {
        let filetype = Datatype::basic(Basic::Byte);
        Self { displacement: 0, unit: 1, filetype, ascending: true, representation: "native".into(), calls_back: false }
    }
}

/// The displacement of the packed byte `byte` of an array of `datatype`.
fn displacement_of(datatype: &Datatype, byte: usize) -> isize {
    let mut found = 0;
    datatype.for_each_run(byte, 1, |at, _| {
        found = at;
        false
    });
    found
}

/// Whether the type's bytes ascend. Only those of a file that is read may overlap instead.
fn check_order(role: &str, datatype: &Datatype, writable: bool) -> Result<bool> {
    let (least, ascending) = (datatype.true_lower_bound(), is_ascending(datatype));
    ensure(least >= 0, ErrorKind::BadView, || format!("the {role} has the negative displacement {least}"))?;
    ensure(ascending || (!writable && displacement_of(datatype, 0) == least), ErrorKind::BadView, || {
        format!("the displacements of the {role} must ascend, and may overlap only in a file that is read-only")
    })?;
    Ok(ascending)
}

impl View {
    /// The types are as they lie in the file. `writable` says whether the file is open for writing.
    pub fn new(displacement: usize, etype: &Datatype, filetype: &Datatype, writable: bool) -> Result<Self> {
        check_order("etype", etype, writable)?;
        let (ascending, unit) = (check_order("filetype", filetype, writable)?, etype.size().max(1));
        ensure(filetype.size().is_multiple_of(unit), ErrorKind::InvalidArgument, || {
            format!("the filetype has {} bytes, which is no whole number of etypes of {unit}", filetype.size())
        })?;
        Ok(Self { displacement, unit, filetype: filetype.clone(), ascending, ..Self::default() })
    }

    /// Names the representation of the file's data, which all ranks must agree on. With `calls_back`, its conversions
    /// run only on the thread that starts an access.
    pub fn represented_as(self, name: &[u8], calls_back: bool) -> Self {
        Self { representation: name.into(), calls_back, ..self }
    }

    /// The byte of the file at which the first filetype lies.
    pub fn displacement(&self) -> usize {
        self.displacement
    }

    /// The byte of the file at which the etype at `offset` starts.
    pub fn byte_offset(&self, offset: usize) -> Result<usize> {
        if self.filetype.size() == 0 { Ok(self.displacement) } else { Ok(self.pieces(offset, 1)?.start()) }
    }

    pub(crate) fn unit(&self) -> usize {
        self.unit
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.filetype.size() == 0
    }

    /// `len` bytes from the etype at `offset` on.
    pub(crate) fn pieces(&self, offset: usize, len: usize) -> Result<Pieces<'_>> {
        if len == 0 || self.is_empty() {
            return Ok(Pieces { view: self, first: 0, len: 0 });
        }
        let first = offset.saturating_mul(self.unit);
        let reach = self.filetype.byte_range(first.saturating_add(len).div_ceil(self.filetype.size()));
        let in_file = |at: isize| self.displacement.checked_add_signed(at).is_some_and(|at| at <= isize::MAX as usize);
        ensure(
            reach.is_some_and(|reach| in_file(reach.start) && in_file(reach.end)),
            ErrorKind::InvalidArgument,
            || format!("{len} bytes at offset {offset} of the view lie beyond the offsets that a file can have"),
        )?;
        Ok(Pieces { view: self, first, len })
    }

    /// The offset of the first etype that starts at or after the end of a file of `size` bytes.
    pub(crate) fn end_of_file(&self, size: usize) -> usize {
        let is_inside = |offset| self.byte_offset(offset).is_ok_and(|byte| byte < size);
        if self.is_empty() { 0 } else { partition_point(isize::MAX as usize / self.unit, is_inside) }
    }
}

/// The first number below `len` for which `holds` does not, or `len`.
fn partition_point(len: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// Bytes that follow each other in a view, and lie in any number of runs in the file.
#[derive(Clone, Copy)]
pub(crate) struct Pieces<'a> {
    view: &'a View,
    /// Counted in bytes of the view.
    first: usize,
    len: usize,
}

impl<'a> Pieces<'a> {
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// At most the first `len` bytes.
    pub fn take(self, len: usize) -> Self {
        Self { len: len.min(self.len), ..self }
    }

    /// All but the first `len` bytes.
    pub fn skip(self, len: usize) -> Self {
        Self { first: self.first + len, len: self.len - len, ..self }
    }

    fn file_offset(self, byte: usize) -> usize {
        self.view.displacement.wrapping_add_signed(displacement_of(&self.view.filetype, self.first + byte))
    }

    /// Where the first byte lies in the file.
    pub fn start(self) -> usize {
        self.file_offset(0)
    }

    /// From the first byte to past the last, if they are some and [ascend](Self::ascend).
    pub fn span(self) -> Range<usize> {
        self.start()..self.file_offset(self.len - 1) + 1
    }

    /// Whether each byte lies beyond the one before.
    pub fn ascend(self) -> bool {
        let filetype = &self.view.filetype;
        let in_one_filetype = || self.first % filetype.size() + self.len <= filetype.size();
        self.is_empty() || (self.view.ascending && (filetype.extent() >= filetype.true_extent() || in_one_filetype()))
    }

    /// Those that lie before an offset of the file, if they ascend.
    pub fn before(self, offset: usize) -> Self {
        if self.is_empty() || self.file_offset(self.len - 1) < offset {
            return self;
        }
        let most = self.len.min(offset.saturating_sub(self.start()));
        self.take(partition_point(most, |byte| self.file_offset(byte) < offset))
    }

    /// About how many runs there are.
    pub fn runs(self) -> usize {
        self.len.div_ceil(self.view.filetype.mean_run().max(1))
    }

    /// Visits the file offset and the length of each run, until `visit` returns `false`.
    pub fn for_each_run(self, mut visit: impl FnMut(usize, usize) -> bool) {
        let View { displacement, filetype, .. } = self.view;
        filetype.for_each_run(self.first, self.len, |at, len| visit(displacement.wrapping_add_signed(at), len));
    }

    /// Reports the runs as displacements from [`Self::origin`].
    pub fn outline(self, into: &mut impl Outline) {
        outline(&self.view.filetype, self.first, self.len, into);
    }

    /// The file offset that the filetype's displacements count from.
    pub fn origin(self) -> usize {
        self.view.displacement
    }

    /// The filetype, and where in the packed stream of its array these bytes start.
    pub fn layout(self) -> (&'a Datatype, usize) {
        (&self.view.filetype, self.first)
    }
}
