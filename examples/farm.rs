//! A task farm that survives the death of a worker: `ringmesh run -n 4 --keep-going farm [RANK_THAT_DIES]`.
//!
//! Rank 0 hands out ranges, in which the workers count the primes. A death fails only the operations that involve the
//! dead rank, so rank 0 gives that worker's task to another.

use std::ops::Range;

use ringmesh::{Communicator, ErrorKind, Request, Result};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
enum Order {
    CountPrimes(Range<u64>),
    Stop,
}

fn work(world: &Communicator, dies: bool) -> Result<()> {
    while let (Order::CountPrimes(range), _) = world.receive_value(0, 0)? {
        if dies {
            std::process::exit(7);
        }
        let is_prime = |&n: &u64| n > 1 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
        world.send(&range.filter(is_prime).count(), 0, 0)?;
    }
    Ok(())
}

/// `None` if the peer is dead.
fn unless_lost<T>(outcome: Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::PeerLost { Ok(None) } else { Err(error) })
}

fn manage(world: &Communicator) -> Result<(), Box<dyn std::error::Error>> {
    let mut tasks = Vec::from_iter((0..20).map(|task| 1000 * task..1000 * (task + 1)));
    let (mut idle, mut busy, mut answers, mut primes) = (Vec::from_iter(1..world.size()), vec![], vec![], 0);
    while !tasks.is_empty() || !busy.is_empty() {
        while !tasks.is_empty()
            && let Some(worker) = idle.pop()
        {
            let task = tasks.remove(0);
            // If the worker is dead, the receive fails too.
            unless_lost(world.send_value(&Order::CountPrimes(task.clone()), worker, 0))?;
            answers.push(world.start_receive(0usize, worker, 0)?);
            busy.push((worker, task));
        }
        if busy.is_empty() {
            return Err("no worker is left".into());
        }
        let done = Request::wait_any(&answers)?;
        let (worker, task) = busy.swap_remove(done);
        if let Some((count, _)) = unless_lost(answers.swap_remove(done).wait())? {
            primes += count;
            idle.push(worker);
        } else {
            println!("worker {worker} is lost, and its task is done again");
            tasks.push(task);
        }
    }
    println!("{primes} primes below 20000");
    Ok(idle.into_iter().try_for_each(|worker| unless_lost(world.send_value(&Order::Stop, worker, 0)).map(drop))?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (world, dying) = (ringmesh::init()?, std::env::args().nth(1).map(|rank| rank.parse()).transpose()?);
    if world.rank() == 0 { manage(&world) } else { Ok(work(&world, dying == Some(world.rank()))?) }
}
