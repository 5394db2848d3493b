//! k-means on points that are spread over the ranks, with rayon within each rank: `kmeans`.
//!
//! rayon's threads only compute. The main thread makes the collectives, between the parallel loops.

use rayon::prelude::*;
use ringmesh::{Op, Receivable, Result, Sendable};

const POINTS: usize = 6000;
const CLUSTERS: usize = 3;

type Point = [f64; 2];

/// The points of one cluster. All its numbers are `f64`, so `Op::Sum` adds it field by field.
#[derive(Clone, Copy, Default, Sendable, Receivable)]
struct Total {
    sum: Point,
    count: f64,
}

/// Stands in for a data set: three round clouds.
fn point(index: usize) -> Point {
    let [x, y] = [[0.0, 0.0], [5.0, 1.0], [2.0, 4.0]][index % CLUSTERS];
    let (radius, angle) = ((index % 101) as f64 / 50.0, index as f64);
    [x + radius * angle.cos(), y + radius * angle.sin()]
}

fn nearest(centres: &[Point], [x, y]: Point) -> usize {
    let distance = |cluster: usize| f64::hypot(centres[cluster][0] - x, centres[cluster][1] - y);
    (0..centres.len()).min_by(|&a, &b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
}

fn main() -> Result<()> {
    let world = ringmesh::init()?;
    let shares = (0..world.size()).map(|rank| Vec::from_iter((rank..POINTS).step_by(world.size()).map(point)));
    let shares = if world.rank() == 0 { shares.collect() } else { Vec::new() };
    let points = world.scatter_vec(&shares, 0)?;

    let (mut centres, mut labels) = ([[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], Vec::new());
    loop {
        let new_labels: Vec<usize> = points.par_iter().map(|&point| nearest(&centres, point)).collect();
        if world.all(new_labels == labels)? {
            break;
        }
        labels = new_labels;
        let mut totals = [Total::default(); CLUSTERS];
        for (&label, [x, y]) in labels.iter().zip(&points) {
            let Total { sum, count } = totals[label];
            totals[label] = Total { sum: [sum[0] + x, sum[1] + y], count: count + 1.0 };
        }
        world.allreduce_in_place(&mut totals, Op::Sum)?;
        for (centre, total) in centres.iter_mut().zip(totals).filter(|(_, total)| total.count > 0.0) {
            *centre = total.sum.map(|sum| sum / total.count);
        }
    }
    if world.rank() == 0 {
        centres.iter().for_each(|[x, y]| println!("{x:.4} {y:.4}"));
    }
    Ok(())
}
