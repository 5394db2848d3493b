//! Gives the library its name, and keeps it mapped after `dlclose`, since its threads may still run.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libringmesh.so.0,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
