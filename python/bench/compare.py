"""Times Gloo and ringmesh in turn, and prints a table of microseconds. Run it where PyTorch and the wheel are installed.

Each turn forks new ranks, so that no backend's threads outlive it. A figure is the slowest rank's median over batches of
calls, and then the median over the rounds. Every result is checked.
"""

from __future__ import annotations

import argparse
import json
import os
import socket
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
import torch._dynamo  # Optimizers import it, which would take seconds in every turn.
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

BACKENDS = ["gloo", "ringmesh"]
KIB, MIB = 2**10, 2**20
CASE_SECONDS = 0.15


@dataclass(frozen=True)
class Case:
    name: str
    call: Callable[[], object]
    # Holds after `reset` and one `call`.
    is_right: Callable[[], bool] = lambda: True
    reset: Callable[[], object] = lambda: None
    # The calls between resets: few enough that repeated sums stay finite.
    batch: int = 4


def pattern(seed: int, length: int, dtype: torch.dtype = torch.float32) -> Tensor:
    period = torch.randint(-4, 5, [4099], generator=torch.Generator().manual_seed(seed))
    return period.to(dtype).repeat(length // len(period) + 1)[:length]


def filling(name: str, start: Tensor, wanted: Tensor, call: Callable[[Tensor], object]) -> Case:
    output = torch.empty_like(start)
    batch = 25 if output.nbytes <= 64 * KIB else 4 if output.nbytes <= 4 * MIB else 2
    return Case(name, lambda: call(output), lambda: torch.equal(output, wanted), lambda: output.copy_(start), batch)


def collectives(rank: int, size: int) -> Iterator[Case]:
    """A size is that of a rank's larger tensor."""
    sums = [("f32 4 B", 4), ("f32 64 KiB", 64 * KIB), ("f32 4 MiB", 4 * MIB), ("f32 25 MiB", 25 * MIB), ("bf16 4 MiB", 4 * MIB)]
    for name, length in sums:
        dtype = torch.bfloat16 if "bf16" in name else torch.float32
        parts = [pattern(other, length // dtype.itemsize, dtype) for other in range(size)]
        yield filling(f"all_reduce {name}", parts[rank], sum(parts), dist.all_reduce)

    def rows(length: int) -> Tensor:
        return torch.stack([pattern(other, length // 4 // size * size).view(size, -1) for other in range(size)])

    large, small = rows(4 * MIB), rows(MIB)
    whole, part, flat, row = large[0].flatten(), large[0][rank], large[rank].flatten(), small[rank]
    yield filling("all_gather_into_tensor 4 MiB", 0 * whole, whole, lambda out: dist.all_gather_single(out, part))
    yield filling("reduce_scatter_tensor 4 MiB", 0 * part, large.sum(0)[rank], lambda out: dist.reduce_scatter_single(out, flat))
    yield filling("all_to_all_single 1 MiB", 0 * row, small[:, rank], lambda out: dist.all_to_all_single(out, row))
    yield filling("broadcast 4 MiB", pattern(rank, MIB), pattern(0, MIB), lambda out: dist.broadcast(out, 0))
    yield Case("barrier", dist.barrier, batch=25)
    own = pattern(rank, KIB)

    def round_trip(got: Tensor) -> None:
        if rank == 0:
            dist.send(own, 1)
            dist.recv(got, 1)
        elif rank == 1:
            dist.recv(got, 0)
            dist.send(own, 0)

    yield filling("send and recv 4 KiB, round trip", own, pattern(1 - rank, KIB) if rank < 2 else own, round_trip)


def network() -> nn.Sequential:
    """About 1 MiB of weights."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 512), nn.Tanh(), nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 3))


def sharded(model: nn.Sequential) -> nn.Module:
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for part in [*model[::2], model]:
        fully_shard(part, mesh=mesh)
    return model


def training_step(name: str, model: nn.Module, rank: int, size: int) -> Case:
    """The learning rate is 0, so every step has the same gradients."""
    alone, batches, optimizer = network(), pattern(0, size * 32).view(size, 4, 8) / 4, torch.optim.SGD(model.parameters(), lr=0)
    alone(batches).square().mean().backward()

    def step() -> None:
        optimizer.zero_grad()
        model(batches[rank]).square().mean().backward()
        optimizer.step()

    def is_right() -> bool:
        gradients = [getattr(weight.grad, "full_tensor", weight.grad.clone)() for weight in model.parameters()]
        return all(torch.allclose(got, weight.grad, 1e-4, 1e-5) for got, weight in zip(gradients, alone.parameters(), strict=True))

    return Case(name, step, is_right)


def measure(case: Case) -> float:
    times: list[float] = []
    end = time.perf_counter() + CASE_SECONDS
    while True:
        case.reset()
        more = torch.tensor([int(len(times) < 4 or time.perf_counter() < end)])
        dist.all_reduce(more)  # This also starts the batch on all ranks together.
        start = time.perf_counter()
        for _ in range(case.batch if more else 1):
            case.call()
        if not more:
            assert case.is_right(), f"{case.name}: wrong result"
            return statistics.median(times[1:]) * 1e6
        times.append((time.perf_counter() - start) / case.batch)


def one_rank(rank: int, size: int, threads: int, backend: str, listener: socket.socket, folder: Path) -> None:
    torch.set_num_threads(threads)
    host, port = listener.getsockname()
    store = dist.TCPStore(host, port, size, rank == 0, master_listen_fd=listener.fileno() if rank == 0 else None)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)
    times = {case.name: measure(case) for case in collectives(rank, size)} if threads == 1 else {}
    for name, parallel in [("DDP step", DistributedDataParallel), ("FSDP2 step", sharded)]:
        times[name] = measure(training_step(name, parallel(network()), rank, size))
    (folder / str(rank)).write_text(json.dumps(times))
    dist.barrier()
    dist.destroy_process_group()


def turn(size: int, threads: int, backend: str) -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(one_rank, (size, threads, backend, listener, Path(folder)), size, start_method="fork")
        ranks = [json.loads(file.read_text()) for file in Path(folder).iterdir()]
    return {name: max(times[name] for times in ranks) for name in ranks[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2, choices=range(2, 65), metavar="N", help="default 2")
    parser.add_argument("--rounds", type=int, default=7, choices=range(1, 100), metavar="N", help="default 7")
    parser.add_argument("--transport", choices=["auto", "tcp"], default="auto")
    parser.add_argument("--threads", type=int, default=1, choices=range(1, 65), metavar="N", help="PyTorch's; above 1, times only steps")
    arguments = parser.parse_args()
    os.environ.update(RINGMESH_TRANSPORT=arguments.transport, RINGMESH_INTERFACE="lo", GLOO_SOCKET_IFNAME="lo")

    size, threads = arguments.ranks, arguments.threads
    rounds = [{name: turn(size, threads, name) for name in BACKENDS[:: (-1) ** number]} for number in range(arguments.rounds)]
    ratios = []
    print("| Case | Gloo | ringmesh | Ratio |\n|---|---|---|---|")
    for case in rounds[0]["gloo"]:
        gloo, ours = (statistics.median(times[backend][case] for times in rounds) for backend in BACKENDS)
        print(f"| {case} | {gloo:,.1f} | {ours:,.1f} | {gloo / ours:.1f} |")
        ratios += [] if case.endswith("step") else [gloo / ours]
    if ratios:
        print(f"| Geometric mean, without the steps | | | {statistics.geometric_mean(ratios):.1f} |")


if __name__ == "__main__":
    main()
