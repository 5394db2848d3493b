"""This process as a rank of a job, and the library's communicator of each process group."""

from __future__ import annotations

import atexit
import ctypes
import hashlib
import os
import traceback
import weakref
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Sequence

from .. import _native as native
from .. import _uncaught  # noqa: F401 - importing it installs it
from .errors import Error, checked
from .watcher import Watcher

if TYPE_CHECKING:
    from .work import Work

# The communicators of all ranks that are still open. A process has several if the default group is not ours.
_worlds: list[Communicator] = []


class Communicator:
    """A group of the library. The one that `world` makes stands for the job: closing it closes all the others."""

    def __init__(self, handle: int, rank: int, size: int, timeout: timedelta, watcher: Watcher) -> None:
        self.handle, self.rank, self.size, self.timeout, self.watcher = handle, rank, size, timeout, watcher
        # Why it takes no more work.
        self.refusal = ""
        # Work that may still use its tensors, by key. It stays here even if its caller drops it.
        self.pending: dict[int, Work] = {}
        self.sweep_at = 0
        self.children: weakref.WeakSet[Communicator] = weakref.WeakSet()
        self._free = weakref.finalize(self, native.free_group, handle)
        self._free.atexit = False

    @classmethod
    def world(cls, handle: int, rank: int, size: int, timeout: timedelta) -> Communicator:
        world = cls(handle, rank, size, timeout, Watcher(handle))
        _worlds.append(world)
        return world

    def subgroup(self, ranks: Sequence[int], name: str, timeout: timedelta) -> Communicator:
        """A communicator of these ranks of the job. Only they call it, and it takes no message."""
        label = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")
        handle = checked(native.subgroup(self.handle, (ctypes.c_uint32 * len(ranks))(*ranks), len(ranks), label))
        child = Communicator(handle, ranks.index(self.rank), len(ranks), timeout, self.watcher)
        self.children.add(child)
        return child

    def sweep(self) -> None:
        """Finishes the pending work that has ended, though nobody has asked for it."""
        for work in list(self.pending.values()):
            if work.is_started:
                work.is_completed()
        self.sweep_at = 2 * len(self.pending) + 8

    def abort(self, what: str) -> None:
        """Fails it on all its ranks, which are told that this rank did `what`."""
        for communicator in [*self.children, self]:
            if not communicator.refusal:
                native.abort(communicator.handle, what.encode(errors="replace"))

    def close(self) -> None:
        """Waits for the collectives that have been started, and drops the sends and receives that are not done."""
        if self.refusal:
            return
        for child in list(self.children):
            child.close()
        for work in list(self.pending.values()):
            if work.is_started and work.is_collective:
                with suppress(Error):
                    work.wait()
        self.refusal = "the process group has been destroyed"
        self.sweep()
        if self.pending:
            native.abandon(self.handle)
            self.sweep()
        if self in _worlds:
            _worlds.remove(self)
            self.watcher.close()
            checked(native.finalize(self.handle))

    def disown(self) -> None:
        """For a forked child, which has a copy of its parent's rank but none of the threads."""
        for communicator in [*self.children, self]:
            communicator.refusal = "the process group belongs to the parent of this forked process"
            communicator._free.detach()


def abort_all(exception: BaseException) -> bool:
    """Tells the other ranks why this one is about to end. False if it is in no job."""
    text = traceback.format_exception_only(type(exception), exception)[-1].strip()
    for world in _worlds:
        world.abort(f"raised {text}")
    return bool(_worlds)


def _close_all() -> None:
    while _worlds:
        _worlds[-1].close()


def _disown_all() -> None:
    while _worlds:
        _worlds.pop().disown()


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown_all)
