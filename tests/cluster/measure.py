#!/usr/bin/env python3
"""Measures start-up on 3 and on 32 test hosts beside bare ssh, and 256 ranks on this machine. Needs root."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True

from harness import ALONE, HERE, Running, run


def seconds(lines: list[str]) -> float:
    """The time for all of these commands, started together."""
    began = time.monotonic()
    for outcome in [running.finish() for running in list(map(Running, lines))]:
        assert outcome.status == 0, outcome
    return time.monotonic() - began


def start_up(count: int, rounds: int) -> None:
    # As root@, so that the launcher's own host is reached by ssh too.
    hosts = [f"root@host{number}" for number in range(1, count + 1)]
    launch = f"ringmesh run --host {','.join(hosts)}"
    cases = {"ssh HOST true": [f"ssh {host} true" for host in hosts], "true": [f"{launch} true"]}
    cases["MPI init, allreduce, finalize"] = [f"{launch} job allreduce"]
    samples = [[seconds(lines) for lines in cases.values()] for _ in range(rounds + 1)][1:]
    medians = [statistics.median(column) for column in zip(*samples, strict=True)]
    for name, median in zip(cases, medians, strict=True):
        print(f"{count:3} hosts  {name:30}{median * 1000:7.0f} ms  {median / medians[0]:.2f} times ssh")


def many_ranks() -> None:
    line = "prlimit --nofile=1024 ringmesh run -n 256 job allreduce 1000"
    sizes = [int(size) / 1024 for size in re.findall(r"(\d+) KiB", run(line).stdout)]
    median = statistics.median(seconds([line]) for _ in range(5))
    print(
        f"{len(sizes)} ranks  {median * 1000:.0f} ms, peak {statistics.median(sizes):.1f} MiB a rank, at most {max(sizes):.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True, help="what `cargo xtask install` made")
    parser.add_argument("--rounds", type=int, default=7, help="of each start-up; the median is shown")
    parser.add_argument("--inside", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside is not None:
        return start_up(args.inside, args.rounds) if args.inside else many_ranks()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PATH"] = f"{args.prefix.resolve()}/bin:{scratch}:{os.environ['PATH']}"
        subprocess.run(["mpicc", "-O1", HERE / "job.c", "-o", f"{scratch}/job"], check=True)
        for hosts in 3, 32, 0:
            cluster = [str(HERE / "with-hosts"), str(hosts)] if hosts else ALONE
            subprocess.run([*cluster, sys.executable, __file__, *sys.argv[1:], f"--inside={hosts}"], check=True)


if __name__ == "__main__":
    main()
