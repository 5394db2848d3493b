//! `--trace`: every rank's calls as a timeline in the Trace Event format, and a summary of where the time went.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ringmesh_bootstrap::TraceEvent;
use serde_json::json;

use crate::Result;
use crate::error::Context;
use crate::table::align;

/// The longest lists in the summary.
const CALLS_SHOWN: usize = 10;
const RANKS_SHOWN: usize = 3;

#[derive(Default)]
struct Totals {
    count: u64,
    time: Duration,
    waited: Duration,
}

/// Events go to the file as they come, so a long job's trace takes no memory.
pub(super) struct Trace {
    path: PathBuf,
    file: BufWriter<File>,
    written: io::Result<()>,
    origin_ns: i128,
    hosts: Vec<String>,
    calls: HashMap<String, Totals>,
    /// For each rank, the start of its first call and the end of its last.
    spans: Vec<Option<(u64, u64)>>,
    /// How long the first rank waited for the second.
    waits: HashMap<(u32, u32), Duration>,
}

impl Trace {
    pub(super) fn create(path: &Path, rank_hosts: &[&str]) -> Result<Trace> {
        let file = File::create(path).context(format_args!("cannot create {}", path.display()))?;
        let names = rank_hosts.iter().enumerate().flat_map(|(rank, host)| {
            let about = |name: &str, args| json!({"ph": "M", "name": name, "pid": rank + 1, "args": args}).to_string();
            [
                about("process_name", json!({"name": format!("rank {rank} on {host}")})),
                about("process_sort_index", json!({"sort_index": rank})),
            ]
        });
        let mut file = BufWriter::new(file);
        Ok(Trace {
            path: path.to_owned(),
            written: write!(file, "{{\"traceEvents\":[\n{}", names.collect::<Vec<_>>().join(",\n")),
            file,
            origin_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i128,
            hosts: rank_hosts.iter().map(|&host| host.to_owned()).collect(),
            calls: HashMap::new(),
            spans: vec![None; rank_hosts.len()],
            waits: HashMap::new(),
        })
    }

    pub(super) fn record(&mut self, rank: u32, events: Vec<TraceEvent>) {
        for event in events {
            if self.written.is_ok() {
                self.written = self.write(rank, &event);
            }
            let (start, end) = (event.start_ns, event.start_ns.saturating_add(event.duration_ns));
            let (first, last) = self.spans[rank as usize].get_or_insert((start, end));
            (*first, *last) = (start.min(*first), end.max(*last));
            let waited = Duration::from_nanos(event.waited_ns);
            if let Some(other) = event.waited_for.filter(|&other| (other as usize) < self.hosts.len()) {
                *self.waits.entry((rank, other)).or_default() += waited;
            }
            let totals = self.calls.entry(event.call).or_default();
            totals.count += 1;
            totals.time += Duration::from_nanos(event.duration_ns);
            totals.waited += waited;
        }
    }

    /// Completes the file, and returns the summary.
    pub(super) fn finish(mut self) -> Result<String> {
        let summary = self.summary();
        let written = self.written.and_then(|()| self.file.write_all(b"\n]}\n")).and_then(|()| self.file.flush());
        written.context(format_args!("cannot write to {}", self.path.display()))?;
        Ok(summary)
    }

    /// Times are in microseconds from the launch. Process 0 is special to viewers, so ranks count from 1 there.
    fn write(&mut self, rank: u32, event: &TraceEvent) -> io::Result<()> {
        let start = (i128::from(event.start_ns) - self.origin_ns).max(0) as f64 / 1e3;
        let (id, duration) = (rank + 1, event.duration_ns as f64 / 1e3);
        write!(self.file, ",\n{{\"ph\":\"X\",\"pid\":{id},\"tid\":{id},\"ts\":{start},\"dur\":{duration},\"name\":")?;
        serde_json::to_writer(&mut self.file, &event.call)?;
        if let Some(other) = event.waited_for {
            let waited = event.waited_ns as f64 / 1e3;
            write!(self.file, ",\"args\":{{\"waited_for_rank\":{other},\"waited_us\":{waited}}}")?;
        }
        self.file.write_all(b"}")
    }

    /// The ranks that held others up, worst first: the longest that anyone waited for each, less its own waiting.
    ///
    /// A rank that only passes on another's delay, as in a tree or a ring, is thus not blamed for it.
    fn stragglers(&self) -> Vec<(usize, Duration)> {
        let mut times = vec![(Duration::ZERO, Duration::ZERO); self.hosts.len()];
        for (&(waiter, awaited), &waited) in &self.waits {
            times[awaited as usize].0 = times[awaited as usize].0.max(waited);
            times[waiter as usize].1 += waited;
        }
        let mut delays: Vec<_> = times.iter().map(|&(caused, own)| caused.saturating_sub(own)).enumerate().collect();
        delays.sort_by_key(|&(_, delay)| Reverse(delay));
        let worst = delays[0].1;
        delays.into_iter().take(RANKS_SHOWN).filter(|&(_, delay)| delay > worst / 10).collect()
    }

    fn summary(&self) -> String {
        let path = self.path.display();
        let whole =
            self.spans.iter().flatten().map(|(first, last)| Duration::from_nanos(last - first)).sum::<Duration>();
        if whole.is_zero() {
            return format!("no rank recorded a call, so the trace in {path} is empty");
        }
        let time = |time: Duration| format!("{time:.1?}");
        let share = |time: Duration| format!("{:.1}%", 100.0 * time.div_duration_f64(whole));
        let mut calls: Vec<_> = self.calls.iter().collect();
        calls.sort_by_key(|(name, totals)| (Reverse(totals.time), *name));
        let mut rows = vec![["  CALL", "COUNT", "TIME", "SHARE", "WAITING"].map(str::to_owned)];
        rows.extend(calls.iter().take(CALLS_SHOWN).map(|(name, totals)| {
            [format!("  {name}"), totals.count.to_string(), time(totals.time), share(totals.time), time(totals.waited)]
        }));
        let outside = whole.saturating_sub(calls.iter().map(|(_, totals)| totals.time).sum());
        rows.push(["  (between calls)".to_owned(), String::new(), time(outside), share(outside), String::new()]);

        let named = self.stragglers().into_iter();
        let named = named.map(|(rank, delay)| format!("rank {rank} on {} ({})", self.hosts[rank], time(delay)));
        let blame = match named.collect::<Vec<_>>().join(", ") {
            ranks if ranks.is_empty() => "no rank held the others up".to_owned(),
            ranks => format!("the others waited longest for {ranks}"),
        };
        format!("wrote {path}, which ui.perfetto.dev opens. Summed over all ranks:\n{}\n  {blame}", align(&rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_that_passes_on_a_delay_is_not_blamed() {
        let mut trace = Trace::create(Path::new("/dev/null"), &["a"; 4]).unwrap();
        trace.waits = [(1, 0), (2, 0), (0, 3)].map(|pair| (pair, Duration::from_secs(2))).into();
        assert_eq!(trace.stragglers(), [(3, Duration::from_secs(2))]);
    }

    #[test]
    fn the_file_is_json_and_the_summary_names_the_slow_rank() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut trace = Trace::create(file.path(), &["a", "b"]).unwrap();
        let origin = trace.origin_ns as u64;
        let event = |call: &str, start_ms: u64, ms: u64, waited_for: Option<u32>| TraceEvent {
            call: call.to_owned(),
            start_ns: origin + start_ms * 1_000_000,
            duration_ns: ms * 1_000_000,
            waited_for,
            waited_ns: waited_for.map_or(0, |_| ms * 900_000),
        };
        trace.record(0, vec![event("init", 0, 10, None), event("sum \"x\"", 10, 90, Some(1))]);
        trace.record(1, vec![event("init", 0, 10, None), event("sum \"x\"", 90, 10, None)]);
        let summary = trace.finish().unwrap();
        let words = summary.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains("sum \"x\" 2 100.0ms 50.0% 81.0ms init 2 20.0ms 10.0%"), "{summary}");
        assert!(words.ends_with("(between calls) 80.0ms 40.0% the others waited longest for rank 1 on b (81.0ms)"));

        let json: serde_json::Value = serde_json::from_reader(file.reopen().unwrap()).unwrap();
        let expected = json!({"ph": "X", "pid": 1, "tid": 1, "ts": 10000, "dur": 90000, "name": "sum \"x\"",
            "args": {"waited_for_rank": 1, "waited_us": 81000}});
        assert_eq!(json["traceEvents"][5], expected);
    }
}
