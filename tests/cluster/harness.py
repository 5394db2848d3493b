"""What the scenarios of check.py are made of. All of it runs inside a test cluster."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
HANG = 60.0  # Seconds after which anything counts as hung.
SSH = [str(HERE / "with-hosts"), "3"]
SLURM = [str(HERE / "with-slurm")]
ALONE = [str(HERE.parent / "isolated"), "unshare", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]

Action = Callable[[], None]
SCENARIOS: dict[str, tuple[list[str], Action]] = {}


def scenario(cluster: list[str]) -> Callable[[Action], Action]:
    """Registers a function that gets a fresh cluster of that kind, and an empty directory."""

    def register(action: Action) -> Action:
        SCENARIOS[action.__name__] = cluster, action
        return action

    return register


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    def succeeded(self, ranks: int) -> None:
        """Every rank of `job` got to its end, and the launcher had nothing to say."""
        finished = sorted(int(rank) for rank in re.findall(rf"^ok (\d+) of {ranks},", self.stdout, re.MULTILINE))
        assert (self.status, self.stderr, finished) == (0, "", list(range(ranks))), self

    def failed(self, status: int, *words: str) -> None:
        assert self.status == status and all(word in self.stderr for word in words), (words, self)

    def refused(self, status: int, *words: str) -> None:
        """It failed with one line."""
        self.failed(status, *words)
        assert len(self.stderr.splitlines()) == 1, self


class Running:
    """A command in the background."""

    def __init__(self, line: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            shlex.split(line), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, bufsize=0
        )

    def ready(self, ranks: int) -> dict[int, int]:
        """Waits for the first words of `job loop` and its like, and returns each rank's process id."""
        assert self.process.stdout
        lines = [self.process.stdout.readline().split() for _ in range(ranks)]
        assert all(line[:1] == [b"ready"] for line in lines), self.finish()
        return {int(rank): int(pid) for _, rank, pid in lines}

    def finish(self, limit: float = HANG) -> Outcome:
        stdout, stderr = self.process.communicate(timeout=limit)
        return Outcome(self.process.returncode, stdout.decode(), stderr.decode())


def run(line: str) -> Outcome:
    return Running(line).finish()


def shell(script: str, host: str | None = None) -> str:
    command = ["ssh", "-n", host, f"set -e; {script}"] if host else ["sh", "-ec", script]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=HANG).stdout


def job_processes() -> dict[str, str]:
    """The ids and names of what is left of any job: the hosts share one process table, which holds nothing from outside."""
    names = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            name, _, fields = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(") ")
            if not fields.startswith(("Z", "X")) and re.fullmatch(r"job|ssh|srun|sleep|ringmesh.*", name):
                names[pid] = name
    return names


def nothing_left_within(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while left := job_processes():
        assert time.monotonic() < deadline, f"still there after {seconds} s: {left}"
        time.sleep(0.02)
