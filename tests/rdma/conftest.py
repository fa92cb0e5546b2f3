"""These tests break networks, so they run only in the guest that scripts/softroce-vm boots."""

import os

import pytest
from fabric import Fabric


@pytest.fixture(autouse=True)
def fabric(request, sanitizer):
    """The link between rxe0 and rxe1. What a test does to it is undone afterwards."""
    if os.environ.get("SOFTROCE_VM") != "1":
        pytest.skip("needs the guest of scripts/softroce-vm, which needs Debian on x86-64")
    if (sanitizer == "thread") != (request.node.get_closest_marker("tsan") is not None):
        pytest.skip("ThreadSanitizer is so slow in the guest that it has tests of its own")
    with Fabric() as link:
        yield link
