//! Messages and collectives of serde values.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;

use ringmesh::ErrorKind::{InvalidArgument, Mismatch, Truncated};
use ringmesh::{Communicator, Result, testing};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::{LONG, fails, on_both_transports};

#[derive(Serialize, Deserialize, Debug, PartialEq)]
enum Shape {
    Empty,
    Curve(Vec<f32>),
    Pair(i8, Box<Shape>),
    Named { name: String, limit: Option<Option<()>> },
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
#[serde(untagged)]
enum Untagged {
    Numbers(Vec<u16>),
    Shape(Shape),
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
#[serde(tag = "type")]
enum Tagged {
    Host { address: IpAddr, loads: Vec<f64> },
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Metres(f64);

type Lists = (Vec<Vec<i64>>, Vec<u8>, [u32; 2]);

#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Everything {
    scalars: (bool, char, u128, i128, usize, Metres),
    #[serde(default, skip_serializing_if = "Option::is_none")]
    absent: Option<u8>,
    lists: Lists,
    boxed: (Box<[f64]>, std::ffi::CString),
    by_key: BTreeMap<(u8, u8), Shape>,
    untagged: Vec<Untagged>,
    tagged: Tagged,
    #[serde(flatten)]
    rest: BTreeMap<String, Value>,
}

fn everything() -> Everything {
    let named = Shape::Named { name: "ü".repeat(100), limit: Some(None) };
    Everything {
        scalars: (true, '✓', u128::MAX, i128::MIN, 7, Metres(-0.5)),
        absent: None,
        lists: (vec![vec![], vec![-1, 2]], vec![1, 2], [3, 4]),
        boxed: ([5.0].into(), c"text".into()),
        by_key: [((1, 2), Shape::Pair(-1, Box::new(named))), ((3, 4), Shape::Curve(vec![1.5]))].into(),
        untagged: vec![
            Untagged::Numbers(vec![9]),
            Untagged::Shape(Shape::Empty),
            Untagged::Shape(Shape::Curve(vec![])),
        ],
        tagged: Tagged::Host { address: [127, 0, 0, 1].into(), loads: vec![0.25] },
        rest: [("extra".into(), json!({"a": [1, -2, 0.5, null, "x"]}))].into(),
    }
}

/// Sends a value to this rank itself, and receives it as `T`.
fn pass<T: DeserializeOwned>(world: &Communicator, value: &(impl Serialize + ?Sized)) -> Result<T> {
    world.send_value(value, 0, 0)?;
    Ok(world.receive_value(0, 0)?.0)
}

fn pass_bytes<T: DeserializeOwned>(world: &Communicator, bytes: &[u8]) -> Result<T> {
    world.send(bytes, 0, 0)?;
    Ok(world.receive_value(0, 0)?.0)
}

#[test]
fn any_value_arrives_as_it_was_sent() {
    on_both_transports(2, |world| {
        let long = Vec::from_iter((0..LONG).map(|index| index as f64));
        if world.rank() == 0 {
            world.send_value(&everything(), 1, 5)?;
            world.send_value(&long, 1, 0)?;
            return world.start_send_value(&("in a tuple", &long), 1, 0)?.wait().map(drop);
        }
        let (value, status) = world.receive_value::<Everything>(None, None)?;
        assert_eq!((value, status.source, status.tag), (everything(), 0, 5));
        assert!(world.receive_value::<Vec<f64>>(0, 0)?.0 == long);
        assert!(world.receive_value::<(String, Vec<f64>)>(0, 0)?.0.1 == long);
        Ok(())
    });
}

#[test]
fn a_list_of_numbers_is_a_sequence_like_any_other() {
    fn sorted<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<i32>, D::Error> {
        Vec::deserialize(deserializer).map(|mut list: Vec<i32>| {
            list.sort();
            list
        })
    }
    #[derive(Deserialize)]
    struct Sorted(#[serde(deserialize_with = "sorted")] Vec<i32>);

    testing::run(1, |world| {
        assert_eq!(pass::<VecDeque<i64>>(&world, &[1i8, 2][..])?, [1, 2]);
        assert_eq!(pass::<Vec<usize>>(&world, &VecDeque::from([1u64, 2]))?, [1, 2]);
        assert_eq!(pass::<Option<Vec<Metres>>>(&world, &vec![1.0])?, Some(vec![Metres(1.0)]));
        assert_eq!(pass::<(Vec<u8>,)>(&world, &(&&[1u8, 2][..],))?.0, [1, 2]);
        assert_eq!(pass::<Vec<u8>>(&world, &Vec::<u8>::new())?, [0u8; 0]);
        assert_eq!(pass::<Sorted>(&world, &vec![2, 1])?.0, [1, 2]);
        fails(pass::<[i32; 2]>(&world, &vec![1, 2, 3]), Mismatch, "more elements");
        Ok(())
    });
}

#[test]
fn a_value_of_another_type_is_an_error() {
    testing::run(1, |world| {
        fails(pass::<i32>(&world, &1.5f32), Mismatch, "the value from rank 0 is no i32: invalid type: floating point");
        fails(pass::<Vec<f32>>(&world, &vec![1i32]), Mismatch, "invalid type: i32, expected f32");
        fails(pass::<f32>(&world, &1f64), Mismatch, "invalid type: f64, expected f32");
        fails(pass::<u8>(&world, &300), Mismatch, "300");
        fails(pass::<Shape>(&world, "Square"), Mismatch, "unknown variant `Square`");
        world.send(&1f32, 0, 0)?;
        fails(world.receive_value::<f32>(0, 0), Mismatch, "sent f32, but rank 0 receives a serde value");
        fails(world.send_value(&deep(300), 0, 0), InvalidArgument, "nested more than 256 deep");
        assert_eq!(pass::<Value>(&world, &deep(256))?, deep(256));
        Ok(())
    });
}

fn deep(levels: usize) -> Value {
    (0..levels).fold(Value::Null, |inner, _| Value::Array(vec![inner]))
}

#[test]
fn bad_bytes_are_an_error() {
    #[derive(Deserialize)]
    struct Endless(#[allow(dead_code)] Option<Box<Endless>>);

    testing::run(1, |world| {
        world.send_value(&everything(), 0, 0)?;
        let (good, mut random) = (world.receive_vec::<u8>(0, 0)?.0, fastrand::Rng::with_seed(20));
        assert_eq!(pass_bytes::<Everything>(&world, &good)?, everything());
        for len in 0..good.len() {
            fails(pass_bytes::<Everything>(&world, &good[..len]), Mismatch, "is no ");
        }
        fails(pass_bytes::<Everything>(&world, &[&good[..], &[0]].concat()), Mismatch, "1 bytes follow");
        let mut refused = 0;
        for _ in 0..1000 {
            let mut bytes = good.clone();
            (0..3).for_each(|_| bytes[random.usize(..good.len())] = random.u8(..));
            refused += usize::from(pass_bytes::<Everything>(&world, &bytes).is_err());
        }
        assert!(refused > 900, "{refused}");
        for byte in 0..=u8::MAX {
            fails(pass_bytes::<Value>(&world, &[byte; 1001]), Mismatch, "is no ");
            fails(pass_bytes::<Endless>(&world, &[byte; 1001]), Mismatch, "is no ");
        }
        Ok(())
    });
}

#[test]
fn an_oversized_message_is_dropped() {
    on_both_transports(2, |world| {
        let (small, side) = (world.with_size_limit(1000), world.with_size_limit(1000).duplicate());
        if world.rank() == 0 {
            world.send_value(&vec![0u32; LONG], 1, 0)?;
            world.send_value(&"x".repeat(1001), 1, 0)?;
            world.send(&[0u32; 251], 1, 0)?;
            world.send_value("fits", 1, 0)?;
        } else {
            fails(small.receive_value::<Vec<u32>>(0, 0), Truncated, "1048576 bytes, but the size limit is 1000");
            fails(small.receive_value::<String>(0, 0), Truncated, "size limit");
            fails(small.receive_vec::<u32>(0, 0), Truncated, "size limit");
            assert_eq!(small.receive_value::<String>(0, 0)?.0, "fits");
        }
        let error = side.allgather_value(&"x".repeat(2000 * world.rank())).unwrap_err();
        assert!(error.to_string().contains("size limit"), "{error}");
        world.barrier()
    });
}

#[test]
fn collectives_of_values_work_for_every_root() {
    for size in [1, 2, 5] {
        testing::run(size, |world| {
            let (rank, word) = (world.rank(), |rank: usize| rank.to_string().repeat(rank));
            let words = Vec::from_iter((0..size).map(word));
            for root in 0..size {
                let is_root = rank == root;
                assert_eq!(world.broadcast_value(is_root.then(everything), root)?, everything());
                assert_eq!(world.gather_value(&word(rank), root)?, is_root.then(|| words.clone()));
                assert_eq!(world.scatter_value(if is_root { &words } else { &[][..] }, root)?, word(rank));
                assert_eq!(world.fold_value(word(rank), root, |a, b| a + &b)?, is_root.then(|| words.concat()));
            }
            assert_eq!(world.allgather_value(&word(rank))?, words);
            assert_eq!(world.allfold_value(word(rank), |a, b| a + &b)?, words.concat());
            let pairs = Vec::from_iter((0..size).map(|to| (rank, word(to))));
            assert_eq!(world.alltoall_value(&pairs)?, Vec::from_iter((0..size).map(|from| (from, word(rank)))));
            fails(world.broadcast_value(None::<u8>, rank), InvalidArgument, "the root must give a value");
            fails(world.alltoall_value(&[0; 7]), InvalidArgument, "7 parts");
            world.barrier()
        });
    }
}
