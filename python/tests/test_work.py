"""Messages, asynchronous work, futures and groups."""

import gc
import os
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import Rank, data, equal, on_ranks


@on_ranks(3)
def test_tags_and_any_source(rank: Rank) -> None:
    if rank.number:
        for work in [dist.isend(data(tag + rank.number, tag), 0, tag=tag) for tag in (200_000, 3)]:
            work.wait()
        return
    for tag in (3, 200_000):
        got = {dist.recv(tensor := torch.empty(tag), tag=tag): tensor for _ in range(2)}
        equal(got, {other: data(tag + other, tag) for other in (1, 2)})


@on_ranks(2)
def test_a_message_that_is_too_long(rank: Rank) -> None:
    if rank.number:
        dist.send(torch.ones(3), 0)
        return
    with pytest.raises(RuntimeError, match="recv on rank 0: rank 1 sent 12 bytes, but the tensor holds 8"):
        dist.recv(torch.ones(2), 1)


@on_ranks(2)
def test_work_that_is_dropped_keeps_its_tensors_until_a_barrier(rank: Rank) -> None:
    strided, dropped = torch.ones(600_000)[::2], torch.ones(300_000)
    is_alive = weakref.ref(dropped)
    if rank.number:
        rank.expect("started")
    dist.all_reduce(strided, async_op=True)
    dist.all_reduce(dropped, async_op=True)
    del dropped
    assert rank.number or is_alive() is not None
    rank.signal("started")
    dist.barrier()
    assert is_alive() is None or torch.__version__ < "2.8"
    equal(strided, torch.full([300_000], 2.0))


@on_ranks(2)
def test_finished_work_frees_its_tensors_without_the_collector(rank: Rank) -> None:
    gc.disable()
    tensor = torch.ones(4)[::2]
    is_alive = weakref.ref(tensor)
    work = dist.all_reduce(tensor, async_op=True)
    work.get_future().wait()
    dist.destroy_process_group()
    del tensor, work
    assert is_alive() is None


@on_ranks(2)
def test_a_callback_may_wait_for_another_future(rank: Rank) -> None:
    if rank.number:
        rank.expect("chained")
    future = dist.all_reduce(torch.ones(100_000), async_op=True).get_future()
    chained = future.then(lambda done: dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0])
    rank.signal("chained")
    equal(chained.wait(), torch.full([100_000], 4.0))


@on_ranks(2)
def test_a_wait_releases_the_gil_and_may_give_up(rank: Rank) -> None:
    tensor = torch.ones(1)
    if rank.number:
        rank.expect("gave up")
    work = dist.all_reduce(tensor, async_op=True)
    if rank.number == 0:
        with pytest.raises(RuntimeError, match="timed out after 0.2 s in all_reduce.*waiting for rank 1"):
            work.wait(timedelta(seconds=0.2))
        assert not work.is_completed()
        threading.Timer(0.1, rank.signal, ["gave up"]).start()
    assert work.wait() and work.is_completed() and work.result()[0].item() == 2


@on_ranks(3)
def test_threads_with_a_group_each(rank: Rank) -> None:
    def sums(group: dist.ProcessGroup) -> list[float]:
        works = [dist.all_reduce(torch.full([1 + 999 * step], step), group=group, async_op=True) for step in range(30)]
        return [future.wait()[0][-1].item() for future in [work.get_future() for work in works]]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(sums, [dist.new_group() for _ in range(3)])) == [list(range(0, 90, 3))] * 3


@on_ranks(3)
def test_descriptors_and_threads_do_not_grow_with_subgroups(rank: Rank) -> None:
    def resources() -> list[int]:
        return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]

    dist.all_to_all_single(torch.empty(3), torch.ones(3), [1] * 3, [1] * 3)
    before = resources()
    for index in range(60):
        members = [other for other in rank.all if other != index % 3]
        group, tensor = dist.new_group(members), torch.tensor([rank.number])
        if rank.number in members:
            dist.all_reduce(tensor, group=group)
            assert tensor.item() == sum(members)
    assert all(now - then < 5 for now, then in zip(resources(), before, strict=True))
    dist.barrier()


@on_ranks(2, backend=None)
def test_joining_again_through_the_same_store(rank: Rank) -> None:
    threads = threading.active_count()
    for _ in range(10):
        dist.init_process_group("ringmesh", store=rank.store(), rank=rank.number, world_size=2)
        dist.all_reduce(tensor := torch.ones(1), group=(group := dist.new_group()))
        dist.destroy_process_group()
        assert tensor.item() == 2
    if hasattr(dist.ProcessGroup, "shutdown"):
        assert threading.active_count() == threads
        with pytest.raises(RuntimeError, match="has been destroyed"):
            group.barrier()


@on_ranks(3, backend=None)
def test_a_rank_may_end_without_destroying_its_groups(rank: Rank) -> None:
    dist.init_process_group("ringmesh", store=rank.store(), rank=rank.number, world_size=3)
    if rank.number == 2:
        dist.send(torch.ones(1), 1)
        sys.exit()
    if rank.number == 1:
        time.sleep(0.5)
        dist.recv(got := torch.zeros(1), 2)
        dist.send(got, 0)
    else:
        dist.recv(got := torch.zeros(1), 1)
    assert got.item() == 1


@on_ranks(3, backend="gloo")
def test_a_group_of_ours_beside_another_default_backend(rank: Rank) -> None:
    group, tensor = dist.new_group([1, 2], backend="ringmesh"), torch.tensor([rank.number])
    if rank.number:
        dist.all_reduce(tensor, group=group)
        assert tensor.item() == 3


@on_ranks(2, backend=None)
def test_one_group_with_a_backend_for_each_device(rank: Rank) -> None:
    try:
        dist.init_process_group("cpu:ringmesh,cuda:gloo", store=rank.store(), rank=rank.number, world_size=2)
    except RuntimeError as error:
        assert "make a group of its own" in str(error) and torch.__version__ < "2.14"
        return
    for group in (dist.group.WORLD, dist.new_group()):
        assert [group._get_backend(torch.device(device)).name() for device in ("cpu", "cuda")] == ["ringmesh", "gloo"]
        equal(dist.all_reduce(torch.ones(2), group=group, async_op=True).get_future().wait(), [torch.full([2], 2.0)])
        dist.barrier(group)


@on_ranks(1)
def test_no_attribute_of_a_group_or_its_backend_crashes(rank: Rank) -> None:
    group = dist.group.WORLD
    for owner in (group, group._get_backend(torch.device("cpu"))):
        for name in dir(owner):
            with suppress(RuntimeError):
                getattr(owner, name, None)
    if hasattr(group, "split_group"):
        with pytest.raises(RuntimeError):
            group.split_group([0])


@on_ranks(2)
def test_a_forked_child_is_refused_and_disturbs_nothing(rank: Rank) -> None:
    if (child := os.fork()) == 0:
        try:
            dist.barrier()
        except RuntimeError as error:
            dist.destroy_process_group()
            os._exit(0 if "forked" in str(error) else 1)
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    dist.barrier()
