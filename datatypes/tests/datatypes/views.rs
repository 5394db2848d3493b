//! Selections of slices: what they hold, and what they refuse.

use ringmesh_datatypes::{Basic, Datatype, Error, Selection, Sendable, unpack};

use crate::elements::{Padded, packed};

fn chosen(selection: Result<Selection<u8>, Error>) -> Result<Vec<u8>, Error> {
    let numbers: Vec<u8> = (0..24).collect();
    Ok(packed(&selection?.view(&numbers)?))
}

#[test]
fn each_kind_chooses_its_elements() {
    assert_eq!(chosen(Selection::range(5..10)).unwrap(), [5, 6, 7, 8, 9]);
    assert_eq!(chosen(Selection::strided(5..16, 2)).unwrap(), [5, 7, 9, 11, 13, 15]);
    assert_eq!(chosen(Selection::strided(5..6, usize::MAX)).unwrap(), [5]);
    assert_eq!(chosen(Selection::indices(&[23, 0, 0, 4])).unwrap(), [23, 0, 0, 4]);
    assert_eq!(chosen(Selection::block(&[2, 3, 4], &[0..2, 1..2, 2..4])).unwrap(), [6, 7, 18, 19]);
    let backwards = Datatype::vector(3, 1, -2, u8::datatype()).unwrap();
    assert_eq!(chosen(Selection::typed(4, 1, &backwards)).unwrap(), [4, 2, 0]);
    for empty in [Selection::range(24..24), Selection::strided(3..3, 2), Selection::indices(&[])] {
        assert_eq!(chosen(empty).unwrap(), b"");
    }
}

#[test]
fn reaching_outside_the_slice_is_an_error() {
    let backwards = Datatype::vector(3, 1, -2, u8::datatype()).unwrap();
    for outside in [
        Selection::range(20..25),
        Selection::range(25..25),
        Selection::strided(0..25, 2),
        Selection::indices(&[1, 24]),
        Selection::block(&[5, 5], &[0..1, 0..1]),
        Selection::typed(3, 1, &backwards),
        Selection::typed(24, 1, &backwards),
        Selection::typed(4, 5, &backwards),
    ] {
        assert!(matches!(chosen(outside.clone()), Err(Error::OutOfBounds(_))), "{outside:?}");
    }
    for wrong in [
        Selection::range(std::ops::Range { start: 2, end: 1 }),
        Selection::strided(0..4, 0),
        Selection::block(&[4, 6], &[0..1, 3..7]),
        Selection::block(&[4, 6, 1], &[0..1, 0..1]),
    ] {
        assert!(matches!(chosen(wrong.clone()), Err(Error::InvalidArgument(_))), "{wrong:?}");
    }
    for huge in [
        Selection::strided(0..usize::MAX, 1),
        Selection::indices(&[usize::MAX]),
        Selection::typed(usize::MAX, 1, &backwards),
        Selection::typed(4, usize::MAX, &backwards),
    ] {
        assert!(matches!(chosen(huge.clone()), Err(Error::Overflow(_))), "{huge:?}");
    }
    assert!(Selection::<()>::typed(0, 1, u8::datatype()).is_err());
}

#[test]
fn receiving_changes_only_the_chosen_elements() {
    let mut numbers = [-1; 6];
    let mut view = Selection::indices(&[4, 1]).unwrap().view_mut(&mut numbers).unwrap();
    unpack(&packed(&[7, 8]), &mut view).unwrap();
    assert_eq!(numbers, [-1, 8, -1, -1, 7, -1]);
}

#[test]
fn an_overlap_can_be_sent_but_not_received_into() {
    let mut numbers = [0i32; 8];
    let twice = Selection::indices(&[5, 2, 5]).unwrap();
    assert!(twice.view(&numbers).is_ok());
    assert_eq!(twice.view_mut(&mut numbers).unwrap_err(), Error::Overlap(20));
    let vast = Datatype::hvector(1 << 50, 1, 0, i32::datatype()).unwrap();
    assert_eq!(Selection::typed(1, 1, &vast).unwrap().view_mut(&mut numbers).unwrap_err(), Error::Overlap(4));
}

#[test]
fn a_datatype_cannot_reach_padding_or_reinterpret_numbers() {
    let bytes = |length, at| {
        let run = Datatype::hindexed(&[length], &[at], Basic::Byte.datatype()).unwrap();
        Selection::<Padded>::typed(0, 1, &run)
    };
    assert!(bytes(9, 16).is_ok() && bytes(1, 8).is_ok());
    for (length, at) in [(10, 0), (1, 9), (1, 31), (2, 15), (32, 0)] {
        assert!(matches!(bytes(length, at), Err(Error::Mismatch(_))), "{length} at {at}");
    }
    let every = |stride| Selection::<Padded>::typed(0, 1, &Datatype::hvector(1 << 50, 1, stride, f64::datatype())?);
    assert!(every(32).is_ok() && every(24).is_err());
    let wrong = Selection::<f32>::typed(0, 1, f64::datatype()).unwrap_err();
    assert_eq!(wrong.to_string(), "a datatype of f64 does not describe a slice of f32");
}
