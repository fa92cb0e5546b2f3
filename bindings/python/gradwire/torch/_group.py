"""The process group. torch calls its methods, from Python and from C++, by these names."""

import math
import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.constants import default_pg_timeout

import gradwire as gw
from gradwire.torch import _rendezvous
from gradwire.torch._call import Call, counts_of, joined
from gradwire.torch._member import Member
from gradwire.torch._uncompiled import uncompiled
from gradwire.torch._work import Work

# ruff: noqa: A001, A002, ANN401 (the names and the options are torch's)

Tensors = Sequence[Tensor]
_DEVICE_TYPES = ("cpu", "cuda")


@uncompiled
class ProcessGroup(dist.ProcessGroup):
    """What `init_process_group("gradwire")` and `new_group` make.

    `pg_options` are keywords of `gradwire.init`. All but `communicator` is there for torch, and follows it.
    """

    def __init__(self, group: Any, options: Mapping[str, Any] | None = None) -> None:
        if not isinstance(options, Mapping | None):
            raise gw.InvalidArgument(
                f"pg_options must be a dict of gradwire.init's keywords, not {options!r}"
            )
        super().__init__(group.group_rank, group.group_size)
        seconds = group.timeout.total_seconds()
        # torch's default is nobody's choice, and so leaves the settings in force.
        limits = (
            {} if group.timeout == default_pg_timeout else {"join_timeout": seconds, "stall_timeout": seconds}
        )
        job_ranks = group.global_ranks_in_group or range(group.group_size)
        options = limits | dict(options or {})
        patience = options.get("join_timeout") or seconds
        communicator = _rendezvous.connect(group.store, group.group_rank, job_ranks, patience, options)
        self._member = Member(communicator, job_ranks)
        self._name, self._description = group.group_id, ""

    @property
    def communicator(self) -> gw.Communicator:
        """What carries the group's calls, for its `transport` and `traffic`."""
        return self._member.communicator

    # torch registers no backends with a group that is written in Python, but asks every group for them.
    @property
    def _device_types(self) -> list[torch.device]:
        # PyTorch 2.15 attaches its flight recorder to a new group that has any, and fails without a backend.
        is_complete = self in dist.distributed_c10d._world.pg_map
        return [torch.device(name) for name in _DEVICE_TYPES if is_complete]

    def _get_backend(self, device: torch.device) -> SimpleNamespace:
        return SimpleNamespace(
            supports_splitting=False,
            supports_coalescing=False,
            supports_time_estimate=False,
            _supports_time_estimate=False,
            supports_tensor_alloc=lambda device: False,
        )

    def _start_coalescing(self, device: torch.device) -> None:
        dist.distributed_c10d._world.pg_coalesce_state.pop(self, None)  # or torch would hold back later calls
        raise gw.InvalidArgument("_coalescing_manager: as with Gloo, leave out its device")

    def getBackendName(self) -> str:
        return "gradwire"

    def getGroupName(self) -> str:
        return str(self._name)

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def set_timeout(self, timeout: timedelta) -> None:
        warnings.warn(
            "set_timeout: a group of gradwire keeps the timeout that it was made with", stacklevel=1
        )

    def shutdown(self) -> None:
        self._member.close()

    def abort(self) -> None:
        self.communicator.abort("its process group was aborted")
        self._member.close()

    def barrier(self, opts: Any = None) -> Work:
        timeout = timedelta() if opts is None else max(opts.timeout, timedelta())
        call = Call(self._member, "barrier", _blocks(opts) and not timeout)
        call.start("barrier")
        work = call.finish([])
        if _blocks(opts):
            work.wait(timeout)
        return work

    def broadcast(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensors = _listed(tensors)
        call, root = self._call("broadcast", opts), _root(opts)
        for tensor in tensors:
            call.start(
                "broadcast", call.source(tensor) if root == self._member.rank else call.target(tensor), root
            )
        return call.finish(tensors)

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensors = _listed(tensors)
        call = self._call("all_reduce", opts)
        for tensor in tensors:
            op = call.op(_op(opts), tensor)
            if tensor.is_sparse and op == "sum":
                self._sum_sparse(call, tensor)
            else:
                call.start("allreduce", call.target(tensor), op)
        return call.finish(tensors)

    def reduce(self, tensors: Tensors | Tensor, opts: Any = None, op: Any = dist.ReduceOp.SUM) -> Work:
        if isinstance(opts, int):  # a bare root, which a bare op may follow
            opts = SimpleNamespace(rootRank=opts, reduceOp=op)
        tensors = _listed(tensors)
        call, root = self._call("reduce", opts), _root(opts)
        for tensor in tensors:
            values = call.target(tensor) if root == self._member.rank else call.source(tensor)
            call.start("reduce", values, root, call.op(_op(opts), tensor))
        return call.finish(tensors)

    def allgather(self, output_lists: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        inputs, output_lists = _listed_with(inputs, output_lists)
        call = self._call("all_gather", opts)
        for outputs, part in zip(output_lists, inputs, strict=True):
            counts = self._counts_by_rank(call, outputs, part)
            blocks = part.new_empty(sum(counts))
            blocks.split(counts)[self._member.rank].copy_(part.detach().reshape(-1))
            call.start("allgather", blocks, counts=counts)
            call.then_spread(blocks, outputs)
        return call.finish([output for outputs in output_lists for output in outputs])

    def allgather_coalesced(self, output_lists: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        return self.allgather(list(zip(*output_lists, strict=True)), inputs, opts)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        outputs, inputs = _listed(outputs), _listed(inputs)
        call = self._call("all_gather_into_tensor", opts)
        for output, part in zip(outputs, inputs, strict=True):
            self._require_block(call, output, part)
            blocks, part = call.target(output), call.source(part)
            own = self._own_block(blocks).view(part.shape)
            if own.data_ptr() != part.data_ptr():
                with torch.inference_mode():
                    own.copy_(part)
            call.start("allgather", blocks)
        return call.finish(outputs)

    def reduce_scatter(self, outputs: Tensors, input_lists: Sequence[Tensors], opts: Any = None) -> Work:
        outputs, input_lists = _listed_with(outputs, input_lists)
        call = self._call("reduce_scatter", opts)
        for output, inputs in zip(outputs, input_lists, strict=True):
            counts = self._counts_by_rank(call, inputs, output)
            blocks = joined(inputs)
            call.start("reduce_scatter", blocks, call.op(_op(opts), output), counts=counts)
            call.then_spread(blocks.split(counts)[self._member.rank], [output])
        return call.finish(outputs)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        outputs, inputs = _listed(outputs), _listed(inputs)
        call = self._call("reduce_scatter_tensor", opts)
        for output, whole in zip(outputs, inputs, strict=True):
            self._require_block(call, whole, output)
            blocks = joined([whole])  # torch promises to leave the input alone
            call.start("reduce_scatter", blocks, call.op(_op(opts), output))
            call.then_spread(self._own_block(blocks), [output])
        return call.finish(outputs)

    def gather(self, output_lists: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        inputs, output_lists = _listed_with(inputs, output_lists)
        call, root, (part,) = self._call("gather", opts), _root(opts), inputs
        outputs, blocks, counts = output_lists[0] if root == self._member.rank else [], None, None
        if root == self._member.rank:
            counts = self._counts_by_rank(call, outputs, part)
            blocks = part.new_empty(sum(counts))
            call.then_spread(blocks, outputs)
        call.start("gather", call.source(part), blocks, root, counts=counts)
        return call.finish(outputs)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        output, input = _listed([output, input])
        call, root, blocks = self._call("gather_single", opts), _root(opts), None
        if root == self._member.rank:
            self._require_block(call, output, input)
            blocks = input.new_empty(output.numel())  # the input may be a part of the output
            call.then_spread(blocks, [output])
        call.start("gather", call.source(input), blocks, root)
        return call.finish([output])

    def scatter(self, outputs: Tensors, input_lists: Sequence[Tensors], opts: Any = None) -> Work:
        outputs, input_lists = _listed_with(outputs, input_lists)
        call, root, (part,) = self._call("scatter", opts), _root(opts), outputs
        blocks, counts = None, None
        if root == self._member.rank:
            counts = self._counts_by_rank(call, input_lists[0], part)
            blocks = joined(input_lists[0])
        call.start("scatter", blocks, call.target(part), root, counts=counts)
        return call.finish(outputs)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        outputs, inputs = _listed(outputs), _listed(inputs)
        call = self._call("all_to_all", opts)
        if not len(outputs) == len(inputs) == self._member.size:
            call.refuse(
                f"there are {len(inputs)} inputs and {len(outputs)} outputs for {self._member.size} ranks"
            )
        call.admit(inputs[0], [*inputs, *outputs])
        blocks = inputs[0].new_empty(sum(counts_of(outputs)))
        call.start(
            "alltoall",
            joined(inputs),
            blocks,
            input_counts=counts_of(inputs),
            output_counts=counts_of(outputs),
        )
        call.then_spread(blocks, outputs)
        return call.finish(outputs)

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
        opts: Any = None,
    ) -> Work:
        output, input = _listed([output, input])
        call = self._call("all_to_all_single", opts)
        call.admit(input, [output])
        is_in_place = input.untyped_storage().data_ptr() == output.untyped_storage().data_ptr()
        call.start(
            "alltoall",
            joined([input]) if is_in_place else call.source(input),
            call.target(output),
            input_counts=self._counts_of_rows(call, input, input_rows),
            output_counts=self._counts_of_rows(call, output, output_rows),
        )
        return call.finish([output])

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._message("send", tensors, peer, tag)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._message("receive", tensors, peer, tag)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        raise gw.InvalidArgument("recv: gradwire needs to know the sender. Pass src")

    allreduce_coalesced = allreduce
    # The names of PyTorch before 2.13.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    alltoall_base = all_to_all_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    def _call(self, name: str, opts: Any) -> Call:
        return Call(self._member, name, _blocks(opts))

    def _message(self, way: str, tensors: Tensors, peer: int, tag: int) -> Work:
        tensors = _listed(tensors)
        call = Call(self._member, way, blocks=False, message=(way, peer))
        if tag != 0:
            call.label(f"tag {tag}")
        for tensor in tensors:
            call.start(way, call.source(tensor) if way == "send" else call.target(tensor), peer)
        return call.finish(tensors)

    def _sum_sparse(self, call: Call, tensor: Tensor) -> None:
        """Gathers all ranks' entries. It blocks until it knows how many there are."""
        own = tensor.detach().coalesce()
        entries = torch.zeros(self._member.size, dtype=torch.int64)
        entries[self._member.rank] = len(own.values())
        counting = Call(self._member, "all_reduce", blocks=True)
        counting.label(f"a sparse tensor of shape {list(tensor.shape)}")
        counting.start("allreduce", entries)
        counting.finish([])

        def gathered(rows: Tensor) -> Tensor:
            blocks = rows.new_empty((int(entries.sum()), *rows.shape[1:]))
            blocks.split(entries.tolist())[self._member.rank].copy_(rows)
            call.start("allgather", blocks, counts=(entries * math.prod(rows.shape[1:])).tolist())
            return blocks

        call.then(partial(_fill_sparse, tensor, gathered(own.indices().T), gathered(own.values())))

    def _own_block(self, blocks: Tensor) -> Tensor:
        count = blocks.numel() // self._member.size
        return blocks.detach().view(-1).narrow(0, self._member.rank * count, count)

    def _require_block(self, call: Call, whole: Tensor, block: Tensor) -> None:
        call.admit(whole, [block])
        if whole.numel() != self._member.size * block.numel():
            call.refuse(f"{whole.numel()} elements are not {self._member.size} blocks of {block.numel()}")

    def _counts_by_rank(self, call: Call, blocks: Tensors, own: Tensor) -> list[int]:
        call.admit(own, blocks)
        counts = counts_of(blocks)
        if len(counts) != self._member.size:
            call.refuse(f"the list has {len(counts)} tensors for {self._member.size} ranks")
        if counts[self._member.rank] != own.numel():
            call.refuse(
                f"this rank's tensor has {own.numel()} elements, but {counts[self._member.rank]} in the list"
            )
        return counts

    def _counts_of_rows(self, call: Call, tensor: Tensor, rows: Sequence[int]) -> list[int]:
        total = len(tensor) if tensor.dim() > 0 else 1
        rows = rows or [total // self._member.size] * self._member.size
        if len(rows) != self._member.size or sum(rows) != total:
            call.refuse(f"{total} rows cannot be split into {list(rows)} for {self._member.size} ranks")
        return [count * math.prod(tensor.shape[1:]) for count in rows]


def _listed(tensors: Tensors | Tensor) -> Tensors:
    """Every tensor enters through here. A group's own methods also take a bare one in the place of a list.

    Tensor-parallel layers and functional collectives return a wrapper of a result still on its way.
    """
    given = [tensors] if isinstance(tensors, Tensor) else tensors
    return [each.trigger_wait() if type(each) is AsyncCollectiveTensor else each for each in given]


def _listed_with(tensors: Tensors | Tensor, blocks: Sequence[Any]) -> tuple[Tensors, Sequence[Tensors]]:
    """A bare tensor comes with a bare list of blocks."""
    lists = [blocks] if isinstance(tensors, Tensor) else blocks
    return _listed(tensors), [_listed(each) for each in lists]


def _blocks(opts: Any) -> bool:
    return not getattr(opts, "asyncOp", True)


def _root(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts or 0))


def _op(opts: Any) -> dist.ReduceOp:
    """A group's own methods also take a bare op in the place of options."""
    op = getattr(opts, "reduceOp", dist.ReduceOp.SUM if opts is None else opts)
    return op if type(op) is dist.ReduceOp else dist.ReduceOp(op)


def _fill_sparse(tensor: Tensor, indices: Tensor, values: Tensor) -> None:
    tensor.copy_(torch.sparse_coo_tensor(indices.T, values, tensor.shape, check_invariants=False).coalesce())


dist.Backend.register_backend("gradwire", ProcessGroup, extended_api=True, devices=list(_DEVICE_TYPES))
