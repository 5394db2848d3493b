//! `ringmesh demo`: small jobs that show what ringmesh does, and check their own results.

mod allreduce;
mod counter;
mod datatypes;

use clap::{Args, ValueEnum};

use crate::bench::parse_bytes;
use crate::{JobOptions, Result, launch_self};

#[derive(Clone, Copy, ValueEnum)]
enum Demo {
    /// Sum a large buffer round the TCP ring, and then on the fastest path
    Allreduce,
    /// Show some derived datatypes, and send each as one message
    Datatypes,
    /// Add to one counter from all ranks: by get and put, by LL/SC, and by fetch-and-add
    Counter,
}

#[derive(Args)]
pub(crate) struct Options {
    /// Which demo
    name: Demo,
    /// The size of the buffer that allreduce sums
    #[arg(long, value_name = "BYTES", default_value = "32M", value_parser = parse_bytes)]
    bytes: usize,
    /// Be a rank of the demo.
    #[arg(long, hide = true)]
    as_rank: bool,
    #[command(flatten)]
    job: JobOptions,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    match (options.name, options.as_rank) {
        (Demo::Allreduce, _) => allreduce::run(&options.job, options.bytes),
        (Demo::Datatypes, false) => launch_self(&options.job, 2, &["demo", "datatypes", "--as-rank"]),
        (Demo::Datatypes, true) => datatypes::run(&ringmesh::init()?),
        (Demo::Counter, false) => launch_self(&options.job, counter::RANKS, &["demo", "counter", "--as-rank"]),
        (Demo::Counter, true) => counter::run(&ringmesh::init()?),
    }
}
