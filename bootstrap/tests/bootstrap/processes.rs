//! Each way to start, with ranks as processes: this test binary, run again as `child`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use ringmesh_bootstrap::control::{Decoder, FromRank, ToRank, Welcome, encode};
use ringmesh_bootstrap::{Down, RankState, Result, Settings, Ticket, UniqueId, VERSION, net};

use crate::support::{Ports, assert_says, bare, enter, join_all, join_as, receive, report};

fn command(role: &str, variables: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "processes::child", "--ignored", "--nocapture"]).env_clear().env("ROLE", role);
    command.envs(variables.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

fn start(role: &str, variables: &str) -> Child {
    command(role, variables).spawn().unwrap()
}

fn said(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}: {text}", output.status);
    text
}

#[test]
#[ignore = "the other tests of this file run it"]
fn child() {
    // A hang guard, and no child outlives a failed test by long.
    nix::unistd::alarm::set(120);
    match std::env::var("ROLE").as_deref() {
        Ok("churn") => churn(),
        Ok("crowd") => crowd(),
        Ok("fork") => fork_ranks(),
        Ok(role) => play_rank(role).unwrap_or_else(|error| eprintln!("error: {error}")),
        Err(_) => {}
    }
}

fn play_rank(role: &str) -> Result<()> {
    let settings = Settings::from_environment()?;
    let ticket = Ticket::from_environment(&settings)?;
    let (rank, program) = (ticket.rank, ticket.program_index);
    let (cards, channel) = enter(ticket, &settings)?;
    eprintln!("rank {rank} of {}, program {program}, {} cores", cards.len(), cards[0].cores);
    let Some(channel) = channel else { return Ok(()) };
    match role {
        "die" => std::process::exit(0),
        "listen" => eprintln!("{:?}", receive(&channel)),
        "claim-again" => eprintln!("error: {}", Ticket::from_environment(&settings).unwrap_err()),
        _ => {}
    }
    channel.finalize(bare(RankState::Finalized)).unwrap();
    Ok(())
}

fn churn() {
    let held = || ["/proc/self/fd", "/proc/self/task"].map(|folder| std::fs::read_dir(folder).unwrap().count());
    let before = held();
    for round in 0..600 {
        let id = UniqueId::serve(true).unwrap();
        match round % 3 {
            0 => join_all(&id, 2).iter().for_each(|channel| channel.finalize(bare(RankState::Finalized)).unwrap()),
            1 => drop(join_all(&id, 2)),
            _ => assert!(join_as(&id, &[(0, 2), (0, 2)], &Settings::default()).iter().all(Result::is_err)),
        }
    }
    let deadline = Instant::now() + Duration::from_secs(30);
    while held() != before && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(held(), before, "descriptors and threads");
}

fn crowd() {
    let limit = |soft: u64| setrlimit(Resource::RLIMIT_NOFILE, soft, getrlimit(Resource::RLIMIT_NOFILE).unwrap().1);
    limit(1024).unwrap();
    assert_eq!(join_all(&UniqueId::serve(true).unwrap(), 256).len(), 256);
    limit(3).unwrap();
    assert_says(&UniqueId::serve(true).unwrap_err(), &["ulimit -n"]);
}

/// The children hold copies of the service's descriptors, and must not keep it alive by that.
fn fork_ranks() {
    let ports = Ports::reserve(1);
    let (id, settings) = (ports.serve(), Settings::default());
    // Once it has admitted a rank, the service's thread is past the start-up in which it takes locks.
    let ticket = Ticket::from_id(&id, 0, 2, &settings).unwrap();
    // SAFETY: the only other threads are the harness's and the service's, and both are idle.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        let (_, channel) = enter(Ticket::from_id(&id, 1, 2, &settings).unwrap(), &settings).unwrap();
        assert_says(&Ticket::from_id(&id, 1, 2, &settings).unwrap_err(), &["stale"]);
        assert!(matches!(receive(&channel.unwrap()), Ok(Down::Lost { rank: 0, .. })));
        std::process::exit(42);
    };
    drop(enter(ticket, &settings).unwrap());
    assert_eq!(waitpid(child, None).unwrap(), WaitStatus::Exited(child, 42));
}

#[test]
fn services_leave_no_descriptor_or_thread() {
    said(start("churn", ""));
}

#[test]
fn a_service_seats_256_ranks_with_1024_descriptors() {
    said(start("crowd", ""));
}

#[test]
fn forked_children_may_join() {
    said(start("fork", ""));
}

#[test]
fn with_no_launcher_a_program_is_alone() {
    for variables in ["", "OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", "SLURM_NTASKS=4 SLURM_PROCID=0", "RANK=3"] {
        assert_says(&said(start("rank", variables)), &["rank 0 of 1"]);
    }
}

#[test]
fn a_launcher_that_cannot_be_joined_is_named() {
    for (variables, phrase) in [
        ("OMPI_COMM_WORLD_SIZE=4", "OMPI_COMM_WORLD_SIZE=4"),
        ("PMI_SIZE=4", "PMI_SIZE=4"),
        ("PMIX_RANK=0", "PMIX_RANK=0"),
        ("SLURM_STEP_NUM_TASKS=4", "--mpi=pmi2"),
        ("RINGMESH_SIZE=4", "RINGMESH_AGENT"),
        ("RANK=0 WORLD_SIZE=4", "MASTER_ADDR"),
        ("RANK=4 WORLD_SIZE=4 MASTER_ADDR=localhost MASTER_PORT=1", "from 0 to 3"),
        ("RANK=0 WORLD_SIZE=4 MASTER_ADDR=localhost MASTER_PORT=70000", "1 to 65535"),
        ("PMI_FD=999 PMI_RANK=0 PMI_SIZE=2", "PMI_FD=999 is not an open socket"),
        ("PMI_FD=0 PMI_RANK=0 PMI_SIZE=2", "PMI_FD=0 is not an open socket"),
    ] {
        assert_says(&said(start("rank", variables)), &["error: ", phrase]);
    }
}

fn master(ports: &Ports, rank: u32, size: u32) -> String {
    format!("RANK={rank} WORLD_SIZE={size} MASTER_ADDR=127.0.0.1 MASTER_PORT={}", ports.range.start())
}

#[test]
fn ranks_meet_at_the_master_port_whoever_holds_it() {
    for (held, extra) in [(false, ""), (true, "TORCHELASTIC_USE_AGENT_STORE=True"), (true, "")] {
        let ports = Ports::reserve(9);
        if held {
            ports.sockets[0].listen(8).unwrap();
        }
        let ranks = [2, 1, 0].map(|rank| (rank, start("rank", &format!("{} {extra}", master(&ports, rank, 3)))));
        for (rank, child) in ranks {
            assert_says(&said(child), &[&format!("rank {rank} of 3")]);
        }
    }
}

#[test]
fn a_missing_master_and_a_wrong_secret_are_named() {
    let ports = Ports::reserve(8);
    let variables = |rank| format!("{} RINGMESH_JOIN_TIMEOUT=0.1 RINGMESH_SECRET=of-{rank}", master(&ports, rank, 2));
    let [first, second] = [0, 1].map(|rank| start("rank", &variables(rank)));
    assert_says(&said(first), &["rank 1 did not join"]);
    assert_says(&said(second), &["rank 0 did not appear", "MASTER_ADDR=127.0.0.1", "RINGMESH_JOIN_TIMEOUT"]);
}

#[test]
fn the_loss_of_the_service_names_the_rank_that_housed_it() {
    let ports = Ports::reserve(8);
    let [first, second] = [("die", 0), ("listen", 1)].map(|(role, rank)| start(role, &master(&ports, rank, 2)));
    said(first);
    assert_says(&said(second), &["Lost { rank: 0", "without finalizing"]);
}

#[test]
fn a_stopped_rank_is_not_a_lost_host() {
    let ports = Ports::reserve(8);
    let [mut first, mut second] =
        [0, 1].map(|rank| start("listen", &format!("{} RINGMESH_HOST_TIMEOUT=1", master(&ports, rank, 2))));
    // Their first words come once they have joined.
    for child in [&mut first, &mut second] {
        child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    }
    kill(Pid::from_raw(second.id() as i32), Signal::SIGSTOP).unwrap();
    std::thread::sleep(Duration::from_secs(3));
    second.kill().unwrap();
    second.wait().unwrap();
    assert_says(&said(first), &["Lost { rank: 1", "without finalizing"]);
}

/// Answers one rank as Hydra does, and tells whether it said goodbye.
fn serve_pmi(stream: &UnixStream, store: &Mutex<HashMap<String, String>>, barrier: &Barrier) -> bool {
    for line in BufReader::new(stream).lines().map(std::io::Result::unwrap) {
        let fields: HashMap<_, _> = line.split(' ').map(|field| field.split_once('=').unwrap()).collect();
        let reply = match fields["cmd"] {
            "init" => "response_to_init pmi_version=1 pmi_subversion=1 rc=0".to_owned(),
            "get_appnum" => "appnum appnum=2".to_owned(),
            "get_my_kvsname" => "my_kvsname kvsname=kvs_1".to_owned(),
            "put" => {
                assert!(fields["kvsname"] == "kvs_1" && fields["key"].len() < 64 && fields["value"].len() < 1024);
                store.lock().unwrap().insert(fields["key"].to_owned(), fields["value"].to_owned());
                "put_result rc=0 msg=success".to_owned()
            }
            "barrier_in" => {
                barrier.wait();
                "barrier_out".to_owned()
            }
            "get" => format!("get_result rc=0 msg=success value={}", store.lock().unwrap()[fields["key"]]),
            "finalize" => return writeln!(&mut &*stream, "cmd=finalize_ack").is_ok(),
            other => panic!("unexpected {other}"),
        };
        writeln!(&mut &*stream, "cmd={reply}").unwrap();
    }
    false
}

#[test]
fn pmi_carries_the_id_and_is_claimed_once() {
    let (store, barrier) = (&Mutex::default(), &Barrier::new(3));
    std::thread::scope(|scope| {
        for rank in 0..3 {
            scope.spawn(move || {
                let (ours, theirs) = UnixStream::pair().unwrap();
                let variables = format!("PMI_FD=0 PMI_RANK={rank} PMI_SIZE=3 MPI_LOCALNRANKS=3");
                let child = command("claim-again", &variables).stdin(OwnedFd::from(theirs)).spawn().unwrap();
                assert!(serve_pmi(&ours, store, barrier));
                assert_says(&said(child), &[&format!("rank {rank} of 3, program 2"), "claimed already"]);
            });
        }
    });
}

#[test]
fn a_launched_rank_talks_to_its_agent() {
    let name = format!("ringmesh-test-agent-{}", &String::from(UniqueId::random().unwrap())[16..48]);
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let child = start("claim-again", &format!("RINGMESH_AGENT={name} RINGMESH_RANK=1"));
    let hear = |mut stream: &UnixStream| {
        let mut decoder = Decoder::default();
        while decoder.wants() > 0 {
            let mut bytes = vec![0; decoder.wants()];
            stream.read_exact(&mut bytes).unwrap();
            decoder.push(&bytes);
        }
        decoder.pop::<FromRank>().unwrap().unwrap()
    };
    let tell = |mut stream: &UnixStream, message| stream.write_all(&encode(&message)).unwrap();

    let (first, _) = listener.accept().unwrap();
    assert!(net::same_user(&first));
    assert_eq!(hear(&first), FromRank::Hello { version: VERSION.to_owned(), rank: 1 });
    let id = UniqueId::random().unwrap();
    let welcome = Welcome {
        id,
        size: 2,
        cores: 77,
        loopback_only: true,
        keep_going: false,
        program_index: 1,
        world: Default::default(),
    };
    tell(&first, ToRank::Welcome(welcome));
    let FromRank::Join(joining) = hear(&first) else { panic!("no request to join") };
    let cards = vec![joining.card; 2];
    tell(&first, ToRank::Start { layout: ringmesh_bootstrap::Layout::of(&cards), cards, colocated: Vec::new() });
    let (second, _) = listener.accept().unwrap();
    hear(&second);
    tell(&second, ToRank::Refused { message: "taken".to_owned() });
    assert_eq!(hear(&first), FromRank::Up(report(RankState::Finalized)));
    assert_says(&said(child), &["rank 1 of 2, program 1, 77 cores", "error: taken"]);
}
