#!/usr/bin/env python3
"""Measures how CPU time and memory grow with the ranks of one host. The largest job takes the whole machine."""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

/* With an argument it waits after its allreduce, until rank 0's input ends. */
int main(int argc, char **argv) {
    int one = 1, sum, rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1) {
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (sum != size) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (argc > 2) {
        printf("%d\n", getpid()), fflush(stdout);
        getchar();
    }
    return MPI_Finalize();
}
"""


def cpu_seconds(command: list[str]) -> tuple[float, float]:
    """Of the launcher and all below it, and the time that passed."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, time.monotonic() - began


def proportional_mib(command: list[str], ranks: int) -> list[float]:
    """Each rank's PSS, which divides a shared page among the processes that map it."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdin and job.stdout
        pids = [int(job.stdout.readline()) for _ in range(ranks)]
        sizes = [Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0] for pid in pids]
    assert job.returncode == 0
    return [int(size) / 1024 for size in sizes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True, help="what `cargo xtask install` made")
    parser.add_argument("--ranks", type=int, default=200, help="of the small job; the large one has ten times as many")
    parser.add_argument("--memory-ranks", type=int, default=2048, help="of the job whose memory is measured")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        program, mpiexec = f"{scratch}/job", str(args.prefix / "bin/mpiexec")
        subprocess.run([args.prefix / "bin/mpicc", "-xc", "-", "-o", program], input=PROGRAM, text=True, check=True)
        for name, arguments in ("start and end", []), ("one allreduce", ["sum"]):
            small = min(cpu_seconds([mpiexec, "-n", str(args.ranks), program, *arguments]) for _ in range(3))[0]
            large, wall = cpu_seconds([mpiexec, "-n", str(10 * args.ranks), program, *arguments])
            print(
                f"{name}: {small:.2f} s of CPU for {args.ranks} ranks, {large:.2f} s for {10 * args.ranks}"
                f" ({large / small:.1f} times; {wall:.1f} s passed)"
            )
        command = [mpiexec, "-s", "all", "-n", str(args.memory_ranks), program, "sum", "wait"]
        sizes = proportional_mib(command, args.memory_ranks)
        print(f"{len(sizes)} ranks after an allreduce: {sum(sizes) / len(sizes):.2f} MiB each, at most {max(sizes):.2f}")


if __name__ == "__main__":
    main()
