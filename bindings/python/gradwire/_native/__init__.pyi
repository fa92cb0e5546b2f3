# The stubs of the native module, a file for each part. Docstrings are in the C++ source.
# ruff: noqa: F403

from gradwire._native._client import *
from gradwire._native._communicator import *
from gradwire._native._models import *
from gradwire._native._training import *

__version__: str
