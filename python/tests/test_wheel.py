"""What the wheel gives without PyTorch: the commands, and the library under mpi4py's own wheel."""

import re
from pathlib import Path

import pytest
from commands import BIN, REPOSITORY, run

RAISES = """
import sys, threading, time
from mpi4py import MPI
sys.excepthook = lambda kind, error, traceback: print("hook:", repr(error), file=sys.stderr)
threading.Thread(target=time.sleep, args=[9999], daemon={daemon}).start()
if MPI.COMM_WORLD.rank == 1:
    raise ValueError("bad batch")
time.sleep(9999)
"""
# A test runner leaves the last exception that it caught in these variables.
RECOVERS = """
import sys
from mpi4py import MPI
def runner():
    try:
        raise ValueError
    except ValueError:
        sys.last_type, sys.last_value, sys.last_traceback = sys.exc_info()
runner()
"""


def test_the_compiler_wrapper_and_the_launcher(tmp_path: Path) -> None:
    run("mpicc", REPOSITORY / "eccl/examples/with_mpi.c", "-leccl", "-o", tmp_path / "program")
    assert run("mpirun", "-np", "3", tmp_path / "program").count("the sum is 3") == 3


def test_linking_by_hand(tmp_path: Path) -> None:
    source, include, lib = REPOSITORY / "eccl/examples/with_mpi.c", BIN.parent / "include", BIN.parent / "lib"
    run("cc", source, f"-I{include}", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lmpi", "-leccl", "-o", tmp_path / "program")
    assert run("mpiexec", "-n", "3", tmp_path / "program").count("the sum is 3") == 3


def test_mpi4py_with_no_launcher() -> None:
    assert run("python", "-c", "from mpi4py import MPI; print(MPI.Get_library_version())").startswith("ringmesh")


def test_the_mpi4py_example_of_the_manual() -> None:
    (command,) = re.findall(r"^mpiexec .*mpi4py.*$", (REPOSITORY / "docs/python.md").read_text(), re.MULTILINE)
    assert run("sh", "-c", command).count("4 ringmesh") == 4


@pytest.mark.parametrize("daemon", [True, False])
def test_an_uncaught_exception_ends_the_job(daemon: bool) -> None:
    output = run("mpiexec", "-n", "2", "python", "-c", RAISES.format(daemon=daemon), status=1)
    assert "hook: ValueError('bad batch')" in output and "rank 1" in output


def test_so_does_one_before_the_rank_has_joined() -> None:
    program = "import threading; threading.Timer(9999, print).start(); raise ValueError('bad config')"
    assert "ValueError: bad config" in run("mpiexec", "-n", "2", "python", "-c", program, status=1)


def test_a_caught_exception_does_not() -> None:
    run("mpiexec", "-n", "2", "python", "-c", RECOVERS)
