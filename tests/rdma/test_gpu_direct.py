"""The engine on the stand-in GPUs' memory, between rxe0 and rxe1. A processor that touches it crashes."""

import pytest


@pytest.mark.parametrize(
    ("orders_writes", "cases"), [(0, "*"), (1, "memory from allocate*")], ids=["fenced", "ordered"]
)
def test_the_three_ways_to_a_gpu(build, processes, fabric, orders_writes, cases):
    program = build / "tests/test_gpu_direct"
    if not program.exists():
        pytest.skip("the CUDA modules are not built")
    before = fabric.sent_bytes("veth0")
    variables = {
        "LD_LIBRARY_PATH": build / "tests/stand-ins",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "GW_TEST_GPU_MEMORY": 256,
        "GW_TEST_GPU_ORDERS_WRITES": orders_writes,
        "GW_TEST_HCAS": "rxe0 rxe1",
    }
    result = processes.run([program, cases], variables, timeout=600)
    assert result.returncode == 0, result
    assert fabric.sent_bytes("veth0") - before > 6e6
