//! Hostfiles and `--host` lists, in Open MPI's dialect (`a slots=2`) and MPICH's (`a:2`).

use std::collections::HashSet;
use std::net::Ipv6Addr;

use super::ranges::{expand_ranges, split_outside_brackets, whole_number};
use super::{Entry, Host, MAX_HOSTS, MAX_RANKS, merge};
use crate::{Error, Result};

type Parsed<T> = Result<T, String>;

/// Open MPI's and Hydra's keys that have no effect.
const IGNORED_KEYS: [&str; 3] = ["port", "binding", "ifhn"];

/// The hosts of a hostfile. Errors name `file_name` and the line.
pub fn parse_hostfile(file_name: &str, contents: &[u8]) -> Result<Vec<Host>> {
    hostfile_entries(file_name, contents).map(hosts)
}

/// The hosts of a list such as `a:2,n[1-3],user@b`.
pub fn parse_list(list: &str) -> Result<Vec<Host>> {
    list_entries(list).map(hosts)
}

pub(crate) fn hostfile_entries(file_name: &str, contents: &[u8]) -> Result<Vec<Entry>> {
    let mut entries = Entries::default();
    for (number, line) in text_lines(contents) {
        add_line(&mut entries, &line).map_err(|why| Error::usage(format!("{file_name}, line {number}: {why}")))?;
    }
    entries.with_some_slot().map_err(|why| Error::usage(format!("{file_name} {why}")))
}

pub(super) fn list_entries(list: &str) -> Result<Vec<Entry>> {
    let mut entries = Entries::default();
    add_line(&mut entries, list)
        .and_then(|()| entries.with_some_slot().map_err(|why| format!("it {why}")))
        .map_err(|why| Error::usage(format!("bad host list '{list}': {why}")))
}

/// The lines that hold more than a comment, each with its number.
pub(crate) fn text_lines(contents: &[u8]) -> Vec<(usize, String)> {
    let text = decode(contents).replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default().trim().to_owned());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty()).collect()
}

fn hosts(entries: Vec<Entry>) -> Vec<Host> {
    merge(&entries).into_iter().map(|entry| Host { name: entry.name, slots: entry.slots.unwrap_or(1) }).collect()
}

#[derive(Default)]
struct Entries {
    entries: Vec<Entry>,
    names: HashSet<String>,
}

impl Entries {
    fn add(&mut self, entry: Entry) -> Parsed<()> {
        self.names.insert(entry.name.to_ascii_lowercase());
        self.entries.push(entry);
        match self.names.len() > MAX_HOSTS || self.entries.len() > MAX_RANKS as usize {
            true => Err(format!("there are more than {MAX_HOSTS} hosts, or more than {MAX_RANKS} entries")),
            false => Ok(()),
        }
    }

    fn with_some_slot(self) -> Parsed<Vec<Entry>> {
        match self.entries {
            entries if entries.is_empty() => Err("names no host".to_owned()),
            entries if entries.iter().all(|entry| entry.slots == Some(0)) => Err("gives no host a slot".to_owned()),
            entries => Ok(entries),
        }
    }
}

/// Text as editors save it. Bytes that are not UTF-8 may stand in comments, and fail as names elsewhere.
pub(crate) fn decode(contents: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&contents.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match contents {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(contents).into_owned(),
    };
    // Files joined by `cat` have byte-order marks in the middle, and DOS ends a file with Ctrl-Z.
    text.replace(['\u{feff}', '\u{200b}', '\u{1a}'], "")
}

/// A line is a comma-separated list of hosts, then `key=value` words that apply to each of them.
fn add_line(hosts: &mut Entries, line: &str) -> Parsed<()> {
    let line = close_up(line);
    let mut words = line.split_whitespace();
    let Some(entries) = words.next() else { return Ok(()) };
    let (mut slots, mut most, mut user, mut ignored) = (None, None, None, Vec::new());
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        if let Some(key) = IGNORED_KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(key) && !value.is_empty()) {
            ignored.push(key);
            continue;
        }
        let repeated = match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => slots.replace(slots_or_cores(value)?).is_some(),
            "max_slots" | "max-slots" => most.replace(slot_count(value)?).is_some(),
            "user" | "username" => user.replace(value).is_some(),
            _ => return Err(format!("unexpected '{word}': write a host as `name`, `name:2` or `name slots=2`")),
        };
        if repeated {
            return Err(format!("'{key}' is given twice"));
        }
    }
    for entry in split_outside_brackets(entries).filter(|entry| !entry.is_empty()) {
        let (login, pattern) = entry.rsplit_once('@').map_or((user, entry), |(login, rest)| (Some(login), rest));
        let (names, count) = names_and_count(pattern)?;
        let count = count.map(slots_or_cores).transpose()?;
        if count.is_some() && slots.is_some() {
            return Err(format!("'{entry}' has its slots given twice"));
        }
        for name in names {
            let name = match login {
                Some(login) => format!("{}@{name}", checked(login, "user name", "._-@\\$")?),
                None => name,
            };
            let (slots, counts_cores) = count.or(slots).map_or((most, false), |given| (given, given.is_none()));
            hosts.add(Entry { name, slots, most, counts_cores, ignored: ignored.clone() })?;
        }
    }
    Ok(())
}

/// Drops the spaces that people type around `=`, `:` and `,`.
fn close_up(line: &str) -> String {
    let joins = ['=', ':', ','];
    let mut closed = String::new();
    for word in line.split_whitespace() {
        if !closed.ends_with(joins) && !word.starts_with(joins) {
            closed.push(' ');
        }
        closed.push_str(word);
    }
    closed
}

fn names_and_count(pattern: &str) -> Parsed<(Vec<String>, Option<&str>)> {
    if is_ipv6(pattern) {
        return Ok((vec![pattern.to_owned()], None));
    }
    let (names, count) = match pattern.rsplit_once(':') {
        Some((names, count)) if !count.contains(']') => (names, Some(count)),
        _ => (pattern, None),
    };
    if let Some(address) = names.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|it| is_ipv6(it)) {
        return Ok((vec![address.to_owned()], count));
    }
    let names = expand_ranges(names)?;
    for name in &names {
        checked(name, "host name", "._-")?;
    }
    Ok((names, count))
}

fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, "none"));
    address.parse::<Ipv6Addr>().is_ok() && checked(zone, "zone", "._-").is_ok()
}

/// A name goes into the remote shell's arguments, so it must never look like an option.
fn checked<'a>(name: &'a str, what: &str, marks: &str) -> Parsed<&'a str> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || marks.contains(letter);
    if name.is_empty() || name.starts_with('-') || !name.chars().all(allowed) {
        return Err(format!("'{}' is not a {what}", name.escape_debug()));
    }
    Ok(name)
}

/// None stands for a slot for each core.
fn slots_or_cores(text: &str) -> Parsed<Option<u32>> {
    if ["*", "auto"].contains(&text) { Ok(None) } else { slot_count(text).map(Some) }
}

fn slot_count(text: &str) -> Parsed<u32> {
    whole_number(text)
        .filter(|&slots| slots <= MAX_RANKS)
        .ok_or_else(|| format!("the slots must be a number from 0 to {MAX_RANKS}, not '{text}'"))
}
