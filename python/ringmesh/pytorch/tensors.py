"""PyTorch's tensors, dtypes and ops as the library takes them."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any, Callable, Sequence

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from .. import _native as native
from .errors import Error

_ELEMENT_NAMES = {
    "bool": "bool",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "complex64": "complex f32",
    "complex128": "complex f64",
}
_OP_NAMES = {
    "SUM": "sum",
    "AVG": "average",
    "PRODUCT": "product",
    "MIN": "min",
    "MAX": "max",
    "BAND": "bitwise and",
    "BOR": "bitwise or",
    "BXOR": "bitwise xor",
}

ELEMENTS = {getattr(torch, dtype): native.code(name) for dtype, name in _ELEMENT_NAMES.items() if hasattr(torch, dtype)}
# Every other dtype can be moved, but not reduced.
BYTES = native.code("byte")
SUM = native.code("sum")
# An op and its constant hash alike, and that is far quicker than asking the op for its constant.
_OPS = {hash(getattr(ReduceOp, op)): native.code(name) for op, name in _OP_NAMES.items()}
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def reduction(op: Any, dtype: torch.dtype) -> tuple[int, Any]:
    """The library's op for a `ReduceOp` or for options that hold one, and the factor of a pre-multiplied sum or None."""
    if dtype not in ELEMENTS:
        raise Error(f"ringmesh cannot reduce {dtype}; convert the tensor to another dtype")
    op = getattr(op, "reduceOp", op)
    if op is None:
        return SUM, None
    code = _OPS.get(hash(op))
    if code is not None:
        return code, None
    if isinstance(op, ReduceOp) and hash(op) == hash(ReduceOp.PREMUL_SUM):
        return SUM, op.__getstate__()[1]
    raise Error(f"{op} is not a reduction that ringmesh knows")


def is_plain(tensor: Tensor) -> bool:
    """Whether its elements lie in order at its address in host memory."""
    return bool(
        type(tensor) in _PLAIN_TYPES
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not tensor.is_neg()
        and not tensor.is_conj()
    )


@lru_cache(maxsize=None)
def _packer(words: int) -> Callable[..., bytes]:
    return struct.Struct(f"{9 + words}q").pack


def pack_call(
    group: int, key: int, call: int, inputs: Sequence[Tensor], outputs: Sequence[Tensor], op: int, peer: int, tag: int
) -> bytes | None:
    """The argument of `native.start`, or None if a tensor is not plain."""
    dtype = None
    memory: list[int] = []
    for tensor in (*inputs, *outputs):
        if not is_plain(tensor):
            return None
        if dtype is None:
            dtype = tensor.dtype
        elif tensor.dtype is not dtype:
            raise Error(f"the tensors of a call must have one dtype, but there are {dtype} and {tensor.dtype}")
        memory += tensor.data_ptr(), tensor.nbytes
    return _packer(len(memory))(group, key, call, ELEMENTS.get(dtype, BYTES), op, peer, tag, len(inputs), len(outputs), *memory)


def check_device(tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise Error(
            f"the ringmesh backend works on CPU tensors only, but got one on {tensor.device}; "
            'move it with .cpu(), or give that device a backend of its own, as in "cpu:ringmesh,cuda:nccl"'
        )


def plain_copy(tensor: Tensor) -> Tensor:
    check_device(tensor)
    if tensor.layout is not torch.strided:
        raise Error(f"a tensor has the layout {tensor.layout}; only all_reduce takes sparse tensors, and only as COO")
    with torch.no_grad():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)


def store(tensor: Tensor, values: Tensor) -> None:
    """Writes a result, whatever autograd thinks of the tensor and whichever thread this is."""
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        (tensor.data if type(tensor) in _PLAIN_TYPES and not tensor.is_sparse else tensor).copy_(values)
