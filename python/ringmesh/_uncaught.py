"""Makes an uncaught exception on one rank end the whole job.

Python would print the traceback and then wait: for its other threads, and in MPI_Finalize for the other ranks, which
may be waiting for this one. `ringmesh.pth` imports this module in each process that a launcher has started.
"""

from __future__ import annotations

import os
import sys
import threading

# How long the exit handlers and other threads of a rank that has failed may take.
GRACE_SECONDS = 3


def _uncaught_exception() -> BaseException | None:
    traceback = getattr(sys, "last_traceback", None)
    if traceback is None or hasattr(sys, "ps1"):
        return None
    # Test runners and debuggers set these variables too, but not from the outermost frame.
    frame = traceback.tb_frame
    is_outermost = frame.f_back is None and frame.f_globals.get("__name__") in ("__main__", "runpy")
    return sys.last_value if is_outermost else None


def _end_job(exception: BaseException) -> None:
    import faulthandler

    backend, mpi = sys.modules.get("ringmesh.pytorch.job"), sys.modules.get("mpi4py.MPI")
    in_torch_job = backend is not None and backend.abort_all(exception)
    in_mpi_job = mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()
    if in_mpi_job:
        __import__("mpi4py.run").run.set_abort_status(exception)
    # A rank of our launcher is waited for even if it has not joined yet.
    if in_torch_job or in_mpi_job or "RINGMESH_RANK" in os.environ:
        # Its timer needs neither the GIL nor a new Python thread, and it shows what held the exit up.
        faulthandler.dump_traceback_later(GRACE_SECONDS, exit=True, file=2)
        sys.stdout.flush()


def _install() -> None:
    """The interpreter's first step towards its exit is `threading._shutdown`. Unlike an excepthook, nobody replaces it."""
    join_threads = vars(threading)["_shutdown"]

    def shutdown() -> None:
        try:
            exception = _uncaught_exception()
            if exception is not None:
                _end_job(exception)
        finally:
            join_threads()

    vars(threading)["_shutdown"] = shutdown


_install()
