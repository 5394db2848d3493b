//! Output to a file for each rank.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::Result;
use crate::error::Context;
use crate::link::Stream;

/// The files that `--output` and `--error` name. Ranks and streams whose names agree share a file.
#[derive(Default)]
pub(super) struct RankFiles {
    files: Vec<(String, File)>,
    routes: HashMap<(u32, Stream), usize>,
}

impl RankFiles {
    /// Creates them all now, so that a bad name fails before anything runs and no file of an older job survives.
    pub(super) fn create(patterns: [Option<&str>; 2], rank_hosts: &[&str]) -> Result<RankFiles> {
        let mut all = RankFiles::default();
        let mut positions = HashMap::new();
        for (stream, pattern) in Stream::BOTH.into_iter().zip(patterns) {
            let Some(pattern) = pattern else { continue };
            for (rank, host) in rank_hosts.iter().enumerate() {
                let name = pattern.replace("%r", &rank.to_string()).replace("%h", host);
                let position = *positions.entry(name.clone()).or_insert(all.files.len());
                if position == all.files.len() {
                    let folder = Path::new(&name).parent().unwrap_or(Path::new(""));
                    let file = fs::create_dir_all(folder).and_then(|()| File::create(&name));
                    let file = file.context(format_args!("cannot create {name}"))?;
                    all.files.push((name, file));
                }
                all.routes.insert((rank as u32, stream), position);
            }
        }
        Ok(all)
    }

    /// Nothing if that stream does not go to a file.
    pub(super) fn write(&mut self, rank: u32, stream: Stream, text: &[u8]) -> Option<Result<()>> {
        let (name, file) = &mut self.files[*self.routes.get(&(rank, stream))?];
        Some(file.write_all(text).context(format_args!("cannot write to {name}")))
    }
}
