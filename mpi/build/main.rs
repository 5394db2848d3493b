//! Turns the tables in `table/` into the header, the Rust constants, the exported functions and the coverage page.

mod constants;
mod coverage;
mod exports;
mod header;
mod kinds;
mod mpich;

use std::path::PathBuf;
use std::{env, fs, io};

use ringmesh_mpi_table::{Chapter, Visibility};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=table/mpi.h.in");

    let sections = ringmesh_mpi_table::sections();
    let chapters = ringmesh_mpi_table::chapters();
    let public = public_part();
    let template = fs::read_to_string("table/mpi.h.in")?;

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("mpi.h"), header::render(&template, &sections, &public))?;
    fs::write(out.join("constants.rs"), constants::render_rust(&sections))?;
    fs::write(out.join("kinds.rs"), kinds::render(&sections))?;
    fs::write(out.join("exports.rs"), exports::render(&chapters))?;
    fs::write(out.join("mpi-coverage.md"), coverage::render(&public))
}

/// The functions that the header declares.
fn public_part() -> Vec<Chapter> {
    let mut chapters = ringmesh_mpi_table::chapters();
    chapters.retain_mut(|chapter| {
        chapter.functions.retain(|function| function.visibility == Visibility::Public);
        !chapter.functions.is_empty()
    });
    chapters
}
