"""cloudpickle, with what it lacks on the way to a worker and back."""

import linecache
import marshal
import pickle
import weakref
from collections import ChainMap
from types import CodeType
from typing import IO, Any, ClassVar

import cloudpickle

# ruff: noqa: ANN401

# The classes of a script or notebook travel by value. If they came back so, cloudpickle would overwrite the
# caller's with the worker's copies. So they come back as the caller's id for them.
_originals: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
_ids_of_copies: dict[type, int] = {}


def _reduce_code(code: CodeType) -> tuple[Any, ...]:
    """cloudpickle drops a function's file name and source, which a traceback needs."""
    return _restore_code, (marshal.dumps(code), linecache.getlines(code.co_filename))


def _restore_code(marshalled: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    # A notebook's cell is in no file.
    linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


def _original(key: int) -> type:
    return _originals[key]


class _TaskPickler(cloudpickle.Pickler):  # type: ignore[misc]
    dispatch_table: ClassVar = ChainMap({CodeType: _reduce_code}, cloudpickle.Pickler.dispatch_table)

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.classes: dict[type, int] = {}

    def reducer_override(self, value: object) -> Any:
        reduction = super().reducer_override(value)
        if isinstance(value, type) and reduction is not NotImplemented:
            self.classes[value] = id(value)
            _originals[id(value)] = value
        return reduction


class _OutcomePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type) and value in _ids_of_copies:
            return _original, (_ids_of_copies[value],)
        return super().reducer_override(value)


def dump_task(task: object, file: IO[bytes]) -> None:
    pickler = _TaskPickler(file)
    pickler.dump(task)
    pickler.dump(dict(pickler.classes))


def load_task(file: IO[bytes]) -> Any:
    unpickler = pickle.Unpickler(file)
    task = unpickler.load()
    _ids_of_copies.update(unpickler.load())
    return task


def dump_outcome(outcome: object, file: IO[bytes]) -> None:
    """For the caller's `pickle.load`."""
    _OutcomePickler(file).dump(outcome)
