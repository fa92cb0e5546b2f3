"""Importing this registers the backend for `torch.distributed.init_process_group("gradwire")`."""

import torch.distributed

from gradwire.torch._bag import EmbeddingBag
from gradwire.torch._group import DEVICE_TYPES, ProcessGroup

__all__ = ["EmbeddingBag", "ProcessGroup"]

torch.distributed.Backend.register_backend(
    "gradwire", ProcessGroup, extended_api=True, devices=list(DEVICE_TYPES)
)
