"""Registers the backend "gradwire" with torch.distributed.

import gradwire.torch
torch.distributed.init_process_group("gradwire")
"""

import torch.distributed

from gradwire.torch._group import ProcessGroup as ProcessGroup

torch.distributed.Backend.register_backend(
    "gradwire", ProcessGroup, extended_api=True, devices=["cpu", "cuda"]
)
