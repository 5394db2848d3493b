//! Random filetypes, each with the plain list of its bytes.

use proptest::collection::vec;
use proptest::prelude::*;
use ringmesh_datatypes::{Basic, Datatype, Order};

/// A filetype whose lower bound is 0, and its model.
#[derive(Clone, Debug)]
pub struct Shape {
    pub datatype: Datatype,
    bytes: Vec<usize>,
    extent: usize,
}

impl Shape {
    /// Copies of shapes at byte displacements, which `datatype` must describe too.
    fn placed<'a>(datatype: Datatype, copies: impl Iterator<Item = (usize, &'a Shape)>, extent: usize) -> Shape {
        let bytes = copies.flat_map(|(at, shape)| shape.bytes.iter().map(move |byte| at + byte)).collect();
        Shape { datatype: Datatype::resized(0, extent as isize, &datatype).unwrap(), bytes, extent }
    }

    fn run(len: usize) -> Shape {
        let datatype = Datatype::contiguous(len, Basic::Byte.datatype()).unwrap();
        Shape { datatype, bytes: (0..len).collect(), extent: len }
    }

    fn vector(&self, count: usize, len: usize, gap: usize) -> Shape {
        let datatype = Datatype::vector(count, len, (len + gap) as isize, &self.datatype).unwrap();
        let indices = (0..count * (len + gap)).filter(|index| index % (len + gap) < len);
        Shape::placed(datatype, indices.map(|index| (index * self.extent, self)), count * (len + gap) * self.extent)
    }

    /// Chosen elements of an array of `len`.
    fn indexed(&self, indices: &[usize], len: usize) -> Shape {
        let displacements = Vec::from_iter(indices.iter().map(|&index| index as isize));
        let datatype = Datatype::indexed_block(1, &displacements, &self.datatype).unwrap();
        Shape::placed(datatype, indices.iter().map(|index| (index * self.extent, self)), len * self.extent)
    }

    /// Each axis is the elements before, in and after the block.
    fn subarray(&self, axes: [[usize; 3]; 2]) -> Shape {
        let (sizes, [rows, columns]) = (axes.map(|axis| axis.iter().sum()), axes.map(|[at, len, _]| at..at + len));
        let (lens, starts) = (axes.map(|axis| axis[1]), axes.map(|axis| axis[0]));
        let datatype = Datatype::subarray(&sizes, &lens, &starts, Order::C, &self.datatype).unwrap();
        let indices = rows.flat_map(|row| columns.clone().map(move |column| row * sizes[1] + column));
        Shape::placed(datatype, indices.map(|index| (index * self.extent, self)), sizes[0] * sizes[1] * self.extent)
    }

    /// Each member is a gap in bytes, a count and a shape.
    fn structure(members: &[(usize, usize, Shape)]) -> Shape {
        let (mut end, mut starts, mut copies) = (0, Vec::new(), Vec::new());
        for (gap, count, shape) in members {
            starts.push((end + gap) as isize);
            copies.extend((0..*count).map(|copy| (end + gap + copy * shape.extent, shape)));
            end += gap + count * shape.extent;
        }
        let (counts, types): (Vec<_>, Vec<_>) =
            members.iter().map(|member| (member.1, member.2.datatype.clone())).unzip();
        Shape::placed(Datatype::structure(&counts, &starts, &types).unwrap(), copies.into_iter(), end.max(1))
    }

    /// The displacements of `len` bytes from `offset` on, where copies of the shape lie end to end.
    pub fn tiled(&self, offset: usize, len: usize) -> Vec<usize> {
        let size = self.bytes.len();
        let len = if size == 0 { 0 } else { len };
        (offset..offset + len).map(|byte| byte / size * self.extent + self.bytes[byte % size]).collect()
    }
}

fn run() -> impl Strategy<Value = Shape> {
    prop_oneof![1..10usize, Just(8), Just(16), 1..200usize].prop_map(Shape::run)
}

fn nested() -> impl Strategy<Value = Shape> {
    run().prop_recursive(3, 6, 3, |inner| {
        let axis = || [0..3usize, 1..4usize, 0..3usize];
        prop_oneof![
            (inner.clone(), 1..6usize, 1..4usize, 0..4usize)
                .prop_map(|(of, count, len, gap)| of.vector(count, len, gap)),
            (inner.clone(), vec(any::<bool>(), 1..9)).prop_map(|(of, chosen)| {
                of.indexed(&Vec::from_iter((0..chosen.len()).filter(|&index| chosen[index])), chosen.len())
            }),
            (inner.clone(), [axis(), axis()]).prop_map(|(of, axes)| of.subarray(axes)),
            vec((0..20usize, 0..3usize, inner), 1..4).prop_map(|members| Shape::structure(&members)),
        ]
    })
}

/// A shape for each rank: unrelated ones, or ones that divide the file among them with no gap.
pub fn shapes(ranks: usize) -> impl Strategy<Value = Vec<Shape>> {
    let divided = (run(), vec(0..ranks, 1..40)).prop_map(move |(record, owners)| {
        let of = |rank| Vec::from_iter((0..owners.len()).filter(|&index| owners[index] == rank));
        (0..ranks).map(|rank| record.indexed(&of(rank), owners.len())).collect()
    });
    prop_oneof![vec(nested(), ranks), divided]
}
