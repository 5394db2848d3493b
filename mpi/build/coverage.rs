//! Writes `docs/mpi-coverage.md`.

use ringmesh_mpi_table::{Chapter, Function};

const INTRODUCTION: &str = "\
# MPI coverage

<!-- Generated from mpi/table/functions.txt: edit the table, not this page. -->

Every function here links, and has a `PMPI_` twin. Only extensions of MPICH's are missing; such a one raises
`MPI_ERR_UNSUPPORTED_OPERATION` and names itself. [MPI programs](mpi.md) describes how the others behave.
";

pub fn render(chapters: &[Chapter]) -> String {
    let mut summary = String::from("| Chapter | Provided | Missing |\n|---|--:|--:|\n");
    let mut lists = String::new();
    for chapter in chapters {
        let (provided, missing): (Vec<_>, Vec<_>) =
            chapter.functions.iter().partition(|function| function.implementation.is_some());
        summary += &format!("| {} | {} | {} |\n", chapter.title, provided.len(), missing.len());
        lists += &format!("\n## {}\n{}{}", chapter.title, list("Provided:", &provided), list("Missing:", &missing));
    }
    format!("{INTRODUCTION}\n{summary}{lists}")
}

fn list(label: &str, functions: &[&Function]) -> String {
    if functions.is_empty() {
        return String::new();
    }
    let names: Vec<_> = functions.iter().map(|function| format!("`{}`", function.name)).collect();
    let lines: Vec<_> = names.chunks(4).map(|chunk| chunk.join(", ")).collect();
    format!("\n{label}\n{}.\n", lines.join(",\n"))
}
