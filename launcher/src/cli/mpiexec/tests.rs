//! The manual's tables and the code agree.

use std::collections::BTreeSet;

use super::table::{Effect, Section};
use super::{Translation, translate};
use crate::JobOptions;

fn sample(value: &str) -> &'static str {
    match value {
        "ORDER" => "ascending",
        "FILE" => "/dev/null",
        _ => "1",
    }
}

#[test]
fn every_flag_of_the_table_is_understood_under_each_of_its_names() {
    let mut seen = BTreeSet::new();
    for row in Section::Flags.rows().filter(|row| !["h", "V", "add-hostfile"].contains(&row.first_name())) {
        for name in row.names() {
            assert!(seen.insert(name), "-{name} has two rows");
            let words = [format!("-{name}")].into_iter().chain(row.values().map(|value| sample(value).to_owned()));
            let read = translate(None, words.chain(["x".to_owned()]).map(Into::into).collect());
            let read = read.unwrap_or_else(|error| panic!("-{name}: {error}"));
            assert_eq!(read.programs[0].command, ["x"], "-{name}");
            assert!(row.effect != Effect::Ignored || read.foreign.ignored == [format!("-{name}")]);
            JobOptions::from_flags("mpiexec", read.flags).unwrap_or_else(|error| panic!("-{name}: {error}"));
        }
    }
    assert!(seen.len() > 200, "the table has lost its rows");
}

#[test]
fn every_variable_of_the_tables_is_understood() {
    let rows = Vec::from_iter(Section::Variables.rows().chain(Section::ClusterVariables.rows()));
    assert!(rows.len() > 30, "the tables have lost their rows");
    for row in rows.into_iter().filter(|row| row.effect != Effect::Ignored) {
        let name = row.first_name();
        let value = match name {
            "HYDRA_LAUNCHER" | "HYDRA_RMK" => "slurm",
            "HYDRA_MEMBIND" => "none",
            "I_MPI_PIN_CELL" => "core",
            "I_MPI_PIN_ORDER" => "scatter",
            "OMPI_MCA_btl" => "self,tcp",
            "OMPI_MCA_btl_tcp_if_exclude" => "lo,docker0",
            _ => "1",
        };
        let mut state = Translation::default();
        state.variable(row, name, &value.into()).unwrap_or_else(|error| panic!("{name}: {error}"));
        state.apply_pinning();
        assert!(state.foreign.ignored.is_empty(), "{name} has no effect");
        JobOptions::from_flags("mpiexec", state.flags).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[test]
fn intels_pinning_becomes_a_binding() {
    for (policy, expected) in [
        ("pin=0;domain=socket", "--bind-to=none"),
        ("domain=4;map=0,1", "--bind-to=hwthread:4"),
        ("domain=[0x3,f0]", "--bind-to=user:0+1,4+5+6+7"),
        ("domain=cache3", "--bind-to=l3cache"),
        ("map=3,0-1", "--bind-to=user:3,0,1"),
        ("core:2", "--bind-to=core:2"),
    ] {
        assert_eq!(translate(None, ["-binding", policy, "x"].map(Into::into).into()).unwrap().flags, [expected]);
    }
}
