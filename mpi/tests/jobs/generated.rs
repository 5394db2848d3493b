//! The files that are generated from the tables, but kept in the repository for readers and installers.

use std::{env, fs};

use ringmesh_tests::{Finish, repository};

use crate::from_source;

pub const HEADER: &str = include_str!(concat!(env!("OUT_DIR"), "/mpi.h"));
const COVERAGE: &str = include_str!(concat!(env!("OUT_DIR"), "/mpi-coverage.md"));

#[test]
fn generated_files_are_current() {
    for (path, text) in [("mpi/include/mpi.h", HEADER), ("docs/mpi-coverage.md", COVERAGE)] {
        if env::var_os("UPDATE_GENERATED").is_some() {
            fs::write(repository().join(path), text).unwrap();
        }
        let is_current = fs::read_to_string(repository().join(path)).is_ok_and(|kept| kept == text);
        assert!(is_current, "{path} is out of date; run this test with UPDATE_GENERATED=1");
    }
}

#[test]
fn every_function_of_the_header_links() {
    let prototypes = HEADER.lines().filter(|line| line.ends_with(");") && !line.starts_with("typedef"));
    let names: Vec<_> = prototypes.filter_map(|line| line.split([' ', '(']).nth(1)).collect();
    assert!(names.len() >= 2 * 664);
    let source = format!(
        "#include <mpi.h>\nvoid *volatile all[] = {{{}}};\nint main(void) {{ return !all[0]; }}\n",
        names.join(", ")
    );
    from_source("mpi_every_function", &source).alone().finish().success();
}
