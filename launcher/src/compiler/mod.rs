//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, told where the headers, modules and libraries are.

mod fortran;

use std::env;
use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::Context;
use crate::{Error, Result};

/// The language that a wrapper compiles.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    C,
    Cxx,
    Fortran,
}

/// The folder that holds `bin/`, `include/` and `lib/`. It is found from the running file, so it can be moved.
pub(crate) fn prefix() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find the ringmesh program")?;
    Ok(program.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned())
}

/// Answers a query, or becomes the compiler.
pub(crate) fn wrap(language: Language, mut arguments: Vec<OsString>) -> Result<String> {
    let prefix = prefix()?;
    let (include, lib) = (prefix.join("include"), prefix.join("lib"));
    if !include.join("mpi.h").exists() {
        return Err(Error::new(format!(
            "there is no mpi.h in {}: `cargo xtask install --prefix DIR` installs the C library with this command",
            include.display()
        )));
    }
    let compiler = choose_compiler(language, &mut arguments)?;
    let text = |path: &Path| path.display().to_string();
    let (mut includes, lib) = (vec![text(&include)], text(&lib));
    let (mut library_folders, mut libraries) = (vec![lib.clone()], vec!["mpi_abi"]);
    if language == Language::Fortran {
        libraries.insert(0, "mpifort_abi");
        match fortran::modules(&prefix, &compiler) {
            Ok(Some(modules)) => {
                includes.insert(0, text(&modules.folder));
                library_folders.extend(modules.has_library.then(|| text(&modules.folder)));
                libraries.splice(..0, modules.has_library.then_some("mpi_modules"));
            }
            Ok(None) => {}
            Err(error) => eprintln!("ringmesh: no modules for this compiler, so only mpif.h is sure to work: {error}"),
        }
    }
    let compile = flags("-I", &includes);
    // -Wl would split a folder's name at its commas.
    let rpath = match lib.contains(',') {
        true => ["-Xlinker", "-rpath", "-Xlinker", &lib].map(str::to_owned).to_vec(),
        false => vec![format!("-Wl,-rpath,{lib}")],
    };
    let link = [flags("-L", &library_folders), rpath, flags("-l", &libraries)].concat();

    let query = arguments.iter().position(|word| as_query(word).is_some()).map(|at| arguments.remove(at));
    let query = query.as_ref().and_then(as_query);
    let links = match query {
        Some("compile-info" | "compile_info") => false,
        Some(_) => !stops_before_linking(&arguments),
        None => !stops_before_linking(&arguments) && has_input(&arguments),
    };
    let as_words = |words: &[String]| words.iter().map(OsString::from).collect();
    let link_words = if links { as_words(&link) } else { Vec::new() };
    let command: Vec<OsString> = [as_words(&compiler), as_words(&compile), arguments, link_words].concat();

    let answer = match query {
        None => {
            let error = Command::new(&command[0]).args(&command[1..]).exec();
            return Err(Error::cannot_run(&compiler[0], " as the compiler", error));
        }
        Some("showme:compile") => compile,
        Some("showme:link") => link,
        Some("showme:command") => compiler,
        Some("showme:incdirs") => includes,
        Some("showme:moddir") => includes[..includes.len() - 1].to_vec(),
        Some("showme:libdirs") => library_folders,
        Some("showme:libs") => flags("", &libraries),
        Some("showme:version") => vec!["ringmesh".to_owned(), env!("CARGO_PKG_VERSION").to_owned()],
        Some(other) if other.starts_with("showme:") => return Err(Error::usage(format!("unknown query --{other}"))),
        Some(_) => command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
    };
    Ok(answer.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "))
}

fn flags(flag: &str, values: &[impl Display]) -> Vec<String> {
    values.iter().map(|value| format!("{flag}{value}")).collect()
}

/// The spellings of MPICH's and Open MPI's wrappers, which build systems try in turn.
fn as_query(word: &OsString) -> Option<&str> {
    let name = word.to_str()?.strip_prefix('-')?.trim_start_matches('-');
    let known = ["show", "showme", "compile-info", "compile_info", "link-info", "link_info"];
    (known.contains(&name) || name.starts_with("showme:")).then_some(name)
}

fn choose_compiler(language: Language, arguments: &mut Vec<OsString>) -> Result<Vec<String>> {
    let (spellings, variables, default) = match language {
        Language::C => ("-cc=", "RINGMESH_CC MPICH_CC OMPI_CC", "cc"),
        Language::Cxx => ("-cxx=", "RINGMESH_CXX MPICH_CXX OMPI_CXX", "c++"),
        Language::Fortran => ("-fc= -f90= -f77=", "RINGMESH_FC MPICH_FC OMPI_FC MPICH_F90 MPICH_F77", "gfortran"),
    };
    let mut chosen = variables.split(' ').find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()));
    arguments.retain(|word| {
        let named = word.to_str().and_then(|word| spellings.split(' ').find_map(|flag| word.strip_prefix(flag)));
        chosen = named.map(str::to_owned).or(chosen.take());
        named.is_none()
    });
    let chosen = chosen.as_deref().unwrap_or(default);
    let words = shlex::split(chosen).filter(|words| !words.is_empty());
    words.ok_or_else(|| Error::usage(format!("the compiler '{chosen}' is not a command")))
}

fn stops_before_linking(arguments: &[OsString]) -> bool {
    arguments.iter().any(|word| ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"].iter().any(|flag| word == flag))
}

/// `mpicc -v` asks about the compiler; with a library added it would try to link one.
fn has_input(arguments: &[OsString]) -> bool {
    let is_input = |word: &[u8]| word == b"-" || !word.starts_with(b"-") || word.starts_with(b"-l");
    arguments.iter().any(|word| is_input(word.as_encoded_bytes()))
}

/// Quotes only the path in a flag, and only where it must: CMake reads `-I"a b"` but not `'-Ia b'`.
fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|letter| letter.is_alphanumeric() || "-_/.,=:+@%".contains(letter)) {
        return word.to_owned();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag)).unwrap_or_default();
    let escaped = ['\\', '"', '$', '`']
        .iter()
        .fold(word[flag.len()..].to_owned(), |text, &special| text.replace(special, &format!("\\{special}")));
    format!("{flag}\"{escaped}\"")
}
