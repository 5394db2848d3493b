//! Random views and hints against a simple model, on ranks that are threads of this process.

mod shapes;

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use ringmesh_datatypes::{Basic, Datatype};
use ringmesh_engine::{Buffer, Call, Comm, Engine, Settings, UniqueId};
use ringmesh_io::{Access, Data, Direction, File, Mode, Position, View};

use self::shapes::{Shape, shapes};

const CALL: Call = Call::named("test");
/// What memory holds where a read stores nothing.
const UNTOUCHED: u8 = 255;

type Hints = BTreeMap<&'static str, &'static str>;

/// One rank's part in a [`Step`].
#[derive(Clone, Debug)]
struct Part {
    shape: Shape,
    offset: usize,
    len: usize,
    /// The distance between its bytes in memory.
    stride: usize,
}

/// One access by all ranks.
#[derive(Clone, Debug)]
struct Step {
    access: Access,
    nonblocking: bool,
    hints: Hints,
    displacement: usize,
    parts: Vec<Part>,
}

fn hints() -> impl Strategy<Value = Hints> {
    let one = |key, values: &'static [&'static str]| (Just(key), select(values));
    let (sizes, switches) = (&["256", "1000", "4096", "1000000"], &["enable", "enable", "automatic", "disable"]);
    let all = vec![
        one("cb_buffer_size", sizes),
        one("ind_rd_buffer_size", sizes),
        one("ind_wr_buffer_size", sizes),
        one("cb_nodes", &["1", "2", "9"]),
        one("striping_unit", &["48", "4096"]),
        one("romio_cb_read", switches),
        one("romio_cb_write", switches),
        one("romio_ds_read", switches),
        one("ringmesh_mmap", &["enable", "disable"]),
    ];
    all.prop_map(Hints::from_iter)
}

fn step(ranks: usize) -> impl Strategy<Value = Step> {
    let (offset, len) = (prop_oneof![Just(0), 0..300usize], prop_oneof![1 => Just(0), 6 => 0..1500usize]);
    let form = (select(&[Direction::Read, Direction::Write]), prop::bool::weighted(0.7), prop::bool::weighted(0.2));
    (form, hints(), 0..100usize, shapes(ranks), vec((offset, len, 1..3usize), ranks)).prop_map(
        |((direction, collective, nonblocking), hints, displacement, shapes, ranges)| {
            let part = |(shape, (offset, len, stride))| Part { shape, offset, len, stride };
            let (access, parts) =
                (Access { direction, position: Position::Individual, collective }, shapes.into_iter());
            Step { access, nonblocking, hints, displacement, parts: parts.zip(ranges).map(part).collect() }
        },
    )
}

/// What step `number` writes to a byte of the file. It is the same for all ranks, so their views may overlap.
fn value(number: usize, byte: usize) -> u8 {
    ((byte * 7 + number * 31) % 251 + 1) as u8
}

/// Moves `memory[0]`, `memory[stride]` and so on, and returns how many bytes that were.
fn transfer(file: &File, access: Access, nonblocking: bool, memory: &mut [u8], stride: usize) -> usize {
    let byte = Datatype::resized(0, stride as isize, Basic::Byte.datatype()).unwrap();
    // SAFETY: the access ends within this function.
    let data = Ok(Data::Native(unsafe { Buffer::typed(memory.as_mut_ptr(), memory.len() / stride, &byte) }));
    if nonblocking { file.start(CALL, access, data).unwrap().wait(CALL) } else { file.access(CALL, access, data) }
        .unwrap()
}

fn open(comm: &Comm, path: &Path) -> File {
    let mode = Mode { read: true, write: true, ..Mode::default() };
    File::open(comm, CALL, Ok((path, mode)), &|_| None).unwrap()
}

fn set_view(file: &File, displacement: usize, filetype: &Datatype, hints: &Hints) {
    let view = View::new(displacement, Basic::Byte.datatype(), filetype, true);
    file.set_view(CALL, view, &|key| hints.get(key).map(|&value| value.to_owned())).unwrap();
}

/// Does the steps, and returns what the file must then hold. A wrong result is returned late, so that no rank waits.
fn follow(comm: &Comm, path: &Path, mut model: Vec<u8>, steps: &[Step]) -> Result<Vec<u8>, String> {
    let (file, mut outcome) = (open(comm, path), Ok(()));
    for (number, Step { access, nonblocking, hints, displacement, parts }) in steps.iter().enumerate() {
        let bytes_of = |part: &Part| part.shape.tiled(part.offset, part.len).into_iter().map(|at| displacement + at);
        let own = &parts[comm.rank() as usize];
        let spread = |values: &[u8]| {
            let mut memory = vec![UNTOUCHED; bytes_of(own).len() * own.stride];
            memory.iter_mut().step_by(own.stride).zip(values).for_each(|(place, &value)| *place = value);
            memory
        };
        let values: Vec<u8> = if access.direction == Direction::Write {
            for byte in parts.iter().flat_map(bytes_of) {
                model.resize(model.len().max(byte + 1), 0);
                model[byte] = value(number, byte);
            }
            bytes_of(own).map(|byte| model[byte]).collect()
        } else {
            bytes_of(own).map_while(|byte| model.get(byte).copied()).collect()
        };
        let mut memory = spread(if access.direction == Direction::Write { &values } else { &[] });
        set_view(&file, *displacement, &own.shape.datatype, hints);
        file.seek(ringmesh_io::Seek::Start(own.offset as isize)).unwrap();
        let moved = transfer(&file, *access, *nonblocking, &mut memory, own.stride);
        if moved != values.len() || memory != spread(&values) {
            outcome = Err(format!("step {number} on rank {}: {moved} bytes, not {values:?}: {memory:?}", comm.rank()));
        }
    }
    file.close(CALL).unwrap();
    outcome.map(|()| model)
}

fn on_each<T: Sync, R: Send>(items: &[T], action: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.iter().map(|item| scope.spawn(|| action(item))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Runs `body` with the communicators of all ranks of a job, and the path of an empty file.
fn with_job(size: u32, tcp_only: bool, body: impl FnOnce(&[Comm], &Path)) {
    let (id, file) = (UniqueId::serve(true).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let settings = Settings { tcp_only, timeout: Some(Duration::from_secs(60)), ..Settings::default() };
    let join = |&rank: &u32| Engine::join(&id, rank, size, settings.clone()).unwrap().world();
    let comms = on_each(&Vec::from_iter(0..size), join);
    body(&comms, file.path());
    on_each(&comms, |comm| comm.engine().finalize(CALL).unwrap());
}

#[test]
fn random_views_read_and_write_what_the_model_says() {
    for (ranks, tcp_only) in [(1, false), (2, false), (3, true), (4, false)] {
        let config = ProptestConfig { rng_seed: RngSeed::Fixed(ranks.into()), ..ProptestConfig::default() };
        let cases = if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { 40 };
        let mut runner = TestRunner::new(ProptestConfig { cases, failure_persistence: None, ..config });
        with_job(ranks, tcp_only, |comms, path| {
            let outcome = runner.run(&(0..6000usize, vec(step(comms.len()), 1..4)), |(size, steps)| {
                let initial = Vec::from_iter((0..size).map(|byte| value(9, byte)));
                fs::write(path, &initial).unwrap();
                for model in on_each(comms, |comm| follow(comm, path, initial.clone(), &steps)) {
                    prop_assert!(model.map_err(TestCaseError::fail)? == fs::read(path).unwrap(), "the file is wrong");
                }
                Ok(())
            });
            outcome.unwrap_or_else(|failure| panic!("{failure}"));
        });
    }
}

/// A list of the pieces would take 64 GB.
#[test]
fn a_view_of_billions_of_pieces_is_not_flattened() {
    const PIECES: usize = 4_000_000_000;
    with_job(2, false, |comms, path| {
        on_each(comms, |comm| {
            let (file, rank) = (open(comm, path), comm.rank() as u8);
            let filetype = Datatype::vector(PIECES, 1, 2, Basic::Byte.datatype()).unwrap();
            set_view(&file, rank.into(), &filetype, &Hints::from([("romio_cb_write", "enable")]));
            let access = Access { direction: Direction::Write, position: Position::At(PIECES - 3), collective: true };
            assert_eq!(transfer(&file, access, false, &mut [rank + 1, rank + 3, rank + 5], 1), 3);
            file.seek(ringmesh_io::Seek::End(0)).unwrap();
            assert_eq!(file.position().unwrap(), PIECES + usize::from(rank == 0));
            file.close(CALL).unwrap();
        });
        let mut end = [0; 8];
        fs::File::open(path).unwrap().read_exact_at(&mut end, 2 * PIECES as u64 - 8).unwrap();
        assert_eq!(end, [0, 0, 1, 2, 3, 4, 5, 6]);
    });
}
