//! 600 types with their figures, computed from the definitions in chapter 5 of the MPI-5.0 standard.

use ringmesh_datatypes::Datatype;
use serde::Deserialize;

use crate::description::{Description, runs_of};
use crate::naive::check_moves;

#[derive(Deserialize)]
struct Case {
    name: String,
    r#type: Description,
    count: usize,
    size: usize,
    lb: isize,
    extent: isize,
    true_lb: isize,
    true_extent: isize,
    /// The bytes of all elements in packing order, as displacement and length.
    runs: Vec<(isize, usize)>,
    /// Whether some byte is in `runs` twice.
    overlap: bool,
}

#[test]
fn all_vectors_hold_before_and_after_encoding() {
    let lines = include_str!("vectors.jsonl").lines();
    let cases: Vec<Case> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 600);
    for case in cases {
        let (name, built) = (&case.name, case.r#type.build().unwrap());
        let mut encoded = Vec::new();
        built.encode(&mut encoded);
        for datatype in [built, Datatype::decode(&encoded).unwrap()] {
            assert_eq!(datatype.size(), case.size, "{name}");
            assert_eq!((datatype.lower_bound(), datatype.extent()), (case.lb, case.extent), "{name}");
            assert_eq!(
                (datatype.true_lower_bound(), datatype.true_extent()),
                (case.true_lb, case.true_extent),
                "{name}"
            );
            assert_eq!(runs_of(&datatype, case.count), case.runs, "{name}");
            let places: Vec<_> = case.runs.iter().flat_map(|&(at, len)| at..at + len as isize).collect();
            assert_eq!(check_moves(&datatype, case.count, &places, &[]), case.overlap, "{name}");
        }
    }
}
