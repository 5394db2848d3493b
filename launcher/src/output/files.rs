//! Output to a file for each rank.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use super::pattern::Origin;
use crate::Result;
use crate::error::Context;
use crate::link::Stream;

/// The files that `--output` and `--error` name. Ranks and streams whose names agree share a file.
pub(super) struct RankFiles {
    /// For each `Stream`.
    patterns: [Option<String>; 2],
    files: Vec<(String, File)>,
    positions: HashMap<String, usize>,
    routes: HashMap<(u32, Stream), usize>,
}

impl RankFiles {
    pub(super) fn new(patterns: [Option<&str>; 2]) -> RankFiles {
        let (files, positions, routes) = Default::default();
        RankFiles { patterns: patterns.map(|pattern| pattern.map(str::to_owned)), files, positions, routes }
    }

    /// Creates its files now, so that a bad name fails before it runs and no file of an older job survives.
    pub(super) fn add(&mut self, rank: u32, origin: &Origin) -> Result<()> {
        for (stream, pattern) in Stream::BOTH.into_iter().zip(&self.patterns) {
            let Some(name) = pattern.as_ref().map(|pattern| origin.file_name(pattern, rank)) else { continue };
            let position = *self.positions.entry(name.clone()).or_insert(self.files.len());
            if position == self.files.len() {
                let folder = Path::new(&name).parent().unwrap_or(Path::new(""));
                match fs::create_dir_all(folder).and_then(|()| File::create(&name)) {
                    Ok(file) => self.files.push((name, file)),
                    Err(error) => {
                        self.positions.remove(&name);
                        return Err(error).context(format_args!("cannot create {name}"));
                    }
                }
            }
            self.routes.insert((rank, stream), position);
        }
        Ok(())
    }

    /// Nothing if that stream does not go to a file.
    pub(super) fn write(&mut self, rank: u32, stream: Stream, text: &[u8]) -> Option<Result<()>> {
        let (name, file) = &mut self.files[*self.routes.get(&(rank, stream))?];
        Some(file.write_all(text).context(format_args!("cannot write to {name}")))
    }
}
