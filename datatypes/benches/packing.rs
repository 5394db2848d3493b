//! Packing and unpacking beside the loop that one would write by hand: `cargo bench -p ringmesh-datatypes [-- FILTER]`.
//!
//! As in a halo exchange, each round packs one array and unpacks into another. The datatype goes in chunks, as a
//! transport calls it. The hand loop goes in one piece, with no bounds checks and with its block length known to the
//! compiler. Times are medians of interleaved rounds, in microseconds.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ringmesh_datatypes::{Basic, Datatype, Error, Order};

const CHUNK: usize = 16 << 10;

/// Moves blocks between an array and consecutive packed bytes.
struct Hand<const PACK: bool> {
    array: *mut u8,
    packed: *mut u8,
}

trait Copier {
    fn copy(&mut self, offset: usize, len: usize);
}

impl<const PACK: bool> Copier for Hand<PACK> {
    #[inline(always)]
    fn copy(&mut self, offset: usize, len: usize) {
        // SAFETY: every case stays within the bytes of its datatype, for which both buffers were made.
        unsafe {
            let (from, to) =
                if PACK { (self.array.add(offset), self.packed) } else { (self.packed, self.array.add(offset)) };
            to.copy_from_nonoverlapping(from, len);
            self.packed = self.packed.add(len);
        }
    }
}

/// A layout, both as a datatype with its count and as a loop.
trait Case {
    fn datatype(&self) -> Result<(Datatype, usize), Error>;
    fn by_hand(&self, copier: impl Copier);
}

fn bytes() -> &'static Datatype {
    Basic::U8.datatype()
}

/// A count of blocks of `LEN` bytes, `STRIDE` apart.
struct Vector<const LEN: usize, const STRIDE: usize>(usize);

impl<const LEN: usize, const STRIDE: usize> Case for Vector<LEN, STRIDE> {
    fn datatype(&self) -> Result<(Datatype, usize), Error> {
        Ok((Datatype::vector(self.0, LEN, STRIDE as isize, bytes())?, 1))
    }

    fn by_hand(&self, mut copier: impl Copier) {
        (0..self.0).for_each(|block| copier.copy(block * STRIDE, LEN));
    }
}

/// The first `[z, y, x]` floats of a cube with the given edge.
struct Face(usize, [usize; 3]);

impl Case for Face {
    fn datatype(&self) -> Result<(Datatype, usize), Error> {
        Ok((Datatype::subarray(&[self.0; 3], &self.1, &[0; 3], Order::C, Basic::F32.datatype())?, 1))
    }

    fn by_hand(&self, mut copier: impl Copier) {
        let Face(edge, [planes, rows, length]) = *self;
        let mut each_row = |copy: &mut dyn FnMut(&mut _, usize)| (0..planes).for_each(|z| copy(&mut copier, z * edge));
        match length {
            1 => {
                each_row(&mut |copier, first| (first..first + rows).for_each(|y| Copier::copy(copier, 4 * y * edge, 4)))
            }
            2 => {
                each_row(&mut |copier, first| (first..first + rows).for_each(|y| Copier::copy(copier, 4 * y * edge, 8)))
            }
            _ => (0..planes).for_each(|z| (0..rows).for_each(|y| copier.copy(4 * (z * edge + y) * edge, 4 * length))),
        }
    }
}

/// Blocks of `LEN` bytes at a list of indices.
struct List<const LEN: usize>(Vec<u32>);

impl<const LEN: usize> Case for List<LEN> {
    fn datatype(&self) -> Result<(Datatype, usize), Error> {
        let offsets: Vec<_> = self.0.iter().map(|&index| index as isize * LEN as isize).collect();
        Ok((Datatype::indexed_block(LEN, &offsets, bytes())?, 1))
    }

    fn by_hand(&self, mut copier: impl Copier) {
        self.0.iter().for_each(|&index| copier.copy(index as usize * LEN, LEN));
    }
}

/// Blocks given by offset and length.
struct Ragged(Vec<(u32, u32)>);

impl Case for Ragged {
    fn datatype(&self) -> Result<(Datatype, usize), Error> {
        let (offsets, lengths): (Vec<_>, Vec<_>) = self.0.iter().map(|&(at, len)| (at as isize, len as usize)).unzip();
        Ok((Datatype::indexed(&lengths, &offsets, bytes())?, 1))
    }

    fn by_hand(&self, mut copier: impl Copier) {
        self.0.iter().for_each(|&(offset, len)| copier.copy(offset as usize, len as usize));
    }
}

/// The size of a struct, and the offset and length of the fields that are sent.
trait Fields {
    const SIZE: usize;
    const FIELDS: &[(usize, usize)];
}

/// The position and the id of `struct { double position[3], velocity[3]; int id, cell; }`.
struct Particle;

impl Fields for Particle {
    const SIZE: usize = 56;
    const FIELDS: &[(usize, usize)] = &[(0, 24), (48, 4)];
}

/// A struct whose small fields leave much padding.
struct Padded;

impl Fields for Padded {
    const SIZE: usize = 48;
    const FIELDS: &[(usize, usize)] = &[(0, 9), (12, 6), (24, 9), (40, 2)];
}

struct Records<F>(F, usize);

impl<F: Fields> Case for Records<F> {
    fn datatype(&self) -> Result<(Datatype, usize), Error> {
        let (fields, _) = Ragged(F::FIELDS.iter().map(|&(at, len)| (at as u32, len as u32)).collect()).datatype()?;
        Ok((Datatype::resized(0, F::SIZE as isize, &fields)?, self.1))
    }

    fn by_hand(&self, mut copier: impl Copier) {
        (0..self.1).for_each(|item| F::FIELDS.iter().for_each(|&(at, len)| copier.copy(item * F::SIZE + at, len)));
    }
}

/// A square matrix of doubles, column by column.
struct Transposed(usize);

impl Case for Transposed {
    fn datatype(&self) -> Result<(Datatype, usize), Error> {
        let column = Datatype::vector(self.0, 1, self.0 as isize, Basic::F64.datatype())?;
        Ok((Datatype::resized(0, 8, &column)?, self.0))
    }

    fn by_hand(&self, mut copier: impl Copier) {
        (0..self.0).for_each(|column| (0..self.0).for_each(|row| copier.copy(8 * (row * self.0 + column), 8)));
    }
}

fn measure(name: &str, case: impl Case) -> Result<(), Error> {
    if std::env::args().skip(1).find(|argument| !argument.starts_with('-')).is_some_and(|only| !name.contains(&only)) {
        return Ok(());
    }
    let (datatype, count) = case.datatype()?;
    let (size, span) = (count * datatype.size(), datatype.byte_range(count).map_or(0, |range| range.end as usize));
    let mut input: Vec<u8> = (0..span as u32).map(|index| scramble(index) as u8).collect();
    let (mut output, mut packed) = (vec![1u8; span], vec![1u8; size + 64]);
    let packed = &mut packed[..].as_mut_ptr().map_addr(|address| address.next_multiple_of(64));
    let (input, out, packed) = (input.as_mut_ptr(), output.as_mut_ptr(), *packed);
    let chunks = || (0..size).step_by(CHUNK).map(|offset| (offset, CHUNK.min(size - offset)));
    let contenders: [[&dyn Fn(); 2]; 2] = [
        [&|| black_box(&case).by_hand(Hand::<true> { array: input, packed }), &|| {
            black_box(&case).by_hand(Hand::<false> { array: out, packed })
        }],
        [
            // SAFETY: the buffers hold the datatype's bytes.
            &|| chunks().for_each(|(offset, len)| unsafe { datatype.pack(input, offset, packed.add(offset), len) }),
            // SAFETY: likewise.
            &|| chunks().for_each(|(offset, len)| unsafe { datatype.unpack(out, offset, packed.add(offset), len) }),
        ],
    ];
    let results = contenders.map(|steps| {
        steps.iter().for_each(|step| step());
        // SAFETY: `out` points to `span` bytes, which nothing else uses meanwhile.
        let output = unsafe { std::slice::from_raw_parts_mut(out, span) };
        let result = output.to_vec();
        output.fill(1);
        result
    });
    assert!(results[0] == results[1], "{name}: the datatype and the hand loop disagree");

    let (mut times, start) = (<[[Vec<Duration>; 2]; 2]>::default(), Instant::now());
    while start.elapsed() < Duration::from_millis(400) {
        for (steps, times) in contenders.iter().zip(&mut times) {
            for round in 0..8 {
                let before = Instant::now();
                steps[round % 2]();
                times[round % 2].push(before.elapsed());
            }
        }
    }
    let [hand, ours] = times.map(|times| times.map(median));
    let columns = [0, 1].map(|step| format!("{:9.2} {:9.2} {:6.2}x", hand[step], ours[step], hand[step] / ours[step]));
    println!("{name:28} {:7} {}  {}", size / 1024, columns[0], columns[1]);
    Ok(())
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}

fn scramble(index: u32) -> u32 {
    let mixed = index.wrapping_mul(0x9E37_79B1);
    (mixed ^ mixed >> 15).wrapping_mul(0x85EB_CA6B) >> 8
}

fn main() -> Result<(), Error> {
    println!("{:28} {:>7} {:>9} {:>9} {:7}  {:>9} {:>9}", "layout", "KiB", "hand", "pack", "", "hand", "unpack");
    for (scale, n, edge) in [("", 1 << 16, 128), ("/small", 1 << 12, 40), ("/large", 1 << 20, 300)] {
        let picked = (0..n as u32).filter(|index| index.wrapping_mul(2_654_435_761) >> 30 == 0);
        measure(&format!("every_second{scale}"), Vector::<4, 8>(n))?;
        measure(&format!("halo_x{scale}"), Face(edge, [edge, edge, 1]))?;
        measure(&format!("halo_y{scale}"), Face(edge, [edge, 1, edge]))?;
        measure(&format!("gather_list{scale}"), List::<12>(picked.collect()))?;
        measure(&format!("particles{scale}"), Records(Particle, n / 4))?;
    }
    measure("one_colour_of_rgb", Vector::<1, 3>(1 << 16))?;
    measure("every_third_double", Vector::<8, 24>(1 << 13))?;
    measure("every_fifth_double", Vector::<8, 40>(1 << 13))?;
    measure("xyz_of_xyzw", Vector::<12, 16>(1 << 13))?;
    measure("rows_of_40_bytes", Vector::<40, 200>(1 << 11))?;
    measure("rows_of_4_KiB", Vector::<4096, 10000>(64))?;
    measure("halo_x_2_deep", Face(100, [100, 100, 2]))?;
    measure("edge_of_cube", Face(100, [100, 3, 2]))?;
    measure("half_of_the_floats", List::<4>((0..1 << 16).filter(|&index| scramble(index) & 64 == 0).collect()))?;
    measure("random_doubles", List::<8>((0..1 << 14).map(|index| scramble(index) % (1 << 20)).collect()))?;
    measure("ragged_rows", Ragged((0..1 << 13).map(|row| (row * 72, 4 + scramble(row) % 16 * 4)).collect()))?;
    measure("padded_structs", Records(Padded, 1 << 12))?;
    measure("transposed_256", Transposed(256))?;
    measure("transposed_500", Transposed(500))?;

    let commit = |_| {
        let start = Instant::now();
        Datatype::vector(black_box(1 << 30), 1, 2, Basic::F32.datatype())?.commit();
        Ok(start.elapsed())
    };
    println!(
        "making and committing a vector of 2^30 blocks: {:.2}",
        median((0..99).map(commit).collect::<Result<_, _>>()?)
    );
    Ok(())
}
