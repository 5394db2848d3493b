"""Runs the commands of the environment that the tests run in."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).resolve().parents[2]
# Far more than any of these jobs needs, and far less than the sleeps that stand for a rank which never returns.
LONGEST_SECONDS = 240


def run(*command: str | Path, status: int = 0) -> str:
    """Gives both outputs."""
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "RINGMESH_INTERFACE": "lo", "OMP_NUM_THREADS": "1"}
    job = subprocess.run(command, env=environment, stdout=PIPE, stderr=STDOUT, text=True, timeout=LONGEST_SECONDS, check=False)
    assert job.returncode == status, job.stdout
    return job.stdout
