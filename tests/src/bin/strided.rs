//! A strided message too large for `cargo test`: it must need next to no memory beyond its buffer. For two ranks.

use ringmesh::{Result, Selection};

const GIB: usize = 1 << 30;
const MOST_EXTRA: usize = 16 << 20;
/// The words of data after which the pattern repeats, but for its first, which counts the tiles.
const TILE: usize = 30 * 1009;
const GAP: u64 = u64::MAX;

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
    let tiles = GIB.div_ceil(TILE * size_of::<u64>());
    let rows = tiles * TILE / row;
    let selection = Selection::block(&[rows, pitch], &[0..rows, 0..row])?;
    let mut memory = vec![GAP; rows * pitch];
    let data = Vec::from_iter(0..TILE as u64);
    let mut tile = Vec::from_iter(data.chunks(row).flat_map(|words| words.iter().copied().chain([GAP])));
    for (number, words) in (0..).zip(memory.chunks_mut(tile.len())).filter(|_| world.rank() == 0) {
        tile[0] = number;
        words.copy_from_slice(&tile);
    }

    let before = peak_bytes();
    if world.rank() == 0 {
        world.send(&selection.view(&memory)?, 1, 0)?;
    } else {
        world.receive(&mut selection.view_mut(&mut memory)?, 0, 0)?;
    }
    let extra = peak_bytes().saturating_sub(before);

    for (number, words) in (0..).zip(memory.chunks(tile.len())) {
        tile[0] = number;
        assert!(words == tile, "tile {number} is wrong");
    }
    println!("rank {}: 1 GiB of strided data took {} KiB more than its buffer", world.rank(), extra >> 10);
    assert!(extra < MOST_EXTRA);
    Ok(())
}
