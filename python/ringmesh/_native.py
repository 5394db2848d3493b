"""Loads libringmesh.so.0, and declares the functions of `python/native/src/exports.rs`. Each releases the GIL."""

from __future__ import annotations

import ctypes
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Callable

FAILED = -1
PENDING = -2
UNIQUE_ID_BYTES = 128


def _load() -> ctypes.CDLL:
    # pip puts the wheel's lib/ at the top of the environment, however deep the package lies below that.
    here = Path(__file__).absolute()
    for folder in [*here.parents, *here.resolve().parents]:
        file = folder / "lib" / "libringmesh.so.0"
        if file.is_file():
            return ctypes.CDLL(str(file))
    raise ImportError(f"there is no lib/libringmesh.so.0 in any folder above {here.parent}; install ringmesh again with pip")


_library = _load()


def _function(name: str, *arguments: Any) -> Callable[..., int]:
    function = _library[f"ringmesh_python__{name}"]
    function.restype = c_int64
    if arguments:
        function.argtypes = arguments
    return function


# These two take one `bytes`, which ctypes passes fastest if it is not told to check.
start = _function("start")
wait = _function("wait")

unique_id = _function("unique_id", c_char_p, c_bool)
join = _function("join", c_char_p, c_size_t, c_uint32, c_uint32, c_uint64)
joined = _function("joined", c_void_p, c_uint64)
free_join = _function("free_join", c_void_p)
subgroup = _function("subgroup", c_void_p, c_void_p, c_size_t, c_uint64)
free_group = _function("free_group", c_void_p)
wait_any = _function("wait_any", c_void_p, c_void_p, c_size_t, c_uint64)
interrupt = _function("interrupt", c_void_p)
time_out = _function("time_out", c_void_p, c_uint64, c_uint64, c_bool)
abort = _function("abort", c_void_p, c_char_p)
abandon = _function("abandon", c_void_p)
finalize = _function("finalize", c_void_p)
_code = _function("code", c_char_p)
_error = _function("error")


def error() -> str:
    """Why this thread's latest call gave `FAILED`."""
    return ctypes.string_at(_error()).decode(errors="replace")


def code(name: str) -> int:
    """The library's number for a call, an op or an element type."""
    number = _code(name.encode())
    if number == FAILED:
        raise ImportError(f"{_library._name} is not of this package's version: {error()}")
    return number


def milliseconds(seconds: float) -> int:
    """A time as the library takes it: rounded up, and no more than a year."""
    return int(min(max(seconds, 0.0), 365 * 86400.0) * 1000 + 0.999)
