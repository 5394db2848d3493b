//! A strided message too large for `cargo test`: it must need next to no memory beyond its buffer. For two ranks.

use ringmesh::{Result, Selection};

const GIB: usize = 1 << 30;
const MOST_EXTRA: usize = 16 << 20;

/// The most memory that this process has had, shared memory included.
fn peak_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("/proc is mounted");
    let kibibytes: Option<usize> =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
    1024 * kibibytes.expect("the kernel reports it")
}

/// Rank 0 sends 1 GiB in rows of 15 words out of 16, and rank 1 receives it in rows of 30 out of 31.
fn main() -> Result<()> {
    let world = ringmesh::init()?;
    let (row, pitch) = if world.rank() == 0 { (15, 16) } else { (30, 31) };
    let rows = GIB.div_ceil(30 * size_of::<u64>()) * 30 / row;
    let selection = Selection::block(&[rows, pitch], &[0..rows, 0..row])?;
    let mut memory = vec![u64::MAX; rows * pitch];
    let due = |number: usize| (number * row..(number + 1) * row).map(|word| word as u64).chain([u64::MAX]);
    if world.rank() == 0 {
        for (number, words) in memory.chunks_mut(pitch).enumerate() {
            words.iter_mut().zip(due(number)).for_each(|(word, value)| *word = value);
        }
    }
    let before = peak_bytes();
    if world.rank() == 0 {
        world.send(&selection.view(&memory)?, 1, 0)?;
    } else {
        world.receive(&mut selection.view_mut(&mut memory)?, 0, 0)?;
    }
    let extra = peak_bytes() - before;
    assert!(memory.chunks(pitch).enumerate().all(|(number, words)| words.iter().copied().eq(due(number))));
    println!("rank {}: 1 GiB of strided data took {} KiB more than its buffer", world.rank(), extra >> 10);
    assert!(extra < MOST_EXTRA);
    Ok(())
}
