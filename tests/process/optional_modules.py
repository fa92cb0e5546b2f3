"""The parts that a build has only where their libraries were found."""

import pytest


def require_module(build, name):
    if not (build / f"lib/libgradwire_{name}.so").exists():
        pytest.skip(f"this build has no {name} module")
