//! The flags and variables of other launchers. Their table is the manual's page, `docs/mpiexec.md`.

const PAGE: &str = include_str!("table.md");

/// A table of that page.
#[derive(Clone, Copy)]
pub(super) enum Section {
    Flags,
    Variables,
    ClusterVariables,
}

/// What the column "Same as" says.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    /// These words, with the row's values in place of their names.
    SameAs(&'static str),
    NotNeeded,
    Ignored,
    /// Nothing: the code has a case for the row's first name.
    Special,
}

impl Effect {
    pub(super) fn stands_for(self, flag: &str) -> bool {
        matches!(self, Effect::SameAs(words) if words.split(' ').next() == Some(flag))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    spellings: &'static str,
    launchers: &'static str,
    pub effect: Effect,
}

impl Section {
    pub(super) fn rows(self) -> impl Iterator<Item = Row> {
        let section = PAGE.split("\n## ").nth(self as usize + 1).unwrap_or_default();
        section.lines().filter(|line| line.starts_with("| `")).filter_map(|line| {
            let mut cells = line.split('|').skip(1).map(str::trim);
            let (spellings, launchers) = (cells.next()?, cells.next()?);
            let effect = match cells.next()? {
                "" => Effect::Special,
                "not needed" => Effect::NotNeeded,
                "no effect" => Effect::Ignored,
                words => Effect::SameAs(words.trim_matches('`')),
            };
            Some(Row { spellings, launchers, effect })
        })
    }

    /// `name` is without its dashes.
    pub(super) fn find(self, name: &str) -> Option<Row> {
        self.rows().find(|row| row.names().any(|known| known == name))
    }
}

impl Row {
    /// Without their dashes.
    pub(super) fn names(self) -> impl Iterator<Item = &'static str> {
        let word = |spelling: &'static str| spelling.split(' ').next().unwrap_or_default().trim_start_matches('-');
        self.spellings.split('`').skip(1).step_by(2).map(word)
    }

    pub(super) fn first_name(self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    /// The names of the values that follow a flag.
    pub(super) fn values(self) -> impl Iterator<Item = &'static str> {
        self.spellings.split('`').nth(1).unwrap_or_default().split(' ').skip(1)
    }

    pub(super) fn is_only_open_mpis(self) -> bool {
        self.launchers == "O"
    }
}
