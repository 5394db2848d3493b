#!/usr/bin/env python3
"""Runs the scenarios of scenarios.py and its neighbours, each on a private cluster of its own. Needs root."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.dont_write_bytecode = True

import debugging  # noqa: F401
import dynamic  # noqa: F401
import other_launchers  # noqa: F401
import scenarios  # noqa: F401
import schedulers  # noqa: F401
from harness import HANG, HERE, SCENARIOS

PARALLEL_SCENARIOS = 3  # Most of a scenario is waiting.


def holds(name: str, scratch: Path) -> bool:
    cluster, _ = SCENARIOS[name]
    (scratch / name).mkdir()
    began = time.monotonic()
    command = [
        "timeout",
        "-v",
        "-s",
        "KILL",
        str(3 * HANG),
        *cluster,
        sys.executable,
        str(HERE / "check.py"),
        "--inside",
        name,
    ]
    result = subprocess.run(
        command, check=False, cwd=scratch / name, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    verdict = f"{'failed' if result.returncode else 'held':7}{name:34}{time.monotonic() - began:5.1f} s"
    print(f"{verdict}\n{result.stdout}{result.stderr}" if result.returncode else verdict, flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="scenarios: " + ", ".join(SCENARIOS))
    parser.add_argument("--prefix", type=Path, help="what `cargo xtask install` made")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help="all of them by default")
    args = parser.parse_args()
    if args.inside:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        return SCENARIOS[args.inside][1]()
    if not args.prefix or not set(args.names) <= SCENARIOS.keys():
        parser.error("give --prefix, and only scenarios that --help lists")

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["PATH"] = f"{args.prefix.resolve()}/bin:{scratch}:{os.environ['PATH']}"
        subprocess.run(["mpicc", "-O1", "-g", "-Wall", "-Werror", HERE / "job.c", "-o", scratch / "job"], check=True)
        with ThreadPoolExecutor(PARALLEL_SCENARIOS) as pool:
            results = list(pool.map(lambda name: holds(name, scratch), dict.fromkeys(args.names or SCENARIOS)))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
