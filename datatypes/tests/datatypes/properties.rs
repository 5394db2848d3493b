//! Random datatypes against the naive type map. `PROPTEST_CASES` makes the search longer.

use std::collections::HashSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use ringmesh_datatypes::{Basic, Datatype, Selection, Sendable};

use crate::description::Description::{self, *};
use crate::description::runs_of;
use crate::elements::Padded;
use crate::naive::{TypeMap, check_moves};

/// Block lengths and displacements: a few at random, or a pattern that repeats and then may break off or change.
fn blocks() -> impl Strategy<Value = (Vec<usize>, Vec<isize>)> {
    let block = || (0..4usize, -12..40isize);
    let repeated = (vec(block(), 1..4), -20..50isize, 2..24usize, vec(block(), 0..2)).prop_map(
        |(pattern, period, count, tail)| {
            let nth = |n: usize| {
                (pattern[n % pattern.len()].0, pattern[n % pattern.len()].1 + (n / pattern.len()) as isize * period)
            };
            (0..count).map(nth).chain(tail).collect()
        },
    );
    prop_oneof![2 => vec(block(), 0..5), 1 => repeated].prop_map(|blocks| blocks.into_iter().unzip())
}

fn arrays(of: BoxedStrategy<Box<Description>>) -> impl Strategy<Value = Description> {
    let order = || select(&["c", "fortran"][..]).prop_map(String::from);
    let subarray = (vec((0..3usize, 0..4usize, 0..3usize), 1..4), order(), of.clone()).prop_map(|(axes, order, of)| {
        let sizes = axes.iter().map(|axis| axis.0 + axis.1 + axis.2).collect();
        let (starts, subsizes) = axes.iter().map(|axis| (axis.0, axis.1)).unzip();
        Subarray { sizes, subsizes, starts, order, of }
    });
    let axis = (1..9usize, select(&["block", "cyclic", "none"][..]), prop::option::of(1..4usize), 1..4usize);
    let darray = (vec(axis, 1..3), any::<Index>(), order(), of).prop_map(|(axes, rank, order, of)| {
        let covers = |&(size, name, block, along): &(usize, &str, Option<usize>, usize)| {
            block.filter(|block| name != "block" || block * along >= size)
        };
        let (gsizes, psizes): (_, Vec<_>) = axes.iter().map(|axis| (axis.0, axis.3)).unzip();
        let (distribs, dargs) = axes.iter().map(|axis| (axis.1.to_string(), covers(axis))).unzip();
        let size = psizes.iter().product();
        Darray { size, rank: rank.index(size), gsizes, distribs, dargs, psizes, order, of }
    });
    prop_oneof![subarray, darray]
}

fn descriptions() -> impl Strategy<Value = Description> {
    let names = select(&["char", "short", "int", "float", "double", "c_double_complex"][..]);
    let any = names.prop_map(|name| Named { name: name.into() }).prop_recursive(4, 24, 2, |inner| {
        let of = || inner.clone().prop_map(Box::new).boxed();
        let count = || prop_oneof![4 => 0..5usize, 1 => 16..40usize];
        prop_oneof![
            (count(), of()).prop_map(|(count, of)| Contiguous { count, of }),
            (count(), 0..4usize, -4..6isize, of()).prop_map(|(count, blocklength, stride, of)| Vector {
                count,
                blocklength,
                stride,
                of
            }),
            (count(), 1..3usize, -80..80isize, of()).prop_map(|(count, blocklength, stride, of)| Hvector {
                count,
                blocklength,
                stride,
                of
            }),
            (blocks(), of()).prop_map(|((blocklengths, displacements), of)| Indexed {
                blocklengths,
                displacements,
                of
            }),
            (blocks(), of()).prop_map(|((blocklengths, displacements), of)| Hindexed {
                blocklengths,
                displacements,
                of
            }),
            (0..3usize, blocks(), of()).prop_map(|(blocklength, (_, displacements), of)| IndexedBlock {
                blocklength,
                displacements,
                of
            }),
            (1..3usize, blocks(), of()).prop_map(|(blocklength, (_, displacements), of)| HindexedBlock {
                blocklength,
                displacements,
                of
            }),
            (blocks(), vec(inner.clone(), 1..4)).prop_map(|((blocklengths, displacements), types)| {
                Struct {
                    types: types.into_iter().cycle().take(displacements.len()).collect(),
                    blocklengths,
                    displacements,
                }
            }),
            (-9..9isize, -20..70isize, of()).prop_map(|(lb, extent, of)| Resized { lb, extent, of }),
            arrays(of()),
        ]
    });
    any.prop_filter("too large to list", |description| {
        description.build().is_ok_and(|datatype| {
            datatype.size() < 3000 && datatype.true_extent().max(datatype.extent().abs()) < 20_000
        })
    })
}

/// The datatype, and the type map of `count` elements.
fn both(description: &Description, count: usize) -> (Datatype, TypeMap) {
    let mut all = TypeMap::default();
    all.push(&TypeMap::of(description), count, 0);
    (description.build().unwrap(), all)
}

/// The same signature with another structure.
fn flattened(entries: &[(Basic, isize)]) -> Datatype {
    let types: Vec<_> = entries.iter().map(|entry| Datatype::basic(entry.0)).collect();
    Datatype::structure(&vec![1; types.len()], &vec![0; types.len()], &types).unwrap()
}

/// Uses a datatype in every way that needs no buffer, which must not panic and must stay within its bounds.
fn exercise(datatype: &Datatype, seek: usize) {
    let range = datatype.byte_range(1).unwrap();
    let offset = seek.checked_rem(datatype.size()).unwrap_or(0);
    datatype.for_each_run(offset, (datatype.size() - offset).min(200), |at, len| {
        assert!(range.contains(&at) && range.contains(&(at + (len - 1) as isize)), "{datatype}");
        true
    });
    let whole = datatype.elements_in(datatype.size()).unwrap();
    assert_eq!(datatype.bytes_of_elements(whole), Some(datatype.size()));
    let _ = (datatype.signature(seek), datatype.signature_of_bytes(seek), datatype.byte_range(seek));
    let _ = (datatype.mean_run(), datatype.contiguous_offset(seek), datatype.to_string());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases * 3,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_local_rejects: u32::MAX,
        ..ProptestConfig::default()
    })]

    #[test]
    fn figures_follow_the_definition(description in descriptions()) {
        let (datatype, map) = (description.build().unwrap(), TypeMap::of(&description));
        prop_assert_eq!(datatype.size(), map.places().len());
        prop_assert_eq!((datatype.lower_bound(), datatype.upper_bound()), map.bounds());
        let (low, high) = map.true_bounds();
        prop_assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), (low, high - low));
    }

    #[test]
    fn any_chunks_move_the_bytes_of_the_type_map(description in descriptions(), count in prop_oneof![4 => 0..4usize, 1 => 16..24usize], cuts in vec(any::<usize>(), 0..5)) {
        let (datatype, map) = both(&description, count);
        let (places, (low, high)) = (map.places(), map.true_bounds());
        prop_assert_eq!(datatype.byte_range(count), Some(low..high));
        let runs: Vec<_> = places.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len())).collect();
        prop_assert_eq!(datatype.contiguous_offset(count), (runs.len() < 2).then_some(low));
        prop_assert_eq!(runs_of(&datatype, count), runs);
        let overlaps = places.iter().collect::<HashSet<_>>().len() < places.len();
        prop_assert_eq!(check_moves(&datatype, count, &places, &cuts), overlaps);
    }

    #[test]
    fn signatures_and_counts_follow_the_list_of_types(description in descriptions(), count in 0..4usize, cut: Index) {
        let (datatype, TypeMap { mut entries, .. }) = both(&description, count);
        prop_assert_eq!(datatype.signature(count), flattened(&entries).signature(1));
        entries.truncate(cut.index(entries.len() + 1));
        let prefix = flattened(&entries);
        prop_assert_eq!(datatype.elements_in(prefix.size()), Some(entries.len()));
        prop_assert_eq!(datatype.bytes_of_elements(entries.len()), Some(prefix.size()));
        prop_assert_eq!(datatype.signature_of_bytes(prefix.size()), Some(prefix.signature(1)));
        if entries.last().is_some_and(|last| last.0.size() > 1) {
            prop_assert_eq!(datatype.elements_in(prefix.size() - 1), None);
            prop_assert_eq!(datatype.signature_of_bytes(prefix.size() - 1), None);
        }
        if let Some(change) = entries.windows(2).position(|pair| pair[0].0 != pair[1].0) {
            entries.swap(change, change + 1);
            prop_assert_ne!(flattened(&entries).signature(1), prefix.signature(1));
        }
    }

    #[test]
    fn a_selection_is_refused_just_if_it_touches_padding(description in descriptions(), count in 1..3usize, wide: bool) {
        fn check<T: Sendable>(datatype: &Datatype, count: usize, places: &[isize]) {
            let data = runs_of(T::datatype(), 1);
            let is_data = |place: isize| data.iter().any(|&(at, len)| (at..at + len as isize).contains(&place));
            let on_data = places.iter().all(|place| is_data(place.rem_euclid(size_of::<T>() as isize)));
            assert_eq!(Selection::<T>::typed(1 << 30, count, datatype).is_ok(), on_data);
        }
        let (datatype, map) = both(&description, count);
        let check = if wide { check::<([u32; 30], u8, [u16; 1])> } else { check::<Padded> };
        check(&datatype, count, &map.places());
    }

    #[test]
    fn damaged_encodings_are_refused_or_valid(description in descriptions(), damage in vec((any::<Index>(), any::<u8>(), 0..10usize), 1..12), seek: usize) {
        let mut encoded = Vec::new();
        description.build().unwrap().encode(&mut encoded);
        for (place, byte, longer) in damage {
            let (mut bytes, place) = (encoded.clone(), place.index(encoded.len()));
            // Continuation bytes make a number huge and leave the rest in step.
            bytes.splice(place..=place, vec![byte | 0x80; longer].into_iter().chain([byte >> (longer % 8)]));
            for bytes in [&bytes[..], &bytes[..place]] {
                Datatype::decode(bytes).iter().for_each(|datatype| exercise(datatype, seek));
            }
        }
    }
}
