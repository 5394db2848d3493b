"""Keeps `torch.compile` out of this package.

Under it, Dynamo takes each Python frame for a part of the model: also ours, when DDP's C++ or a call at a graph break
enters them. `torch.compiler.disable` would import Dynamo, which takes seconds, and put a wrapper around each call.
"""

from __future__ import annotations

from types import FunctionType
from typing import TypeVar

from torch._C._dynamo import eval_frame

Class = TypeVar("Class", bound=type)


def never_compiled(cls: Class) -> Class:
    """Marks the methods of a class, and where PyTorch can, all that they call."""
    for method in vars(cls).values():
        if isinstance(method, FunctionType):
            # This stops inlining into the caller's graph, and the rest stops compiling as a frame of its own.
            vars(method)["_torchdynamo_disable"] = True
            if hasattr(eval_frame, "set_code_exec_strategy"):
                skip = eval_frame._FrameAction.SKIP
                eval_frame.set_code_exec_strategy(method.__code__, eval_frame._FrameExecStrategy(skip, skip))
            else:
                vars(eval_frame)["skip_code"](method.__code__)
    return cls
