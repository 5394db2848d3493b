//! From lists of tensors to the engine's buffers.

use std::ops::Range;

use ringmesh_datatypes::{Basic, Datatype};
use ringmesh_engine::{Buffer, Error, ErrorKind, Result};

use crate::invalid;

/// The memory of a contiguous tensor. Only Python makes one, and it keeps the tensor until the operation has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Tensor {
    address: usize,
    bytes: usize,
}

impl Tensor {
    fn range(self) -> Range<usize> {
        self.address..self.address + self.bytes
    }

    fn overlaps(self, other: Tensor) -> bool {
        self.address.max(other.address) < self.range().end.min(other.range().end)
    }
}

/// The inputs or the outputs of a call: one tensor, or one for each rank.
#[derive(Clone, Copy)]
pub struct Tensors<'a> {
    list: &'a [Tensor],
    basic: Basic,
}

impl<'a> Tensors<'a> {
    pub fn new(list: &'a [Tensor], basic: Basic) -> Result<Self> {
        if list.iter().any(|tensor| tensor.address == 0 && tensor.bytes != 0) {
            return Err(invalid("a tensor has no memory: its storage has been freed, or it never had any"));
        }
        Ok(Self { list, basic })
    }

    pub fn is_empty(self) -> bool {
        self.list.is_empty()
    }

    /// The bytes of each, unless all have the same.
    pub fn uneven_lengths(self) -> Option<Vec<usize>> {
        let is_uneven = self.list.windows(2).any(|pair| pair[0].bytes != pair[1].bytes);
        is_uneven.then(|| self.list.iter().map(|tensor| tensor.bytes).collect())
    }

    fn buffer(self, tensor: Tensor) -> Buffer {
        // SAFETY: Python's promise for a `Tensor`.
        unsafe { Buffer::of(tensor.address as *const u8, tensor.bytes / self.basic.size(), self.basic) }
    }

    /// Each with its place in the list.
    pub fn by_rank(self) -> Vec<(u32, Buffer)> {
        (0..).zip(self.list).map(|(rank, &tensor)| (rank, self.buffer(tensor))).collect()
    }

    /// All as one buffer, wherever each lies.
    pub fn joined(self) -> Result<Buffer> {
        if let &[only] = self.list {
            return Ok(self.buffer(only));
        }
        let filled = self.list.iter().filter(|tensor| tensor.bytes != 0);
        let Some(base) = filled.clone().map(|tensor| tensor.address).min() else { return Ok(Buffer::EMPTY) };
        let (lengths, offsets): (Vec<_>, Vec<_>) =
            filled.map(|tensor| (tensor.bytes / self.basic.size(), (tensor.address - base) as isize)).unzip();
        let layout = Datatype::hindexed(&lengths, &offsets, self.basic.datatype())?;
        // SAFETY: the layout covers just the tensors, for which Python has promised.
        Ok(unsafe { Buffer::typed(base as *const u8, 1, &layout) })
    }

    /// Whether `part` is one tensor, and that is block `index` of `blocks` here.
    pub fn has_as_block(self, part: Tensors, index: u32, blocks: u32) -> bool {
        let (&[part], index, blocks) = (part.list, index as usize, blocks as usize) else { return false };
        match *self.list {
            [whole] => whole.bytes == blocks * part.bytes && whole.address + index * part.bytes == part.address,
            _ => self.list.get(index) == Some(&part),
        }
    }

    /// These or, if `written` overlaps them, copies that `copies` then holds.
    pub fn apart_from(self, written: Tensors, copies: &'a mut Copies) -> Result<Self> {
        if !self.list.iter().any(|read| written.list.iter().any(|written| read.overlaps(*written))) {
            return Ok(self);
        }
        for &tensor in self.list {
            let mut memory = Vec::<u128>::new();
            let no_memory =
                |_| Error::new(ErrorKind::System, format!("no memory for a copy of {} bytes", tensor.bytes));
            memory.try_reserve_exact(tensor.bytes.div_ceil(size_of::<u128>())).map_err(no_memory)?;
            let copy = Tensor { address: memory.as_mut_ptr() as usize, bytes: tensor.bytes };
            self.buffer(copy).copy_from(&self.buffer(tensor));
            copies.list.push(copy);
            copies.memory.push(memory);
        }
        Ok(Self { list: &copies.list, ..self })
    }
}

/// Copies of inputs, which must be kept until their operation has ended.
#[derive(Default)]
pub struct Copies {
    list: Vec<Tensor>,
    memory: Vec<Vec<u128>>,
}

impl Copies {
    pub fn adopt(&mut self, other: Copies) {
        self.memory.extend(other.memory);
    }
}
