//! Every loop, with every instruction set that this processor has, against a copy made byte by byte.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Copier, Cpu};
use crate::{Basic, Datatype};

/// Bytes that start or end at a page which may not be touched.
struct GuardedBytes {
    mapping: *mut u8,
    mapped: usize,
    bytes: &'static mut [u8],
}

impl GuardedBytes {
    /// At least one page on any Linux.
    const GUARD: usize = 1 << 16;

    fn new(contents: &[u8], at_end: bool) -> GuardedBytes {
        let inside = contents.len().next_multiple_of(GuardedBytes::GUARD);
        let (mapped, flags) = (inside + 2 * GuardedBytes::GUARD, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a fresh mapping, of which the slice covers only the part made accessible.
        unsafe {
            let mapping = libc::mmap(std::ptr::null_mut(), mapped, libc::PROT_NONE, flags, -1, 0).cast::<u8>();
            let open = mapping.wrapping_add(GuardedBytes::GUARD);
            assert_eq!(libc::mprotect(open.cast(), inside, libc::PROT_READ | libc::PROT_WRITE), 0);
            let start = open.add(if at_end { inside - contents.len() } else { 0 });
            let bytes = std::slice::from_raw_parts_mut(start, contents.len());
            bytes.copy_from_slice(contents);
            GuardedBytes { mapping, mapped, bytes }
        }
    }
}

impl Drop for GuardedBytes {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its slice goes with it.
        unsafe { libc::munmap(self.mapping.cast(), self.mapped) };
    }
}

/// Some runs, repeated at some origins. All numbers are in units of `unit` bytes.
#[derive(Clone, Debug)]
struct Pattern {
    unit: usize,
    runs: Vec<(isize, usize)>,
    origins: Vec<isize>,
}

impl Pattern {
    fn datatype(&self) -> Datatype {
        let unit = Datatype::contiguous(self.unit, Basic::U8.datatype()).unwrap();
        let (offsets, lengths): (Vec<_>, Vec<_>) = self.runs.iter().copied().unzip();
        let body = Datatype::indexed(&lengths, &offsets, &unit).unwrap();
        Datatype::indexed_block(1, &self.origins, &Datatype::resized(0, self.unit as isize, &body).unwrap()).unwrap()
    }

    /// The displacement of each packed byte.
    fn places(&self) -> Vec<isize> {
        let unit = self.unit as isize;
        let run =
            |origin, &(offset, len): &(isize, usize)| (origin + offset) * unit..(origin + offset + len as isize) * unit;
        self.origins.iter().flat_map(|&origin| self.runs.iter().flat_map(move |each| run(origin, each))).collect()
    }
}

/// Places that follow each other, from the gap before each and its length.
fn spaced(steps: Vec<(isize, usize)>) -> Vec<(isize, usize)> {
    let mut end = 0;
    let place = |(gap, len): (isize, usize)| {
        end += gap + len as isize;
        (end - len as isize, len)
    };
    steps.into_iter().map(place).collect()
}

fn patterns() -> impl Strategy<Value = Pattern> {
    let runs = prop_oneof![
        6 => vec((Just(0), 1..4usize), 1),
        2 => vec((Just(0), 1..70usize), 1),
        1 => vec((Just(0), 60..300usize), 1),
        2 => vec((1..6isize, 1..9usize), 2).prop_map(spaced),
        3 => vec((1..4isize, 1..5usize), 2..20).prop_map(spaced),
        1 => vec((1..4isize, 1..24usize), 17..40).prop_map(spaced),
        2 => vec((0..3isize, 1..4usize), 2..6).prop_map(spaced).prop_shuffle(),
        1 => (2..40isize, 2..90isize).prop_map(|(count, stride)| (0..count).map(|row| (row * stride, 1)).collect()),
    ];
    (prop_oneof![Just(1usize), Just(4)], runs).prop_flat_map(|(unit, runs): (_, Vec<(isize, usize)>)| {
        let span = runs.iter().map(|&(offset, len)| offset + len as isize).max().unwrap();
        let most = (3000 / runs.iter().map(|run| run.1).sum::<usize>()).clamp(24, 1200);
        let strided = move |strides: std::ops::Range<isize>| {
            let origins = |(count, stride, back): (usize, isize, bool)| {
                (0..count as isize).map(|index| if back { -index * stride } else { index * stride }).collect()
            };
            (1..most, strides, prop::bool::weighted(0.2)).prop_map(origins)
        };
        let ascending = |gaps| spaced(gaps).into_iter().map(|place| place.0).collect::<Vec<_>>();
        let listed = move |widest: isize| vec((0..widest, Just(span as usize)), 1..most).prop_map(ascending);
        let origins = prop_oneof![
            4 => strided(span..span + 5),
            1 => strided(0..4),
            1 => strided(span..span + 200),
            2 => listed(4),
            1 => listed(60).prop_shuffle(),
        ];
        origins.prop_map(move |origins| Pattern { unit, runs: runs.clone(), origins })
    })
}

fn check(pattern: &Pattern, cuts: &[prop::sample::Index], at_end: bool) {
    let places = pattern.places();
    let (low, high) = (*places.iter().min().unwrap(), *places.iter().max().unwrap());
    let memory: Vec<u8> = (0..=(high - low) as u32).map(|at| (at.wrapping_mul(0x9E37_79B1) >> 24) as u8 | 1).collect();
    let packed: Vec<u8> = places.iter().map(|place| memory[place.abs_diff(low)]).collect();
    let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(places.len())).chain([0, places.len()]).collect();
    cuts.sort();
    for cpu in Cpu::all_usable() {
        // A fresh one, since a layout keeps the plan made for its first processor.
        let datatype = pattern.datatype();
        let mut expected = vec![0; memory.len()];
        let (source, target) = (GuardedBytes::new(&memory, at_end), GuardedBytes::new(&expected, at_end));
        for (start, end) in cuts.windows(2).map(|pair| (pair[0], pair[1])) {
            let chunk = GuardedBytes::new(&vec![0; end - start], true);
            let (from, to) =
                (source.bytes.as_mut_ptr().wrapping_offset(-low), target.bytes.as_mut_ptr().wrapping_offset(-low));
            let _ = datatype.walk(
                start,
                end - start,
                &mut Copier::<true> { base: from, packed: chunk.bytes.as_mut_ptr(), cpu },
            );
            assert!(*chunk.bytes == packed[start..end], "{cpu:?} packed {start}..{end} wrongly");
            let _ = datatype.walk(
                start,
                end - start,
                &mut Copier::<false> { base: to, packed: chunk.bytes.as_mut_ptr(), cpu },
            );
            places[start..end].iter().for_each(|place| expected[place.abs_diff(low)] = memory[place.abs_diff(low)]);
            assert!(*target.bytes == expected, "{cpu:?} unpacked {start}..{end} wrongly");
        }
        assert!(*source.bytes == memory, "{cpu:?} changed what it packed");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases * 6,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn all_loops_move_just_the_bytes_of_the_layout(pattern in patterns(), cuts in vec(any::<prop::sample::Index>(), 0..3), at_end: bool) {
        check(&pattern, &cuts, at_end);
    }
}

/// Writing a gap's old value back would lose some of the other thread's counting.
#[test]
fn another_thread_may_use_the_gaps() {
    let (memory, packed) = ([const { AtomicU8::new(0) }; 2048], [7u8; 1024]);
    for cpu in Cpu::all_usable() {
        let datatype = Datatype::vector(256, 1, 2, Basic::F32.datatype()).unwrap();
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..3000 {
                    let (base, packed) = (memory.as_ptr().cast_mut().cast(), packed.as_ptr().cast_mut());
                    let _ = datatype.walk(0, 1024, &mut Copier::<false> { base, packed, cpu });
                }
                done.store(true, Relaxed);
            });
            let mut count = memory[1004].load(Relaxed);
            while !done.load(Relaxed) {
                assert_eq!(memory[1004].fetch_add(1, Relaxed), count, "{cpu:?}");
                count = count.wrapping_add(1);
            }
        });
    }
}
