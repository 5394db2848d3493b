//! The tables that describe MPI, parsed for the generators of the bindings. Each table's head explains its syntax.
//!
//! A mistake in a table is a panic, which fails the build.

mod constants;
mod functions;
mod kinds;

pub use constants::{Constant, Section, mpich_value, sections};
pub use functions::{Chapter, Form, Function, Parameter, Visibility, chapters};
pub use kinds::{Kind, kinds};

/// The types of the handles that convert to an `int`.
pub const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

/// Whether a type of the tables is one of [`HANDLES`].
pub fn is_handle(c_type: &str) -> bool {
    HANDLES.contains(&c_type)
}

/// A name from a table as C spells it.
pub fn c_name(name: &str) -> String {
    let ours = name.starts_with(|first: char| first.is_uppercase() || first.is_numeric()) && !name.starts_with("MPIX_");
    if ours { format!("MPI_{name}") } else { name.to_owned() }
}

/// The lines of a table that are neither blank nor comments.
fn rows(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}
