//! Programs that keep another MPI library meet through PMI. The ranks here are shell scripts that speak it.

use crate::harness::*;

/// `ask` sends a line of version 1, and `ask2` a command of version 2. Both leave the reply in `$reply`.
const CLIENT: &str = r#"
ask() { echo "$*" >&$PMI_FD; read -r reply <&$PMI_FD; }
ask2() { printf '%-6d%s' ${#1} "$1" >&$PMI_FD; read -r -N 6 length <&$PMI_FD; read -r -N $length reply <&$PMI_FD; }
next=$(( (PMI_RANK + 1) % PMI_SIZE ))
"#;

fn ranks(place: Place, count: u32, script: &str) -> Outcome {
    run(place, count).args(["bash", "-c", &format!("{CLIENT}{script}")]).finish()
}

#[test]
fn values_cross_hosts_in_each_of_several_programs() {
    let script = r#"for round in 1 2; do
        ask cmd=init pmi_version=1 pmi_subversion=1
        ask cmd=put kvsname=x key=k$PMI_RANK value=$round.$PMI_RANK; ask cmd=barrier_in
        ask cmd=get kvsname=x key=k$next; echo $PMI_RANK ${reply##*=}
        ask cmd=barrier_in; ask cmd=finalize
    done"#;
    for place in PLACES {
        assert_eq!(ranks(place, 3, script).sorted_lines(), ["0 1.1", "0 2.1", "1 1.2", "1 2.2", "2 1.0", "2 2.0"]);
    }
}

#[test]
fn version_2_has_the_mapping_and_node_attributes() {
    let script = r#"ask cmd=init pmi_version=2 pmi_subversion=0; ask2 'cmd=fullinit;'
        [ $MPI_LOCALRANKID = 0 ] && sleep 0.1 && ask2 "cmd=info-putnodeattr;key=first;value=$PMI_RANK;"
        ask2 'cmd=info-getnodeattr;key=first;wait=TRUE;'; first=${reply#*value=}
        ask2 'cmd=kvs-fence;'; ask2 'cmd=info-getjobattr;key=PMI_process_mapping;'; mapping=${reply#*value=}
        ask2 'cmd=finalize;'; echo $PMI_RANK ${first%%;*} ${mapping%%;*}"#;
    let expected = ["0 0", "1 0", "2 2", "3 2"].map(|start| format!("{start} (vector,(0,2,2))"));
    assert_eq!(ranks(Place::Remote, 4, script).sorted_lines(), expected);
}

#[test]
fn a_rank_that_aborts_or_leaves_ends_the_job() {
    let others_wait = |rank_1: &str| {
        ranks(
            Place::Local,
            2,
            &format!("[ $PMI_RANK = 0 ] || {{ {rank_1}; }}; ask cmd=init pmi_version=1; ask cmd=barrier_in"),
        )
    };
    others_wait("ask cmd=abort exitcode=7 message=no more").fails(7, &["rank 1", "aborted", "no more"]);
    others_wait("ask cmd=init pmi_version=1; exit 0").fails(1, &["rank 1", "without finalizing"]);
    let outcome = others_wait("exit 0");
    assert!(outcome.status == Some(1) && outcome.stderr.contains("left waiting: rank 0"), "{outcome:?}");
}
