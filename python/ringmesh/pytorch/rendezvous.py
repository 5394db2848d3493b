"""Meets the other ranks through PyTorch's store.

A store outlives an elastic restart, and may hold whatever an earlier attempt left. So no rank reads a key of a fixed
name: each draws a number that was never drawn before, and rank 0 puts the job's id under that number.
"""

from __future__ import annotations

import ctypes
import os
from datetime import timedelta

from torch.distributed import Store

from .. import _native as native
from .errors import Error, checked

DRAWN, ANSWERED, ANSWER = "ringmesh/drawn", "ringmesh/answered", "ringmesh/id/{}"
LONGEST_POLL_MILLISECONDS = 50


def join(store: Store, rank: int, size: int, timeout: timedelta) -> int:
    """Gives the library's group of all ranks. They must pass a barrier before any of them joins through this store again."""
    unique_id = _new_id(size) if rank == 0 else _ask_for_id(store, rank, timeout)
    pending = checked(native.join(unique_id, len(unique_id), rank, size, native.milliseconds(timeout.total_seconds())))
    try:
        interval = 1
        while True:
            if rank == 0:
                _answer(store, unique_id)
            group = checked(native.joined(pending, interval))
            if group != native.PENDING:
                return group
            interval = min(interval + 1, LONGEST_POLL_MILLISECONDS)
    finally:
        native.free_join(pending)


def _new_id(size: int) -> bytes:
    on_one_host = size == 1 or os.environ.get("LOCAL_WORLD_SIZE") == os.environ.get("WORLD_SIZE") == str(size)
    unique_id = ctypes.create_string_buffer(native.UNIQUE_ID_BYTES)
    checked(native.unique_id(unique_id, on_one_host))
    return unique_id.raw


def _ask_for_id(store: Store, rank: int, timeout: timedelta) -> bytes:
    key = ANSWER.format(store.add(DRAWN, 1))
    try:
        store.wait([key], timeout)
    except RuntimeError as cause:
        raise Error(f"rank {rank} cannot join the process group: rank 0 has not answered through the store ({cause})") from None
    return bytes.fromhex(store.get(key).decode())


def _answer(store: Store, unique_id: bytes) -> None:
    answered, drawn = store.add(ANSWERED, 0), store.add(DRAWN, 0)
    if drawn > answered:
        for number in range(answered + 1, drawn + 1):
            store.set(ANSWER.format(number), unique_id.hex())
        store.add(ANSWERED, drawn - answered)
