//! Makes the small libraries that programs link, whose functions each jump into `libringmesh.so.0`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use object::{Architecture, Object};

use crate::install::{about, replace, repository};

/// The library that holds all the code.
pub(crate) const CORE: &str = "libringmesh.so.0";

/// The functions that the installed [`CORE`] exports.
pub(crate) struct Exports {
    names: Vec<String>,
    architecture: Architecture,
}

impl Exports {
    pub(crate) fn read(lib: &Path) -> io::Result<Exports> {
        let path = lib.join(CORE);
        let bytes = fs::read(&path).map_err(about(&path))?;
        let file = object::File::parse(&*bytes).map_err(io::Error::other)?;
        let exports = file.exports().map_err(io::Error::other)?;
        let mut names: Vec<_> =
            exports.iter().map(|export| String::from_utf8_lossy(export.name()).into_owned()).collect();
        names.sort();
        Ok(Exports { names, architecture: file.architecture() })
    }

    /// Makes `lib/SONAME` from the functions of library `name`, and from C files in `library/c`.
    pub(crate) fn make_front(&self, lib: &Path, name: &str, soname: &str, sources: &[&str]) -> io::Result<()> {
        let prefix = format!("ringmesh_{name}__");
        let mut functions = Vec::new();
        for (target, name) in self.names.iter().filter_map(|target| Some((target, target.strip_prefix(&prefix)?))) {
            // A profiler replaces MPI_Send and calls PMPI_Send.
            let twin = name.starts_with("MPI").then(|| format!("P{name}"));
            functions.extend([name.to_owned()].into_iter().chain(twin).map(|name| (name, target.clone())));
        }
        self.link_front(&lib.join(soname), &functions, sources, |cc| _ = cc.arg(lib.join(CORE)))
    }

    /// Links a library of functions that each have a name and a target. `add` names the libraries beside it to load.
    pub(crate) fn link_front(
        &self,
        path: &Path,
        functions: &[(String, String)],
        sources: &[&str],
        add: impl FnOnce(&mut Command),
    ) -> io::Result<()> {
        let jumps = tempfile::Builder::new().suffix(".s").tempfile()?;
        fs::write(&jumps, self.jumps(functions)?)?;
        link(path, sources, |cc| {
            add(cc.arg(jumps.path()).arg("-Wl,--no-as-needed"));
            // An RPATH, unlike a RUNPATH, is searched before LD_LIBRARY_PATH, where another install might be.
            cc.args(["-Wl,-rpath,$ORIGIN", "-Wl,--disable-new-dtags"]);
        })
    }

    fn jumps(&self, functions: &[(String, String)]) -> io::Result<String> {
        let mut text = String::from(".section .note.GNU-stack,\"\",%progbits\n.text\n");
        for (name, target) in functions {
            let jump = match self.architecture {
                Architecture::X86_64 => format!("jmp *{target}@GOTPCREL(%rip)"),
                Architecture::Aarch64 => format!("adrp x16, :got:{target}; ldr x16, [x16, :got_lo12:{target}]; br x16"),
                other => return Err(io::Error::other(format!("the C libraries cannot be built for {other:?}"))),
            };
            text += &format!(".p2align 3\n.globl {name}\n.type {name}, %function\n");
            text += &format!("{name}: .cfi_startproc; {jump}; .cfi_endproc\n.size {name}, . - {name}\n");
        }
        Ok(text)
    }
}

/// The compiler in `$CC`.
pub(crate) fn compiler() -> Command {
    let words = env::var("CC").ok().and_then(|command| shlex::split(&command)).filter(|words| !words.is_empty());
    let words = words.unwrap_or_else(|| vec!["cc".to_owned()]);
    let mut cc = Command::new(&words[0]);
    cc.args(&words[1..]);
    cc
}

/// Links a shared library that uses no C library.
pub(crate) fn link(path: &Path, sources: &[&str], add: impl FnOnce(&mut Command)) -> io::Result<()> {
    let mut cc = compiler();
    let program = PathBuf::from(cc.get_program());
    cc.args(["-shared", "-nostdlib", "-fPIC", "-O2", "-fno-builtin", "-fno-stack-protector"]);
    cc.arg(format!("-Wl,-soname,{}", path.file_name().unwrap_or_default().display()));
    cc.args(sources.iter().map(|source| repository().join("library/c").join(source)));
    add(&mut cc);
    replace(path, |fresh| match cc.arg("-o").arg(fresh).status().map_err(about(&program))?.success() {
        true => Ok(()),
        false => Err(io::Error::other("the C compiler failed")),
    })
}
