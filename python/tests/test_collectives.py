"""Each collective, dtype and op against PyTorch's own arithmetic."""

from collections.abc import Callable
from functools import reduce

import pytest
import torch
import torch.distributed as dist
from ranks import Rank, data, equal, on_ranks
from torch.distributed import ReduceOp

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float16, torch.bfloat16, torch.float32, torch.float64]
ARITHMETIC = {ReduceOp.SUM: torch.add, ReduceOp.PRODUCT: torch.mul, ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
BITWISE = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or, ReduceOp.BXOR: torch.bitwise_xor}
LENGTHS = [0, 7, 300_001]


def total(rank: Rank, *shape: int) -> torch.Tensor:
    return reduce(torch.add, [data(other, *shape) for other in rank.all])


@on_ranks(3)
def test_every_op_on_every_dtype(rank: Rank) -> None:
    for dtype in [torch.bool, *INTEGERS, *FLOATS]:
        exact = torch.bool if dtype == torch.bool else torch.int64
        for op, combine in {**ARITHMETIC, **({} if dtype in FLOATS else BITWISE)}.items():
            tensor = data(rank.number, 100, dtype=dtype)
            dist.all_reduce(tensor, op)
            wanted = reduce(combine, [data(other, 100, dtype=exact) for other in rank.all]).to(dtype)
            equal(tensor.view(torch.uint8), wanted.view(torch.uint8))
    for dtype in [*FLOATS, torch.int32, torch.complex64, torch.complex128]:
        tensor = (3 * data(rank.number, 100) if dtype not in FLOATS[:2] else torch.full([100], 2.0 * rank.number)).to(dtype)
        dist.all_reduce(tensor, ReduceOp.AVG)
        wanted = (total(rank, 100) if dtype not in FLOATS[:2] else torch.full([100], 2.0)).to(dtype)
        equal(tensor.view(torch.uint8), wanted.view(torch.uint8))


@on_ranks(3)
def test_reductions(rank: Rank) -> None:
    for length in LENGTHS:
        tensor = data(rank.number, length)
        dist.reduce(tensor, 1)
        equal(tensor, total(rank, length) if rank.number == 1 else data(rank.number, length))
        whole, wanted = data(rank.number, 3, length), total(rank, 3, length)
        part = torch.empty(length)
        dist.reduce_scatter(part, [row.clone() for row in whole])
        equal(part, wanted[rank.number])
        dist.reduce_scatter_tensor(whole[rank.number], whole.flatten())
        equal(whole, torch.where(torch.arange(3)[:, None] == rank.number, wanted, data(rank.number, 3, length)))
    part = torch.empty(5 * rank.number)
    dist.reduce_scatter(part, [data(rank.number, 5 * other) for other in rank.all])
    equal(part, total(rank, 5 * rank.number))


@on_ranks(3)
def test_premultiplied_sums(rank: Rank) -> None:
    wanted = reduce(torch.add, [(other + 0.5) * data(other, 6) for other in rank.all])
    op = dist._make_nccl_premul_sum(rank.number + 0.5)
    tensor, part = data(rank.number, 6), torch.empty(2)
    dist.reduce_scatter_tensor(part, tensor, op)
    dist.all_reduce(tensor, op)
    equal([tensor, part], [wanted, wanted.chunk(3)[rank.number]])


@on_ranks(3)
def test_copies(rank: Rank) -> None:
    for length, dtype in zip(LENGTHS, [torch.int64, torch.float8_e4m3fnuz, torch.int16], strict=True):
        own, everyones = data(rank.number, length, dtype=dtype), [data(other, length, dtype=dtype) for other in rank.all]
        got, parts = own.clone(), [torch.empty_like(own) for _ in rank.all]

        def check(tensors: list[torch.Tensor], wanted: list[torch.Tensor]) -> None:
            equal([tensor.float() for tensor in tensors], [tensor.float() for tensor in wanted])

        dist.broadcast(got, 2)
        check([got], everyones[2:])
        dist.gather(own, parts if rank.number == 1 else None, 1)
        dist.scatter(got, parts[::-1] if rank.number == 1 else None, 1)
        check([got], [everyones[2 - rank.number]])
        dist.all_gather(parts, own)
        check(parts, everyones)
        whole = torch.cat([own.float()] * 3)
        dist.all_gather_into_tensor(whole, whole[:length])
        check(list(whole.view(3, length)), everyones)
    parts = [torch.empty(4 * other) for other in rank.all]
    dist.all_gather(parts, data(rank.number, 4 * rank.number))
    equal(parts, [data(other, 4 * other) for other in rank.all])


@on_ranks(3)
def test_all_to_all(rank: Rank) -> None:
    sent = [data(3 * rank.number + other, (rank.number + 2 * other) % 3 * 20_000, 2) for other in rank.all]
    wanted = [data(3 * other + rank.number, (other + 2 * rank.number) % 3 * 20_000, 2) for other in rank.all]
    parts, whole = [torch.empty_like(part) for part in wanted], torch.empty_like(torch.cat(wanted))
    dist.all_to_all(parts, sent)
    dist.all_to_all_single(whole, torch.cat(sent), [len(part) for part in wanted], [len(part) for part in sent])
    equal([parts, whole], [wanted, torch.cat(wanted)])
    in_place = data(rank.number, 3, 5)
    dist.all_to_all_single(in_place, in_place)
    equal(in_place, torch.stack([data(other, 3, 5)[rank.number] for other in rank.all]))


@on_ranks(2)
def test_coalesced_and_short_forms(rank: Rank) -> None:
    tensors, group = [data(rank.number, 3), data(rank.number, 2, 5)], dist.group.WORLD
    lists = [[torch.empty_like(tensor) for tensor in tensors] for _ in rank.all]
    dist.all_gather_coalesced(lists, tensors)
    equal(lists, [[data(other, 3), data(other, 2, 5)] for other in rank.all])
    equal(dist.all_reduce_coalesced(tensors, async_op=True).wait(), [total(rank, 3), total(rank, 2, 5)])
    tensor = torch.tensor([rank.number + 1])
    group.allreduce(tensor, ReduceOp.MAX).wait()
    group.allreduce([tensor]).wait()
    group.reduce(tensor, 1, ReduceOp.PRODUCT).wait()
    group.broadcast(tensor, root=1).wait()
    group.barrier().wait()
    assert tensor.item() == 16


@on_ranks(2)
def test_views_parameters_and_inference_tensors(rank: Rank) -> None:
    matrix, wanted = torch.nn.Parameter(data(rank.number, 4, 6)), data(rank.number, 4, 6)
    wanted[:, ::2] = total(rank, 4, 6)[:, ::2]
    dist.all_reduce(matrix[:, ::2])
    equal(matrix.data, wanted)
    with torch.inference_mode():
        strided = data(rank.number, 8)[::2]
    equal(dist.all_reduce(strided, async_op=True).get_future().wait()[0], total(rank, 8)[::2])
    negated = (1j * data(rank.number, 1)).conj().imag
    dist.all_reduce(negated)
    equal(negated, -total(rank, 1))
    expanded = torch.ones(1).expand(3) if rank.number == 0 else torch.zeros(3)
    dist.broadcast(expanded, 0)
    equal(expanded, torch.ones(3))


@on_ranks(3)
def test_sparse_all_reduce(rank: Rank) -> None:
    dense = [data(other, 6, 4) * min(other, 1) for other in rank.all]
    for sparse_dimensions in (1, 2):
        tensor = dense[rank.number].to_sparse(sparse_dimensions)
        dist.all_reduce(tensor)
        equal(tensor.to_dense(), reduce(torch.add, dense))


@on_ranks(2)
def test_bad_calls_leave_the_group_usable(rank: Rank) -> None:
    one, freed = torch.ones(1), torch.ones(4)
    freed.untyped_storage().resize_(0)
    refusals: dict[str, Callable[[], object]] = {
        "CPU tensors only, but got one on meta": lambda: dist.all_reduce(torch.ones(1, device="meta")),
        "not defined for f32": lambda: dist.all_reduce(one, ReduceOp.BAND),
        "cannot reduce": lambda: dist.all_reduce(one.to(torch.float8_e5m2fnuz)),
        "storage has been freed": lambda: dist.group.WORLD.allreduce([freed]),
        "one for each of the 2 ranks": lambda: dist.all_gather([one], one),
        "unequal length": lambda: dist.all_gather_into_tensor(torch.ones(3), one),
        "one dtype": lambda: dist.all_gather_into_tensor(torch.ones(2).double(), one),
        "do not divide": lambda: dist.all_to_all_single(torch.ones(2), torch.ones(2), [1, 2], [1, 1]),
        "root 2 is out of range": lambda: dist.broadcast(one, 2),
        "rank 5 is out of range": lambda: dist.send(one, 5),
        "tag -1 is out of range": lambda: dist.recv(one, 1 - rank.number, tag=-1),
        "only all_reduce takes sparse": lambda: dist.broadcast(one.to_sparse(), 0),
    }
    for words, call in refusals.items():
        with pytest.raises(RuntimeError, match=words):
            call()
    dist.all_reduce(one)
    assert one.item() == 2
