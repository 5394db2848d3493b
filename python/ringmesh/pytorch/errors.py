"""The exception of all failures, and its source in the library."""

from torch.distributed import DistBackendError as Error

from .. import _native as native

__all__ = ["Error", "checked"]


def checked(result: int) -> int:
    """The result of a function of the library, unless that has failed."""
    if result == native.FAILED:
        raise Error(native.error())
    return result
