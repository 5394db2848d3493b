"""What a person who debugs a job gets."""

import json
import os
import pty
import select
import shutil
import time

from harness import ALONE, HANG, SSH, Running, nothing_left_within, run, scenario


@scenario(ALONE)
def backtraces() -> None:
    for how, status, words in [
        ("null", 139, ["SIGSEGV", "#0  go_wrong at", "job.c:", "main at"]),
        ("stack", 139, ["SIGSEGV", "go_wrong"]),
        # The heap is locked, so only addresses can be printed.
        ("heap", 134, ["SIGABRT", "job"]),
    ]:
        run(f"ringmesh run -n 2 job crash {how}").failed(status, "rank 1 on", "crashed with", *words)
    run("ringmesh run -n 2 job crash handled").refused(42, "rank 1")
    nothing_left_within(2)


def stacks() -> None:
    job = Running("ringmesh run --host host1:2,host2:2 job straggle stop")
    job.ready(4)
    groups = json.loads(run("ringmesh ps --stacks --json").stdout)[0]["stacks"]
    waiting = [rank for group in groups if "allreduce" in group["text"].lower() for rank in group["ranks"]]
    assert sorted(waiting) == [0, 1, 2] and all("straggle" in group["text"] for group in groups), groups
    with open("stop", "w"):
        job.finish().succeeded(4)


def gdb() -> None:
    """A remote rank under gdb has the terminal: Ctrl-C stops it alone, and the job then goes on."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execlp("ringmesh", "ringmesh", "run", "--host", "host1,host2", "--gdb", "1", "job", "straggle", "stop")

    def converse(typed: bytes, expected: bytes) -> None:
        os.write(terminal, typed)
        shown, deadline = b"", time.monotonic() + HANG / 2
        while expected not in shown:
            assert select.select([terminal], [], [], max(0.0, deadline - time.monotonic()))[0], (expected, shown)
            shown += os.read(terminal, 4096)

    converse(b"", b"(gdb) ")
    converse(b"run\r", b"ready 1")
    converse(b"\x03", b"SIGINT")
    converse(b"backtrace\r", b"straggle")
    converse(b"shell touch stop\r", b"(gdb) ")
    converse(b"continue\r", b"exited normally")
    os.write(terminal, b"quit\r")
    assert os.waitpid(pid, 0)[1] == 0
    nothing_left_within(2)


# These exist only where a debugger is installed. Asking for one by name fails elsewhere.
if shutil.which("gdb"):
    scenario(SSH)(stacks)
    scenario(SSH)(gdb)
