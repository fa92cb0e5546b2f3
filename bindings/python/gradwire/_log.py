"""The logger to which the native module passes the library's messages."""

import logging
import os

logger = logging.getLogger("gradwire")


class _LastResort(logging.StreamHandler):  # type: ignore[type-arg]
    """Prints at any level, until the program has a handler of its own. logging's shows only warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        if logger.handlers == [self] and not logging.root.handlers:
            super().emit(record)


if (_level := os.environ.get("GRADWIRE_LOG")) in ("debug", "info") and logger.level == logging.NOTSET:
    logger.setLevel(_level.upper())
    _handler = _LastResort()
    _handler.setFormatter(logging.Formatter("gradwire: %(message)s"))
    logger.addHandler(_handler)
