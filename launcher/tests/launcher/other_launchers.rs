//! Flags and variables do what they do in the launcher that they come from, or say that they have no effect.

use std::fs;

use crate::command_lines::{mpiexec, plan};
use crate::harness::*;

fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

#[test]
fn each_launcher_keeps_its_own_order_of_ranks() {
    let folder = folder_with(&[
        ("hosts", "a slots=2 max_slots=2\nb slots=1\nc slots=1\n"),
        ("others", "me@fd00::1 slots=1\nd slots=0\ne\n"),
        ("turns", "a\nb\na\n"),
        ("ranks", "rank 1=+n0 slot=0\nrank 0=c slot=0\n"),
        ("apps", "-genv A 1\n# two programs\n-n 1 -host a \\\r\n  x\n-n 1 -host b y\n"),
    ]);
    for (line, expected) in [
        ("-hosts a,b -n 5 x", "0,2,4@a 1,3@b"),
        ("-hosts a,b -ppn 2 -n 6 x", "0-1,4-5@a 2-3@b"),
        ("-f turns x", "0,2@a 1@b"),
        ("-hosts a:1,b:3 -order-nodes descending x", "0-2@b 3@a"),
        ("-hosts a,b -rankmap 1,1,0 -n 4 x", "0-1,3@b 2@a"),
        ("-hosts a,b -rankmap (vector,(0,2,2)) x", "0-1@a 2-3@b"),
        ("-hosts localhost,b -skip-launch-node -n 2 x", "0-1@b"),
        ("-hosts a,b -launcher fork x", "0-1@a"),
        ("-H a,b -n 4 x", "0-1@a 2-3@b"),
        ("--hostfile hosts --oversubscribe -n 6 x", "0-1@a 2-3@b 4-5@c"),
        ("--hostfile hosts --host c,a x", "0@c 1-2@a"),
        ("--hostfile hosts -n 1 x : --hostfile others -n 2 y", "0@a 1@me@fd00::1 2@e"),
        ("--hostfile hosts -H +n2:2 x : -H +n0 y", "0-1@c 2-3@a"),
        ("-H a --add-hostfile others x", "0@a 1@me@fd00::1 2@e"),
        ("-H a --add-host b:2 x", "0@a 1-2@b"),
        ("-H a:2,b:2 -n 3 --rank-by node x", "0,2@a 1@b"),
        ("-H a:2,b:2 -n 3 --map-by node --rank-by slot x", "0-1@a 2@b"),
        ("--map-by seq:file=turns x", "0,2@a 1@b"),
        ("--hostfile hosts -rf ranks x", "0@c 1@a"),
        ("-configfile apps", "0@a 1@b"),
    ] {
        let mut command = mpiexec(line);
        command.current_dir(&folder);
        assert_eq!(plan(command), expected, "{line}");
    }
    for (line, words) in [
        ("-H a,b --nooversubscribe -n 3 x", "3 ranks do not fit"),
        ("-H a,b --map-by ppr:1:node -n 3 x", "3 ranks do not fit"),
        ("--hostfile hosts -H +n3 x", "+n3 is none of the job's 3 hosts"),
        ("-configfile /dev/null", "/dev/null names no program"),
        ("-H localhost --nolocal x", "no host but this one"),
        ("--hostfile hosts -rf ranks -n 3 x", "no line for rank 2"),
        ("-n 2 -stdin 2 true", "ranks are 0 to 1"),
    ] {
        mpiexec(line).current_dir(&folder).finish().fails(2, &[words]);
    }
}

#[test]
fn schedulers_and_variables_name_the_hosts() {
    let folder =
        folder_with(&[("lines", "a\na\nb\n"), ("grid", "a 1 q@a UNDEFINED\n\nb 2 q@b <NULL>\n"), ("one", "c:2\n")]);
    let two_components = "SLURM_HET_SIZE=2 SLURM_JOB_NODELIST_HET_GROUP_0=a SLURM_JOB_NODELIST_HET_GROUP_1=b[1-2]";
    for (variables, expected) in [
        ("PBS_NODEFILE=lines", "0-1@a 2@b"),
        ("PBS_NODEFILE=lines I_MPI_PERHOST=1", "0@a 1@b"),
        ("PE_HOSTFILE=grid", "0@a 1-2@b"),
        ("LSB_MCPU_HOSTS='a 1 b 2 ' LSB_DJOB_HOSTFILE=lines", "0@a 1-2@b"),
        ("LSB_HOSTS='a a b'", "0-1@a 2@b"),
        (two_components, "0@a 1@b1 2@b2"),
        ("PBS_NODEFILE=lines HYDRA_HOST_FILE=one", "0-1@c"),
        ("PBS_NODEFILE=lines OMPI_MCA_orte_default_hostfile=one", "0-1@a 2@b"),
        ("OMPI_MCA_orte_default_hostfile=one", "0-1@c"),
        ("HYDRA_HOST_FILE=one RINGMESH_HOST=d", "0@d"),
    ] {
        for mut command in [mpiexec("x"), ringmesh(&["run", "x"])] {
            let variables = shlex::split(variables).unwrap();
            command.current_dir(&folder).envs(variables.iter().map(|pair| pair.split_once('=').unwrap()));
            assert_eq!(plan(command), expected, "{variables:?}");
        }
    }
    mpiexec("x").env("PBS_NODEFILE", "/absent").finish().fails(2, &["/absent", "PBS_NODEFILE"]);
    for file in ["/absent", "/dev/null"] {
        mpiexec("x").env("LSB_DJOB_RANKFILE", file).finish().fails(2, &[file, "LSB_DJOB_RANKFILE"]);
    }
    mpiexec("x").env("LSB_MCPU_HOSTS", "a 1 b").finish().fails(2, &["LSB_MCPU_HOSTS"]);
}

#[test]
fn a_schedulers_own_starter_is_used_where_it_is_installed() {
    for (variable, list, starter, arguments) in [
        ("LSB_DJOB_HOSTFILE", "far.invalid", "blaunch", "far.invalid"),
        ("PE_HOSTFILE", "far.invalid 1 queue", "qrsh", "-inherit -V far.invalid"),
    ] {
        let folder = folder_with(&[("list", list)]);
        let count = arguments.split(' ').count();
        write_program(&folder.path().join(starter), &format!("export STARTED_BY=\"$*\"; shift {count}; exec \"$@\""));
        let mut job = mpiexec("printenv STARTED_BY");
        job.current_dir(&folder)
            .env(variable, "list")
            .env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()));
        assert_eq!(job.finish().success(), format!("{arguments} /bin/sh\n"));
    }
}

#[test]
fn pbs_starts_an_agent_that_calls_back_and_leaves_no_file() {
    let folder = folder_with(&[("list", "far.invalid\nfar.invalid\n")]);
    let starter = folder.path().join("pbs_tmrsh");
    let run = || {
        let mut job = mpiexec("printenv STARTED_ON");
        job.current_dir(&folder).env("PBS_NODEFILE", "list").env("RINGMESH_INTERFACE", "lo");
        job.env("PATH", format!("{}:/usr/bin:/bin", folder.path().display())).finish()
    };
    write_program(
        &starter,
        "host=$1; shift; cd /; exec env -i PATH=/usr/bin:/bin STARTED_ON=$host \"$@\" </dev/null >/dev/null",
    );
    assert_eq!(run().success(), "far.invalid\nfar.invalid\n");
    write_program(&starter, "echo 'no such node' >&2; exit 1");
    run().fails(1, &["cannot start on far.invalid", "no such node", "did not call back"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn what_has_no_effect_is_named_and_what_is_needless_is_not() {
    let quiet = "-n 1 --allow-run-as-root --oversubscribe -genvall --mca btl ^openib -membind none true";
    assert_eq!(mpiexec(quiet).finish().success(), "");
    let outcome =
        mpiexec("-n 1 --prefix /opt --mca pml ucx -bind-to gpu true").env("I_MPI_PIN_ORDER", "spread").finish();
    outcome.fails(0, &["no effect", "--prefix", "--mca pml", "--bind-to gpu", "I_MPI_PIN_ORDER=spread"]);
    mpiexec("-n 1 true : --bind-to none -n 1 true").finish().fails(0, &["--bind-to", "whole job"]);
    let folder = folder_with(&[("hosts", "localhost:2 binding=user:0,1 ifhn=lo\n")]);
    mpiexec("-f hosts true").current_dir(&folder).finish().fails(0, &["no effect", "binding=", "ifhn="]);
    mpiexec("--oversubscribe --timeout 5 -n 1 true").finish().fails(0, &["--timeout", "--time-limit"]);
}

#[test]
fn output_is_labelled_and_copied_as_asked() {
    let (folder, both) = (tempfile::tempdir().unwrap(), "sh -c 'echo out; echo err >&2'");
    for (flags, stdout, stderr) in [
        ("--tag-output -n 1", "[1,0]<stdout>: out\n", "[1,0]<stderr>: err\n"),
        ("-prepend-pattern '%r%%: ' -n 1", "0%: out\n", "0%: err\n"),
        ("--merge-stderr-to-stdout -n 1", "out\nerr\n", ""),
        ("-output-from 1 -l -n 3", "[1] out\n", "[1] err\n"),
        ("--output-filename a -n 1", "out\n", "err\n"),
        ("--output dir=b:nocopy -n 1", "", ""),
    ] {
        let outcome = mpiexec(&format!("{flags} {both}")).current_dir(&folder).finish();
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), (stdout, stderr), "{flags}");
    }
    for name in ["a", "b"] {
        assert_eq!(fs::read_to_string(folder.path().join(name).join("1/rank.0/stderr")).unwrap(), "err\n");
    }
}

#[test]
fn the_environment_is_edited_as_asked() {
    let show = "-n 1 sh -c 'echo $A_1 $A_2 $B $CUDA_VISIBLE_DEVICES'";
    for (flags, expected) in [
        ("-genvnone", ""),
        ("-genvlist B", "b"),
        ("-envnone", ""),
        ("-envlist B", "b"),
        ("-envnone -n 1 true :", "1 2 b"),
        ("-genvnone -x 'A_*'", "1 2"),
        ("--unset-env A_1 --prepend-env 'B[+]' a", "2 a+b"),
        ("-gpus-per-proc 2", "1 2 b 0,1"),
    ] {
        let mut job = mpiexec(&format!("-hosts far.invalid {flags} {show}"));
        job.env("RINGMESH_REMOTE_SHELL", FAKE_SSH)
            .envs([("A_1", "1"), ("A_2", "2"), ("B", "b")])
            .env_remove("CUDA_VISIBLE_DEVICES");
        assert_eq!(job.finish().success().trim(), expected, "{flags}");
    }
}

#[test]
fn a_time_limit_ends_the_job_and_shows_its_ranks() {
    for mut job in [mpiexec("-n 2 sleep 100"), ringmesh(&["run", "-n", "2", "sleep", "100"])] {
        let outcome = job.env("MPIEXEC_TIMEOUT", "0.2").finish();
        assert_eq!(outcome.status, Some(124));
        assert!(
            outcome.stderr.contains("time limit of 0.2 s") && outcome.stderr.contains("before init"),
            "{outcome:?}"
        );
    }
}
