//! Grids, graphs and halos.

use ndarray::{Array3, ShapeBuilder};
use ringmesh::ErrorKind::{InvalidArgument, InvalidRank};
use ringmesh::testing;

use crate::fails;

#[test]
fn a_grid_knows_its_neighbours() {
    testing::run(6, |world| {
        fails(world.cartesian(&[4, 0], &[true; 2]), InvalidArgument, "6 ranks do not make a grid of [4, 0]");
        fails(world.cartesian(&[6], &[]), InvalidArgument, "1 dimensions but 0");
        let (grid, rank) = (world.cartesian(&[0, 2], &[false, true])?, world.rank());
        let (below, above) = (rank.checked_sub(2), (rank < 4).then_some(rank + 2));
        assert_eq!((grid.coordinates(), grid.coordinates_of(6)), (vec![rank / 2, rank % 2], None));
        assert_eq!([grid.rank_at(&[2, -1]), grid.rank_at(&[3, 0]), grid.rank_at(&[0])], [Some(5), None, None]);
        assert_eq!((grid.shift(0, 1)?, grid.periodic()), ((below, above), vec![false, true]));
        fails(grid.shift(2, 1), InvalidArgument, "axis 2");

        let mut blocks = [99; 4];
        grid.neighbor_allgather(&rank, &mut blocks)?;
        assert_eq!(blocks, [below.unwrap_or(99), above.unwrap_or(99), rank ^ 1, rank ^ 1]);
        // What a rank sends downwards arrives from above, also where both neighbours are one rank.
        let expected = [below.map(|_| 1), above.map(|_| 0), Some(3), Some(2)];
        let ((_, blocks), _) = grid.start_neighbor_alltoall([0, 1, 2, 3], [99; 4])?.wait()?;
        assert_eq!(blocks, expected.map(|block| block.unwrap_or(99)));
        assert_eq!(grid.neighbor_alltoall_vec(&[[0], [1], [2], [3]])?, expected.map(Vec::from_iter));
        fails(grid.neighbor_alltoall(&[0; 5], &mut [0; 4]), InvalidArgument, "5 elements");

        let column = grid.subgrid(&[true, false])?;
        assert_eq!(column.allgather_vec(&[rank])?.concat(), [0, 2, 4].map(|first| first + rank % 2));
        let mut from_below = 99;
        column.send_receive_shifted(0, 1, &rank, &mut from_below)?;
        assert_eq!(from_below, below.unwrap_or(99));
        Ok(())
    });
}

#[test]
fn a_graph_may_be_irregular() {
    testing::run(4, |world| {
        // Each rank sends to all higher ones.
        let (rank, edges) = (world.rank(), [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]);
        let (lower, higher) = (Vec::from_iter(0..rank), Vec::from_iter(rank + 1..4));
        for graph in [world.graph(&lower, &higher)?, world.graph_of_edges(if rank == 1 { &edges } else { &[] })?] {
            assert_eq!(Vec::from_iter(graph.destinations().into_iter().flatten()), higher);
            assert_eq!(
                graph.neighbor_allgather_vec(&lower)?,
                Vec::from_iter((0..rank).map(|from| lower[..from].to_vec()))
            );
            let (input, mut output) = (vec![rank; rank * higher.len()], vec![0; lower.iter().sum()]);
            graph.neighbor_alltoall_varying(&input, &vec![rank; higher.len()], &mut output, &lower)?;
            assert_eq!(output, [1, 2, 2][..output.len()]);
            let mut persistent = graph.persistent_neighbor_allgather(vec![0], vec![0; rank])?;
            for step in 0..2 {
                persistent.input()?[0] = rank + step;
                persistent.start()?;
                assert_eq!(persistent.output()?, Vec::from_iter(step..rank + step));
            }
        }
        fails(world.graph(&[4], &[]), InvalidRank, "source 4");
        let error = world.duplicate().graph(&[], if rank == 2 { &[0] } else { &[] }).unwrap_err();
        assert!(error.to_string().contains("rank 2 names 1 edges to rank 0, but rank 0 names 0"), "{error}");
        Ok(())
    });
}

#[test]
fn a_halo_exchange_fills_edges_and_corners() {
    const OWN: usize = 3;
    let widths = [2, 1];
    for (dimensions, periodic) in [([1, 1], [true, true]), ([2, 3], [true, false]), ([3, 1], [false, true])] {
        testing::run(dimensions[0] * dimensions[1], |world| {
            let grid = world.cartesian(&dimensions, &periodic)?;
            let position = |axis: usize, index: usize| {
                let (at, len) =
                    ((OWN * grid.coordinates()[axis] + index) as i64 - widths[axis] as i64, OWN * dimensions[axis]);
                (periodic[axis] || (0..len as i64).contains(&at)).then(|| at.rem_euclid(len as i64))
            };
            let value = |(i, j, k)| position(0, i).zip(position(1, j)).map_or(-1, |(x, y)| 100 * x + 2 * y + k as i64);
            let is_own = |(i, j, _)| (2..2 + OWN).contains(&i) && (1..1 + OWN).contains(&j);
            for is_fortran in [false, true] {
                let shape = (OWN + 4, OWN + 2, 2).set_f(is_fortran);
                let mut array = Array3::from_shape_fn(shape, |index| if is_own(index) { value(index) } else { -1 });
                grid.exchange_halo(&mut array, &widths)?;
                assert_eq!(array, Array3::from_shape_fn(shape, value));
                fails(grid.exchange_halo(&mut array, &[3, 1]), InvalidArgument, "axis 0 has 7 cells");
                fails(grid.exchange_halo(&mut array, &[1]), InvalidArgument, "1 widths");
            }
            Ok(())
        });
    }
}
