"""PyTorch's DDP, FSDP2 and distributed checkpoints over Soft-RoCE."""

import sys
from pathlib import Path

import pytest
from fabric import apart


@pytest.mark.long  # importing torch takes minutes in the guest
def test_the_weights_are_gloos(build, processes, fabric, tmp_path, sanitizer):
    if sanitizer or not (build / "python").is_dir():
        pytest.skip("this build has no Python package")
    command = [sys.executable, Path(__file__).parents[1] / "python/torch_jobs.py", tmp_path]
    before = fabric.sent_bytes("veth0")
    ranks = processes.run_ranks(command, 2, apart("verbs", PYTHONPATH=build / "python"), timeout=1500)
    assert all("the weights are Gloo's" in rank.stdout for rank in ranks), ranks
    transport, sent_bytes = ranks[0].stdout.split()[:2]
    assert transport == "verbs"
    assert fabric.sent_bytes("veth0") - before > int(sent_bytes) > 1e6
