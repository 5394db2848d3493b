//! A lock-free stack of jobs on rank 0, built on load-linked and store-conditional: `ringmesh run -n 4 stack`.
//!
//! Each rank takes a job, works on it a little, and puts it back unless it is finished. So the same job returns to the
//! top again and again, with another one below it. A stack built on compare-and-swap would take that for no change, and
//! lose or repeat jobs. A reservation notices every write.

use ringmesh::{Communicator, Op, ReservationWindow, Result, Window};

const JOBS: usize = 16;
const STEPS_PER_JOB: u64 = 50;
/// Jobs are numbered from 1, so that a zeroed window is an empty stack.
const NONE: usize = 0;

struct Stack {
    top: ReservationWindow<usize>,
    /// For each job on the stack, the one below it.
    below: Window<usize>,
}

impl Stack {
    fn new(world: &Communicator) -> Result<Self> {
        let here = usize::from(world.rank() == 0);
        Ok(Self { top: ReservationWindow::allocate(world, here)?, below: Window::allocate(world, here * (JOBS + 1))? })
    }

    fn push(&self, job: usize) -> Result<()> {
        loop {
            let (top, reservation) = self.top.load_linked(0, 0)?;
            self.below.swap(top, 0, job)?;
            if self.top.store_conditional(reservation, job)? {
                return Ok(());
            }
        }
    }

    fn pop(&self) -> Result<Option<usize>> {
        loop {
            let (top, reservation) = self.top.load_linked(0, 0)?;
            if top == NONE {
                return Ok(None);
            }
            if self.top.store_conditional(reservation, self.below.load(0, top)?)? {
                return Ok(Some(top));
            }
        }
    }
}

fn main() -> Result<()> {
    let world = ringmesh::init()?;
    let stack = Stack::new(&world)?;
    let steps = Window::<u64>::allocate(&world, if world.rank() == 0 { JOBS + 1 } else { 0 })?;
    if world.rank() == 0 {
        (1..=JOBS).try_for_each(|job| stack.push(job))?;
    }
    world.barrier()?;

    // A rank that finds the stack empty may stop: whoever holds a job will come back to it.
    let mut own_steps = 0u64;
    while let Some(job) = stack.pop()? {
        // Only the holder of a job touches its count, so a plain get and put will do.
        let mut done = 0u64;
        steps.get(&mut done, 0, job)?;
        steps.put(&(done + 1), 0, job)?;
        steps.flush(0)?;
        own_steps += 1;
        if done + 1 < STEPS_PER_JOB {
            stack.push(job)?;
        }
    }

    let mut all_steps = 0u64;
    world.allreduce(&own_steps, &mut all_steps, Op::Sum)?;
    let steps = steps.into_vec()?;
    if world.rank() == 0 {
        let finished = steps.iter().filter(|&&done| done == STEPS_PER_JOB).count();
        println!("{finished} of {JOBS} jobs were finished, in {all_steps} steps");
    }
    Ok(())
}
