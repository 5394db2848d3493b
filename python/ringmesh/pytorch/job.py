"""This process as a rank of a job, and the library's communicator of each process group."""

from __future__ import annotations

import ctypes
import hashlib
import os
import traceback
import weakref
from contextlib import suppress
from datetime import timedelta
from multiprocessing.util import Finalize
from typing import TYPE_CHECKING, Sequence

from .. import _native as native
from .. import _uncaught  # noqa: F401 - importing it installs it
from .errors import Error, checked
from .watcher import Watcher

if TYPE_CHECKING:
    from .work import Work

# Those that are open. A process may have several if the default group is not ours.
_worlds: list[World] = []


class Communicator:
    """A group of the library."""

    def __init__(self, world: World, handle: int, rank: int, size: int, timeout: timedelta) -> None:
        self.world, self.handle, self.rank, self.size, self.timeout = world, handle, rank, size, timeout
        # Why it takes no more work.
        self.refusal = ""
        # Work that may still use its tensors, by key. It stays here even if its caller drops it.
        self.pending: dict[int, Work] = {}
        self.sweep_at = 0
        self._free = weakref.finalize(self, native.free_group, handle)
        self._free.atexit = False
        world.open.append(self)

    def sweep(self) -> None:
        """Finishes the pending work that has ended, though nobody has asked for it."""
        for work in list(self.pending.values()):
            if work.is_started:
                work.is_completed()
        self.sweep_at = 2 * len(self.pending) + 8

    def abort(self, what: str) -> None:
        """Fails it on all its ranks, which are told that this rank did `what`."""
        if not self.refusal:
            native.abort(self.handle, what.encode(errors="replace"))

    def close(self) -> None:
        """Waits for the collectives that go on in the background, and drops all other work."""
        if self.refusal:
            return
        for work in list(self.pending.values()):
            if work.is_started and work.delays_close:
                with suppress(Error):
                    work.wait()
        self.refusal = "the process group has been destroyed"
        self.sweep()
        if self.pending:
            native.abandon(self.handle)
            self.sweep()
        self.world.open.remove(self)

    def disown(self) -> None:
        """For a forked child, which has a copy of its parent's rank but none of the threads."""
        self.refusal = "the process group belongs to the parent of this forked process"
        self._free.detach()


class World(Communicator):
    """The communicator of all ranks of a job. Closing it closes the others, and leaves the job."""

    def __init__(self, handle: int, rank: int, size: int, timeout: timedelta) -> None:
        self.open: list[Communicator] = []
        super().__init__(self, handle, rank, size, timeout)
        self.watcher = Watcher(handle)
        # Unlike a handler of `atexit`, this also runs in a process that `multiprocessing` has forked.
        self._close_at_exit = Finalize(None, self.close, exitpriority=0)
        _worlds.append(self)

    def subgroup(self, ranks: Sequence[int], name: str, timeout: timedelta) -> Communicator:
        """A communicator of these ranks. Only they call it, and it takes no message."""
        if self.refusal:
            raise Error(self.refusal)
        label = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")
        handle = checked(native.subgroup(self.handle, (ctypes.c_uint32 * len(ranks))(*ranks), len(ranks), label))
        return Communicator(self, handle, ranks.index(self.rank), len(ranks), timeout)

    def close(self) -> None:
        if self.refusal:
            return
        for subgroup in self.open[1:]:
            subgroup.close()
        super().close()
        self._close_at_exit.cancel()
        _worlds.remove(self)
        self.watcher.close()
        checked(native.finalize(self.handle))


def _open_communicators() -> list[Communicator]:
    return [communicator for world in _worlds for communicator in world.open]


def abort_all(exception: BaseException) -> bool:
    """Tells the other ranks why this one is about to end. False if it is in no job."""
    text = traceback.format_exception_only(type(exception), exception)[-1].strip()
    for communicator in _open_communicators():
        communicator.abort(f"raised {text}")
    return bool(_worlds)


def _disown_all() -> None:
    for communicator in _open_communicators():
        communicator.disown()
    _worlds.clear()


os.register_at_fork(after_in_child=_disown_all)
