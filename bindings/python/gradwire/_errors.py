"""The exceptions, one for each of C++'s."""


class Error(RuntimeError):
    """The base of all that gradwire raises. A message says what failed, where, and what to do."""

    __module__ = "gradwire"


class InvalidArgument(Error, ValueError):
    """An argument, array, shape, label or setting that cannot be used."""

    __module__ = "gradwire"


class IoError(Error):
    """A file that cannot be read or written, or whose content is damaged."""

    __module__ = "gradwire"


class OutOfMemory(Error):
    """A device has too little free memory. It remains usable."""

    __module__ = "gradwire"


class Mismatch(Error):
    """Ranks disagree about something that must be the same on all of them."""

    __module__ = "gradwire"


class Timeout(Error):
    """A wait reached its limit: ranks did not join, or a live rank never made its call."""

    __module__ = "gradwire"


class Cancelled(Error):
    """This process itself ended the wait, by closing, aborting or interrupting."""

    __module__ = "gradwire"


class Regrouped(Error):
    """An elastic Trainer has lost or gained workers, and did not do what the call asked.

    All that remain get it together, and never from `fit`. They have the same weights, and go on from the
    Trainer's `steps` with the communicator's new `rank` and `size`.
    """

    __module__ = "gradwire"


class PeerError(Error):
    """The cause lies with another rank. All other ranks name the same one, in `rank`, or else -1."""

    __module__ = "gradwire"

    def __init__(self, message: str, rank: int = -1) -> None:
        super().__init__(message)
        self.rank = rank


class PeerLost(PeerError):
    """A rank exited, aborted or fell silent. The communicator is dead, and `shrink` gives a new one."""

    __module__ = "gradwire"
