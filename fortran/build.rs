//! Writes the entry points, and the declarations of what they use from C.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // The C library keeps the addresses of callbacks that lie in this one.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("c.rs"), ringmesh_fortran_generator::rust_imports())?;
    fs::write(out.join("entries.rs"), ringmesh_fortran_generator::rust_entries())
}
