"""torch.compile takes over every Python frame below a compiled call, even one that its C++ has entered."""

import inspect
from typing import TypeVar

import torch

Class = TypeVar("Class", bound=type)


def uncompiled(cls: Class) -> Class:
    """Keeps it out of the methods that torch can call: all but the class's own private ones."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not method.__name__.startswith("_"):
            setattr(cls, name, torch.compiler.disable(method))
    return cls
