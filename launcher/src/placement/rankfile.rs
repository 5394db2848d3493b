//! Open MPI's rank files: lines such as `rank 3=b slot=1:0-2`.

use std::collections::BTreeMap;

use ringmesh_bootstrap::hardware::{Cpu, Topology, Unit, parse_cpu_list};
use serde::{Deserialize, Serialize};

use super::binding::pick;
use crate::hosts::{Entry, MAX_RANKS, parse_list, relative, text_lines};
use crate::{Error, Result};

/// The cores of one rank, by their logical numbers. Each part has its packages, and its cores within those; None is all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slots(Vec<[Option<Vec<usize>>; 2]>);

impl Slots {
    /// `1-2`, `0:0,1` or `1:*`, or several of those with `;` between them.
    fn parse(text: &str) -> Option<Slots> {
        let list = |list: &str| if list == "*" { Some(None) } else { parse_cpu_list(list).map(Some) };
        let part = |part: &str| match part.split_once(':') {
            Some((packages, cores)) => {
                Some([list(packages.trim_start_matches(['S', 's']))?, list(cores.trim_start_matches(['C', 'c']))?])
            }
            None => Some([None, list(part)?]),
        };
        text.split(';').map(part).collect::<Option<_>>().map(Slots)
    }

    pub(super) fn resolve(&self, host: &Topology, core: Unit) -> Result<Vec<Cpu>, String> {
        let mut cpus = Vec::new();
        for [packages, cores] in &self.0 {
            for part in
                packages.as_ref().map_or(Ok(vec![host.cpus()]), |packages| pick(host, Unit::Package, packages))?
            {
                let chosen = cores.as_ref().map(|cores| pick(&host.only(&part), core, cores)).transpose()?;
                cpus.extend(chosen.map_or(part, |cores| cores.concat()));
            }
        }
        Ok(cpus)
    }
}

/// The host and the cores of each rank, from rank 0 on. `+n2` is the third of `hosts`.
pub(super) fn parse(file_name: &str, contents: &[u8], hosts: &[Entry]) -> Result<Vec<(String, Slots)>> {
    let mut ranks = BTreeMap::new();
    for (number, line) in text_lines(contents) {
        let wrong = |why: String| Error::usage(format!("{file_name}, line {number}: {why}"));
        let (rank, host, slots) = parse_line(&line, hosts).map_err(wrong)?;
        if ranks.insert(rank, (host, slots)).is_some() {
            return Err(wrong(format!("rank {rank} is given twice")));
        }
    }
    match (0..)
        .find(|rank| !ranks.contains_key(rank))
        .filter(|&missing| missing == 0 || (missing as usize) < ranks.len())
    {
        Some(missing) => Err(Error::usage(format!("{file_name} has no line for rank {missing}"))),
        None => Ok(ranks.into_values().collect()),
    }
}

fn parse_line(line: &str, hosts: &[Entry]) -> Result<(u32, String, Slots), String> {
    let form = || "write a rank as `rank 0=HOST slot=0-1`".to_owned();
    let words = Vec::from_iter(
        line.split(|letter: char| letter == '=' || letter.is_whitespace()).filter(|word| !word.is_empty()),
    );
    let is = |word: &str, names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name));
    let (rank, host, slots) = match words[..] {
        [first, rank, host] if is(first, &["rank"]) => (rank, host, "*".to_owned()),
        [first, rank, host, key, ref slots @ ..] if is(first, &["rank"]) && is(key, &["slot", "slots"]) => {
            let is_split_number = |pair: &[&str]| {
                pair[0].ends_with(|it: char| it.is_ascii_digit()) && pair[1].starts_with(|it: char| it.is_ascii_digit())
            };
            (rank, host, slots.join(if slots.windows(2).any(is_split_number) { " " } else { "" }))
        }
        _ => return Err(form()),
    };
    let rank = rank.parse().ok().filter(|&rank| rank < MAX_RANKS).ok_or_else(|| format!("'{rank}' is not a rank"))?;
    let slots = Slots::parse(&slots)
        .ok_or_else(|| format!("'{slots}' is not a list of cores such as 0-1, or 1:0-1 for package 1"))?;
    let host = match relative(host, hosts) {
        Some(entry) => entry?.name.clone(),
        None => match &parse_list(host).map_err(|error| error.message)?[..] {
            [host] => host.name.clone(),
            _ => return Err(form()),
        },
    };
    Ok((rank, host, slots))
}
