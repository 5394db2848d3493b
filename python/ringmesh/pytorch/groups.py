"""The objects that PyTorch gets for a process group.

A call on a `ProcessGroup` subclass stays in Python, which halves its cost. A `Backend` is reached through PyTorch's C++
dispatcher: by `torch.ops.c10d`, and in a group whose other devices have other backends.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from . import NAME, rendezvous
from .dynamo import never_compiled
from .errors import Error
from .job import Communicator, World
from .operations import Operations

CPU = torch.device("cpu")
CUSTOM = dist.ProcessGroup.BackendType.CUSTOM


class Backend(Operations, c10d.Backend):
    def __init__(self, communicator: Communicator) -> None:
        c10d.Backend.__init__(self, communicator.rank, communicator.size)
        self.communicator = communicator

    @property
    def options(self) -> c10d.Backend.Options:
        return c10d.Backend.Options(NAME, self.communicator.timeout)


@never_compiled
class ProcessGroup(Operations, dist.ProcessGroup):
    def __init__(self, communicator: Communicator, store: dist.Store, backend: Backend | None) -> None:
        if backend is None:
            dist.ProcessGroup.__init__(self, communicator.rank, communicator.size)
        else:
            dist.ProcessGroup.__init__(self, store, communicator.rank, communicator.size)
            self._set_default_backend(CUSTOM)
        self._register_backend(CPU, CUSTOM, backend)
        self.communicator, self._backend, self._name = communicator, backend, ""
        if not hasattr(dist.ProcessGroup, "shutdown"):
            # Such a version only drops a group that is destroyed.
            weakref.finalize(self, communicator.close).atexit = False

    def _get_backend(self, device: torch.device) -> Operations:
        """Callers ask with their tensor's device, and then get a clearer error from the call itself."""
        return self._backend or self

    # PyTorch asks for these in every send, and its own way to them takes a microsecond.
    def rank(self) -> int:
        return self.communicator.rank

    def size(self) -> int:
        return self.communicator.size

    # PyTorch keeps a group's name in its backend, which older versions cannot have in Python.
    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    group_name = property(getGroupName)
    _set_group_name = setGroupName


def create(options: Any, shares_group: bool) -> Backend | ProcessGroup:
    communicator = _communicator(options)
    try:
        backend = Backend(communicator)
    except TypeError:
        if shares_group:
            raise Error(
                f"PyTorch {torch.__version__} cannot put a Python backend in one group with others; "
                'make a group of its own with new_group(backend="ringmesh")'
            ) from None
        return ProcessGroup(communicator, options.store, None)
    return backend if shares_group else ProcessGroup(communicator, options.store, backend)


def _communicator(options: Any) -> Communicator:
    world = _default_world()
    if world is not None and options.global_ranks_in_group:
        return world.subgroup(options.global_ranks_in_group, options.group_id, options.timeout)
    place = options.group_rank, options.group_size, options.timeout
    operations = Operations()
    operations.communicator = World(rendezvous.join(options.store, *place), *place)
    operations.barrier().wait()
    return operations.communicator


def _default_world() -> World | None:
    """That of the default group, if its backend for the CPU is ours."""
    group = dist.group.WORLD
    backend = group._get_backend(CPU) if group is not None and CPU in group._device_types else None
    return backend.communicator.world if isinstance(backend, Operations) else None
