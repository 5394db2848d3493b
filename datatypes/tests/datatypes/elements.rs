//! Rust values as messages: the derive macros, and the buffers that need no view.

use std::marker::PhantomData;

use ringmesh_datatypes::{Basic, Datatype, Items, Receivable, Sendable, Source, pack, unpack};

use crate::description::runs_of;

#[derive(Clone, Copy, Debug, PartialEq, Sendable, Receivable)]
#[ringmesh(crate = "ringmesh_datatypes")]
#[repr(C)]
pub struct Padded {
    pub mass: f64,
    pub r#type: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Sendable, Receivable)]
#[ringmesh(crate = "ringmesh_datatypes")]
struct Nested<T, const N: usize, Unit = ()> {
    tag: u8,
    items: [T; N],
    pair: (u16, Padded),
    unit: PhantomData<Unit>,
}

#[derive(Clone, Copy, Sendable, Receivable)]
#[ringmesh(crate = "ringmesh_datatypes")]
#[repr(C, packed)]
struct Packed(u8, u32);

#[derive(Clone, Copy, Sendable, Receivable)]
#[ringmesh(crate = "ringmesh_datatypes")]
struct Nothing;

pub fn packed(source: &(impl Source + ?Sized)) -> Vec<u8> {
    let mut bytes = Vec::new();
    pack(source, &mut bytes).unwrap();
    bytes
}

#[test]
fn padding_is_not_sent() {
    assert_eq!(runs_of(Padded::datatype(), 2), [(0, 9), (16, 9)]);
    assert_eq!(packed(&Padded { mass: 0.0, r#type: 7 }), [0, 0, 0, 0, 0, 0, 0, 0, 7]);
    assert_eq!(runs_of(Packed::datatype(), 2), [(0, 10)]);
    assert_eq!(packed(&[Nothing; 3]), b"");
}

#[test]
fn fields_travel_in_declared_order_whatever_rust_does_with_them() {
    let pair = (0x0403, Padded { mass: 0.0, r#type: 5 });
    let value = Nested::<u32, 1> { tag: 1, items: [2], pair, unit: PhantomData };
    assert_eq!(packed(&value), [1, 2, 0, 0, 0, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 5]);
    let types = [Basic::U8, Basic::U32, Basic::U16, Basic::F64, Basic::U8].map(Datatype::basic);
    let in_c = Datatype::structure(&[1; 5], &[0, 4, 8, 16, 24], &types).unwrap();
    assert_eq!(Nested::<u32, 1>::datatype().signature(3), in_c.signature(3));
}

#[test]
fn each_instance_of_a_generic_struct_has_its_own_datatype() {
    assert_eq!((Nested::<u8, 2>::datatype().size(), Nested::<Padded, 3>::datatype().size()), (14, 39));
    let one = |n: u8| {
        let item = Padded { mass: n.into(), r#type: n };
        Nested::<Padded, 3> { tag: n, items: [item; 3], pair: (n.into(), item), unit: PhantomData }
    };
    let sent: Vec<_> = (0..200).map(one).collect();
    let mut received = vec![Nested::zeroed(); 200];
    assert_eq!(unpack(&packed(&sent), &mut received).unwrap(), b"");
    assert_eq!(received, sent);
}

#[test]
fn numbers_and_arrays_of_them_need_no_datatype() {
    fn plain(source: &(impl Source + ?Sized)) -> (usize, Basic) {
        let region = source.region().unwrap();
        let Items::Basic(basic) = region.items else { panic!("{region:?}") };
        (region.count, basic)
    }
    assert_eq!(plain(&half::bf16::ONE), (1, Basic::BF16));
    assert_eq!(plain(&vec![[1f32; 3]; 4]), (12, Basic::F32));
    assert_eq!(plain("text"), (4, Basic::U8));
    assert_eq!(plain(&[true, false][..]), (2, Basic::U8));
    assert_eq!(plain(&'x'), (1, Basic::U32));
}

#[test]
fn unpack_returns_the_rest_and_refuses_too_little() {
    let mut value = 0u16;
    assert_eq!(unpack(&[1, 1, 9], &mut value).unwrap(), [9]);
    assert_eq!(value, 257);
    assert_eq!(unpack(&[1], &mut value).unwrap_err().to_string(), "unpack: 2 bytes are needed but 1 given");
}
