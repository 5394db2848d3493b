//! Where the ranks' output and the launcher's notes go.

mod files;
mod lines;
mod pattern;
mod writer;

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Instant;

use files::RankFiles;
use lines::{Lines, Piece};
use pattern::Origin;
use writer::{LOW_WATER, Writer};

use crate::error::{Context, explain};
use crate::link::{Capturing, NodeId, Stream, Terminal, Wanted};
use crate::system::{Watch, set_nonblocking, terminal_size};
use crate::{Error, JobOptions, RankSet, Result};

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
    /// By rank.
    origins: Vec<Origin>,
    /// The pattern of the labels, if lines have them.
    label: Option<String>,
    /// Whose output is shown.
    shown: RankSet,
    /// What goes to a file is shown too.
    copies: bool,
    began: Instant,
    capturing: Capturing,
    woken: PipeReader,
    wake: Arc<PipeWriter>,
    congested: bool,
    failure: Option<Error>,
}

impl Output {
    pub(crate) fn open(options: &JobOptions) -> Result<Output> {
        let patterns = [options.output.as_deref(), options.error.as_deref().or(options.output.as_deref())];
        let foreign = &options.foreign;
        let label = foreign.label().or_else(|| options.label.then(|| "[%r] ".to_owned()));
        let names_stream = label.as_ref().is_some_and(|label| label.contains("%s"));
        let copy = |stream: BorrowedFd| stream.try_clone_to_owned().map(File::from).context("cannot use our output");
        let streams = [copy(io::stdout().as_fd())?, copy(io::stderr().as_fd())?];
        let identity = |file: &File| file.metadata().ok().map(|about| (about.dev(), about.ino()));
        let same_file = identity(&streams[0]) == identity(&streams[1]);
        let terminal = |index: usize| terminal_size(&streams[index]).filter(|_| patterns[index].is_none());
        let capturing = Capturing {
            merged: foreign.merges_stderr
                || patterns[0] == patterns[1]
                    && !names_stream
                    && (same_file || patterns[0].is_some() && !foreign.copies_output),
            terminals: [0, 1].map(|index| terminal(index).map(|(rows, columns)| Terminal { rows, columns })),
        };
        let destinations = (["standard output", "standard error"].into_iter().zip(streams))
            .take(if same_file { 1 } else { 2 })
            .map(|(name, file)| Destination { name, lines: Lines::new(), unused: Some(file), writer: None })
            .collect();
        let (woken, wake) = io::pipe().context("cannot make a pipe")?;
        set_nonblocking(&wake).context("cannot make a pipe")?;
        Ok(Output {
            destinations,
            files: RankFiles::new(patterns),
            origins: Vec::new(),
            label,
            shown: foreign.shown_ranks.clone().unwrap_or_else(RankSet::all),
            copies: foreign.copies_output,
            began: Instant::now(),
            capturing,
            woken,
            wake: Arc::new(wake),
            congested: false,
            failure: None,
        })
    }

    /// A rank on each of these hosts, numbered onward from the last. After an error none is added.
    pub(crate) fn add_ranks(&mut self, hosts: &[String], nodes: &[NodeId]) -> Result<()> {
        let origins = Vec::from_iter(hosts.iter().zip(nodes).map(|(host, &node)| Origin { host: host.clone(), node }));
        (self.origins.len() as u32..).zip(&origins).try_for_each(|(rank, origin)| self.files.add(rank, origin))?;
        self.origins.extend(origins);
        Ok(())
    }

    /// How agents should connect the ranks' streams, for them to behave like ours.
    pub(crate) fn capturing(&self) -> Capturing {
        self.capturing
    }

    pub(crate) fn print(&mut self, rank: u32, stream: Stream, text: Vec<u8>) {
        let written = self.files.write(rank, stream, &text);
        if self.shown.contains(rank) && (written.is_none() || self.copies) {
            let label =
                self.label.as_ref().map(|it| self.origins[rank as usize].label(it, rank, stream, self.began.elapsed()));
            self.lines(stream).add(Some(rank), Piece { label, text }, Instant::now());
        }
        self.failure = self.failure.take().or(written.and_then(Result::err));
    }

    /// Our own words, on standard error and on lines of their own.
    pub(crate) fn note(&mut self, text: &str) {
        self.lines(Stream::Error).add(
            None,
            Piece { label: None, text: format!("ringmesh: {}\n", text.trim_end()).into_bytes() },
            Instant::now(),
        );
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
