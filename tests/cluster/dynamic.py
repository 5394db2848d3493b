"""Jobs that grow, meet and replace ranks on several hosts. `./job` is dynamic.c."""

import json
import os
import signal
from pathlib import Path

from harness import HERE, SLURM, SSH, Running, nothing_left_within, run, scenario, shell


def build() -> None:
    shell(f"mpicc -Wall -Werror {HERE / 'dynamic.c'} -o job")


def at_work(job: Running, *hosts: int) -> list[int]:
    """Waits until all ranks work together on the hosts of these numbers, and returns their process ids."""
    assert job.process.stdout
    words = job.process.stdout.readline().decode().split()
    assert words[:1] == ["ready"], job.finish()
    assert [word.partition("@")[2] for word in words[1:]] == [f"host{number}" for number in hosts], words
    return [int(word.partition("@")[0]) for word in words[1:]]


def stop(*jobs: Running) -> str:
    """Lets the jobs end well, and returns their complaints."""
    Path("stop").touch()
    outcomes = [job.finish() for job in jobs]
    assert all(outcome.status == 0 for outcome in outcomes), outcomes
    nothing_left_within(3)
    Path("stop").unlink()
    return "".join(outcome.stderr for outcome in outcomes)


@scenario(SSH)
def spawn_on_other_hosts() -> None:
    build()
    for line, hosts in [
        ("ringmesh run -n 2 --host host1:2,host2:1,host3:2 ./job spawn 3", [1, 1, 2, 3, 3]),
        ("ringmesh run -n 2 ./job spawn 3 host2:2,host3", [1, 1, 2, 2, 3]),
        ("ringmesh run --host host2 ./job spawn 2 host1,host3", [2, 1, 3]),
        ("./job spawn 2 host3,host1", [1, 3, 1]),
    ]:
        job = Running(line)
        at_work(job, *hosts)
        assert stop(job) == ""
    for launcher in "ringmesh run -n 2", "":
        run(f"{launcher} ./job spawn 2 host2,nowhere").failed(53, "MPI_Comm_spawn", "nowhere", "Could not resolve")
        nothing_left_within(3)


@scenario(SLURM)
def spawn_in_slurm() -> None:
    build()
    job = Running("salloc --quiet -N 2 -n 4 ringmesh run -n 1 ./job spawn 3")
    at_work(job, 1, 1, 2, 2)
    assert stop(job) == ""


@scenario(SSH)
def spawned_ranks_are_watched() -> None:
    build()
    line = "ringmesh run -n 1 ./job spawn 2 host2,host3"
    for number, status in (signal.SIGINT, 130), (signal.SIGUSR1, 138), (signal.SIGKILL, -9):
        job = Running(line)
        pids = at_work(job, 1, 2, 3)
        [listing] = json.loads(run(f"ringmesh ps --json {job.process.pid}").stdout)
        assert [rank["pid"] for rank in listing["ranks"]] == pids, listing
        job.process.send_signal(number)
        nothing_left_within(2)
        job.finish().failed(status)
    job = Running(line)
    os.kill(at_work(job, 1, 2, 3)[2], signal.SIGSEGV)
    job.finish().failed(139, "rank 2 on host3", "SIGSEGV")
    nothing_left_within(2)
    job = Running("./job spawn 2 host2,host3")
    os.kill(at_work(job, 1, 2, 3)[0], signal.SIGKILL)
    job.finish().failed(-9)
    nothing_left_within(3)


@scenario(SSH)
def jobs_meet_across_hosts() -> None:
    build()
    server = Running("ringmesh run -n 2 ./job accept")
    client = Running("ringmesh run --host host2,host3 ./job connect")
    at_work(server, 1, 1, 2, 3)
    assert stop(server, client) == ""


@scenario(SSH)
def a_lost_host_is_replaced() -> None:
    build()
    job = Running("ringmesh run -n 4 --host host2:2,host3:2,host1:2 --keep-going --host-timeout 2 ./job")
    at_work(job, 2, 2, 3, 3)
    shell("cut-link host2")
    os.kill(at_work(job, 3, 3, 1, 1)[0], signal.SIGKILL)
    at_work(job, 3, 1, 1, 3)
    complaints = stop(job)
    assert all(f"rank {rank} on host{host}" in complaints for rank, host in [(0, 2), (1, 2), (2, 3)]), complaints
