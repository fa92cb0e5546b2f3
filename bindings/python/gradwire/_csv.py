"""CSV files. docs/csv.md has the rules and the limits."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from types import SimpleNamespace
from typing import Literal, NamedTuple

from gradwire import _native
from gradwire._data import Batch, DataSplits, batch_of, splits_of, validation_of
from gradwire._errors import InvalidArgument
from gradwire._types import Path


@dataclass(frozen=True)
class Column:
    """What was learned about one column from the training rows."""

    name: str
    """As in the header, without the spaces around it."""
    kind: Literal["number", "text", "ignored"] = "number"
    """Whether it is standardised, looked up in `categories`, or not read."""
    _: KW_ONLY
    mean: float = 0
    """A number becomes (value - mean) / deviation."""
    deviation: float = 1
    """Like the mean, of the values that are not missing."""
    has_gaps: bool = False
    """Some training rows lack this number, so the model is also told where it is missing."""
    categories: Sequence[str] = ()
    """A text's values, in the order of their bytes. The empty one stands for a missing value."""


@dataclass(frozen=True)
class Columns:
    """How a file's rows become a batch: numbers in "x", texts in "categories", and the label in "y"."""

    inputs: Sequence[Column]
    """All but the label, in the order of their names."""
    label: Column
    """The column to predict."""
    _: KW_ONLY
    missing: Sequence[str] = ()
    """The words that were given to mean a missing value, besides the usual ones."""


@dataclass(frozen=True, kw_only=True)
class CsvFormat:
    """How the files are written. What is None is worked out for each file, or else is an error."""

    encoding: str = "UTF-8"
    """A name that iconv knows."""
    delimiter: str | None = None
    """The character between columns."""
    decimal: Literal[".", ","] | None = None
    """The mark before a number's fraction."""
    header_line: int | None = None
    """The line with the columns' names, counted from one."""
    missing: Sequence[str] = ()
    """Words that mean a missing value, besides the usual ones."""


@dataclass(frozen=True)
class CsvSplits(DataSplits):
    """The files' rows. `classes` is zero if the label is a quantity, and `preprocessing` is not used."""

    columns: Columns
    """How the rows became batches. A model keeps it, to read later files alike."""
    notes: tuple[str, ...]
    """For people: how the files and each column were read, a line each."""


class CsvRows(NamedTuple):
    """Some rows as a `batch` without their label, and the `lines` on which they begin."""

    batch: Batch
    lines: list[int]


_BY_THE_FILE = CsvFormat()


@dataclass(frozen=True)
class CsvReader:
    """A file's rows in order, as a trained model takes them. Columns go by name, and no label is needed.

    Each loop over it reads the file from the start, and raises IoError as `open_csv` does.
    """

    file: Path
    """It may be gzipped."""
    columns: Columns
    """The model's."""
    _: KW_ONLY
    format: CsvFormat = _BY_THE_FILE
    """How the file is written."""
    rows: int = 1024
    """The most that come at once."""

    def __iter__(self) -> Iterator[CsvRows]:
        if self.rows < 1:
            raise InvalidArgument(f"CsvReader: rows is {self.rows}, and must be at least 1")
        handle = _native.make_csv_reader(self.file, self.columns, self.format)
        while True:
            fields, lines = handle.next(self.rows)
            if not lines:
                return
            yield CsvRows(batch_of(fields), lines)


def open_csv(
    paths: Path | Iterable[Path],
    label: str = "",
    *,
    format: CsvFormat = _BY_THE_FILE,  # noqa: A002 (as in C++)
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    ignored: Sequence[str] = (),
    validation: Path | float | None = None,
    seed: int = 0,
    columns: Columns | None = None,
) -> CsvSplits:
    """Reads and checks every row. Raises IoError, with the file, the line and the cause.

    Args:
        paths: Files, gzipped or not, and folders of them.
        label: The column to predict. Columns are named as in the header, in any case.
        format: How the files are written.
        text: Columns to read as categories, whatever their values. Such a label has classes.
        numbers: Columns to read as quantities.
        ignored: Columns not to learn from.
        validation: Another file or folder, or a fraction of the rows.
        seed: Picks that fraction. It must be the same on all ranks, and when a run resumes.
        columns: A trained model's, to read by in place of `label`, `text`, `numbers` and `ignored`.
    """
    options = SimpleNamespace(
        label=label,
        format=format,
        text=text,
        numbers=numbers,
        ignored=ignored,
        validation=validation_of(validation, seed),
        columns=columns,
    )
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    splits, found, notes = _native.open_csv(listed, options)
    return CsvSplits(*splits_of(*splits), found, tuple(map(os.fsdecode, notes)))
