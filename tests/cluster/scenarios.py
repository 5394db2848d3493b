"""What must hold on many hosts, under Slurm and in containers. `job` is job.c."""

import base64
import json
import os
import pty
import re
import select
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

from harness import (
    ALONE,
    HANG,
    SLURM,
    SSH,
    Running,
    job_processes,
    nothing_left_within,
    run,
    scenario,
    shell,
)

HOSTS = ["host1", "host2", "host3"]
UNEQUAL = "ringmesh run --host host1:1,host2:3,host3:2"
EACH = "ringmesh run --host host1,host2,host3"
IN_SLURM = "salloc --quiet -N 2 -n 4"


def installed(program: str) -> Path:
    return Path(shutil.which(program) or program)


def counts_to_5000(line: str) -> None:
    outcome = run(line)
    assert outcome.status == 0 and re.search(r"^LL/SC +5000\b", outcome.stdout, re.MULTILINE), outcome


# ---- Results ----


@scenario(SSH)
def collectives() -> None:
    run(f"{UNEQUAL} job everything").succeeded(6)
    run(f"{UNEQUAL} --placement round-robin job everything").succeeded(6)


@scenario(SSH)
def counter() -> None:
    counts_to_5000("ringmesh demo counter --host host1:1,host2:3,host3:1")


@scenario(SLURM)
def slurm() -> None:
    assert sorted(run(f"{IN_SLURM} ringmesh run hostname").stdout.split()) == ["host1", "host1", "host2", "host2"]
    run(f"{IN_SLURM} ringmesh run job everything").succeeded(4)
    shaped = "salloc --quiet -N 2 --ntasks-per-node 1 -c 2 ringmesh run sh -c 'echo $(nproc) $SLURM_CPUS_PER_TASK'"
    assert run(shaped).stdout == f"{len(os.sched_getaffinity(0))} 2\n" * 2
    run("srun --quiet --mpi=pmi2 -N 2 -n 3 job everything").succeeded(3)
    assert shell(f"seq 200000 | {IN_SLURM} ringmesh run wc -l | sort -n").split() == ["0", "0", "0", "200000"]
    counts_to_5000(f"{IN_SLURM} ringmesh demo counter -n 5")
    counts_to_5000("srun --quiet --mpi=pmi2 --overcommit -N 2 -n 5 ringmesh demo counter --as-rank")


# ---- Starting ----


@scenario(SSH)
def what_cannot_start() -> None:
    for host in "host1", "host3":
        shell("mkdir /dev/shm/work; cp /bin/sleep /dev/shm/work/", host)
    Path("hosts").write_text("host1\nhost2 slots=x\n")
    for line, status, words in [
        ("ringmesh run --host host1,host2,nowhere sleep 100", 1, ["nowhere", "Could not resolve"]),
        ("ringmesh run --host host1,host2,stranger@host3 sleep 100", 1, ["stranger@host3", "Permission denied"]),
        (f"{EACH} /dev/shm/work/sleep 100", 127, ["host2", "/dev/shm/work/sleep", "No such file"]),
        (f"env -C /dev/shm/work {EACH} sleep 100", 1, ["host2", "directory /dev/shm/work"]),
        ("ringmesh run --hostfile hosts sleep 100", 2, ["hosts, line 2", "'x'"]),
    ]:
        run(line).refused(status, *words)
        nothing_left_within(2)


@scenario(SSH)
def no_shared_disk() -> None:
    """Each host has its own /dev/shm, so the others have neither ringmesh, its library, the program nor the directory."""
    shutil.copytree(installed("ringmesh").parent.parent, "/dev/shm/prefix", symlinks=True)
    shell(f"cd /dev/shm; prefix/bin/mpicc {Path(__file__).with_name('job.c')} -o job")
    shell("echo 'echo Welcome; echo no tty >&2; export TMPDIR=/dev/shm' >~/.bashrc", "host2")
    run("env -C /dev/shm/prefix bin/mpiexec -hosts host1,host2:2,host3 --copy ../job everything").succeeded(4)
    assert [shell("ls -A /dev/shm", host).split() for host in HOSTS[1:]] == [["Welcome"], ["Welcome"]]


@scenario(SSH)
def the_secret_is_never_shown() -> None:
    Path("tap").write_text('tee -a orders | ssh -E ssh.log -vvv "$@"')
    job = Running(f"{EACH} --remote-shell 'sh tap' --trace trace.json job loop stop")
    job.ready(3)
    seen = []
    for path in [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/environ")]:
        with suppress(OSError):
            seen.append(path.read_bytes())
    Path("stop").touch()
    outcome = job.finish()
    assert outcome.status == 0, outcome
    seen += [path.read_bytes() for path in [Path("ssh.log"), Path("trace.json"), *Path("/run/cluster").glob("*.log")]]
    seen.append((outcome.stdout + outcome.stderr).encode())
    [unique_id] = set(re.findall(rb'"id":"([0-9a-f]{256})"', Path("orders").read_bytes()))
    secret = bytes.fromhex(unique_id.decode())[8:24]
    forms = secret, secret.hex().encode(), secret.hex().upper().encode(), base64.b64encode(secret)[:20]
    assert not any(form in text for form in forms for text in seen)


@scenario(SSH)
def doctor() -> None:
    healthy = run("ringmesh doctor --host host1,host2,host3")
    assert healthy.status == 0 and len(re.findall(r"(10\.77\.0\.|fd77::)[23]\b.* µs.* MB/s", healthy.stdout)) == 2, (
        healthy
    )
    diagnosis = run("ringmesh doctor --host host1,nowhere,stranger@host2,host3")
    diagnosis.failed(1, "2 of 4 hosts")
    assert all(
        words in diagnosis.stdout for words in ["Could not resolve", "~/.ssh/config", "ssh-copy-id stranger@host2"]
    ), diagnosis


# ---- Networks ----


@scenario(SSH)
def ipv6_only() -> None:
    for host in HOSTS:
        shell("ip -4 address flush dev eth0; ip -4 address flush dev docker0", host)
    Path("hosts").write_text("[fd77::1]:2\nfd77::2 slots=2\n")
    run("ringmesh run --hostfile hosts job everything").succeeded(4)


@scenario(SSH)
def ipv6_turned_off() -> None:
    for number in 1, 2:
        shell("echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6", f"10.77.0.{number}")
    run("ringmesh run --host host1:2,host2:2 job everything").succeeded(4)


@scenario(SSH)
def only_a_bridge() -> None:
    for number in 1, 2:
        enslave = f"""mac=$(cat /sys/class/net/eth0/address); ip link add br-only up address $mac type bridge
            ip address flush dev eth0; ip link set eth0 master br-only; ip address add 10.77.0.{number}/24 dev br-only"""
        shell(f"nsenter --target $(cat /run/cluster/host{number}.pid) --net --mount sh -ec '{enslave}'")
    run("ringmesh run --host host1:2,host2:2 job everything").succeeded(4)


@scenario(SSH)
def port_range() -> None:
    job = Running(f"{UNEQUAL} --ports 50000-50019 job loop stop")
    job.ready(6)
    sockets = [line.split()[3] for host in HOSTS for line in shell("ss -Hltn", host).splitlines()]
    ports = [port for port in (int(address.rpartition(":")[2]) for address in sockets) if port != 22]
    assert len(ports) >= 6 and all(50000 <= port <= 50019 for port in ports), sockets
    Path("stop").touch()
    job.finish().succeeded(6)
    too_few_ports = run("ringmesh run --host host1,host2:2 --ports 50000-50000 job allreduce")
    assert too_few_ports.status != 0 and re.search("50000-50000.*host2", too_few_ports.stderr), too_few_ports


# ---- Failures ----


@scenario(SSH)
def nothing_outlives_a_job() -> None:
    for number, status in (signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9):
        job = Running(f"{UNEQUAL} job loop never")
        job.ready(6)
        job.process.send_signal(number)
        nothing_left_within(2)
        job.finish().failed(status)
    job = Running(f"{UNEQUAL} job loop never")
    os.kill(job.ready(6)[4], signal.SIGSEGV)
    nothing_left_within(2)
    outcome = job.finish()
    outcome.failed(139, "rank 4 on host3 crashed with SIGSEGV:\n  #0 ")
    after_backtrace = [line for line in outcome.stderr.splitlines()[1:] if not line.startswith("  #")]
    assert after_backtrace == ["ringmesh: rank 4 on host3 was killed by SIGSEGV (signal 11)"], outcome
    run("ringmesh run --host host2,host3 job exit 3").refused(3, "status 3")
    assert not any(shell("ls -A /dev/shm", host) for host in HOSTS)


@scenario(SSH)
def at_a_terminal() -> None:
    """A user types into rank 0, suspends the job for longer than a host may be silent, resumes it and presses Ctrl-C."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvpe("bash", ["bash", "--norc", "--noediting"], os.environ | {"PS1": "[$?] ", "HISTFILE": ""})

    def press(keys: str, *answers: str) -> None:
        os.write(terminal, keys.encode())
        seen = ""
        while not all(answer in seen for answer in answers):
            assert select.select([terminal], [], [], HANG)[0], (keys, answers, seen)
            seen += os.read(terminal, 4096).decode()

    Path("rank").write_text(
        'trap "echo bye $RINGMESH_RANK; exit" INT; test -t 1 && echo up $RINGMESH_RANK; sed -u s/i/o/; sleep 100'
    )
    for hosts in "host1,host2", "host2,host3":
        press(f"for run in 1 2; do ringmesh run --host {hosts} --host-timeout 2 sh rank; done\n", "up 0", "up 1")
        press("ping\n", "pong")
        press("\x03", "bye 0", "bye 1", "[130]")
        nothing_left_within(2)
    press("ringmesh run --host host2,host3 --host-timeout 2 sh rank\n", "up 0", "up 1")
    press("\x1a", "Stopped")
    press("sleep 3; fg\n", "sh rank")
    press("ping\n", "pong")
    press("\x03", "bye 0", "bye 1", "[130]")


@scenario(SLURM)
def nothing_outlives_a_job_in_slurm() -> None:
    for number in signal.SIGINT, signal.SIGKILL:
        # The allocation lives on, so that it is not Slurm that cleans up.
        allocation = Running(f"{IN_SLURM} sh -c 'ringmesh run job loop never & echo $! >pid; wait; cat fifo'")
        os.mkfifo("fifo")
        allocation.ready(4)
        os.kill(int(Path("pid").read_text()), number)
        nothing_left_within(2)
        Path("fifo").write_text("")
        allocation.finish()
        os.remove("fifo")


@scenario(SSH)
def short_cut() -> None:
    job = Running(f"{UNEQUAL} job loop stop")
    job.ready(6)
    shell("cut-link host2; sleep 3; mend-link host2; touch stop")
    job.finish().succeeded(6)


def lose_packets(source: int, target: int, lost: bool) -> None:
    """What one host sends to another goes to a wrong hardware address, or to the right one again."""
    hardware = "02:77:00:00:ff:ff" if lost else f"02:77:00:00:00:0{target}"
    inside = f"nsenter --target $(cat /run/cluster/host{source}.pid) --net"
    for address in f"10.77.0.{target}", f"fd77::{target}":
        shell(f"{inside} ip neighbour replace {address} lladdr {hardware} dev eth0")


@scenario(SSH)
def cut_just_within_the_host_timeout() -> None:
    """TCP's next retransmission comes only after 13 s."""
    job = Running(f"{EACH} --host-timeout 8 job loop stop")
    job.ready(3)
    shell("cut-link host2; sleep 7.3; mend-link host2; touch stop")
    job.finish().succeeded(3)


@scenario(SSH)
def cut_while_ranks_connect() -> None:
    job = Running(f"{EACH} --host-timeout 8 job late 1")
    job.ready(3)
    shell("cut-link host2; touch go; sleep 7; mend-link host2")
    job.finish().succeeded(3)


@scenario(SSH)
def loss_in_finalize() -> None:
    job = Running("ringmesh run --host host2,host3 job loop stop")
    job.ready(2)
    lose_packets(3, 2, True)
    shell("touch stop; sleep 2")
    lose_packets(3, 2, False)
    job.finish().succeeded(2)


@scenario(SSH)
def cut_between_two_hosts() -> None:
    for mode in "loop never", "late 1":
        job = Running(f"ringmesh run --host host2,host3 --host-timeout 3 job {mode}")
        job.ready(2)
        lose_packets(3, 2, True)
        shell("touch go")
        job.finish(limit=20).failed(1, "the network between", "host2", "host3", "both reach the launcher")
        lose_packets(3, 2, False)
        shell("rm go")


@scenario(SSH)
def frozen_job() -> None:
    job = Running(f"{EACH} --host-timeout 2 --timeout 3 job loop stop")
    job.ready(3)
    processes = " ".join(job_processes())
    shell(f"kill -STOP {processes}; sleep 8; kill -CONT {processes}; touch stop")
    job.finish().succeeded(3)


@scenario(ALONE)
def limits_of_an_ordinary_user() -> None:
    """Nothing falls back to TCP, which would be said on stderr."""
    powerless = "setpriv --bounding-set -all --inh-caps -all"
    run(f"prlimit --nofile=256 {powerless} ringmesh run -n 48 job pairs 4000").succeeded(48)
    run("prlimit --as=1000000000 ringmesh run -n 96 job pairs 4000").succeeded(96)
    for transport in "auto", "tcp":
        run(f"ringmesh run -n 400 --transport {transport} job gather").succeeded(400)


@scenario(SSH)
def long_cut() -> None:
    job = Running(f"{UNEQUAL} job loop never")
    job.ready(6)
    shell("cut-link host2")
    cut = time.monotonic()
    job.finish(limit=25).failed(1, "host2", "15 s")
    assert time.monotonic() - cut > 13
    nothing_left_within(3)


@scenario(SSH)
def survivors_keep_going() -> None:
    for fault in "kill -KILL {pid}", "cut-link host3":
        job = Running(f"{EACH} --keep-going --host-timeout 3 job survive never")
        shell(fault.format(pid=job.ready(3)[2]))
        outcome = job.finish()
        assert (
            outcome.status != 0 and outcome.stdout.split() == ["survived"] * 2 and "rank 2 on host3" in outcome.stderr
        ), outcome
        nothing_left_within(3)


# ---- Looking into a job ----


@scenario(SSH)
def ps_and_trace() -> None:
    job = Running(f"{EACH} --host-timeout 3 --trace trace.json job straggle stop")
    pids = job.ready(3)

    def shows(*states: str) -> None:
        for _ in range(20):
            [snapshot] = json.loads(run("ringmesh ps --json").stdout)
            if [rank["state"] for rank in snapshot["ranks"]] == list(states):
                break
        assert [(rank["state"], rank["host"], rank["pid"]) for rank in snapshot["ranks"]] == list(
            zip(states, HOSTS, (pids[rank] for rank in range(3)), strict=True)
        ), snapshot

    shows("waiting", "waiting", "computing")
    assert re.search(r"MPI_Allreduce.*\n.*rank 2 +host3 +computing", run(f"ringmesh ps {job.process.pid}").stdout)
    os.kill(pids[2], signal.SIGSTOP)
    shows("waiting", "waiting", "stopped")

    # Another user is shown no job, and gets nothing from its socket either.
    shutil.copy(installed("ringmesh"), "/dev/shm/ringmesh")
    as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups"
    assert json.loads(run(f"{as_nobody} /dev/shm/ringmesh ps --json").stdout) == []
    [name] = set(re.findall(r"@(ringmesh-job\S+)", Path("/proc/net/unix").read_text()))
    knock = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect(chr(0) + '{name}'); print(len(s.recv(9)))"
    assert run(f'{as_nobody} env -C / PATH=/usr/local/bin:/usr/bin python3 -c "{knock}"').stdout == "0\n"

    time.sleep(3.5)  # Longer than a host may be silent.
    os.kill(pids[2], signal.SIGCONT)
    Path("stop").touch()
    job.finish().failed(0, "MPI_Allreduce", "waited longest for rank 2 on host3")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sorted(event["pid"] for event in events if event["name"] == "MPI_Allreduce") == [1, 2, 3], events


@scenario(SSH)
def timeout() -> None:
    run(f"{EACH} --timeout 5 job straggle never").failed(1, "MPI_Allreduce", "ranks 0 and 1", "rank 2 on host3")


# ---- One host ----


@scenario(ALONE)
def the_first_cause_always_wins() -> None:
    for _ in range(200):
        run("ringmesh run -n 2 job exit 3").refused(3, "status 3")


@scenario(ALONE)
def waiting_costs_nothing() -> None:
    job = Running("ringmesh run -n 8 job straggle stop")
    job.ready(8)
    time.sleep(5)
    Path("stop").touch()
    job.finish().succeeded(8)
    used = os.times().children_user + os.times().children_system
    assert used < 0.5, f"{used} s of CPU time"


# ---- Containers ----


@scenario(ALONE)
def one_core_and_no_names() -> None:
    shell("hostname missing-from-hosts")
    run(f"taskset -c {min(os.sched_getaffinity(0))} ringmesh run -n 8 job allreduce").succeeded(8)


@scenario(ALONE)
def little_or_no_dev_shm() -> None:
    shell("mount -o remount,size=64m /dev/shm")
    run(f"ringmesh run -n 16 job allreduce {8 << 20}").succeeded(16)
    absent = "mount -t tmpfs tmpfs /dev; mknod /dev/null c 1 3"
    for breakage in "fallocate -l 64m /dev/shm/full", "mount -o remount,ro /dev/shm", absent:
        shell(breakage)
        run(f"ringmesh run -n 4 job allreduce {1 << 20}").succeeded(4)


@scenario(ALONE)
def no_process_vm_readv() -> None:
    run(f"ringmesh run -n 2 job sandboxed {4 << 20}").succeeded(2)


@scenario(ALONE)
def many_ranks() -> None:
    outcome = run("prlimit --nofile=1024 ringmesh run -n 256 job allreduce 1000")
    outcome.succeeded(256)
    largest = max(int(size) for size in re.findall(r"(\d+) KiB", outcome.stdout))
    assert largest < 8 << 10, f"a rank grew to {largest} KiB"
