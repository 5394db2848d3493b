"""The `"ringmesh"` backend of `torch.distributed`.

| Module | Job |
|---|---|
| `groups` | The classes that PyTorch gets |
| `operations` | Each call of `torch.distributed`, as a call of the library |
| `inline` | Calls that end before they return |
| `work` | An operation in flight, and its tensors |
| `job` | The library's rank and groups, from their making to their end |
| `rendezvous` | Meeting the other ranks through PyTorch's store |
| `watcher` | Threads that complete futures and enforce timeouts |
| `dynamo` | Keeps `torch.compile` out of all these |
"""

from __future__ import annotations

import sys
from typing import Any

NAME = "ringmesh"


def _create(options: Any, _backend_options: object) -> Any:
    from .groups import create

    # PyTorch does not say whether this backend shares its group with others, as in "cpu:ringmesh,cuda:nccl".
    return create(options, shares_group="," in str(sys._getframe(1).f_locals.get("backend", "")))


def register() -> None:
    """Makes the backend known to PyTorch, which calls this by itself from version 2.5 on. It loads nothing yet."""
    import torch.distributed as dist

    if dist.is_available() and NAME not in dist.Backend.backend_list:
        dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu"])
