"""Ranks that disagree, are late, die or are interrupted. Each exception must name the ranks and the call."""

import gc
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import Rank, on_ranks
from torch.nn.parallel import DistributedDataParallel

SHORT = timedelta(seconds=1)


@on_ranks(2)
def test_ranks_that_disagree(rank: Rank) -> None:
    one, ops = torch.ones(4), [dist.ReduceOp.SUM, dist.ReduceOp.MAX]
    disagreements: dict[str, Callable[[dist.ProcessGroup], object]] = {
        "counts differ": lambda group: dist.all_reduce(torch.ones(4 + rank.number), group=group),
        "types differ": lambda group: dist.all_reduce(one.int() if rank.number else one, group=group),
        "ops differ": lambda group: dist.all_reduce(one, ops[rank.number], group=group),
        "calls differ": lambda group: dist.barrier(group) if rank.number else dist.all_reduce(one, group=group),
    }
    for words, call in disagreements.items():
        with pytest.raises(RuntimeError, match=rf"(?s)on rank {rank.number}.*{words}.*rank \d called.*rank \d called"):
            call(dist.new_group())
    dist.barrier()


@on_ranks(2)
def test_ranks_that_wait_for_each_other_as_roots(rank: Rank) -> None:
    with pytest.raises(RuntimeError, match="(?s)root . *.*root ."):
        dist.broadcast(torch.ones(1), 1 - rank.number)
    os._exit(0)


@on_ranks(5)
def test_a_timeout_names_the_ranks_that_did_not_come(rank: Rank) -> None:
    group = dist.new_group(timeout=timedelta(seconds=3))
    dist.barrier()
    if rank.number in (0, 2, 3):
        with pytest.raises(RuntimeError, match="(?s)timed out after 3.* in all_reduce.*ranks 1, 4 did not come"):
            dist.all_reduce(torch.ones(1), group=group)
    dist.barrier()
    with pytest.raises(RuntimeError, match="timed out"):
        dist.barrier(group)


@on_ranks(2)
def test_a_monitored_barrier_has_its_own_timeout(rank: Rank) -> None:
    group = dist.new_group()
    group.monitored_barrier(timedelta(seconds=60))
    if rank.number == 0:
        with pytest.raises(RuntimeError, match="monitored_barrier.*waiting for rank 1"):
            group.monitored_barrier(SHORT)
    dist.barrier()


@on_ranks(2)
def test_a_future_times_out_though_nobody_waits(rank: Rank) -> None:
    group, ended = dist.new_group(timeout=SHORT), threading.Event()
    if rank.number == 0:
        future = dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future()
        future.add_done_callback(lambda _: ended.set())
        ended.wait()
        with pytest.raises(RuntimeError, match="timed out"):
            future.value()
    dist.barrier()


@on_ranks(2)
def test_a_death_during_backward(rank: Rank) -> None:
    model = DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    dist.barrier()
    if rank.number:
        rank.expect("past the barrier")
        os._exit(0)
    rank.signal("past the barrier")
    with pytest.raises(RuntimeError, match="all_reduce on rank 0.*rank 1"):
        loss.backward()


@on_ranks(2)
def test_a_rank_that_has_left(rank: Rank) -> None:
    if rank.number == 0:
        with pytest.raises(RuntimeError, match="recv on rank 0.*rank 1"):
            dist.recv(torch.ones(1), 1)


@on_ranks(2, backend=None)
def test_a_rank_that_never_joins(rank: Rank) -> None:
    with pytest.raises(RuntimeError, match=f"rank {1 - rank.number}"):
        store = rank.store(f"store of rank {rank.number} alone")
        dist.init_process_group("ringmesh", store=store, rank=rank.number, world_size=2, timeout=SHORT)


@on_ranks(2)
def test_ctrl_c_ends_a_wait_and_the_call_goes_on(rank: Rank) -> None:
    tensor = torch.ones(100_000)
    if rank.number:
        rank.expect("interrupted")
        dist.all_reduce(tensor)
    else:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        work = dist.all_reduce(tensor, async_op=True)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            work.wait()
        rank.signal("interrupted")
    dist.barrier()
    assert tensor[-1] == 2


@on_ranks(2)
def test_ctrl_c_early_in_a_blocking_call_keeps_its_tensor(rank: Rank) -> None:
    if rank.number:
        rank.expect("interrupted")
        dist.all_reduce(tensor := torch.ones(100_000))
        assert tensor.min() == tensor.max() == 2
    else:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        is_alive = weakref.ref(tensor := torch.ones(100_000))
        # The other thread gets the GIL only when the call releases it.
        sys.setswitchinterval(60)
        calling = threading.Event()

        def interrupt() -> None:
            calling.wait()
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            calling.set()
            dist.all_reduce(tensor)
        del tensor
        gc.collect()
        assert is_alive() is not None
        rank.signal("interrupted")
    dist.barrier()


@on_ranks(2)
def test_destroy_does_not_wait_for_a_call_that_was_given_up(rank: Rank) -> None:
    if rank.number == 0:
        with pytest.raises(RuntimeError, match="timed out"):
            dist.barrier(async_op=True).wait(timedelta(seconds=0.1))
        dist.destroy_process_group()
        rank.signal("destroyed")
    else:
        rank.expect("destroyed")
        os._exit(0)
