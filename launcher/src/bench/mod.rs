//! `ringmesh bench`: launches ranks that time and check collectives, and shows what they report.
//!
//! Rank 0 reports in JSON lines, so the table, the progress bar and the chart are made here, wherever it runs.

mod case;
mod measure;
mod numbers;
mod options;
mod plot;
mod relay;
mod report;

use std::fs::{self, File};
use std::io::Write;

use indicatif::{ProgressBar, ProgressStyle};

pub(crate) use case::{Collective, Event, Op, Row, Sweep, Type};
pub(crate) use options::{Options, parse_bytes};
pub(crate) use relay::relay;
pub(crate) use report::{describe_job, in_units};

use crate::error::Context;
use crate::{Error, Result};

pub(crate) fn run(options: &Options) -> Result<()> {
    if let Some(sweep) = &options.as_rank {
        return measure::run(&serde_json::from_str(sweep).map_err(Error::usage)?);
    }
    let sweep = options.sweep()?;
    let unwritable = |path: &std::path::Path| format!("cannot write {}", path.display());
    if let Some(path) = options.plot.as_ref().filter(|_| !options.job.dry_run) {
        File::options().append(true).create(true).open(path).context(unwritable(path))?;
    }

    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} sizes, {elapsed}").expect("the template is valid");
    let progress = ProgressBar::no_length().with_style(style);
    let (mut members, mut rows) = (Vec::new(), Vec::<Row>::new());
    let default_ranks = ringmesh_bootstrap::usable_cores().clamp(2, 8);
    let outcome = relay(&options.job, default_ranks, &sweep, |event, out| {
        let mut text = String::new();
        match event {
            Event::Started { ranks, cases } => {
                progress.set_length(cases as u64);
                text = format!("# {}\n", describe_job(&ranks));
                members = ranks;
            }
            Event::Measured(row) => {
                if rows.last().is_none_or(|last| last.collective != row.collective) {
                    text = report::heading(row.collective);
                }
                text += &report::line(&row);
                rows.push(row);
                progress.inc(1);
            }
        }
        if options.json { Ok(()) } else { progress.suspend(|| out.write_all(text.as_bytes())) }
    });
    progress.finish_and_clear();
    outcome?;
    if options.job.dry_run {
        return Ok(());
    }

    let wrong = rows.iter().map(Row::wrong).sum();
    crate::cli::print(&if options.json { report::json(&members, &rows) } else { report::summary(&rows, wrong) })?;
    if let Some(path) = &options.plot {
        fs::write(path, plot::draw(&describe_job(&members), &rows)).context(unwritable(path))?;
    }
    if wrong == 0 { Ok(()) } else { Err(Error::new(format!("{wrong} elements were wrong"))) }
}
