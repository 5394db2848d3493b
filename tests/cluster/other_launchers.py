"""What must hold when something other than `ringmesh run` starts the ranks."""

import os
import shutil
import signal
import socket

from harness import ALONE, SLURM, SSH, Running, nothing_left_within, run, scenario, shell

PORT = 29500
# The path of MPICH's launcher. The install under test has a command of the same name.
HYDRA = os.environ.get("MPICH_HYDRA")


def pod(rank: int, size: int, command: str, host: int = 1) -> Running:
    """One rank, started as a Kubernetes operator does: with four variables and nothing else."""
    variables = f"RANK={rank} WORLD_SIZE={size} MASTER_ADDR=host1 MASTER_PORT={PORT} PATH={os.environ['PATH']}"
    return Running(f"ssh -n host{host} 'cd {os.getcwd()}; exec env {variables} {command}'")


def pods(*commands: str) -> list[Running]:
    """One rank on each host."""
    return [pod(rank, len(commands), command, rank + 1) for rank, command in enumerate(commands)]


@scenario(SSH)
def master_address() -> None:
    with socket.create_server(("", PORT)):  # Another program has the port, and rank 0 comes last.
        ranks = {rank: pod(rank, 4, "job everything", host) for rank, host in [(3, 3), (2, 2), (1, 2), (0, 1)]}
        for rank, job in ranks.items():
            outcome = job.finish()
            assert (outcome.status, outcome.stderr) == (0, "") and f"ok {rank} of 4" in outcome.stdout, outcome


@scenario(SSH)
def master_address_verdicts() -> None:
    for commands, words in [
        (["job allreduce 1000", "job allreduce 1001"], ["MPI_Allreduce", "1000", "1001"]),
        (["job allreduce", "job sandboxed"], ["deadlock", "MPI_Allreduce", "MPI_Recv"]),
        (["job allreduce", "job exit 0"], ["rank 1 on host2", "without finalizing"]),
        (["job exit 0", "job allreduce"], ["rank 0 on host1", "without finalizing"]),
        (["RINGMESH_TIMEOUT=1 job straggle never"] * 2, ["rank 1 on host2 has not entered"]),
        (["RINGMESH_JOIN_TIMEOUT=1 job allreduce", "true"], ["rank 1 did not join"]),
    ]:
        outcomes = [job.finish() for job in pods(*commands)]
        said = "".join(outcome.stderr for outcome in outcomes if outcome.status != 0)
        assert all(word in said for word in words), (words, outcomes)
        nothing_left_within(2)


@scenario(SSH)
def master_address_cut() -> None:
    jobs = pods(*["RINGMESH_HOST_TIMEOUT=4 job loop never"] * 2)
    pids = [pid for job in jobs for pid in job.ready(1).values()]
    os.kill(pids[1], signal.SIGSTOP)
    shell("cut-link host2; sleep 1; mend-link host2; sleep 5")
    os.kill(pids[1], signal.SIGCONT)
    assert all(job.process.poll() is None for job in jobs), "a short cut or a stopped rank was taken for a lost host"
    shell("cut-link host2")
    near = jobs[0].finish()
    assert near.status != 0 and "rank 1 on host2" in near.stderr, near
    shell(f"timeout 20 tail --pid {pids[1]} -s 0.1 -f /dev/null")


@scenario(SLURM)
def srun_failures() -> None:
    plain = run("srun --quiet -N 2 -n 2 job allreduce")
    assert plain.status != 0 and "--mpi=pmi2" in plain.stderr and not plain.stdout, plain
    job = Running("srun --quiet --mpi=pmi2 -N 2 -n 4 job loop never")
    os.kill(job.ready(4)[3], signal.SIGKILL)
    outcome = job.finish()
    assert outcome.status != 0 and "rank 3 on host2" in outcome.stderr, outcome
    nothing_left_within(2)


def hydra() -> None:
    run(f"{HYDRA} -n 3 job everything").succeeded(3)
    run(f"{HYDRA} -hosts host1:1,host2:2,host3:1 -n 4 job everything").succeeded(4)
    outcome = run(f"{HYDRA} -n 1 job allreduce : -n 1 job sandboxed")
    assert outcome.status != 0 and "deadlock" in outcome.stderr, outcome
    nothing_left_within(2)


def torchrun() -> None:
    for rendezvous in "--standalone --local-addr 127.0.0.1", f"--master-addr 127.0.0.1 --master-port {PORT}":
        outcome = run(f"torchrun {rendezvous} --nproc-per-node 3 --no-python job everything")
        assert outcome.status == 0 and all(f"ok {rank} of 3" in outcome.stdout for rank in range(3)), outcome


# These two exist only where their launcher is installed. Asking for one by name fails elsewhere.
if HYDRA:
    scenario(SSH)(hydra)
if shutil.which("torchrun"):
    scenario(ALONE)(torchrun)
