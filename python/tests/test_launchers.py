"""Whole PyTorch programs under torchrun and ringmesh run."""

from pathlib import Path

import pytest
from commands import REPOSITORY, run

TORCHRUN = ["python", "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
TORCHRUN += ["--local-addr=127.0.0.1"]
RINGMESH_RUN = ["ringmesh", "run", "-n", "2", "python"]
EXAMPLE = REPOSITORY / "python/examples/train.py"
START = """
import atexit, os, threading, time, torch, torch.distributed as dist
dist.init_process_group("ringmesh")
rank = dist.get_rank()
"""


def program(folder: Path, text: str) -> Path:
    (folder / "program.py").write_text(START + text)
    return folder / "program.py"


@pytest.mark.parametrize("launcher", [TORCHRUN, RINGMESH_RUN], ids=["torchrun", "ringmesh"])
def test_the_example_of_the_readme(launcher: list[str]) -> None:
    assert EXAMPLE.read_text() in (REPOSITORY / "README.md").read_text()
    output = run(*launcher, EXAMPLE)
    assert all(f"rank {rank}: loss 0.000" in output for rank in range(2))


def test_an_elastic_restart_and_an_exit_without_destroy(tmp_path: Path) -> None:
    text = """
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and rank == 1:
    os._exit(1)
dist.all_reduce(total := torch.ones(1), async_op=True).get_future().wait()
atexit.register(lambda: time.sleep(0.2 * rank) or dist.barrier() or print(f"the sum is {total.item()}", flush=True))
"""
    assert run(*TORCHRUN, "--max-restarts=1", program(tmp_path, text)).count("the sum is 2.0") == 2


def test_an_uncaught_exception_reaches_the_other_ranks(tmp_path: Path) -> None:
    text = """
if rank == 1:
    threading.Thread(target=time.sleep, args=[9999]).start()
    raise ValueError("bad batch")
try:
    dist.barrier()
except RuntimeError as error:
    print("rank 0 heard:", error, flush=True)
time.sleep(9999)
"""
    output = run(*RINGMESH_RUN, program(tmp_path, text), status=1)
    assert "Traceback" in output and "rank 0 heard: barrier on rank 0: rank 1 on" in output and "raised ValueError: bad batch" in output
