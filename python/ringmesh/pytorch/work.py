"""Operations in flight."""

from __future__ import annotations

import itertools
import struct
import sys
import threading
import time
from datetime import timedelta
from types import FrameType
from typing import Callable, Sequence
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _native as native
from . import tensors
from .dynamo import never_compiled
from .errors import Error, checked
from .job import Communicator
from .tensors import is_plain, pack_call

# A caller waits this long in the library itself, where no signal reaches Python. Then the watcher takes over.
DIRECT_WAIT_MILLISECONDS = 50

# Older versions of PyTorch let a Python `Work` die while C++ holds it, and a wait from C++ then never ends. There it is
# kept, with the number of waits to come, until it has been waited for.
_MUST_KEEP_WORK = torch.__version__ < (2, 8)
_kept: dict[Work, int] = {}

# All versions do so if the work goes from Python to C++, as the one does by which DDP counts its ranks under `Join`.
_latest_counts: WeakKeyDictionary[object, Work] = WeakKeyDictionary()

pack_wait = struct.Struct("3q").pack
new_key = itertools.count(1).__next__


@never_compiled
class Work(dist.Work):
    """Is made empty, is given operations by `start`, and goes to the caller as `started()`."""

    # Most work never changes these, so they are not set on each instance.
    is_started = False
    delays_close = True
    _is_done = False
    _error: str | None = None
    _source = 0
    _watched_since = 0.0
    _tensors: tuple[Tensor, ...] = ()
    _sequels: tuple[Callable[[], None], ...] = ()
    # Made when a caller has to sleep.
    _ended: threading.Event | None = None
    # Made by `get_future`: the one that is completed, and the one that is handed out.
    _futures: tuple[torch.futures.Future[None], torch.futures.Future[list[Tensor]]] | None = None

    def __init__(self, communicator: Communicator, result: Sequence[Tensor], options: object = None, key: int = 0) -> None:
        dist.Work.__init__(self)
        if communicator.refusal and not key:
            raise Error(communicator.refusal)
        if len(communicator.pending) > communicator.sweep_at:
            communicator.sweep()
        self._communicator, self._result, self._options = communicator, result, options
        self.key, self._lock = key or new_key(), threading.Lock()

    def start(self, call: int, inputs: Sequence[Tensor], outputs: Sequence[Tensor], op: int = 0, peer: int = 0, tag: int = 0) -> Work:
        communicator, key = self._communicator, self.key
        packed = pack_call(communicator.handle, key, call, inputs, outputs, op, peer, tag)
        if packed is None:
            inputs, outputs = [self._stand_in(each, False) for each in inputs], [self._stand_in(each, True) for each in outputs]
            packed = pack_call(communicator.handle, key, call, inputs, outputs, op, peer, tag)
        self._tensors += (*inputs, *outputs)
        # Before the call, since KeyboardInterrupt may come right after it.
        was_pending, communicator.pending[key] = key in communicator.pending, self
        if packed is None or native.start(packed) == native.FAILED:
            if not was_pending:
                del communicator.pending[key]
            raise Error(native.error() if packed else "the tensors of a call must be real ones, not fake")
        return self

    def adopt(self, used: tuple[Tensor, ...]) -> Work:
        """Takes over what has been started under its key."""
        self._tensors, self._communicator.pending[self.key] = used, self
        return self.started()

    def started(self) -> Work:
        """From now on, other threads may finish it."""
        if _MUST_KEEP_WORK:
            _kept[self] = len(self._result)
        self.is_started = True
        return self

    def keep_if_for_join(self) -> None:
        """If `Join` has started it, it lasts until that model's next. The callers between are PyTorch's wrappers."""
        frame: FrameType | None = sys._getframe(1).f_back
        while frame is not None and frame.f_globals.get("__name__", "").startswith("torch.distributed."):
            if frame.f_code.co_name == "notify_join_context":
                _latest_counts[frame.f_locals["joinable"]] = self
            frame = frame.f_back

    def afterwards(self, sequel: Callable[[], None]) -> Work:
        """Adds a last step, which is done if the operations succeed."""
        self._sequels += (sequel,)
        return self

    def _stand_in(self, tensor: Tensor, is_output: bool) -> Tensor:
        if is_plain(tensor):
            return tensor
        copy = tensors.plain_copy(tensor)
        if is_output:
            self.afterwards(lambda: tensors.store(tensor, copy))
        return copy

    def wait(self, timeout: timedelta | None = None) -> bool:
        """With a `timeout` of its own it may give up, and the work goes on. The group's timeout fails the group."""
        if _MUST_KEEP_WORK:
            waits_left = _kept.pop(self, 0) - 1
            # A functional collective waits once for each of its results.
            if waits_left > 0 and sys._getframe(1).f_globals.get("__name__") == "torch._ops":
                _kept[self] = waits_left
        limit, brief = None, 0 if self._watched_since else DIRECT_WAIT_MILLISECONDS
        if timeout:
            limit = timeout.total_seconds()
            brief = min(brief, native.milliseconds(limit))
        try:
            if not self._poll(brief):
                self._sleep(limit, brief / 1000)
        except BaseException:
            # The caller has given up, and its `finally: destroy_process_group()` must not wait in turn.
            self.delays_close = False
            raise
        if self._error is not None:
            raise Error(self._error)
        if self._futures:
            self._futures[1].wait()
        return True

    def _sleep(self, limit: float | None, waited: float) -> None:
        with self._lock:
            if self._is_done:
                return
            ended = self._ended = self._ended or threading.Event()
        # The group must not fail before the caller's own, longer time is up.
        self._watch(max(self._timeout(), 0 if limit is None else limit + 1), waited)
        if limit is not None and not ended.wait(limit - waited):
            checked(native.time_out(self._communicator.handle, self.key, native.milliseconds(limit), False))
        ended.wait()

    def _timeout(self) -> float:
        own = getattr(self._options, "timeout", self._options)
        return (own if isinstance(own, timedelta) and own > timedelta(0) else self._communicator.timeout).total_seconds()

    def _watch(self, seconds: float, waited: float = 0) -> None:
        self._watched_since = time.monotonic() - waited
        self._communicator.world.watcher.watch(self, self._watched_since + seconds)

    def conclude(self) -> None:
        """For the watcher: finishes the work, as a timeout unless it has ended."""
        if not self._poll(0):
            waited = native.milliseconds(time.monotonic() - self._watched_since)
            native.time_out(self._communicator.handle, self.key, waited, True)
            while not self._poll(DIRECT_WAIT_MILLISECONDS):
                pass

    def _poll(self, milliseconds: int) -> bool:
        """Waits in the library for at most that long. Whoever first sees the end finishes the work."""
        with self._lock:
            if self._is_done:
                return True
            outcome = native.wait(pack_wait(self._communicator.handle, self.key, milliseconds))
            if outcome == native.PENDING:
                return False
            if outcome == native.FAILED:
                self._error = native.error()
            elif self._sequels:
                self._run_sequels()
            self._communicator.pending.pop(self.key, None)
            self._source, self._tensors, self._is_done = outcome, (), True
        if self._ended:
            self._ended.set()
        if self._futures:
            self._futures[0].set_result(None)
        return True

    def _run_sequels(self) -> None:
        try:
            for sequel in self._sequels:
                sequel()
        except RuntimeError as error:
            self._error = f"cannot store the result: {error}"
        self._sequels = ()

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        _kept.pop(self, None)
        self._poll(0)
        with self._lock:
            if self._futures:
                return self._futures[1]
            # An exception that is set from Python reaches C++ as a value. One that a callback raises is a real failure.
            ended: torch.futures.Future[None] = torch.futures.Future()
            self._futures = futures = ended, ended.then(lambda _: self.result())
            is_done = self._is_done
        if is_done:
            ended.set_result(None)
        else:
            self._watch(self._timeout())
        return futures[1]

    def result(self) -> list[Tensor]:
        if not self.is_completed():
            raise Error("the work has not completed; call wait() before result()")
        if self._error is not None:
            raise Error(self._error)
        return list(self._result)

    def is_completed(self) -> bool:
        return self._is_done or (not self._lock.locked() and self._poll(0))

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Error | None:
        return Error(self._error) if self.is_completed() and self._error is not None else None

    def source_rank(self) -> int:
        """The sender of a receive that has been waited for, as a rank of its group."""
        return self._source

    _source_rank = source_rank
