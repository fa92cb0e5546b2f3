"""Distributed training: collectives on any array, a Trainer, and parameter servers."""

from gradwire._errors import Cancelled as Cancelled
from gradwire._errors import Error as Error
from gradwire._errors import InvalidArgument as InvalidArgument
from gradwire._errors import IoError as IoError
from gradwire._errors import Mismatch as Mismatch
from gradwire._errors import OutOfMemory as OutOfMemory
from gradwire._errors import PeerError as PeerError
from gradwire._errors import PeerLost as PeerLost
from gradwire._errors import Timeout as Timeout
from gradwire._init import GpuOptions as GpuOptions
from gradwire._init import RdmaOptions as RdmaOptions
from gradwire._init import init as init
from gradwire._native import Communicator as Communicator
from gradwire._native import Memory as Memory
from gradwire._native import Work as Work
from gradwire._native import __version__ as __version__
from gradwire._optimizers import SGD as SGD
from gradwire._optimizers import AdamW as AdamW
from gradwire._optimizers import Schedule as Schedule
from gradwire._types import TrafficStats as TrafficStats
from gradwire._spawn import spawn as spawn
from gradwire._context import *  # noqa: F403
from gradwire._data import *  # noqa: F403
from gradwire._layers import *  # noqa: F403
from gradwire._models import *  # noqa: F403
from gradwire._module import *  # noqa: F403
from gradwire._ops import *  # noqa: F403
from gradwire._results import *  # noqa: F403
from gradwire._tensor import *  # noqa: F403
from gradwire._trainer import *  # noqa: F403
