"""Waits for work in the background: for futures, and for callers whose wait is long.

Such a caller sleeps on a Python lock, where Ctrl-C reaches it. One thread at a time waits in the library. It hands that
role on before it completes a future, since a callback may itself wait for another future, as PowerSGD's does.
"""

from __future__ import annotations

import ctypes
import threading
import time
from queue import SimpleQueue
from typing import TYPE_CHECKING

from .. import _native as native

if TYPE_CHECKING:
    from .work import Work

# How long the callbacks that are running may hold up the end of a job.
JOIN_SECONDS = 2


class Watcher:
    def __init__(self, world: int) -> None:
        self._world = world
        self._lock = threading.Lock()
        self._deadlines: dict[Work, float] = {}
        # Whether a thread waits in the library, or has been told to.
        self._is_watching = False
        # True tells an idle thread to watch, and False to end.
        self._orders: SimpleQueue[bool] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._idle = 0
        # Now, because an exit handler that waits could not start one.
        self._add_thread()

    def watch(self, work: Work, deadline: float) -> None:
        with self._lock:
            self._deadlines[work] = max(deadline, self._deadlines.get(work, deadline))
            if self._is_watching:
                native.interrupt(self._world)
            else:
                self._assign_watch()

    def close(self) -> None:
        """Ends the threads. One that outlived the interpreter could abort the process from within PyTorch."""
        deadline = time.monotonic() + JOIN_SECONDS
        for _ in self._threads:
            self._orders.put(False)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(deadline - time.monotonic())

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._serve, name="ringmesh-watcher", daemon=True)
        thread.start()
        self._threads.append(thread)
        self._idle += 1

    def _assign_watch(self) -> None:
        if not self._idle:
            self._add_thread()
        self._idle -= 1
        self._is_watching = True
        self._orders.put(True)

    def _serve(self) -> None:
        while self._orders.get():
            self._take_next().conclude()
            with self._lock:
                self._idle += 1

    def _take_next(self) -> Work:
        """Waits until some work has ended or is overdue, and has another thread watch the rest."""
        while True:
            with self._lock:
                watched = list(self._deadlines)
                most_urgent = min(watched, key=self._deadlines.__getitem__)
                seconds = self._deadlines[most_urgent] - time.monotonic()
            keys = (ctypes.c_uint64 * len(watched))(*(work.key for work in watched))
            index = native.wait_any(self._world, keys, len(watched), native.milliseconds(seconds))
            if index != native.PENDING or seconds <= 0:
                break
        work = watched[index] if index >= 0 else most_urgent
        with self._lock:
            del self._deadlines[work]
            self._is_watching = False
            if self._deadlines:
                self._assign_watch()
        return work
