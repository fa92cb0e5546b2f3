"""Makes the built package importable, in this process and in all that it starts."""

import os
import sys
from pathlib import Path

import pytest
from processes import wait_until
from ranks import Ranks

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("GW_TEST_BUILD", ROOT / "build")).resolve()
PACKAGES = str(BUILD / "python")

sys.path.insert(0, PACKAGES)
os.environ["PYTHONPATH"] = os.pathsep.join(
    [PACKAGES, str(HERE), str(HERE.parent / "process"), str(ROOT / "benchmarks/peers")]
)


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


@pytest.fixture
def ranks(processes, tmp_path_factory):
    return Ranks(processes, tmp_path_factory)


@pytest.fixture
def alone():
    """A job of this process."""
    import gradwire

    with gradwire.init(rank=0, size=1) as world:
        yield world


@pytest.fixture
def warnings(caplog):
    """Those up to one that has this text. A thread passes them on."""

    def until(text):
        wait_until(lambda: any(text in message for message in caplog.messages), f"the warning {text!r}")
        return caplog.messages

    return until
