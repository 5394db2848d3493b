//! Small cases worked by hand, among them some that other libraries have got wrong.

use ringmesh_datatypes::Distribution::{Block, Cyclic};
use ringmesh_datatypes::{Basic, Datatype, Order, Selection, Sendable};

use crate::elements::{Padded, packed};

#[test]
fn elements_may_overlap_and_run_backwards() {
    let numbers = [0, 1, 2, 3, 4];
    let sent =
        |start, count, datatype| packed(&Selection::typed(start, count, datatype).unwrap().view(&numbers).unwrap());
    let sliding = Datatype::resized(0, 4, <[i32; 4]>::datatype()).unwrap();
    assert_eq!(sent(0, 2, &sliding), packed(&[0, 1, 2, 3, 1, 2, 3, 4]));
    let backwards = Datatype::vector(3, 1, -2, i32::datatype()).unwrap();
    assert_eq!(sent(4, 1, &backwards), packed(&[4, 2, 0]));
    assert_eq!((backwards.lower_bound(), backwards.extent()), (-16, 20));
}

#[test]
fn a_short_message_fills_the_first_entries() {
    let (vector, mut numbers) = (Datatype::vector(3, 1, 2, i32::datatype()).unwrap(), [-1; 10]);
    // SAFETY: two elements span the ten numbers.
    unsafe { vector.unpack(numbers.as_mut_ptr().cast(), 0, [1, 2, 3, 4, 5].as_ptr().cast(), 20) };
    assert_eq!(numbers, [1, -1, 2, -1, 3, 4, -1, 5, -1, -1]);
    assert_eq!(vector.elements_in(20), Some(5));
}

#[test]
fn untyped_bytes_and_nothing_match_anything() {
    let with_byte = Datatype::structure(&[1, 1], &[0, 4], &[Basic::I32, Basic::Byte].map(Datatype::basic)).unwrap();
    assert_eq!(with_byte.signature(2), Basic::Byte.into());
    assert_eq!(Padded::datatype().signature(0), Basic::Byte.into());
    assert_eq!(<(f32, [f32; 2])>::datatype().signature(2), Basic::F32.into());
    assert_eq!(Padded::datatype().signature(2).basic, None);
    assert!((0..=u8::MAX).filter_map(Basic::from_code).map(|basic| basic as usize).eq(0..Basic::COUNT));
}

#[test]
fn the_tree_shows_each_constructor() {
    let share = Datatype::darray(4, 3, &[4, 9], &[Block(None), Cyclic(Some(2))], &[2, 2], Order::C, u8::datatype());
    let list = Datatype::indexed_block(1, &Vec::from_iter(0..14), Padded::datatype());
    let both = Datatype::structure(&[2, 1], &[-8, 100], &[share.unwrap(), list.unwrap()]).unwrap();
    let expected = "\
resized (size 142, extent 400)
└─ struct (size 142, extent 332, lower bound -8)
   ├─ 2 at -8: darray: [2..4, 2 of every 4 from 2] of row-major [4, 9] (size 8, extent 36)
   │  └─ u8
   └─ 1 at 100: indexed_block: 1 at 0, 1 at 16, 1 at 32, 1 at 48, 1 at 64, 1 at 80, 1 at 96, 1 at 112, 1 at 128, \
1 at 144, 1 at 160, 1 at 176, … 2 more (size 126, extent 224)
      └─ Padded (size 9, extent 16)
         ├─ mass at 0: f64
         └─ type at 8: u8";
    assert_eq!(Datatype::resized(0, 400, &both).unwrap().to_string(), expected);
}

#[test]
fn the_byte_map_shows_gaps_and_overlaps() {
    let scattered = Datatype::hindexed_block(1, &[-4, 128, 130], i32::datatype()).unwrap();
    let expected = "\
-64  ........ ........ ........ ........ ........ ........ ........ ....i---
  ⋮
128  i-##--.. ........ ........ ........ ........ ........ ........ ........
i i32, . gap, # named twice";
    assert_eq!(scattered.byte_map(1), expected);
    assert_eq!(scattered.byte_map(0), "no data");
}
