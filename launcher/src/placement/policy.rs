//! The words of `--map-by`, `--rank-by` and `--bind-to`, in Open MPI's form and in Hydra's.

use std::path::PathBuf;

use ringmesh_bootstrap::hardware::{Unit, parse_cpu_list};

use super::binding::{Binding, LocalOrder, Target};
use crate::hosts::{MAX_RANKS, Placement};
use crate::{Error, JobOptions, Result};

type Parsed<T> = Result<T, String>;

const UNITS: &str = "hwthread, core, l1cache, l2cache, l3cache, numa, package or node";
/// How the names of Hydra's and Open MPI's policies begin that go by a device, or by a cache that we do not tell apart.
const BY_DEVICE: [&str; 10] = ["pci", "gpu", "ib", "en", "eth", "hfi", "hsn", "dist", "l4", "l5"];

/// How ranks are dealt to hosts.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Mapping {
    /// Fill each host's slots before the next.
    #[default]
    Slot,
    /// One rank to each host in turn.
    Host,
    /// One rank to each such unit of all hosts in turn.
    Span(Unit),
    /// So many ranks for each such unit.
    PerUnit(u32, Unit),
    /// One rank for each line of a host file.
    Sequence,
    Rankfile,
}

/// How the ranks that were dealt are numbered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Ranking {
    #[default]
    AsMapped,
    /// All of one host before the next.
    Slot,
    /// One of each host in turn.
    Host,
    /// One of each mapped unit of all hosts in turn.
    Span,
}

/// All that the options say about where ranks run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub mapping: Mapping,
    pub ranking: Ranking,
    /// Of `Mapping::Sequence` or `Mapping::Rankfile`.
    pub file: Option<PathBuf>,
    /// Whether a host may get more ranks than it has slots, if the user has said.
    pub oversubscribes: Option<bool>,
    pub avoids_this_host: bool,
    pub binding: Binding,
    /// What was asked for and will not be done.
    pub ignored: Vec<String>,
}

impl Policy {
    pub(crate) fn new(options: &JobOptions) -> Result<Policy> {
        let mut policy = Policy::default();
        if options.placement == Placement::RoundRobin {
            policy.mapping = Mapping::Host;
        }
        let invalid = |flag: &str, value: &str, why| Error::usage(format!("invalid value '{value}' for {flag}: {why}"));
        for text in &options.map_by {
            policy.map_by(text).map_err(|why| invalid("--map-by", text, why))?;
        }
        if let Some(text) = &options.rank_by {
            policy.rank_by(text).map_err(|why| invalid("--rank-by", text, why))?;
        }
        if let Some(text) = &options.bind_to {
            policy.bind_to(text).map_err(|why| invalid("--bind-to", text, why))?;
        }
        if let Some(text) = &options.cpu_set {
            policy.binding.core_list = Some(cpu_list(text).map_err(|why| invalid("--cpu-set", text, why))?);
        }
        if let Some(path) = &options.rankfile {
            (policy.mapping, policy.file) = (Mapping::Rankfile, Some(path.clone()));
        }
        if options.no_bind {
            policy.binding.target = Target::Nothing;
        }
        if policy.mapping == Mapping::Rankfile && policy.file.is_none() {
            return Err(Error::usage("--map-by rankfile needs the file, as in rankfile:file=FILE"));
        }
        policy.binding.overloads = policy.binding.overloads.or(policy.oversubscribes.filter(|&allowed| allowed));
        Ok(policy)
    }

    /// Whether the mapping itself says how many ranks there are.
    pub(crate) fn counts_ranks(&self) -> bool {
        matches!(self.mapping, Mapping::PerUnit(..) | Mapping::Sequence | Mapping::Rankfile)
    }

    /// `DIRECTIVE[:MODIFIER]...`. Open MPI 4 also has commas between modifiers, and Hydra a count.
    fn map_by(&mut self, text: &str) -> Parsed<()> {
        let mut parts = text.split(':');
        let directive = parts.next().unwrap_or_default().to_ascii_lowercase();
        match directive.as_str() {
            "" => {}
            "slot" => (self.mapping, self.binding.map) = (Mapping::Slot, None),
            "node" => (self.mapping, self.binding.map) = (Mapping::Host, None),
            "seq" | "sequential" => self.mapping = Mapping::Sequence,
            "rankfile" => self.mapping = Mapping::Rankfile,
            "ppr" => {
                let (count, unit) = (count(parts.next().unwrap_or_default())?, unit(parts.next().unwrap_or_default())?);
                (self.mapping, self.binding.per_unit) = (Mapping::PerUnit(count, unit), Some(count as usize));
                self.binding.map = (unit != Unit::Host).then_some((unit, 1));
            }
            _ if directive.contains('=') => self.modify_mapping(&directive)?,
            _ if is_by_device(&directive) => {
                self.ignored.push(format!("--map-by {text}"));
                return Ok(());
            }
            _ => {
                let unit = unit(&directive).map_err(|_| {
                    format!("it must be slot, seq, rankfile, ppr:N:UNIT, pe-list=LIST or a unit: {UNITS}")
                })?;
                (self.mapping, self.binding.map, self.binding.per_unit) = (Mapping::Slot, Some((unit, 1)), None);
            }
        }
        for part in parts {
            let is_whole = ["file=", "pe-list="].iter().any(|start| part.to_ascii_lowercase().starts_with(start));
            part.split(|letter| letter == ',' && !is_whole).try_for_each(|modifier| self.modify_mapping(modifier))?;
        }
        Ok(())
    }

    fn modify_mapping(&mut self, modifier: &str) -> Parsed<()> {
        let (name, value) = modifier.split_once('=').unwrap_or((modifier, ""));
        let names = [
            "pe",
            "pe-list",
            "file",
            "span",
            "oversubscribe",
            "nooversubscribe",
            "nolocal",
            "hwtcpus",
            "corecpus",
            "ordered",
            "inherit",
            "noinherit",
        ];
        match (complete(name, &names), &mut self.binding.map) {
            (Some("pe"), _) => self.binding.width = Some(count(value)? as usize),
            (Some("pe-list"), _) => self.binding.core_list = Some(cpu_list(value)?),
            (Some("file"), _) => self.file = Some(value.into()),
            (Some("span"), Some((unit, _))) if self.mapping == Mapping::Slot => self.mapping = Mapping::Span(*unit),
            (Some("span"), _) if self.mapping == Mapping::Slot => self.mapping = Mapping::Host,
            (Some("oversubscribe"), _) => self.oversubscribes = Some(true),
            (Some("nooversubscribe"), _) => self.oversubscribes = Some(false),
            (Some("nolocal"), _) => self.avoids_this_host = true,
            (Some("hwtcpus"), _) => self.binding.counts_threads = true,
            (Some("corecpus"), _) => self.binding.counts_threads = false,
            (Some("ordered"), _) => self.binding.is_ordered = true,
            (Some("inherit"), _) => self.ignored.push("--map-by :inherit".to_owned()),
            (Some(_), _) => {}
            (None, Some((_, units))) if count(modifier).is_ok() => *units = count(modifier)? as usize,
            (None, _) => return Err(format!("'{modifier}' is none of {}", names.join(", "))),
        }
        Ok(())
    }

    fn rank_by(&mut self, text: &str) -> Parsed<()> {
        let (directive, modifier) = text.split_once(':').unwrap_or((text, ""));
        let named = complete(directive, &["slot", "node", "fill", "span"]);
        (self.ranking, self.binding.order) = match (named, complete(modifier, &["fill", "span"])) {
            (Some("node"), _) => (Ranking::Host, LocalOrder::AsMapped),
            (Some("span"), _) => {
                (Ranking::Span, self.binding.map.map_or(LocalOrder::AsMapped, |(unit, _)| LocalOrder::Cycle(unit)))
            }
            (Some(_), _) | (None, Some("fill")) => (Ranking::Slot, LocalOrder::Fill),
            (None, modifier) => {
                let unit = unit(directive).map_err(|_| format!("it must be slot, fill, span or a unit: {UNITS}"))?;
                (if modifier.is_some() { Ranking::Span } else { Ranking::Slot }, LocalOrder::Cycle(unit))
            }
        };
        Ok(())
    }

    fn bind_to(&mut self, text: &str) -> Parsed<()> {
        let lower = text.to_ascii_lowercase();
        let (directive, rest) = lower.split_once(':').unwrap_or((&lower, ""));
        self.binding.target = match directive {
            "none" => Target::Nothing,
            "rr" => Target::EachCpu,
            "user" => {
                let lists = rest.split(',').map(|list| cpu_list(&list.replace('+', ",")));
                self.binding.target = Target::Listed(lists.collect::<Parsed<_>>()?);
                return Ok(());
            }
            "" | "cpu-list" | "cpulist" => Target::Default,
            "slot" => Target::Units(Unit::Core, 1),
            _ if is_by_device(directive) => {
                self.ignored.push(format!("--bind-to {text}"));
                return Ok(());
            }
            _ => Target::Units(
                unit(directive).map_err(|_| format!("it must be none, rr, user:LIST or a unit: {UNITS}"))?,
                1,
            ),
        };
        let names = ["overload-allowed", "no-overload", "if-supported", "ordered", "report"];
        for modifier in rest.split([':', ',']).filter(|modifier| !modifier.is_empty()) {
            match (complete(modifier, &names), &mut self.binding.target) {
                (Some("overload-allowed"), _) => self.binding.overloads = Some(true),
                (Some("no-overload"), _) => self.binding.overloads = Some(false),
                (Some("ordered"), _) => self.binding.is_ordered = true,
                (Some("report"), _) => self.binding.is_reported = true,
                (Some(_), _) => {}
                (None, Target::Units(_, units)) if count(modifier).is_ok() => *units = count(modifier)? as usize,
                (None, _) => return Err(format!("'{modifier}' is none of {}", names.join(", "))),
            }
        }
        Ok(())
    }
}

/// The name that `word` is, or else the only one that it begins. Case does not matter.
pub(crate) fn complete<'a>(word: &str, names: &[&'a str]) -> Option<&'a str> {
    let word = word.to_ascii_lowercase();
    match Vec::from_iter(names.iter().copied().filter(|name| !word.is_empty() && name.starts_with(&word)))[..] {
        [name] => Some(name),
        ref several => several.iter().copied().find(|name| *name == word),
    }
}

fn unit(word: &str) -> Parsed<Unit> {
    let whole = complete(word, &["hwthread", "core", "l1cache", "l2cache", "l3cache", "numa", "package", "socket"]);
    Unit::from_name(whole.unwrap_or(word)).ok_or_else(|| format!("'{word}' is none of {UNITS}"))
}

fn is_by_device(directive: &str) -> bool {
    BY_DEVICE.iter().any(|start| directive.starts_with(start))
}

fn count(text: &str) -> Parsed<u32> {
    let count = text.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("'{text}' is not a number from 1 to {MAX_RANKS}"))
}

fn cpu_list(text: &str) -> Parsed<Vec<usize>> {
    parse_cpu_list(text).ok_or_else(|| format!("'{text}' is not a list such as 0,2-5"))
}
