"""Runs a test function as the ranks of a job. They are forked, so PyTorch is imported only once."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path

import torch
import torch.distributed as dist

LONGEST_SECONDS = 120


@dataclass(frozen=True)
class Rank:
    number: int
    size: int
    folder: Path

    @property
    def all(self) -> range:
        return range(self.size)

    def store(self, name: str = "store") -> dist.Store:
        return dist.FileStore(str(self.folder / name), -1)

    def signal(self, name: str) -> None:
        """Tells the ranks in `expect`, with no help from the backend."""
        self.store("signals").set(name, "")

    def expect(self, name: str) -> None:
        self.store("signals").wait([name])


def data(seed: int, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Small whole numbers, whose sums and products are exact in nearly every dtype."""
    return torch.randint(0, 3, shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def equal(got: object, wanted: object) -> None:
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def _be_rank(body: Callable[[Rank], None], rank: Rank, backend: str | None) -> None:
    faulthandler.dump_traceback_later(LONGEST_SECONDS, exit=True)
    os.environ.update(RINGMESH_INTERFACE="lo", GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    if backend:
        dist.init_process_group(backend, store=rank.store(), rank=rank.number, world_size=rank.size)
    body(rank)
    if dist.is_initialized():
        dist.destroy_process_group()
    os._exit(0)


def on_ranks(size: int, backend: str | None = "ringmesh") -> Callable[[Callable[[Rank], None]], Callable[[], None]]:
    """Makes a test of a function. With no backend, the function calls `init_process_group` itself."""

    def decorate(body: Callable[[Rank], None]) -> Callable[[], None]:
        def test() -> None:
            with tempfile.TemporaryDirectory() as folder:
                fork = multiprocessing.get_context("fork").Process
                processes = [fork(target=_be_rank, args=(body, Rank(n, size, Path(folder)), backend)) for n in range(size)]
                for process in processes:
                    process.start()
                running = list(processes)
                while running and not any(process.exitcode for process in processes):
                    wait([process.sentinel for process in running])
                    running = [process for process in running if process.is_alive()]
                for process in running:
                    process.kill()
                    process.join()
            assert [process.exitcode for process in processes] == [0] * size

        return test

    return decorate
