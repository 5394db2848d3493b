//! `MPI_Comm_spawn`, its multiple form, and their info keys.

use std::cell::RefCell;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ringmesh_engine::Call;
use ringmesh_engine::dynamic::{self, SpawnProgram};

use super::hand_out_meeting;
use crate::abi::*;
use crate::comm;
use crate::environment::lifecycle::engine;
use crate::errors::{Error, Result, ensure, natural};
use crate::info::Info;

const HOST_KEYS: [&str; 3] = ["host", "hosts", "add-host"];
const HOSTFILE_KEYS: [&str; 3] = ["hostfile", "machinefile", "add-hostfile"];
const OTHER_KEYS: [&str; 4] = ["wdir", "path", "soft", "env"];

/// One program as the root asks for it.
struct Wish {
    program: SpawnProgram,
    /// With the key `soft`, fewer may start.
    most: usize,
}

fn wish(command: Vec<u8>, arguments: Vec<Vec<u8>>, most: i32, info: InfoHandle) -> Result<Wish> {
    let (most, info) = (natural(most, ERR_ARG, "maxprocs")?, Info::hints(info)?);
    ensure(!command.is_empty(), ERR_ARG, || "the command is empty".to_owned())?;
    for key in info.keys().filter(|key| ![&HOST_KEYS[..], &HOSTFILE_KEYS, &OTHER_KEYS].concat().contains(&&**key)) {
        engine().warn(&format!("spawn {key}"), &format!("spawning ignores the info key {key:?}"));
    }
    let here = env::current_dir().map_err(|error| Error::new(ERR_SPAWN, format!("no working directory: {error}")))?;
    let first_of = |keys: [&str; 3]| keys.into_iter().find_map(|key| info.text(key));
    let directory = info.text("wdir").map_or(here.clone(), |directory| here.join(directory));
    let name = locate(OsString::from_vec(command).into(), info.text("path"), [&directory, &here]);
    let variable = |line: &str| match line.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err(Error::new(ERR_INFO_VALUE, format!("env has the line {line:?}, but each must be NAME=VALUE"))),
    };
    let program = SpawnProgram {
        command: [name.into()].into_iter().chain(arguments.into_iter().map(OsString::from_vec)).collect(),
        ranks: info.text("soft").map_or(Ok(most), |allowed| largest_allowed(allowed, most))? as u32,
        hosts: first_of(HOST_KEYS).map(str::to_owned),
        hostfile: first_of(HOSTFILE_KEYS).map(|file| here.join(file)),
        environment: info.text("env").unwrap_or_default().lines().map(variable).collect::<Result<_>>()?,
        directory,
    };
    Ok(Wish { program, most })
}

/// A bare name is looked for in `path`, and a relative path in the children's directory and then in the parent's. What
/// is not found here is left to the host that runs it.
fn locate(name: PathBuf, path: Option<&str>, [directory, here]: [&Path; 2]) -> PathBuf {
    let folders = match name.as_os_str().as_bytes().contains(&b'/') {
        true => vec![directory.to_owned(), here.to_owned()],
        false => path.into_iter().flat_map(env::split_paths).map(|folder| here.join(folder)).collect(),
    };
    folders.into_iter().map(|folder| folder.join(&name)).find(|file| file.is_file()).unwrap_or(name)
}

/// The largest count up to `most` that a list of `a`, `a:b` and `a:b:stride` allows.
fn largest_allowed(list: &str, most: usize) -> Result<usize> {
    let largest_in = |triplet: &str| {
        let numbers = triplet.split(':').map(|number| number.trim().parse::<i32>().ok().map(i64::from));
        let (first, last, stride) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, stride] if stride != 0 => (first, last, stride),
            _ => return None,
        };
        let (lowest, highest) = if stride > 0 { (first, last) } else { (last, first) };
        let limit = highest.min(most as i64);
        Some(Some(limit - (limit - first).rem_euclid(stride.abs())).filter(|&count| count >= lowest.max(0)))
    };
    let malformed = || Error::new(ERR_INFO_VALUE, format!("soft is {list:?}, but must be like 2:10:2,7"));
    let largest = list.split(',').map(largest_in).collect::<Option<Vec<_>>>().ok_or_else(malformed)?;
    let none = || Error::new(ERR_SPAWN, format!("soft is {list:?}, which allows no count up to maxprocs, {most}"));
    largest.into_iter().flatten().max().map(|count| count as usize).ok_or_else(none)
}

type Codes = Values<kind::Error>;

fn spawn(
    parents: (CommHandle, i32, Call),
    new: Out<CommHandle>,
    codes: Codes,
    wishes: impl Fn() -> Result<Vec<Wish>>,
) -> Result<()> {
    // At the root: for each process that was asked for, whether it is to start.
    let asked = RefCell::new(Vec::new());
    let programs = || {
        let wishes = wishes()?;
        let total = wishes.iter().map(|wish| wish.most).sum::<usize>();
        ensure(total <= dynamic::MOST_RANKS as usize, ERR_SPAWN, || {
            format!("{total} processes are asked for, but the most is {}", dynamic::MOST_RANKS)
        })?;
        let starts = |wish: &Wish| Vec::from_iter((0..wish.most).map(|place| place < wish.program.ranks as usize));
        asked.replace(wishes.iter().flat_map(starts).collect());
        ensure(asked.borrow().contains(&true), ERR_ARG, || "maxprocs asks for no process".to_owned())?;
        Ok(Vec::from_iter(wishes.into_iter().map(|wish| wish.program)))
    };
    let outcome = hand_out_meeting(parents, ERR_SPAWN, new, |caller, root, at_root| {
        dynamic::spawn(caller, root, || at_root.check(programs()))
    });
    let mut asked = asked.into_inner();
    if asked.is_empty() && outcome.is_ok() {
        asked = vec![true; comm::get(new.get())?.peers.len as usize];
    }
    let code = |starts| if starts && outcome.is_ok() { SUCCESS } else { ERR_SPAWN };
    if codes.address() != ERRCODES_IGNORE {
        codes.write(&Vec::from_iter(asked.iter().copied().map(code)), asked.len())?;
    }
    outcome
}

pub fn comm_spawn(
    command: Text,
    argv: Strings,
    most: i32,
    info: InfoHandle,
    root: i32,
    comm: CommHandle,
    new: Out<CommHandle>,
    codes: Codes,
    call: Call,
) -> Result<()> {
    spawn((comm, root, call), new, codes, || Ok(vec![wish(command.bytes()?.to_vec(), argv.until_null(), most, info)?]))
}

pub fn comm_spawn_multiple(
    count: i32,
    commands: Strings,
    argvs: Strings,
    most: Array<i32>,
    infos: Values<InfoKind>,
    root: i32,
    comm: CommHandle,
    new: Out<CommHandle>,
    codes: Codes,
    call: Call,
) -> Result<()> {
    spawn((comm, root, call), new, codes, || {
        let count = natural(count, ERR_ARG, "count")?;
        let commands = commands.to_vec(count)?.into_iter().zip(argvs.lists(count));
        let programs = commands.zip(most.slice(count)?).zip(infos.to_vec(count)?);
        programs.map(|(((command, argv), &most), info)| wish(command, argv.until_null(), most, info)).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn soft_gives_the_largest_count_that_it_allows() {
        let cases =
            [("1:4", 4, 4), ("0:9", 4, 4), ("2:10:2,7", 7, 7), ("2:10:2,7", 9, 8), ("10:1:-3", 6, 4), ("3", 5, 3)];
        for (list, most, count) in cases {
            assert_eq!(largest_allowed(list, most).unwrap(), count, "{list} up to {most}");
        }
        for (list, class) in
            [("5:9", ERR_SPAWN), ("4:2", ERR_SPAWN), ("1:4:0", ERR_INFO_VALUE), ("many", ERR_INFO_VALUE)]
        {
            assert_eq!(largest_allowed(list, 4).unwrap_err().code(), class, "{list}");
        }
    }
}
