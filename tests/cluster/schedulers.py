"""What must hold under Slurm, in a tree of hosts, and for the shape of a host."""

import os
import time
from pathlib import Path

from harness import HANG, SLURM, SSH, Running, nothing_left_within, run, scenario, shell


def lines(line: str) -> list[str]:
    outcome = run(line)
    assert (outcome.status, outcome.stderr) == (0, ""), outcome
    return sorted(outcome.stdout.splitlines())


@scenario(SLURM)
def slurm_gpus() -> None:
    show = "mpiexec sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $(hostname) $CUDA_VISIBLE_DEVICES'"
    for request, expected in [
        ("-N 2 --gpus=3", ["0 0 host1 0,1", "1 0 host2 0"]),
        ("-N 2 --gres=gpu:1", ["0 0 host1 0", "1 0 host2 0"]),
        ("-N 2 -n 3 --gpus-per-task=1", ["0 0 host1 0,1", "1 1 host1 0,1", "2 0 host2 0"]),
        ("-N 1 --gpus=2", ["0 0 host1 0,1"]),
    ]:
        assert lines(f"salloc --quiet {request} {show}") == expected, request
    Path("script").write_text(f"#!/bin/sh\n{show}\n")
    shell("sbatch --quiet --wait -N 2 --gpus=3 -o out script")
    assert sorted(Path("out").read_text().splitlines()) == ["0 0 host1 0,1", "1 0 host2 0"]


@scenario(SLURM)
def slurm_heterogeneous() -> None:
    allocation = "salloc --quiet -N 1 --ntasks-per-node=2 : -N 1 -n 1 --gpus=2"
    show = "ringmesh run sh -c 'echo $RINGMESH_RANK $(hostname) $CUDA_VISIBLE_DEVICES'"
    assert lines(f"{allocation} {show}") == ["0 host1", "1 host1", "2 host2 0,1"]
    run(f"{allocation} ringmesh run job everything").succeeded(3)


def await_file(name: str, count: int) -> list[str]:
    deadline = time.monotonic() + HANG / 3
    while len(found := Path(name).read_text().splitlines() if Path(name).exists() else []) < count:
        assert time.monotonic() < deadline, (name, found, Path("out").read_text())
        time.sleep(0.05)
    return found


def signals() -> None:
    """Each rank of a batch job gets a warning once, and all of its grace when the job is cancelled."""
    Path("script").write_text("#!/bin/sh\nringmesh run --grace 10 job checkpoint\n")
    for nodes, ending in (2, "--signal=TERM"), (1, "--signal=TERM"), (2, ""):
        job = shell(f"rm -f out saved; sbatch --parsable -N {nodes} -n 2 -o out script").strip()
        await_file("out", 2)
        shell(f"scancel --signal=USR1 {job}; sleep 1; scancel {ending} {job}")
        assert await_file("saved", 2) == ["1 warnings"] * 2, (nodes, ending)
        nothing_left_within(10)


@scenario(SLURM)
def slurm_signals_descendants() -> None:
    signals()


@scenario(["env", "PROCTRACK=pgid", *SLURM])
def slurm_signals_group() -> None:
    signals()


@scenario(["env", "MPI_DEFAULT=pmix", *SLURM])
def slurm_pmix() -> None:
    run("srun --quiet -N 2 -n 4 job everything").succeeded(4)
    run("srun --quiet -n 1 job allreduce").succeeded(1)
    run("salloc --quiet -N 2 -n 3 ringmesh run job allreduce").succeeded(3)
    outcome = run("srun --quiet -N 2 -n 2 job crash fork")
    assert outcome.status != 0 and "rank 1 on host2" in outcome.stderr, outcome


@scenario(SLURM)
def slurm_tree() -> None:
    run("salloc --quiet -N 2 -n 4 --gpus=3 ringmesh run --fan-out 1 job everything").succeeded(4)
    nothing_left_within(2)


@scenario(SSH)
def tree() -> None:
    chain = "ringmesh run --fan-out 1 --host host2:2,host3:2"
    run(f"{chain} job everything").succeeded(4)
    assert [line.split()[0][-2:] for line in lines(f"{chain} -n 2 --placement round-robin printenv SSH_CLIENT")] == [":1", ":2"]
    job = Running(f"{chain} --host-timeout 2 job loop never")
    job.ready(4)
    shell("cut-link host3")
    job.finish().failed(1, "lost host host3 (ranks 2-3)")
    nothing_left_within(5)


@scenario(SSH)
def hardware_split() -> None:
    def sizes(flags: str, unit: str) -> list[str]:
        return [line.split()[-1] for line in lines(f"ringmesh run {flags} job split {unit}") if line.startswith("part")]

    if len(os.sched_getaffinity(0)) > 1:
        assert sizes("--host host1:3,host2 --bind-to user:0,0,1", "hwloc://PU") == ["1", "1", "2", "2"]
        assert sizes("-n 3 --bind-to user:0,0,1", "any") == ["1", "2", "2"]
        assert sizes("-n 2 --no-bind", "hwthread") == ["0", "0"]
    assert sizes("--host host1:2,host2 --bind-to user:0,0", "Package") == ["1", "2", "2"]
    assert sizes("--host host1:2,host2", "any") == ["1", "2", "2"]
    assert sizes("-n 2", "punched_cards") == ["0", "0"]
