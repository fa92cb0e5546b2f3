"""The module whose rows are in a sparse table."""

from typing import Literal

from gradwire import _native
from gradwire._client import SparseTable
from gradwire._errors import InvalidArgument
from gradwire._module import Module
from gradwire._optimizers import SparseOptions
from gradwire._results import SparseCounts
from gradwire._tensor import Tensor, TensorLike, handle_of


class EmbeddingBag(Module):
    """Pools rows as torch.nn.EmbeddingBag does, but under any 64-bit keys.

    A Trainer puts the table on the job's servers, and trains it with the optimizer in `options`.
    """

    def __init__(self, options: SparseOptions, pooling: Literal["sum", "mean"] = "sum") -> None:
        if pooling not in ("sum", "mean"):
            raise InvalidArgument(f"EmbeddingBag: pooling is {pooling!r}, and must be 'sum' or 'mean'")
        self._handle = _native.make_bag(options, pooling == "mean")

    def forward(self, keys: TensorLike, weights: "TensorLike | None" = None) -> Tensor:
        """From int64 keys [..., bag], in which -1 is an empty place, to [..., width].

        `weights` has the keys' shape, and multiplies each row first. It must need no gradient.
        """
        if weights is None:
            return Tensor._of(self._handle.forward(handle_of(keys)))
        return Tensor._of(_native.pool_weighted(self._handle, handle_of(keys), handle_of(weights)))

    def use(self, table: SparseTable) -> None:
        """Reads from this table, such as one that was loaded to predict with."""
        _native.use_table(self._handle, table._handle)

    def counts(self) -> SparseCounts:
        """What the table holds."""
        return _native.counts_of_bag(self._handle)
