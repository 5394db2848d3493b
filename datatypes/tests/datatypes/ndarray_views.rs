//! `ndarray` arrays are sent in logical order, whatever their strides.

use ndarray::{ArcArray2, Array, Array2, arr1, s};
use ringmesh_datatypes::{Error, Source, unpack};

use crate::elements::packed;

#[test]
fn any_strides_are_sent_as_they_are() {
    let cube = Array::from_iter(0..120i32).into_shape_with_order((4, 5, 6)).unwrap();
    let row = arr1(&[1, 2]);
    for view in [
        cube.view(),
        cube.t(),
        cube.slice(s![..;-1, 1..2, ..;2]),
        cube.slice(s![1..3, ..;-2, 1..5]).permuted_axes([1, 2, 0]),
        cube.slice(s![..;2, 2..2, ..]),
        row.broadcast((3, 2, 2)).unwrap(),
    ] {
        assert_eq!(packed(&view), packed(&view.iter().copied().collect::<Vec<_>>()));
    }
    assert!(matches!(row.broadcast((1 << 61, 2)).unwrap().region(), Err(Error::Overflow(_))));
}

#[test]
fn a_column_is_received_in_place() {
    let mut matrix = Array2::<u8>::zeros((3, 2));
    unpack(&[1, 2, 3], &mut matrix.slice_mut(s![..;-1, 1])).unwrap();
    assert_eq!(matrix.as_slice().unwrap(), [0, 3, 0, 2, 0, 1]);
}

#[test]
fn a_shared_array_is_copied_before_it_is_written() {
    let original = ArcArray2::<u8>::zeros((8, 8));
    let mut corner = original.clone().slice_move(s![..2, ..2]);
    unpack(&[1, 2, 3, 4], &mut corner).unwrap();
    assert_eq!((packed(&corner), original.sum()), (vec![1, 2, 3, 4], 0));
}
