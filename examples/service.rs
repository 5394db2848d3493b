//! A tokio service: rank 0 answers the other ranks' queries, each in a task of its own: `ringmesh run -n 3 service`.

use std::error::Error;
use std::time::Duration;

use ringmesh::{ANY_SOURCE, Communicator};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const QUERY: u32 = 0;
const ANSWER: u32 = 1;

#[derive(Serialize, Deserialize)]
enum Query {
    Reverse(String),
    Sum(Vec<f64>),
}

async fn answer(world: Communicator, query: Query, client: usize) -> ringmesh::Result<()> {
    // Stands in for a database or a web request.
    sleep(Duration::from_millis(2)).await;
    let text: String = match query {
        Query::Reverse(text) => text.chars().rev().collect(),
        Query::Sum(numbers) => numbers.iter().sum::<f64>().to_string(),
    };
    world.start_send_value(&text, client, ANSWER)?.await.map(drop)
}

async fn serve(world: &Communicator) -> Result<(), Box<dyn Error>> {
    // It is done once every client has started it too.
    let mut all_done = world.start_barrier()?;
    let (mut tasks, mut queries) = (JoinSet::new(), 0);
    loop {
        // A receive that loses is dropped, which loses no message.
        tokio::select! {
            received = world.receive_value_async(ANY_SOURCE, QUERY) => {
                let (query, status) = received?;
                tasks.spawn(answer(world.clone(), query, status.source));
                queries += 1;
            }
            Some(finished) = tasks.join_next() => finished??,
            outcome = &mut all_done => break outcome.map(drop)?,
        }
    }
    println!("answered {queries} queries");
    Ok(())
}

async fn ask(world: &Communicator) -> Result<(), Box<dyn Error>> {
    for query in [Query::Reverse(format!("rank {}", world.rank())), Query::Sum(vec![0.5; 100_000 * world.rank()])] {
        world.start_send_value(&query, 0, QUERY)?.await?;
        let (text, _) = timeout(Duration::from_secs(60), world.receive_value_async::<String>(0, ANSWER)).await??;
        println!("{text}");
    }
    Ok(world.start_barrier()?.await.map(drop)?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let world = ringmesh::init()?;
    if world.rank() == 0 { serve(&world).await } else { ask(&world).await }
}
