"""These tests break networks, so they run only in the guest that scripts/softroce-vm boots."""

import os

import pytest
from fabric import Fabric


@pytest.fixture(scope="session")
def guest():
    """The first packet filter makes the kernel rewrite its receive path, and so does removing the last.

    If the other processor is in that code meanwhile, QEMU can keep a breakpoint of the rewrite for ever.
    So one filter is added while all is quiet, and stays.
    """
    if os.environ.get("SOFTROCE_VM") != "1":
        pytest.skip("needs the guest of scripts/softroce-vm, which needs Debian on x86-64")
    with Fabric() as lasting:
        lasting.count_packets("")
        yield


@pytest.fixture(autouse=True)
def fabric(request, guest, sanitizer):
    """The link between rxe0 and rxe1. What a test does to it is undone afterwards."""
    if (sanitizer == "thread") != (request.node.get_closest_marker("tsan") is not None):
        pytest.skip("ThreadSanitizer is so slow in the guest that it has tests of its own")
    with Fabric() as link:
        yield link
