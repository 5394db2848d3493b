"""The calls of `torch.distributed`, under the names and in the forms of `ProcessGroup`'s methods."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, List, Sequence, Union

import torch
from torch import Tensor

from .._native import code
from . import NAME, tensors
from .dynamo import never_compiled
from .errors import Error
from .inline import SEND, issue
from .job import Communicator
from .tensors import reduction
from .work import Work

# `ProcessGroup` takes a tensor either bare or as a list of one, and a list of tensors likewise.
OneTensor = Union[Tensor, List[Tensor]]
OneList = Union[List[Tensor], List[List[Tensor]]]

RECV, BARRIER, MONITORED_BARRIER = map(code, ["recv", "barrier", "monitored_barrier"])
BROADCAST, REDUCE, ALL_REDUCE, GATHER, SCATTER = map(code, ["broadcast", "reduce", "all_reduce", "gather", "scatter"])
REDUCE_SCATTER, REDUCE_SCATTER_TENSOR = map(code, ["reduce_scatter", "reduce_scatter_tensor"])
ALL_GATHER, ALL_GATHER_INTO_TENSOR = map(code, ["all_gather", "all_gather_into_tensor"])
ALL_TO_ALL, ALL_TO_ALL_SINGLE, ALL_TO_ALL_SPLITS = map(code, ["all_to_all", "all_to_all_single", "all_to_all_single with splits"])
ANY_SOURCE = -1


def _one(given: OneTensor) -> list[Tensor]:
    if isinstance(given, list):
        if len(given) != 1:
            raise Error(f"the ringmesh backend takes one tensor per rank here, but got a list of {len(given)}")
        return given
    return [given]


def _root(opts: Any, root: int | None) -> int:
    return int(getattr(opts, "rootRank", opts or 0)) if root is None else root


def _scaled(inputs: Sequence[Tensor], factor: Any) -> Sequence[Tensor]:
    return inputs if factor is None else [(tensor.detach() * factor).to(tensor.dtype).view_as(tensor) for tensor in inputs]


def _pairs(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    if len(outputs) != len(inputs):
        raise Error(f"there are {len(inputs)} inputs, but {len(outputs)} outputs")
    return list(zip(outputs, inputs))


@never_compiled
class Operations:
    """`opts` is PyTorch's options of that call. In the short forms it is the op or the root, or is left out."""

    communicator: Communicator
    # A property of `Backend` that is not defined here calls itself until the stack overflows.
    supports_coalescing = supports_reconfigure = supports_shrinking = False
    supports_splitting = supports_time_estimate = supports_window = False

    def _per_rank(self, given: OneList) -> list[Tensor]:
        flat: list[Any] = given[0] if len(given) == 1 and isinstance(given[0], list) else given
        if len(flat) != self.communicator.size:
            raise Error(f"a list has {len(flat)} tensors, but must have one for each of the {self.communicator.size} ranks")
        return flat

    def send(self, tensors: OneTensor, dstRank: int, tag: int = 0) -> Work:
        own = _one(tensors)
        work = issue(self.communicator, None, own, SEND, own, (), 0, dstRank, tag)
        work.delays_close = False
        return work

    def recv(self, tensors: OneTensor, srcRank: int, tag: int = 0) -> Work:
        if srcRank < 0:
            raise Error(f"recv: rank {srcRank} is out of range")
        return self._receive(_one(tensors), srcRank, tag)

    def recv_anysource(self, tensors: OneTensor, tag: int = 0) -> Work:
        return self._receive(_one(tensors), ANY_SOURCE, tag)

    def _receive(self, own: list[Tensor], source: int, tag: int) -> Work:
        work = Work(self.communicator, own)
        work.delays_close = False
        return work.start(RECV, (), own, 0, source, tag).started()

    def barrier(self, opts: Any = None, timeout: timedelta | None = None) -> Work:
        """It ends after the collectives that were started before it, so their results are then in place."""
        if self.communicator.pending:
            return Work(self.communicator, (), timeout or opts).afterwards(self.communicator.sweep).start(BARRIER, (), ()).started()
        return issue(self.communicator, timeout or opts, (), BARRIER, (), ())

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        """Every timeout names all the ranks that did not come, so this is only a barrier with a timeout of its own."""
        Work(self.communicator, (), timeout).start(MONITORED_BARRIER, (), ()).started().wait()

    def broadcast(self, tensors: OneTensor, opts: Any = None, timeout: timedelta | None = None, *, root: int | None = None) -> Work:
        own, root = _one(tensors), _root(opts, root)
        inputs, outputs = (own, []) if root == self.communicator.rank else ([], own)
        return issue(self.communicator, timeout or opts, own, BROADCAST, inputs, outputs, 0, root)

    def allreduce(self, tensors: OneTensor, opts: Any = None, timeout: timedelta | None = None, *, op: Any = None) -> Work:
        own = _one(tensors)
        if own[0].is_sparse:
            return self._allreduce_sparse(own[0], opts if op is None else op)
        code, factor = reduction(opts if op is None else op, own[0].dtype)
        inputs = () if factor is None else _scaled(own, factor)
        work = issue(self.communicator, timeout or opts, own, ALL_REDUCE, inputs, own, code)
        if work.is_started:
            work.keep_if_for_join()
        return work

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        work = Work(self.communicator, tensors, opts)
        for tensor in tensors:
            code, factor = reduction(opts, tensor.dtype)
            work.start(ALL_REDUCE, () if factor is None else _scaled([tensor], factor), [tensor], code)
        return work.started()

    def _allreduce_sparse(self, tensor: Tensor, op: Any) -> Work:
        """PyTorch adds up everyone's entries. The call waits to hear how many each rank has."""
        tensors.check_device(tensor)
        if reduction(op, tensor.dtype) != (tensors.SUM, None):
            raise Error("all_reduce of a sparse tensor works with ReduceOp.SUM only")
        own = tensor.detach().coalesce()
        description = torch.tensor([own._nnz(), own.sparse_dim(), *own.shape])
        descriptions = description.new_empty(self.communicator.size, len(description))
        self.all_gather_single(descriptions, description).wait()
        for rank, (_, sparse_dim, *shape) in enumerate(descriptions.tolist()):
            if (sparse_dim, *shape) != (own.sparse_dim(), *own.shape):
                raise Error(f"all_reduce of a sparse tensor: rank {rank} has another shape, {shape} with {sparse_dim} sparse dimensions")
        counts = descriptions[:, 0].tolist()
        indices = own.indices().new_empty(sum(counts), own.sparse_dim())
        values = own.values().new_empty(sum(counts), *own.values().shape[1:])

        def add_up() -> None:
            total = torch.sparse_coo_tensor(indices.t(), values, own.shape, check_invariants=False)
            tensors.store(tensor, total.coalesce())

        work = Work(self.communicator, [tensor], op).start(ALL_GATHER, [own.indices().t()], indices.split(counts))
        return work.start(ALL_GATHER, [own.values()], values.split(counts)).afterwards(add_up).started()

    def reduce(
        self, tensors: OneTensor, opts: Any = None, op: Any = None, timeout: timedelta | None = None, *, root: int | None = None
    ) -> Work:
        own, root = _one(tensors), _root(opts, root)
        code, factor = reduction(opts if hasattr(opts, "reduceOp") else op, own[0].dtype)
        outputs = own if root == self.communicator.rank else []
        inputs = () if outputs and factor is None else _scaled(own, factor)
        return issue(self.communicator, timeout or opts, own, REDUCE, inputs, outputs, code, root)

    def reduce_scatter(
        self, output: OneTensor, inputs: OneList, opts: Any = None, timeout: timedelta | None = None, *, op: Any = None
    ) -> Work:
        outputs = _one(output)
        code, factor = reduction(opts if op is None else op, outputs[0].dtype)
        parts = _scaled(self._per_rank(inputs), factor)
        return issue(self.communicator, timeout or opts, outputs, REDUCE_SCATTER, parts, outputs, code)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        code, factor = reduction(opts, output.dtype)
        return issue(self.communicator, opts, [output], REDUCE_SCATTER_TENSOR, _scaled([input], factor), [output], code)

    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        work = Work(self.communicator, outputs, opts)
        for output, input in _pairs(outputs, inputs):
            code, factor = reduction(opts, output.dtype)
            work.start(REDUCE_SCATTER_TENSOR, _scaled([input], factor), [output], code)
        return work.started()

    def allgather(self, outputs: OneList, input: OneTensor, opts: Any = None, timeout: timedelta | None = None) -> Work:
        parts = self._per_rank(outputs)
        return issue(self.communicator, timeout or opts, parts, ALL_GATHER, _one(input), parts)

    def allgather_coalesced(self, output_lists: list[list[Tensor]], input_list: list[Tensor], opts: Any = None) -> Work:
        """`output_lists` has a list for each rank, which gets that rank's inputs."""
        if len(output_lists) != self.communicator.size or any(len(outputs) != len(input_list) for outputs in output_lists):
            raise Error(f"all_gather_coalesced needs {self.communicator.size} output lists of {len(input_list)} tensors")
        work = Work(self.communicator, [output for outputs in output_lists for output in outputs], opts)
        for input, parts in zip(input_list, zip(*output_lists)):
            work.start(ALL_GATHER, [input], parts)
        return work.started()

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return issue(self.communicator, opts, [output], ALL_GATHER_INTO_TENSOR, [input], [output])

    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        work = Work(self.communicator, outputs, opts)
        for output, input in _pairs(outputs, inputs):
            work.start(ALL_GATHER_INTO_TENSOR, [input], [output])
        return work.started()

    def gather(
        self, outputs: OneList, input: OneTensor, opts: Any = None, timeout: timedelta | None = None, *, root: int | None = None
    ) -> Work:
        root = _root(opts, root)
        parts = self._per_rank(outputs) if root == self.communicator.rank else []
        return issue(self.communicator, timeout or opts, parts, GATHER, _one(input), parts, 0, root)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        root = _root(opts, None)
        outputs = [output] if root == self.communicator.rank else []
        return issue(self.communicator, opts, outputs, GATHER, [input], outputs, 0, root)

    def scatter(
        self, output: OneTensor, inputs: OneList, opts: Any = None, timeout: timedelta | None = None, *, root: int | None = None
    ) -> Work:
        outputs, root = _one(output), _root(opts, root)
        parts = self._per_rank(inputs) if root == self.communicator.rank else []
        return issue(self.communicator, timeout or opts, outputs, SCATTER, parts, outputs, 0, root)

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        return issue(self.communicator, opts, outputs, ALL_TO_ALL, self._per_rank(inputs), self._per_rank(outputs))

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_split_sizes: list[int], input_split_sizes: list[int], opts: Any = None
    ) -> Work:
        if not output_split_sizes and not input_split_sizes:
            return issue(self.communicator, opts, [output], ALL_TO_ALL_SINGLE, [input], [output])
        inputs, outputs = self._split(input, input_split_sizes), self._split(output, output_split_sizes)
        return issue(self.communicator, opts, [output], ALL_TO_ALL_SPLITS, inputs, outputs)

    def _split(self, tensor: Tensor, rows: Sequence[int]) -> Sequence[Tensor]:
        size = self.communicator.size
        rows = list(rows or [len(tensor) // size] * size)
        if len(rows) != size or sum(rows) != len(tensor) or min(rows) < 0:
            raise Error(f"all_to_all_single: the splits {rows} do not divide {len(tensor)} rows among {size} ranks")
        parts: Sequence[Tensor] = tensor.detach().split(rows)
        return parts

    def set_timeout(self, timeout: timedelta) -> None:
        self.communicator.timeout = timeout

    def shutdown(self) -> None:
        self.communicator.close()

    def abort(self) -> None:
        self.communicator.abort("aborted the process group")
        self.communicator.close()

    def getBackendName(self) -> str:
        return NAME

    # The names that other versions of PyTorch, or its C++, call.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    _set_default_timeout = set_timeout
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    allreduce_sparse = allreduce
    alltoall_base = all_to_all_single
    gather_into_tensor = gather_single
    recvAnysource = recv_anysource
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
