//! Reads `kinds.txt`.

use std::sync::LazyLock;

use crate::rows;

/// What an integer parameter means.
pub struct Kind {
    /// What stands for the type in `functions.txt`.
    pub word: &'static str,
    /// Without `MPI_`.
    pub c_type: &'static str,
    /// Its constants are combined by "or".
    pub is_mask: bool,
    patterns: Vec<&'static str>,
}

impl Kind {
    /// Whether the parameter may hold this constant.
    pub fn has(&self, name: &str) -> bool {
        let fits = |pattern: &&str| pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start));
        self.patterns.iter().any(fits)
    }

    /// Whether its values differ between the ABIs.
    pub fn has_constants(&self) -> bool {
        !self.patterns.is_empty()
    }
}

/// Every kind.
pub fn kinds() -> &'static [Kind] {
    static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| rows(include_str!("../kinds.txt")).map(parse).collect());
    &KINDS
}

fn parse(row: &'static str) -> Kind {
    let mut words = row.split_whitespace();
    let (word, c_type) = words.next().zip(words.next()).unwrap_or_else(|| panic!("no type in {row}"));
    let (flags, patterns): (Vec<_>, _) = words.partition(|word| *word == "+mask");
    Kind { word, c_type, is_mask: !flags.is_empty(), patterns }
}
