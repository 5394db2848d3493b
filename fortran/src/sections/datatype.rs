//! Describes a buffer that is an array section by a datatype, so that it needs no copy.

use super::section::{Level, Section};
use crate::{Integer, c, handles};

/// A committed type, of which one at a section's base stands for so many of a datatype in a contiguous copy.
pub struct Described {
    pub handle: c::Handle,
    _parts: Datatypes,
}

impl Described {
    /// `None` if an instance would straddle a gap of the section, or lie beyond its end.
    pub fn new(section: &Section, count: usize, datatype: c::Handle, bounds: Bounds) -> Option<Described> {
        let mut parts = Datatypes::default();
        Some(Described { handle: parts.describe(section, count, datatype, bounds)?, _parts: parts })
    }
}

/// Datatypes that are freed with this value. An operation that has started keeps its own.
#[derive(Default)]
struct Datatypes(Vec<c::Handle>);

impl Drop for Datatypes {
    fn drop(&mut self) {
        for datatype in &mut self.0 {
            // SAFETY: the pointer is to a live variable.
            unsafe { c::PMPI_Type_free(datatype) };
        }
    }
}

/// Where the instances of a datatype lie.
#[derive(Clone, Copy)]
pub struct Bounds {
    extent: i64,
    /// Of the data of the first instance.
    start: i64,
    end: i64,
}

impl Bounds {
    /// `None` for an invalid datatype.
    pub fn of(datatype: c::Handle) -> Option<Bounds> {
        let [mut lower, mut extent, mut start, mut len] = [0; 4];
        // SAFETY: the pointers are to live variables.
        let known = unsafe {
            c::PMPI_Type_get_extent(datatype, &mut lower, &mut extent) == c::SUCCESS
                && c::PMPI_Type_get_true_extent(datatype, &mut start, &mut len) == c::SUCCESS
        };
        known.then_some(Bounds { extent, start, end: start + len })
    }

    /// Whether `count` instances, at least one, lie within so many bytes.
    pub fn fit(self, count: i64, bytes: usize) -> bool {
        let last = i128::from(count - 1) * i128::from(self.extent);
        let (start, end) = (i128::from(self.start) + last.min(0), i128::from(self.end) + last.max(0));
        self.start == self.end || (start >= 0 && end <= bytes as i128)
    }

    /// The extent, if the data of an instance lies between 0 and that.
    fn tile_size(self) -> Option<usize> {
        (self.extent > 0 && self.start >= 0 && self.end <= self.extent).then_some(self.extent as usize)
    }
}

impl Datatypes {
    fn keep(&mut self, make: impl FnOnce(*mut c::Handle) -> i32) -> Option<c::Handle> {
        let mut new = Default::default();
        (make(&mut new) == c::SUCCESS).then(|| {
            self.0.push(new);
            new
        })
    }

    fn repeat(&mut self, Level { count, stride }: Level, block: c::Handle) -> Option<c::Handle> {
        // SAFETY: the pointer is to a live variable.
        self.keep(|new| unsafe { c::PMPI_Type_create_hvector_c(count as i64, 1, stride as i64, block, new) })
    }

    fn describe(&mut self, section: &Section, count: usize, datatype: c::Handle, bounds: Bounds) -> Option<c::Handle> {
        let size = bounds.tile_size().filter(|&size| section.run.is_multiple_of(size))?;
        if count > section.bytes() / size {
            return None;
        }
        let innermost = Level { count: section.run / size, stride: size as isize };
        let levels = std::iter::once(innermost).chain(section.levels.iter().copied());
        // The count, written with one digit for each level, gives the whole blocks to take from that level.
        let (mut parts, mut block, mut rest) = (Vec::new(), datatype, count);
        for (depth, level) in levels.enumerate() {
            let last = rest < level.count || depth == section.levels.len();
            let digit = if last { rest } else { rest % level.count };
            if digit > 0 {
                parts.push((self.repeat(Level { count: digit, ..level }, block)?, digit as isize * level.stride));
            }
            if last {
                break;
            }
            (block, rest) = (self.repeat(level, block)?, rest / level.count);
        }
        let mut whole = if let [(only, _)] = parts[..] { only } else { self.concatenate(&parts)? };
        // SAFETY: the pointer is to a live variable.
        (unsafe { c::PMPI_Type_commit(&mut whole) } == c::SUCCESS).then_some(whole)
    }

    /// Joins parts from the last to the first. Each comes with the distance from its start to the next one's.
    fn concatenate(&mut self, parts: &[(c::Handle, isize)]) -> Option<c::Handle> {
        let (mut types, mut offsets, mut offset) = (Vec::new(), Vec::new(), 0);
        for &(part, distance) in parts.iter().rev() {
            types.push(Integer::new(part as i32));
            offsets.push(offset);
            offset += distance as i64;
        }
        let mut types = handles::Array::input(&types);
        let (len, ones) = (parts.len() as i32, vec![1; parts.len()]);
        // SAFETY: the arrays have this length, and the last pointer is to a live variable.
        self.keep(|new| unsafe {
            c::PMPI_Type_create_struct(len, ones.as_ptr(), offsets.as_ptr(), types.as_ptr(), new)
        })
    }
}
