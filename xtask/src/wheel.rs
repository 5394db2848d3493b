//! Builds the wheel: an install prefix, packed together with the Python package.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use crate::Profile;
use crate::front::compiler;
use crate::install::{about, copy, install_portable, repository};

/// The minor version of the oldest glibc that a portable wheel runs on.
const GLIBC: u32 = 28;
/// Zig links against any version of glibc, and cargo-zigbuild adapts rustc's arguments to it.
const TOOLS: [&str; 2] = ["cargo-zigbuild==0.24.*", "ziglang==0.17.*"];

/// Which machines a wheel is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    /// All of this architecture with glibc 2.28 or later.
    Manylinux,
    /// Those like this one. It needs no tool but `cc`.
    Native,
}

/// Puts the wheel in `out`, and prints its path.
pub fn wheel(out: &Path, platform: Platform, profile: Profile) -> io::Result<()> {
    let (folder, architecture) = (tempfile::tempdir()?, env::consts::ARCH);
    let (prefix, alias) = (folder.path().join("prefix"), folder.path().join("alias"));
    let (mut cc, settings, tag) = match platform {
        Platform::Native => (compiler(), Vec::new(), format!("linux_{architecture}")),
        // The libraries that the install makes with `cc` use no glibc, so only cargo needs telling.
        Platform::Manylinux => {
            let (cc, target) = (portable_compiler()?, format!("{architecture}-unknown-linux-gnu"));
            let linker = format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_"));
            let settings = vec![(linker, cc.clone().into()), ("CARGO_BUILD_TARGET".into(), target.into())];
            (Command::new(cc), settings, format!("manylinux_2_{GLIBC}_{architecture}"))
        }
    };
    install_portable(&prefix, profile, &settings)?;

    let packaging = repository().join("python/packaging");
    run(cc.args(["-O2", "-s", "-o"]).arg(&alias).arg(packaging.join("alias.c")))?;
    for command in fs::read_dir(prefix.join("bin"))? {
        let path = command?.path();
        if path.read_link().is_ok_and(|target| target == Path::new("ringmesh")) {
            copy(&alias, &path)?;
        }
    }
    run(python().arg("-B").arg(packaging.join("archive.py")).arg(prefix).arg(tag).arg(out))
}

/// A script that compiles and links like `cc`, for the old glibc. The first call installs its tools under `target/`.
fn portable_compiler() -> io::Result<PathBuf> {
    let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| repository().join("target"), PathBuf::from);
    let tools = std::path::absolute(target.join("wheel-tools"))?;
    let (script, architecture) = (tools.join("bin/portable-cc"), env::consts::ARCH);
    let text = format!(
        "#!/bin/sh\n# {TOOLS:?}\nPATH=${{0%/*}}:$PATH exec cargo-zigbuild zig cc -- -target {architecture}-linux-gnu.2.{GLIBC} \"$@\"\n"
    );
    if fs::read_to_string(&script).ok().as_ref() != Some(&text) {
        run(python().args(["-m", "venv", "--clear"]).arg(&tools))?;
        run(Command::new(tools.join("bin/pip"))
            .args(["install", "--quiet", "--disable-pip-version-check"])
            .args(TOOLS))?;
        fs::write(&script, text).map_err(about(&script))?;
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    }
    Ok(script)
}

fn python() -> Command {
    Command::new(env::var_os("PYTHON").unwrap_or("python3".into()))
}

fn run(command: &mut Command) -> io::Result<()> {
    let program = PathBuf::from(command.get_program());
    let status = command.status().map_err(about(&program))?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("{} failed ({status})", program.display()))) }
}
