//! Huge, deep and impossible datatypes. A test here that did work for each entry would never end.

use ringmesh_datatypes::Distribution::{Block, Cyclic};
use ringmesh_datatypes::{Basic, Datatype, Error, Order, Selection};

use crate::description::runs_of;

fn int() -> &'static Datatype {
    Basic::I32.datatype()
}

fn run_at(datatype: &Datatype, offset: usize) -> isize {
    let mut found = None;
    datatype.for_each_run(offset, usize::MAX, |at, _| found.replace(at).is_some());
    found.unwrap()
}

#[test]
fn cost_follows_the_description_not_the_entries() {
    let vector = Datatype::vector(1 << 30, 1, 2, int()).unwrap();
    let nested = Datatype::vector(1 << 20, 3, 5, &vector).unwrap();
    nested.commit();
    assert_eq!((nested.size(), nested.mean_run()), (3 << 52, 4));
    assert_eq!(run_at(&nested, nested.size() - 4), nested.extent() - 4);
    assert_eq!(nested.elements_in(1 << 50), Some(1 << 48));
    let cyclic = Datatype::darray(4, 3, &[1 << 28; 2], &[Cyclic(Some(3)); 2], &[2, 2], Order::C, int()).unwrap();
    assert_eq!(run_at(&cyclic, cyclic.size() - 4), cyclic.extent() - 4);
}

#[test]
fn a_type_that_is_used_twice_is_stored_once() {
    let mut tree = Datatype::structure(&[1, 1], &[0, 5], &[int().clone(), Datatype::basic(Basic::U8)]).unwrap();
    for _ in 0..50 {
        let middle = tree.extent() + 1;
        tree = Datatype::structure(&[1; 3], &[0, middle, middle + 6], &[tree.clone(), int().clone(), tree]).unwrap();
    }
    let mut encoded = Vec::new();
    tree.encode(&mut encoded);
    let copy = Datatype::decode(&encoded).unwrap();
    assert_eq!(copy.signature(3), tree.signature(3));
    assert_eq!(run_at(&copy, tree.size() - 1), tree.true_extent() - 1);
    assert!(encoded.len() < 2000 && tree.to_string().lines().count() < 300 && tree.byte_map(9).lines().count() < 70);
}

#[test]
fn overflow_is_an_error() {
    let far = Datatype::hindexed(&[1], &[isize::MAX - 8], int()).unwrap();
    for built in [
        Datatype::contiguous(1 << 61, int()),
        Datatype::contiguous(usize::MAX, int()),
        Datatype::vector(1 << 32, 1 << 32, 0, int()),
        Datatype::vector(2, 1, isize::MAX / 2, int()),
        Datatype::hvector(3, 1, isize::MIN, int()),
        Datatype::indexed(&[1], &[isize::MAX / 2], int()),
        Datatype::hindexed(&[1, 1], &[isize::MIN, 0], int()),
        Datatype::hindexed(&[1 << 60, 1 << 60], &[0, 0], int()),
        Datatype::hindexed_block(1, &[0, isize::MAX - 4], int()),
        Datatype::structure(&[1], &[8], std::slice::from_ref(&far)),
        Datatype::subarray(&[1 << 31, 1 << 31], &[1, 1], &[0, 0], Order::C, int()),
        Datatype::darray(1, 0, &[usize::MAX], &[Block(None)], &[1], Order::C, int()),
        Datatype::resized(1, isize::MAX, int()),
    ] {
        assert!(matches!(built, Err(Error::Overflow(_))), "{built:?}");
    }
    assert!(far.byte_range(2).is_some() && far.byte_range(3).is_none());
    assert_eq!(Datatype::resized(0, 0, int()).unwrap().byte_range(1 << 61), None);
}

#[test]
fn wrong_arguments_are_named() {
    let darray = |size, rank, distribution| Datatype::darray(size, rank, &[9], &[distribution], &[2], Order::C, int());
    for (built, message) in [
        (Datatype::indexed(&[1], &[0, 1], int()), "indexed: 1 block lengths but 2 displacements"),
        (Datatype::structure(&[1], &[0], &[]), "struct: 0 types but 1 displacements"),
        (Datatype::subarray(&[], &[], &[], Order::C, int()), "subarray: an array needs at least one dimension"),
        (
            Datatype::subarray(&[4, 4], &[1, 2], &[0, 3], Order::C, int()),
            "subarray, dimension 1: 2 elements from 3 on do not fit in 4",
        ),
        (darray(2, 2, Block(None)), "darray: rank 2 is not among 2 processes"),
        (darray(3, 0, Block(None)), "darray: a grid of [2] is not 3 processes"),
        (darray(2, 0, Block(Some(4))), "darray, dimension 0: 2 blocks of 4 do not cover 9 elements"),
        (darray(2, 0, Cyclic(Some(0))), "darray, dimension 0: blocks of length 0"),
    ] {
        assert_eq!(built.unwrap_err().to_string(), message);
    }
}

#[test]
fn the_deepest_type_works_on_a_small_stack_and_a_deeper_one_is_refused() {
    let deepest = || {
        let mut datatype = int().clone();
        for level in 0..Datatype::MAX_DEPTH as isize {
            datatype = Datatype::structure(&[1, 1], &[0, -8 * (level + 1)], &[datatype, int().clone()]).unwrap();
        }
        assert_eq!(runs_of(&datatype, 1).len(), Datatype::MAX_DEPTH + 1);
        let (mut memory, mut encoded) = ([0i32; 300], Vec::new());
        let mut view = Selection::typed(299, 1, &datatype).unwrap().view_mut(&mut memory).unwrap();
        ringmesh_datatypes::unpack(&[1; 1000], &mut view).unwrap();
        assert_eq!(memory.iter().filter(|&&number| number != 0).count(), Datatype::MAX_DEPTH + 1);
        datatype.encode(&mut encoded);
        assert_eq!(Datatype::decode(&encoded).unwrap().size(), datatype.size());
        assert!(datatype.to_string().starts_with("struct"));
        let error = Datatype::contiguous(1, &datatype).unwrap_err();
        assert_eq!(error.to_string(), "contiguous: datatypes nest at most 128 deep");
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(deepest).unwrap().join().unwrap();
}

#[test]
fn displacements_may_be_addresses() {
    // One on the stack and some on the heap, which lie more than 32 bits apart.
    let (local, heap) = (7, Vec::from_iter(0..40));
    let picked = [&local].into_iter().chain((0..30).map(|index| &heap[index * index % 37]));
    let addresses: Vec<_> =
        picked.clone().map(|number| std::ptr::from_ref(number).expose_provenance() as isize).collect();
    let mut packed = [0i32; 31];
    let datatype = Datatype::hindexed_block(1, &addresses, int()).unwrap();
    // SAFETY: the displacements are addresses of 31 live numbers.
    unsafe { datatype.pack(std::ptr::null(), 0, packed.as_mut_ptr().cast(), size_of_val(&packed)) };
    assert!(packed.iter().eq(picked));
}
