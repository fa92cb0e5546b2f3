"""cloudpickle drops a function's file name and source, which a traceback needs."""

import linecache
import marshal
from collections import ChainMap
from types import CodeType
from typing import Any, ClassVar

import cloudpickle


def _reduce_code(code: CodeType) -> tuple[Any, ...]:
    return _restore_code, (marshal.dumps(code), linecache.getlines(code.co_filename))


def _restore_code(marshalled: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    # A notebook's cell is in no file.
    linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


class SourcePickler(cloudpickle.Pickler):  # type: ignore[misc]
    dispatch_table: ClassVar = ChainMap({CodeType: _reduce_code}, cloudpickle.Pickler.dispatch_table)
