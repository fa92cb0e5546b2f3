"""The commands `gradwire` and `gradwire-bench`, which hand their process over to the package's programs."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from gradwire import _native

PROGRAMS = Path(_native.__file__).parent / "bin"


def _become(name: str) -> NoReturn:
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAMS / name, [name, *sys.argv[1:]])


def gradwire() -> NoReturn:
    _become("gradwire")


def gradwire_bench() -> NoReturn:
    _become("gradwire-bench")
