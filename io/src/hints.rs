//! Hints, under ROMIO's names. Only those that have an effect are kept, and each as the value that takes effect.

use ringmesh_engine::Engine;

use crate::Direction;
use crate::team::Hosts;

/// Looks up the value that a program gave for a hint.
pub type GivenHints<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Smaller buffers are raised to this, and larger ones cut to [`MOST_BUFFER`].
const LEAST_BUFFER: usize = 256;
const MOST_BUFFER: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Automatic = 1,
    Enable,
    Disable,
}

impl Switch {
    const ALL: [(Switch, &str); 3] =
        [(Switch::Automatic, "automatic"), (Switch::Enable, "enable"), (Switch::Disable, "disable")];

    fn parse(text: &str) -> Option<Switch> {
        Self::ALL.iter().find(|(_, name)| text.eq_ignore_ascii_case(name)).map(|&(switch, _)| switch)
    }

    fn name(self) -> String {
        Self::ALL[self as usize - 1].1.into()
    }

    fn from_word(word: usize) -> Switch {
        Self::ALL.get(word.wrapping_sub(1)).map_or(Switch::Automatic, |&(switch, _)| switch)
    }

    fn only_if(self, possible: bool) -> Switch {
        if possible { self } else { Switch::Disable }
    }

    /// The choice, where `automatic` is the library's own.
    pub fn decide(self, automatic: bool) -> bool {
        self == Switch::Enable || (self == Switch::Automatic && automatic)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Hints {
    pub cb_buffer_size: usize,
    pub cb_nodes: usize,
    pub cb_read: Switch,
    pub cb_write: Switch,
    striping_unit: Option<usize>,
    pub ds_read: Switch,
    ind_rd_buffer_size: usize,
    ind_wr_buffer_size: usize,
    pub mmap: Switch,
    pub limits: Limits,
}

/// What the file allows on all its ranks, whatever the hints say.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub block_size: usize,
    pub is_local: bool,
    /// Its ranks are on several hosts, whose caches may disagree.
    pub crosses_caches: bool,
    pub can_map: bool,
    /// Whether one rank may access it for another.
    pub can_aggregate: bool,
}

/// The hints that all ranks must share, as numbers; 0 for one that was not given.
pub type CollectiveHints = [usize; 6];

/// The hints of one call.
pub struct Reader<'a> {
    pub given: GivenHints<'a>,
    /// Tells the user of values that are ignored.
    pub engine: &'a Engine,
}

impl Reader<'_> {
    fn read<T>(&self, key: &str, allowed: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = (self.given)(key)?;
        let value = parse(text.trim());
        if value.is_none() {
            self.engine.warn(key, &format!("the file hint {key}={text} is ignored: it must be {allowed}"));
        }
        value
    }

    /// Libraries pass 0 or -1 for a number that they leave to the implementation.
    fn number(&self, key: &str) -> Option<usize> {
        let number = self.read(key, "a number", |text| text.parse::<i64>().ok())?;
        usize::try_from(number).ok().filter(|&number| number > 0)
    }

    fn buffer_size(&self, key: &str) -> Option<usize> {
        self.number(key).map(|size| size.clamp(LEAST_BUFFER, MOST_BUFFER))
    }

    fn switch(&self, key: &str) -> Option<Switch> {
        self.read(key, "automatic, enable or disable", Switch::parse)
    }

    /// The permissions of a new file.
    pub fn file_perm(&self) -> Option<u32> {
        self.read("file_perm", "an octal mode", |text| u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o7777))
    }

    /// On a file system with stripes, says that they are not set here.
    pub fn refuse_striping(&self) {
        self.read("striping_factor", "set on the folder, with `lfs setstripe`", |_| None::<()>);
    }

    pub fn collective(&self, hosts: &Hosts) -> CollectiveHints {
        let both = self.read("collective_buffering", "true or false", |text| match text {
            "true" => Some(Switch::Automatic),
            "false" => Some(Switch::Disable),
            _ => None,
        });
        let per_host = self.read("cb_config_list", "*:N or *:*", |text| match text.strip_prefix("*:")? {
            "*" => Some(usize::MAX),
            count => count.parse().ok().filter(|&count| count > 0),
        });
        let most = hosts.ranks_with(per_host.unwrap_or(usize::MAX));
        let switch = |key| self.switch(key).or(both).map(|switch| switch as usize);
        [
            self.buffer_size("cb_buffer_size"),
            self.number("cb_nodes").or(per_host.map(|_| most)).map(|nodes| nodes.min(most)),
            switch("romio_cb_read"),
            switch("romio_cb_write"),
            self.number("striping_unit").map(|unit| unit.min(MOST_BUFFER)),
            self.switch("ringmesh_mmap").map(|switch| switch as usize),
        ]
        .map(|value| value.unwrap_or(0))
    }
}

impl Hints {
    pub fn new(cb_nodes: usize, limits: Limits) -> Self {
        Self {
            cb_buffer_size: 16 << 20,
            cb_nodes,
            cb_read: Switch::Automatic,
            cb_write: Switch::Automatic,
            striping_unit: None,
            ds_read: Switch::Automatic,
            ind_rd_buffer_size: 4 << 20,
            ind_wr_buffer_size: 4 << 20,
            mmap: Switch::Automatic,
            limits,
        }
    }

    /// Takes the hints that the ranks agreed on, and this rank's own.
    pub fn updated(self, agreed: CollectiveHints, own: &Reader) -> Self {
        let [cb_buffer_size, cb_nodes, cb_read, cb_write, striping_unit, mmap] =
            agreed.map(|word| Some(word).filter(|&word| word > 0));
        let Limits { can_map, can_aggregate, .. } = self.limits;
        Self {
            cb_buffer_size: cb_buffer_size.map_or(self.cb_buffer_size, |size| size.clamp(LEAST_BUFFER, MOST_BUFFER)),
            cb_nodes: cb_nodes.unwrap_or(self.cb_nodes),
            cb_read: cb_read.map_or(self.cb_read, Switch::from_word).only_if(can_aggregate),
            cb_write: cb_write.map_or(self.cb_write, Switch::from_word).only_if(can_aggregate),
            striping_unit: striping_unit.or(self.striping_unit),
            ds_read: own.switch("romio_ds_read").unwrap_or(self.ds_read),
            ind_rd_buffer_size: own.buffer_size("ind_rd_buffer_size").unwrap_or(self.ind_rd_buffer_size),
            ind_wr_buffer_size: own.buffer_size("ind_wr_buffer_size").unwrap_or(self.ind_wr_buffer_size),
            mmap: mmap.map_or(self.mmap, Switch::from_word).only_if(can_map),
            limits: self.limits,
        }
    }

    /// The most bytes that a rank stages, maps or converts at a time for itself.
    pub fn buffer_size(&self, direction: Direction, collective: bool) -> usize {
        let size = if direction == Direction::Read { self.ind_rd_buffer_size } else { self.ind_wr_buffer_size };
        if collective { size.min(self.cb_buffer_size) } else { size }
    }

    /// What the ranges of aggregators are aligned to.
    pub fn alignment(&self) -> usize {
        self.striping_unit.unwrap_or(self.limits.block_size)
    }

    pub fn report(&self) -> Vec<(&'static str, String)> {
        let buffering = self.cb_read != Switch::Disable || self.cb_write != Switch::Disable;
        let mut hints = vec![
            ("collective_buffering", buffering.to_string()),
            ("cb_buffer_size", self.cb_buffer_size.to_string()),
            ("cb_nodes", self.cb_nodes.to_string()),
            ("romio_cb_read", self.cb_read.name()),
            ("romio_cb_write", self.cb_write.name()),
            ("romio_ds_read", self.ds_read.name()),
            // Sieving a write would store bytes that another rank may be writing.
            ("romio_ds_write", Switch::Disable.name()),
            ("ind_rd_buffer_size", self.ind_rd_buffer_size.to_string()),
            ("ind_wr_buffer_size", self.ind_wr_buffer_size.to_string()),
            ("ringmesh_mmap", self.mmap.name()),
        ];
        // Libraries pad their files to a unit that is reported, so a mere block size is not.
        hints.extend(self.striping_unit.map(|unit| ("striping_unit", unit.to_string())));
        hints
    }
}
