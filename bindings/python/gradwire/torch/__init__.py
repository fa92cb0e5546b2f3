"""Importing this registers the backend for `torch.distributed.init_process_group("gradwire")`."""

from torch import __version__ as _torch_version

# Before that, torch's C++ lets go of a Work that is written in Python, and then waits for it for ever.
if _torch_version < "2.7":
    raise ImportError(f"gradwire.torch needs PyTorch 2.7 or later, and this is {_torch_version}")

from gradwire.torch._bag import EmbeddingBag
from gradwire.torch._group import ProcessGroup

__all__ = ["EmbeddingBag", "ProcessGroup"]
