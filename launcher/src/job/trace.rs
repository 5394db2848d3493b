//! `--trace`: every rank's calls as a timeline in the Trace Event format, and a summary of where the time went.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ringmesh_bootstrap::TraceEvent;
use serde::Serialize;
use serde_json::json;

use crate::Result;
use crate::error::Context;
use crate::table::align;

/// The longest lists in the summary.
const CALLS_SHOWN: usize = 10;
const RANKS_SHOWN: usize = 3;
/// Above the id of every process in the trace.
const FIRST_ROW: u32 = 2 * crate::hosts::MAX_RANKS;

#[derive(Default)]
struct Totals {
    count: u64,
    time: Duration,
    waited: Duration,
}

struct Thread {
    /// Its id in the trace.
    row: u32,
    /// The start of its first call and the end of its last.
    first: u64,
    last: u64,
}

/// A complete event of the format.
#[derive(Serialize)]
struct Call<'a> {
    ph: &'a str,
    pid: u32,
    tid: u32,
    ts: f64,
    dur: f64,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Waited>,
}

#[derive(Serialize)]
struct Waited {
    waited_for_rank: u32,
    waited_us: f64,
}

/// Events go to the file as they come, so a long job's trace takes no memory.
pub(super) struct Trace {
    path: PathBuf,
    file: BufWriter<File>,
    written: io::Result<()>,
    /// What comes before the next entry.
    separator: &'static str,
    origin_ns: i128,
    hosts: Vec<String>,
    calls: HashMap<String, Totals>,
    /// By rank and the kernel's id.
    threads: HashMap<(u32, u32), Thread>,
    /// How long the first rank waited for the second.
    waits: HashMap<(u32, u32), Duration>,
}

impl Trace {
    pub(super) fn create(path: &Path) -> Result<Trace> {
        let mut file = BufWriter::new(File::create(path).context(format_args!("cannot create {}", path.display()))?);
        Ok(Trace {
            path: path.to_owned(),
            written: file.write_all(b"{\"traceEvents\":["),
            file,
            separator: "\n",
            origin_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i128,
            hosts: Vec::new(),
            calls: HashMap::new(),
            threads: HashMap::new(),
            waits: HashMap::new(),
        })
    }

    /// A rank on each of these hosts, numbered onward from the last. Process 0 is special to viewers, so ranks count
    /// from 1 there.
    pub(super) fn add_ranks(&mut self, hosts: &[String]) {
        for host in hosts {
            let rank = self.hosts.len();
            self.hosts.push(host.clone());
            let about = |name: &str, args| json!({"ph": "M", "name": name, "pid": rank + 1, "args": args});
            self.write(&about("process_name", json!({"name": format!("rank {rank} on {host}")})));
            self.write(&about("process_sort_index", json!({"sort_index": rank})));
        }
    }

    pub(super) fn record(&mut self, rank: u32, events: Vec<TraceEvent>) {
        for event in events {
            let (start, end) = (event.start_ns, event.start_ns.saturating_add(event.duration_ns));
            let thread = self.thread(rank, event.thread, start);
            (thread.first, thread.last) = (start.min(thread.first), end.max(thread.last));
            let row = thread.row;
            self.write_call(rank, row, &event);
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

    fn thread(&mut self, rank: u32, id: u32, start: u64) -> &mut Thread {
        // Viewers take a thread's id to be unique in the trace, which the kernel's is not across hosts.
        let row = FIRST_ROW + self.threads.len() as u32;
        if !self.threads.contains_key(&(rank, id)) {
            let name = json!({"name": format!("thread {id}")});
            self.write(&json!({"ph": "M", "name": "thread_name", "pid": rank + 1, "tid": row, "args": name}));
        }
        self.threads.entry((rank, id)).or_insert(Thread { row, first: start, last: start })
    }

    /// Times are in microseconds from the launch.
    fn write_call(&mut self, rank: u32, row: u32, event: &TraceEvent) {
        let start = (i128::from(event.start_ns) - self.origin_ns).max(0) as f64 / 1e3;
        let args =
            event.waited_for.map(|rank| Waited { waited_for_rank: rank, waited_us: event.waited_ns as f64 / 1e3 });
        let duration = event.duration_ns as f64 / 1e3;
        self.write(&Call { ph: "X", pid: rank + 1, tid: row, ts: start, dur: duration, name: &event.call, args });
    }

    fn write(&mut self, entry: &impl Serialize) {
        if self.written.is_ok() {
            let separator = std::mem::replace(&mut self.separator, ",\n");
            self.written = self
                .file
                .write_all(separator.as_bytes())
                .and_then(|()| Ok(serde_json::to_writer(&mut self.file, entry)?));
        }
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
            self.threads.values().map(|thread| Duration::from_nanos(thread.last - thread.first)).sum::<Duration>();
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
        let mut trace = Trace::create(Path::new("/dev/null")).unwrap();
        trace.add_ranks(&vec!["a".to_owned(); 4]);
        trace.waits = [(1, 0), (2, 0), (0, 3)].map(|pair| (pair, Duration::from_secs(2))).into();
        assert_eq!(trace.stragglers(), [(3, Duration::from_secs(2))]);
    }

    #[test]
    fn the_file_is_json_and_the_summary_names_the_slow_rank() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut trace = Trace::create(file.path()).unwrap();
        trace.add_ranks(&["a", "b"].map(str::to_owned));
        let origin = trace.origin_ns as u64;
        let event = |call: &str, start_ms: u64, ms: u64, waited_for: Option<u32>| TraceEvent {
            call: call.to_owned(),
            thread: 7,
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
        let expected = json!({"ph": "X", "pid": 1, "tid": FIRST_ROW, "ts": 10000.0, "dur": 90000.0, "name": "sum \"x\"",
            "args": {"waited_for_rank": 1, "waited_us": 81000.0}});
        assert_eq!(json["traceEvents"][6], expected);
    }
}
