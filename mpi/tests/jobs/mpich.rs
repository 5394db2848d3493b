//! MPICH's ABI. Its header is made here from ours, since the tests cannot rely on an installed MPICH.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ringmesh_mpi_table::{Constant, HANDLES, c_name, sections};
use ringmesh_tests::{Finish, Program, TRANSPORTS, prefix, repository, scratch, shielded};

use crate::generated::HEADER;

const STATUS: &str = "int count_low, count_high, MPI_SOURCE, MPI_TAG, MPI_ERROR;";
const SYMBOLS: &str = "extern int *const MPI_UNWEIGHTED, *const MPI_WEIGHTS_EMPTY;\n\
                       int MPIR_Dup_fn(int, int, void *, void *, void *, int *);\n";

fn define(Constant { c_type, name, mpich, .. }: &Constant) -> String {
    let (name, c_type) = (c_name(name), if c_type.starts_with("enum") { "int".to_owned() } else { c_name(c_type) });
    match mpich {
        Some(value) => format!("#undef {name}\n#define {name} (({c_type})({value}))\n"),
        None if name.ends_with("DUP_FN") => format!("#undef {name}\n#define {name} MPIR_Dup_fn\n"),
        None => format!("#undef {name}\n"),
    }
}

/// A folder with an `mpi.h` that has MPICH's types and values.
fn include_folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let (start, end) = (HEADER.find("int MPI_SOURCE;").unwrap(), HEADER.find("} MPI_Status;").unwrap());
        let mut header = [&HEADER[..start], STATUS, &HEADER[end..]].concat();
        for handle in HANDLES.into_iter().filter(|&handle| handle != "File") {
            header = header.replace(&format!("struct MPI_ABI_{handle} *"), "int ");
        }
        header.extend(sections().iter().flat_map(|section| &section.constants).map(define));
        let folder = scratch().join("mpich-include");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("mpi.h"), header + SYMBOLS).unwrap();
        folder
    });
    &FOLDER
}

/// Builds a program of `tests/programs` as MPICH would: it needs `libmpi.so.12`, and does not say where that is.
fn built_for_mpich(name: &str) -> Program {
    let (source, file) =
        (repository().join(format!("mpi/tests/programs/{name}.c")), scratch().join(format!("mpich-{name}")));
    let mut cc = shielded(Path::new("cc"));
    cc.args(["-g", "-Wall", "-Werror", "-pthread", "-I"]).args([include_folder(), &source]);
    cc.arg(prefix().join("lib/libmpi.so.12")).args(["-lm", "-o"]).arg(&file).finish().success();
    Program::file(file)
}

#[test]
fn the_programs_of_the_standard_abi_pass_unchanged() {
    for name in ["messages", "collectives", "communicators", "datatypes", "invalid", "threads", "profiler", "windows"] {
        assert_eq!(built_for_mpich(name).job(2, "auto").run().success(), "passed on 2\n");
    }
}

#[test]
fn constants_are_translated_wherever_they_appear() {
    let program = built_for_mpich("mpich");
    for transport in TRANSPORTS {
        assert_eq!(program.job(3, transport).run().success(), "passed on 3\n");
    }
}

#[test]
fn a_fatal_error_names_the_call() {
    built_for_mpich("fatal").job(2, "auto").arg("bad_rank").run().fails(6, &["rank 1", "MPI_Send", "dest is 42"]);
}

#[test]
fn files() {
    for name in ["files", "file_representations"] {
        crate::files::run_in_folder(&built_for_mpich(name), 2, "auto", &[]).success();
    }
}
