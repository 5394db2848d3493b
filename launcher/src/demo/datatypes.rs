//! Rank 0 shows a datatype and sends it; the last rank receives it into a plain slice, checks it, and says what came.

use std::fmt::Debug;
use std::io::{self, Write};

use ringmesh::{Communicator, Datatype, DatatypeError, Order, Receivable, Selection, Sendable};

use crate::cli::{print, printed};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Sendable, Receivable)]
#[repr(C)]
struct Particle {
    mass: f64,
    kind: u8,
}

struct Example<'a, T> {
    title: &'a str,
    data: &'a [T],
    /// The element of `data` that displacements count from.
    start: usize,
    count: usize,
    datatype: std::result::Result<Datatype, DatatypeError>,
    expected: &'a [T],
}

pub(super) fn run(world: &Communicator) -> Result<()> {
    let numbers: Vec<f32> = (0..1000u16).map(f32::from).collect();
    let float = f32::datatype();
    let of_numbers = |title, start, datatype, expected: &[f32]| {
        Example { title, data: &numbers, start, count: 1, datatype, expected }.show(world)
    };
    let run = Datatype::indexed_block(5, &[5], float);
    of_numbers("Elements 5 to 9 of an array whose element i is i", 0, run, &[5., 6., 7., 8., 9.])?;
    let stride = Datatype::vector(6, 1, 2, float);
    of_numbers("Every second element, from 5 to 15", 5, stride, &[5., 7., 9., 11., 13., 15.])?;
    let backwards = Datatype::vector(3, 1, -2, float);
    of_numbers("Every second element, backwards from 4", 4, backwards, &[4., 2., 0.])?;
    let block = Datatype::subarray(&[4, 16], &[2, 3], &[1, 4], Order::C, float);
    of_numbers("Rows 1 and 2, columns 4 to 6, of a 4 by 16 matrix", 0, block, &[20., 21., 22., 36., 37., 38.])?;

    let particles = [Particle { mass: 1.5, kind: 1 }, Particle { mass: 2.5, kind: 2 }];
    let (title, datatype) = ("Two structs, without their padding", Ok(Particle::datatype().clone()));
    Example { title, data: &particles, start: 0, count: 2, datatype, expected: &particles }.show(world)
}

impl<T: Receivable + Debug + PartialEq> Example<'_, T> {
    fn show(self, world: &Communicator) -> Result<()> {
        let (last, datatype) = (world.size() - 1, self.datatype.map_err(Error::new)?);
        if world.rank() == 0 {
            let picture = format!("{datatype}\n\n{}", datatype.byte_map(self.count)).replace('\n', "\n    ");
            print(&format!("{}\n\n    {}", self.title, picture.replace("    \n", "\n")))?;
            let part = Selection::typed(self.start, self.count, &datatype).and_then(|part| part.view(self.data));
            world.send(&part.map_err(Error::new)?, last, 0)?;
        }
        if world.rank() == last {
            let (received, status) = world.receive_vec::<T>(0, 0)?;
            if received != self.expected {
                return Err(Error::new(format!("{received:?} came in place of {:?}", self.expected)));
            }
            world.send(&format!("rank {last} got one message of {} bytes: {received:?}", status.bytes), 0, 1)?;
        }
        if world.rank() == 0 {
            let (answer, _) = world.receive_vec(last, 1)?;
            printed(writeln!(io::stdout(), "\n    {}\n", String::from_utf8_lossy(&answer)))?;
        }
        Ok(())
    }
}
