//! Intel MPI's pinning, which several settings describe together.

use std::env;

use ringmesh_bootstrap::hardware::parse_cpu_list;

use super::Translation;
use super::variables::is_on;

/// Each setting of `-binding` or its variable, with the user's words for it.
#[derive(Default)]
pub(super) struct Pinning(Vec<Setting>);

struct Setting {
    name: String,
    value: String,
    words: String,
}

impl Translation {
    /// `pin=1;domain=omp`, or else a policy of Hydra's.
    pub(super) fn binding(&mut self, policy: &str, flag: &str) {
        if !policy.contains('=') {
            return self.pass("--bind-to", policy);
        }
        for setting in policy.split(';').filter(|setting| !setting.trim().is_empty()) {
            let (name, value) = setting.trim().split_once('=').unwrap_or((setting, ""));
            let words = if flag.starts_with('-') { format!("{flag} {setting}") } else { format!("{flag}={value}") };
            self.intel.0.push(Setting { name: name.to_owned(), value: value.to_ascii_lowercase(), words });
        }
    }

    /// As in Intel MPI, turning pinning off overrides a domain, and a domain overrides a list.
    pub(super) fn apply_pinning(&mut self) {
        let settings = std::mem::take(&mut self.intel.0);
        let value_of = |name: &str| settings.iter().find(|it| it.name == name).map(|it| it.value.as_str());
        if value_of("pin").is_some_and(|value| !is_on(value)) {
            return self.pass("--bind-to", "none");
        }
        for Setting { name, value, words } in &settings {
            let (size, layout) = value.split_once(':').unwrap_or((value, "compact"));
            let flag = match (name.as_str(), size) {
                ("pin", _) | ("order", "compact" | "bunch" | "range") | ("cell", "core") => continue,
                ("map" | "cell", _) if value_of("domain").is_some() => continue,
                ("domain", "auto") if layout == "compact" => continue,
                ("domain", _) if layout == "compact" => self.domain(size).map(|policy| ("--bind-to", policy)),
                ("map", _) if !value.contains(':') => processor_list(value).map(|policy| ("--bind-to", policy)),
                ("order", "scatter") => Some(("--rank-by", "package".to_owned())),
                _ => None,
            };
            match flag {
                Some((flag, policy)) => self.pass(flag, policy),
                None => self.ignore(words),
            }
        }
    }

    fn domain(&self, size: &str) -> Option<String> {
        let threads = self.foreign.omp_threads.clone().or_else(|| env::var("OMP_NUM_THREADS").ok());
        Some(match size {
            "core" | "socket" | "numa" | "node" => size.to_owned(),
            "sock" => "socket".to_owned(),
            "cache1" | "cache2" | "cache3" => format!("l{}cache", &size[5..]),
            "cache" => "l3cache".to_owned(),
            "omp" => match threads.and_then(|list| list.split(',').next()?.parse::<u16>().ok()) {
                Some(count @ 1..) => format!("hwthread:{count}"),
                _ => "node".to_owned(),
            },
            _ if size.starts_with('[') => {
                let masks = size.trim_matches(['[', ']']).split(',').map(cpus_of_mask).collect::<Option<Vec<_>>>()?;
                format!("user:{}", masks.join(","))
            }
            _ => format!("hwthread:{}", size.parse::<u16>().ok().filter(|&count| count > 0)?),
        })
    }
}

fn processor_list(list: &str) -> Option<String> {
    Some(match list {
        "all" => "hwthread".to_owned(),
        "allcores" | "bunch" => "core".to_owned(),
        "allsocks" | "allsockets" => "socket".to_owned(),
        _ => format!("user:{}", Vec::from_iter(parse_cpu_list(list)?.iter().map(usize::to_string)).join(",")),
    })
}

/// `0+1+4`, from `0x13`.
fn cpus_of_mask(mask: &str) -> Option<String> {
    let digits = mask
        .trim()
        .trim_start_matches("0x")
        .chars()
        .rev()
        .map(|digit| digit.to_digit(16))
        .collect::<Option<Vec<_>>>()?;
    let cpus = (0..4 * digits.len()).filter(|cpu| digits[cpu / 4] >> (cpu % 4) & 1 == 1);
    Some(Vec::from_iter(cpus.map(|cpu| cpu.to_string())).join("+")).filter(|cpus| !cpus.is_empty())
}
