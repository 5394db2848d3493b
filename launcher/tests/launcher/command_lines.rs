//! Our own command line, and the spellings of other launchers.

use std::fs;

use crate::harness::*;

pub fn mpiexec(line: &str) -> std::process::Command {
    let mut command = named("mpiexec");
    command.args(shlex::split(line).unwrap());
    command
}

/// The ranks and the host of each row of the plan.
pub fn plan(mut command: std::process::Command) -> String {
    let rows = command.env("RINGMESH_DRY_RUN", "1").finish().success();
    let row = |line: &str| line.split_whitespace().take(2).collect::<Vec<_>>().join("@");
    rows.lines().skip(1).map(row).collect::<Vec<_>>().join(" ")
}

#[test]
fn job_scripts_for_other_launchers_place_ranks_alike() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hosts"), "a slots=2\nb slots=2\n").unwrap();
    fs::write(folder.path().join("apps"), "# two programs\n-n 1 -host a x\n\n-np 2 -host b 'y z'\n").unwrap();
    for (line, expected) in [
        ("-np 4 --hostfile hosts --oversubscribe --allow-run-as-root --mca btl self,tcp x", "0-1@a 2-3@b"),
        ("-machinefile hosts --map-by node --bind-to none x", "0,2@a 1,3@b"),
        ("-f hosts -n 3 -ppn 1 -rr -launcher ssh -genvall x", "0,2@a 1@b"),
        ("-H a,b --map-by ppr:3:node:PE=2 --report-bindings x", "0-2@a 3-5@b"),
        ("-hosts a,b --npernode=2 -n3 x", "0-1@a 2@b"),
        ("--host a:3,b -n 2 x : -n 1 -host c y", "0-1@a 2@c"),
        ("--host a:3,b -n 2 x : -n 2 y", "0-1@a 2@a 3@b"),
        ("-configfile apps", "0@a 1-2@b"),
    ] {
        let mut command = mpiexec(line);
        command.current_dir(&folder);
        assert_eq!(plan(command), expected, "{line}");
    }
}

#[test]
fn each_program_gets_its_own_variables_and_directory() {
    let show = "sh -c 'echo $RINGMESH_SIZE $A $B $C $PWD'";
    let line = format!("-l -x A=1 -genv C 3 -n 1 -env B 2 -wdir /usr {show} : -np 2 -x A=4 -wdir / {show}");
    assert_eq!(mpiexec(&line).finish().sorted_lines(), ["[0] 3 1 2 3 /usr", "[1] 3 4 3 /", "[2] 3 4 3 /"]);
}

#[test]
fn under_run_a_colon_separates_programs_only_before_a_count() {
    let words = ["run", "-n", "1", "echo", "a", ":", "b", ":", "-n", "2", "echo", "c"];
    assert_eq!(ringmesh(&words).finish().sorted_lines(), ["a : b", "c", "c"]);
}

#[test]
fn mistakes_are_named() {
    mpiexec("-n 0 true").finish().fails(2, &["'0'", "from 1 to"]);
    mpiexec("--frobnicate true").finish().fails(2, &["--frobnicate"]);
    mpiexec("-n 1 true :").finish().fails(2, &["':'"]);
    mpiexec("-np").finish().fails(2, &["-np needs a value"]);
    mpiexec("-n 2").finish().fails(2, &["no program"]);
    mpiexec("--map-by ppr:1:drawer true").finish().fails(2, &["ppr:1:drawer", "package"]);
    for (flag, value, words) in [
        ("-n", "0", ["'0'", "from 1 to"]),
        ("--transport", "udp", ["udp", "tcp"]),
        ("--algorithm", "magic", ["magic", "ring"]),
        ("--timeout", "soon", ["soon", "seconds"]),
        ("--hostfile", "/absent", ["/absent", "No such file"]),
        ("--host", "a:x", ["a:x", "slots"]),
    ] {
        ringmesh(&["run", flag, value, "true"]).finish().fails(2, &words);
    }
}

#[test]
fn help_version_and_completions_are_printed() {
    assert!(mpiexec("--version").finish().success().contains(env!("CARGO_PKG_VERSION")));
    assert!(mpiexec("--help").finish().success().contains("--keep-going"));
    for shell in ["bash", "zsh", "fish"] {
        assert!(ringmesh(&["completions", shell]).finish().success().contains("keep-going"));
    }
}

#[test]
fn the_manual_has_a_row_for_every_option_and_its_variable() {
    let manual = concat!(include_str!("../../../docs/launching.md"), include_str!("../../../docs/settings.md"));
    let help = ringmesh(&["run", "--help"]).finish().success();
    let words = help.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter));
    for name in words.filter(|word| word.starts_with("--") && *word != "--help" || word.starts_with("RINGMESH_")) {
        assert!(manual.contains(&format!("`{name}")), "the manual lacks {name}");
    }
}
