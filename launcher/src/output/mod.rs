//! Where the ranks' output and the launcher's notes go.

mod files;
mod lines;
mod writer;

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Instant;

use files::RankFiles;
use lines::Lines;
use writer::{LOW_WATER, Writer};

use crate::error::{Context, explain};
use crate::link::{Capturing, Stream, Terminal, Wanted};
use crate::system::{Watch, set_nonblocking, terminal_size};
use crate::{Error, JobOptions, Result};

/// With this much unwritten, the ranks are made to wait as they would on a full pipe.
const HIGH_WATER: usize = 4 * LOW_WATER;

/// One of our own streams.
struct Destination {
    name: &'static str,
    lines: Lines,
    /// Until the first write, which moves it into a thread.
    unused: Option<File>,
    writer: Option<Writer>,
}

pub(crate) struct Output {
    /// Only one when stdout and stderr are the same file: lines must stay whole across both then.
    destinations: Vec<Destination>,
    files: RankFiles,
    capturing: Capturing,
    woken: PipeReader,
    wake: Arc<PipeWriter>,
    congested: bool,
    failure: Option<Error>,
}

impl Output {
    pub(crate) fn open(options: &JobOptions, rank_hosts: &[&str]) -> Result<Output> {
        let patterns = [options.output.as_deref(), options.error.as_deref().or(options.output.as_deref())];
        let files = RankFiles::create(patterns, rank_hosts)?;
        let copy = |stream: BorrowedFd| stream.try_clone_to_owned().map(File::from).context("cannot use our output");
        let streams = [copy(io::stdout().as_fd())?, copy(io::stderr().as_fd())?];
        let identity = |file: &File| file.metadata().ok().map(|about| (about.dev(), about.ino()));
        let same_file = identity(&streams[0]) == identity(&streams[1]);
        let terminal = |index: usize| terminal_size(&streams[index]).filter(|_| patterns[index].is_none());
        let capturing = Capturing {
            merged: patterns[0] == patterns[1] && (same_file || patterns[0].is_some()),
            terminals: [0, 1].map(|index| terminal(index).map(|(rows, columns)| Terminal { rows, columns })),
        };
        let destinations = (["standard output", "standard error"].into_iter().zip(streams))
            .take(if same_file { 1 } else { 2 })
            .map(|(name, file)| Destination {
                name,
                lines: Lines::new(options.label),
                unused: Some(file),
                writer: None,
            })
            .collect();
        let (woken, wake) = io::pipe().context("cannot make a pipe")?;
        set_nonblocking(&wake).context("cannot make a pipe")?;
        Ok(Output { destinations, files, capturing, woken, wake: Arc::new(wake), congested: false, failure: None })
    }

    /// How agents should connect the ranks' streams, for them to behave like ours.
    pub(crate) fn capturing(&self) -> Capturing {
        self.capturing
    }

    pub(crate) fn print(&mut self, rank: u32, stream: Stream, text: Vec<u8>) {
        match self.files.write(rank, stream, &text) {
            Some(outcome) => self.failure = self.failure.take().or(outcome.err()),
            None => self.lines(stream).add(Some(rank), text, Instant::now()),
        }
    }

    /// Our own words, on standard error and on lines of their own.
    pub(crate) fn note(&mut self, text: &str) {
        self.lines(Stream::Error).add(None, format!("ringmesh: {}\n", text.trim_end()).into_bytes(), Instant::now());
    }

    /// No more will come from `rank`.
    pub(crate) fn retire(&mut self, rank: u32) {
        self.destinations.iter_mut().for_each(|destination| destination.lines.retire(rank, Instant::now()));
    }

    /// No more will come from anyone. If our last words follow, they get a fresh line.
    pub(crate) fn finish(&mut self, words_follow: bool) {
        self.destinations.iter_mut().for_each(|destination| destination.lines.finish());
        let lines = self.lines(Stream::Error);
        if words_follow {
            lines.end_line();
        }
    }

    pub(crate) fn watch<'a, Event>(&'a self, watch: &mut Watch<'a, Event>, woken: Event) {
        watch.readable(&self.woken, woken);
        self.destinations.iter().for_each(|destination| watch.until(destination.lines.due()));
    }

    pub(crate) fn on_woken(&mut self) {
        let _ = self.woken.read(&mut [0; 512]);
    }

    /// Hands what is ready to the writers. An error means that output is being lost.
    pub(crate) fn flush(&mut self, now: Instant) -> Result<()> {
        for destination in &mut self.destinations {
            if self.congested {
                destination.lines.postpone(now);
            }
            destination.lines.advance(now);
            destination.write(&self.wake)?;
        }
        self.congested = self.backlog() > if self.congested { LOW_WATER } else { HIGH_WATER };
        self.failure.clone().or_else(|| self.destinations.iter().find_map(Destination::failure)).map_or(Ok(()), Err)
    }

    /// Whose output we have room for. The others are made to wait.
    pub(crate) fn wanted(&self) -> Wanted {
        match self.destinations.iter().filter_map(|it| it.lines.bottleneck()).collect::<Vec<_>>() {
            _ if self.congested => Wanted::Only(Vec::new()),
            ranks if ranks.is_empty() => Wanted::All,
            ranks => Wanted::Only(ranks),
        }
    }

    /// The most that a stream has yet to write.
    pub(crate) fn backlog(&self) -> usize {
        self.destinations.iter().flat_map(|destination| &destination.writer).map(Writer::backlog).max().unwrap_or(0)
    }

    fn lines(&mut self, stream: Stream) -> &mut Lines {
        let index = (stream as usize).min(self.destinations.len() - 1);
        &mut self.destinations[index].lines
    }
}

impl Destination {
    fn write(&mut self, wake: &Arc<PipeWriter>) -> Result<()> {
        let text = self.lines.take();
        if text.is_empty() {
            return Ok(());
        }
        if let Some(file) = self.unused.take() {
            self.writer = Some(Writer::start(file, wake.clone()).context("cannot start a thread")?);
        }
        if let Some(writer) = &self.writer {
            writer.write(text);
        }
        Ok(())
    }

    fn failure(&self) -> Option<Error> {
        let error = self.writer.as_ref()?.failure()?;
        Some(match error.kind() {
            io::ErrorKind::BrokenPipe => {
                Error::with_status(128 + libc::SIGPIPE as u8, format!("{} was closed by its reader", self.name))
            }
            _ => Error::new(format!("cannot write to {}: {}", self.name, explain(error))),
        })
    }
}
