//! Turns the tables in `table/` into the header, the Rust constants, the exported functions and the coverage page.

mod constants;
mod coverage;
mod exports;
mod functions;
mod header;

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=table");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi_abi.so.1");

    let sections = constants::parse(&fs::read_to_string("table/constants.txt")?);
    let chapters = functions::parse(&fs::read_to_string("table/functions.txt")?);
    let template = fs::read_to_string("table/mpi.h.in")?;

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("mpi.h"), header::render(&template, &sections, &chapters))?;
    fs::write(out.join("constants.rs"), constants::render_rust(&sections))?;
    fs::write(out.join("exports.rs"), exports::render(&chapters))?;
    fs::write(out.join("mpi-coverage.md"), coverage::render(&chapters))
}

/// The lines of a table that are neither blank nor comments.
fn rows(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A name from a table as C spells it.
fn c_name(name: &str) -> String {
    let ours = name.starts_with(|first: char| first.is_uppercase() || first.is_numeric()) && !name.starts_with("MPIX_");
    if ours { format!("MPI_{name}") } else { name.to_owned() }
}

/// Whether a type of the tables is one of the handles that convert to an `int`.
fn is_handle(c_type: &str) -> bool {
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"]
        .contains(&c_type)
}
