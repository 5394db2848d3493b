"""The inline path: a call that ends before it returns needs no `Work` to track it, which would double its cost."""

from __future__ import annotations

import threading
from datetime import timedelta
from typing import Sequence

import torch.distributed as dist
from torch import Tensor

from .. import _native as native
from .dynamo import never_compiled
from .errors import Error
from .job import Communicator
from .tensors import pack_call
from .work import DIRECT_WAIT_MILLISECONDS, Work, new_key, pack_wait

SEND = native.code("send")


@never_compiled
class Ended(Work):
    """Work that had succeeded when it was made."""

    __init__ = dist.Work.__init__
    _is_done, _result, _lock = True, (), threading.Lock()

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True


# PyTorch drops the work of a call without `async_op`, so those can share one.
_ENDED: Work = Ended()


def issue(
    communicator: Communicator,
    options: object,
    result: Sequence[Tensor],
    call: int,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    op: int = 0,
    peer: int = 0,
    tag: int = 0,
) -> Work:
    """Starts a call. It waits briefly if `options` say that the caller is going to, and sees whether a send has left."""
    is_send, handle, key = call == SEND, communicator.handle, new_key()
    is_inline = (is_send or not getattr(options, "asyncOp", True)) and not communicator.refusal
    packed = pack_call(handle, key, call, inputs, outputs, op, peer, tag) if is_inline else None
    if packed is None:
        return Work(communicator, result, options).start(call, inputs, outputs, op, peer, tag).started()
    try:
        outcome = native.start(packed) or native.wait(pack_wait(handle, key, 0 if is_send else DIRECT_WAIT_MILLISECONDS))
    except BaseException:
        # After Ctrl-C the call goes on, and so must its tensors.
        Work(communicator, result, options, key).adopt((*inputs, *outputs)).delays_close = False
        raise
    if outcome == native.PENDING:
        return Work(communicator, result, options, key).adopt((*inputs, *outputs))
    if outcome == native.FAILED:
        raise Error(native.error())
    if not is_send:
        return _ENDED
    sent: Work = Ended()
    sent._result = result
    return sent
