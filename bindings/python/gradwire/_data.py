"""Batches, datasets and streams."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from gradwire import _native
from gradwire._errors import InvalidArgument
from gradwire._native import DatasetHandle, DataStream, TensorHandle
from gradwire._tensor import Tensor, TensorLike, handle_of
from gradwire._types import Path

Batch: TypeAlias = dict[str, Tensor]
"""What a loss gets: named tensors that hold the same samples along their first axis."""

Fields: TypeAlias = "Mapping[str, TensorLike] | tuple[TensorLike, ...] | list[TensorLike] | TensorLike"


class Dataset(Protocol):
    """Anything with a length and samples, which must be the same on every rank.

    A sample is a dict or a named tuple of arrays and numbers, or a pair of "x" and "y", or "x" alone.
    """

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...  # noqa: ANN401


class StoredDataset:
    """Samples that a Trainer reads without running Python."""

    def __init__(self, handle: DatasetHandle) -> None:
        self._handle = handle

    def __len__(self) -> int:
        return self._handle.size()

    def __getitem__(self, index: int) -> dict[str, Any]:
        """One sample, as NumPy's arrays and numbers."""
        position = range(len(self))[operator.index(index)]
        return {name: Tensor._of(field).numpy()[0] for name, field in self._handle.get([position]).items()}


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """How stored values become "x": (value * `scale` - `mean`) / `deviation`."""

    scale: float = 1
    mean: float = 0
    deviation: float = 1


@dataclass(frozen=True)
class DataSplits:
    """What a data folder holds. Samples have an input "x" and a target "y"."""

    train: StoredDataset
    """The samples to learn from."""
    test: StoredDataset | None
    """Those to evaluate on, if there are any."""
    input: tuple[int, ...]
    """The shape of one sample's "x"."""
    classes: int
    """One more than the largest training label, or zero if "y" is not integer. Of text, the vocabulary."""
    preprocessing: Preprocessing
    """What was done to the stored inputs, and must be done to any that the model sees later."""


@dataclass(frozen=True)
class ClickLog:
    """Text files with a sample a line, which a Trainer streams. docs/data.md has the fields of a batch."""

    train: DataStream
    """The samples to learn from."""
    test: DataStream | None
    """Those to evaluate on, if there are any."""
    format: Literal["libsvm", "criteo"]
    """How a line is written."""
    numeric_columns: int
    """The numbers after the label. Zero for libsvm."""
    categorical_columns: int
    """The columns after those, each of which gives a key. Zero for libsvm."""


class Validation(NamedTuple):
    path: Path | None
    fraction: float
    seed: int


class _Subset:
    def __init__(self, whole: Dataset, members: DatasetHandle) -> None:
        self._whole = whole
        self._members = Tensor._of(members.get(range(members.size()))["index"]).numpy()

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, index: int) -> Any:  # noqa: ANN401
        return self._whole[int(self._members[index])]


def kind_of_data(path: Path) -> Literal["arrays", "pictures", "text", "tokens", "csv"]:
    """Which reader a file or folder is for, by names alone. `open_text` reads both text and tokens."""
    return _native.kind_of_data(path)


def open_dataset(folder: Path, *, validation: Path | float | None = None, seed: int = 0) -> DataSplits:
    """Reads a folder of IDX or .npy files into memory, and checks every sample. Raises IoError.

    `validation` replaces the folder's test set: with another folder's, or with a fraction of the training
    set, which `seed` picks.
    """
    return DataSplits(*splits_of(*_native.open_dataset(folder, validation_of(validation, seed))))


def open_text(
    path: Path, length: int = 128, *, vocabulary: int | None = None, validation: Path | float | None = None
) -> DataSplits:
    """Opens a file or folder of text, as bytes, or of tokens in .npy or uint16 .bin files. Raises IoError.

    Samples are consecutive windows: "x", and "y" one token further on, both int64 [length]. Every token must
    be below `vocabulary`. `validation` is another file or folder, or the fraction at the end of the text.
    """
    opened = _native.open_text(path, length, vocabulary or 0, validation_of(validation))
    return DataSplits(*splits_of(*opened))


def split_dataset(dataset: Dataset, fraction: float, *, seed: int = 0) -> tuple[Dataset, Dataset]:
    """The samples to train on, and a random `fraction` to evaluate on. All ranks need the same `seed`."""
    if isinstance(dataset, Mapping):
        raise InvalidArgument("split_dataset: it takes a dataset with a sample at each index, not a dict")
    validation = Validation(None, fraction, seed)
    if isinstance(dataset, StoredDataset):
        train, test = _native.split_dataset(dataset._handle, validation)
        return StoredDataset(train), StoredDataset(test)
    indices = _native.memory_dataset(handles_of({"index": np.arange(len(dataset))}))
    train, test = _native.split_dataset(indices, validation)
    return _Subset(dataset, train), _Subset(dataset, test)


def open_click_log(
    path: Path, *, validation: Path | None = None, numeric_columns: int | None = None
) -> ClickLog:
    """Opens a libsvm or tab-separated file, or a folder of train* and test* files. Raises IoError.

    `validation` replaces the folder's test files. `numeric_columns` counts those after the label; a line of
    40 fields has 13 by default.
    """
    return ClickLog(*_native.open_click_log(path, validation, numeric_columns))


def validation_of(given: Path | float | None, seed: int = 0) -> Validation:
    if given is None or isinstance(given, str | PathLike):
        return Validation(given, 0, seed)
    return Validation(None, given, seed)


def splits_of(
    train: DatasetHandle,
    test: DatasetHandle | None,
    shape: tuple[int, ...],
    classes: int,
    preprocessing: Preprocessing,
) -> tuple[StoredDataset, StoredDataset | None, tuple[int, ...], int, Preprocessing]:
    """The fields of a DataSplits."""
    stored_test = None if test is None else StoredDataset(test)
    return StoredDataset(train), stored_test, shape, classes, preprocessing


def named_fields(fields: Any) -> Mapping[str, Any]:  # noqa: ANN401
    """Of a sample or a batch."""
    if isinstance(fields, Mapping):
        return fields
    if not isinstance(fields, tuple | list):
        return {"x": fields}
    if len(fields) > 2 and not hasattr(fields, "_fields"):
        raise InvalidArgument(
            f"only a pair's fields have names, 'x' and 'y'; give these {len(fields)} as a dict"
        )
    return dict(zip(getattr(fields, "_fields", ("x", "y")), fields, strict=False))


def batch_of(fields: Mapping[str, TensorHandle]) -> Batch:
    return {name: Tensor._of(handle) for name, handle in fields.items()}


def handles_of(batch: Fields) -> dict[str, TensorHandle]:
    handles = {}
    for name, field in named_fields(batch).items():
        if not isinstance(name, str):
            raise InvalidArgument(f"a field's name must be a string, not {name!r}")
        try:
            handles[name] = handle_of(field)
        except ValueError as error:
            raise InvalidArgument(f"the field {name!r}: {error}") from error
    return handles
