"""Makes the built package importable, in this process and in all that it starts."""

import os
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("GW_TEST_BUILD", Path(__file__).parents[2] / "build")).resolve()
PACKAGES = str(BUILD / "python")

sys.path.insert(0, PACKAGES)
os.environ["PYTHONPATH"] = os.pathsep.join([PACKAGES, str(Path(__file__).parent)])


def reason_to_skip():
    cache = BUILD / "CMakeCache.txt"
    settings = cache.read_text().splitlines() if cache.exists() else []
    if "GRADWIRE_BUILD_PYTHON:BOOL=ON" not in settings:
        return f"{BUILD} is not configured with GRADWIRE_BUILD_PYTHON=ON"
    if "GRADWIRE_SANITIZE:STRING=" not in settings:
        return "an interpreter without the sanitizer's runtime cannot load a sanitized build"
    return None


class ModuleThatNeedsThePackage(pytest.Module):
    def collect(self):
        if reason := reason_to_skip():
            pytest.skip(reason)
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleThatNeedsThePackage.from_parent(parent, path=module_path)
