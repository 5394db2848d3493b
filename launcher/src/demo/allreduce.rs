//! Two jobs of the benchmark, told as a story.

use std::io::Write;

use crate::bench::{Collective, Event, Op, Sweep, Type, describe_job, in_units, relay};
use crate::cli::print;
use crate::{Error, JobOptions, Result};

const RANKS: u32 = 4;

pub(super) fn run(options: &JobOptions, bytes: usize) -> Result<()> {
    let ring = JobOptions { transport: Some("tcp".into()), algorithm: Some("ring".into()), ..options.clone() };
    print(&format!("Each rank holds {} of f32, and all end up with the sum.", in_units(bytes)))?;
    let slow = sum("Round the TCP ring", &ring, bytes)?;
    let fast = sum("On the fastest path", options, bytes)?;
    match slow.zip(fast) {
        Some((slow, fast)) => {
            print(&format!("\nThe second job ran at {:.1} times the speed of the first.", slow / fast))
        }
        None => Ok(()),
    }
}

/// The microseconds of one sum, unless this was a dry run.
fn sum(title: &str, options: &JobOptions, bytes: usize) -> Result<Option<f64>> {
    let sweep = Sweep {
        collectives: vec![Collective::Allreduce],
        types: vec![Type::F32],
        ops: vec![Op::Sum],
        sizes: vec![bytes],
        root: 0,
        iterations: None,
    };
    print(&format!("\n{title}"))?;
    let (mut time_us, mut wrong) = (None, 0);
    relay(options, RANKS, &sweep, |event, out| match event {
        Event::Started { ranks, .. } => {
            let pids: Vec<String> = ranks.iter().take(8).map(|rank| rank.pid.to_string()).collect();
            let more = if ranks.len() > pids.len() { ", ..." } else { "" };
            writeln!(out, "  started    processes {}{more}", pids.join(", "))?;
            writeln!(out, "  connected  {}", describe_job(&ranks))
        }
        Event::Measured(row) => {
            let Some(timing) = row.in_place else { return Ok(()) };
            (time_us, wrong) = (Some(timing.time_us), row.wrong());
            let algorithm = row.algorithm.unwrap_or_default();
            writeln!(out, "  reduced    in {:.2} ms, by the {algorithm} algorithm", timing.time_us / 1e3)?;
            writeln!(
                out,
                "  bandwidth  {:.2} GB/s of data, {:.2} GB/s on the bus",
                timing.algbw_gb_s, timing.busbw_gb_s
            )?;
            writeln!(out, "  checked    {} sums on every rank: {wrong} wrong", row.count)
        }
    })?;
    if wrong == 0 { Ok(time_us) } else { Err(Error::new(format!("{wrong} sums were wrong"))) }
}
