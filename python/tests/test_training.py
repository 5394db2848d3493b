"""PyTorch's tools for parallel training, each against the same work in one process."""

from collections.abc import Callable

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import Rank, data, equal, on_ranks
from torch import nn
from torch.distributed import checkpoint
from torch.distributed.algorithms import Join
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

try:
    from torch.distributed.fsdp import fully_shard
except ImportError:
    fully_shard = None


def network(sparse: bool = False) -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(3, 7, sparse=sparse), nn.Linear(7, 11), nn.Tanh(), nn.Linear(11, 2))


def train(model: nn.Module, ranks: list[int], optimize: Callable[..., torch.optim.Optimizer] = torch.optim.SGD) -> None:
    optimizer = optimize(model.parameters(), lr=0.1)
    for step in range(4):
        optimizer.zero_grad()
        model(torch.cat([data(10 * step + other, 5, dtype=torch.int64) for other in ranks])).square().mean().backward()
        optimizer.step()


def check(weights: dict[str, torch.Tensor], rank: Rank, tolerance: float = 1e-5) -> None:
    train(alone := network(), list(rank.all))
    torch.testing.assert_close(weights, alone.state_dict(), rtol=0, atol=tolerance)


@on_ranks(3)
def test_ddp(rank: Rank) -> None:
    for sparse, unused in [(False, False), (False, True), (True, False)]:
        model = network(sparse)
        train(DistributedDataParallel(model, bucket_cap_mb=1e-4, find_unused_parameters=unused), [rank.number])
        check(model.state_dict(), rank)


@on_ranks(2)
def test_ddp_with_hooks_and_a_sharded_optimizer(rank: Rank) -> None:
    low_rank = powerSGD_hook.PowerSGDState(None, matrix_approximation_rank=3, start_powerSGD_iter=2, min_compression_rate=0)
    for state, hook, tolerance in [(None, default_hooks.fp16_compress_hook, 1e-3), (low_rank, powerSGD_hook.powerSGD_hook, 1e-2)]:
        parallel = DistributedDataParallel(model := network())
        parallel.register_comm_hook(state, hook)
        train(parallel, [rank.number], lambda weights, lr: ZeroRedundancyOptimizer(weights, torch.optim.SGD, lr=lr))
        check(model.state_dict(), rank, tolerance)


@on_ranks(2)
def test_ddp_with_uneven_inputs(rank: Rank) -> None:
    for divide_by_all, last_gradient in [(True, 0.5), (False, 1.0)]:
        parallel = DistributedDataParallel(model := nn.Linear(1, 1))
        with Join([parallel], divide_by_initial_world_size=divide_by_all):
            for _ in range(1 + 20 * rank.number):
                model.zero_grad()
                parallel(torch.ones(1)).backward()
        assert model.bias.grad.item() == (last_gradient if rank.number else 1.0)


@on_ranks(2)
def test_compiled_ddp(rank: Rank) -> None:
    train(torch.compile(DistributedDataParallel(model := network()), backend="aot_eager"), [rank.number])
    check(model.state_dict(), rank)


@pytest.mark.skipif(fully_shard is None, reason="this PyTorch has no FSDP2")
@on_ranks(4)
def test_hybrid_fsdp2_and_checkpoints(rank: Rank) -> None:
    mesh, model = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicas", "shards")), network()
    for part in (model[1], model):
        fully_shard(part, mesh=mesh)
    train(model, [rank.number])
    checkpoint.async_save(model.state_dict(), checkpoint_id=rank.folder / "saved").result()
    checkpoint.load(loaded := network().state_dict(), checkpoint_id=rank.folder / "saved")
    check(loaded, rank)


@on_ranks(3)
def test_dtensor(rank: Rank) -> None:
    mesh, left, right = init_device_mesh("cpu", (3,)), data(0, 5, 7), data(1, 7, 4)
    product = distribute_tensor(left, mesh, [Shard(1)]) @ distribute_tensor(right, mesh, [Shard(0)])
    for placement in (Shard(0), Shard(1), Replicate()):
        product = product.redistribute(mesh, [placement])
        equal(product.full_tensor(), left @ right)


@on_ranks(2)
def test_functional_collectives(rank: Rank) -> None:
    group = dist.group.WORLD
    lazy = functional.all_reduce(torch.ones(4), "sum", group)
    pair = functional.all_reduce_coalesced([torch.ones(1), torch.ones(2)], "sum", group)
    dist.barrier()
    equal([tensor.sum().item() for tensor in pair], [2.0, 4.0])
    dist.all_reduce(lazy)
    scattered = functional.reduce_scatter_tensor(lazy + rank.number, "avg", 0, group)
    exchanged = functional.all_to_all_single(scattered * rank.number, None, None, group)
    equal(functional.all_gather_tensor(exchanged, 0, group) + 0, torch.tensor([0, 4.5, 0, 4.5]))


@on_ranks(2)
def test_a_compiled_function(rank: Rank) -> None:
    def doubled_sum(tensor: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(tensor := 2 * tensor, group=dist.group.WORLD)
        return tensor

    equal(torch.compile(doubled_sum, backend="aot_eager", fullgraph=True)(torch.ones(2)), torch.full([2], 4.0))


@on_ranks(2)
def test_calls_at_graph_breaks(rank: Rank) -> None:
    def doubled_sum(tensor: torch.Tensor) -> torch.Tensor:
        work = dist.all_reduce(tensor := 2 * tensor, async_op=True)
        dist.barrier()
        work.wait()
        return tensor + 1

    equal(torch.compile(doubled_sum, backend="eager")(torch.ones(2)), torch.full([2], 5.0))
