"""torch's EmbeddingBag over a sparse table."""

from functools import partial
from typing import Literal

import torch
from torch import Tensor

import gradwire as gw
from gradwire.torch._uncompiled import uncompiled


@uncompiled
class EmbeddingBag(torch.nn.Module):
    """torch.nn.EmbeddingBag, whose rows are in a `gradwire.SparseTable` under any 64-bit keys.

    It has no parameters: the table's optimizer trains the rows, and `table.save` stores them. Backward sends
    their gradients to the servers. If `synchronous`, those wait there for `step`, or else count at once.
    """

    def __init__(
        self,
        table: gw.SparseTable,
        mode: Literal["sum", "mean", "max"] = "mean",
        *,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        synchronous: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(table, gw.SparseTable):
            raise gw.InvalidArgument(f"EmbeddingBag: the table must be a gradwire.SparseTable, not {table!r}")
        self.table, self.mode, self.synchronous = table, mode, synchronous
        self.include_last_offset, self.padding_idx = include_last_offset, padding_idx
        self._pushes: list[gw.Work] = []

    def forward(
        self,
        input: Tensor,  # noqa: A002 (torch's name)
        offsets: Tensor | None = None,
        per_sample_weights: Tensor | None = None,
    ) -> Tensor:
        """As torch's. The result is on the device of `input`."""
        is_key = (
            torch.ones_like(input, dtype=torch.bool)
            if self.padding_idx is None
            else input != self.padding_idx
        )
        keys, places_of_keys = input[is_key].unique(return_inverse=True)
        keys = keys.cpu()
        # Padding points to one more row, which the table never hears of.
        places = torch.full_like(input, len(keys), dtype=torch.int64).masked_scatter_(is_key, places_of_keys)
        rows = torch.zeros(len(keys) + 1, self.table.options.width, dtype=torch.float32, device=input.device)
        self.table.pull(keys, rows[:-1], stream=_stream_of(rows))
        self._check_pushes()
        if torch.is_grad_enabled():
            rows.requires_grad_().register_hook(partial(self._send, keys))
        return torch.nn.functional.embedding_bag(
            places,
            rows,
            None if offsets is None else offsets.long(),
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=None if self.padding_idx is None else len(keys),
        )

    def step(self, *, lr: float | None = None, scale: float = 1) -> None:
        """Applies the workers' mean gradient, as DDP takes it, times `scale`. All workers call it together.

        If not `synchronous`, it only waits until this worker's gradients have been applied.
        """
        if self.synchronous:
            self.table.commit(lr=lr, scale=scale / self.table._workers)
        elif lr is not None or scale != 1:
            raise gw.InvalidArgument("step: lr and scale come too late for a bag that is not synchronous")
        self._check_pushes()

    def extra_repr(self) -> str:
        return f"width={self.table.options.width}, mode={self.mode!r}"

    def _send(self, keys: Tensor, gradients: Tensor) -> None:
        start = self.table.stage_async if self.synchronous else self.table.push_async
        work = start(keys, gradients[:-1].detach().contiguous(), stream=_stream_of(gradients))
        if not self.synchronous:  # a stage's failure reaches all workers in the commit
            self._pushes.append(work)

    def _check_pushes(self) -> None:
        while self._pushes:
            self._pushes.pop(0).wait()


def _stream_of(tensor: Tensor) -> torch.cuda.Stream | None:
    return torch.cuda.current_stream(tensor.device) if tensor.is_cuda else None
