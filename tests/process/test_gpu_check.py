"""scripts/gpu-check, as far as it goes without a GPU."""

import sys
from pathlib import Path

import pytest


@pytest.fixture
def gpu_check(build, processes, gpus, sanitizer, tmp_path):
    if sanitizer:
        pytest.skip("the script is the same in every build")
    command = [Path(__file__).parents[2] / "scripts/gpu-check", "--build", build, "--out", tmp_path]
    return lambda visible, *flags, **variables: processes.run(
        [*command, *flags], {"PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": visible, **variables}, 300
    )


def test_without_a_gpu_it_says_so_and_fails(gpu_check):
    result = gpu_check("")
    assert (result.returncode, result.stdout) == (1, "")
    assert "there is no GPU to check: " in result.stderr


def test_a_rehearsal_goes_on_after_a_failure_and_claims_no_gpu(gpu_check, tmp_path):
    result = gpu_check("0", "--rehearse", "--only", "sanitizer", GW_TEST_GPU_MEMORY=1)
    assert result.returncode == 1
    table = (tmp_path / "table.md").read_text()
    assert result.stdout.endswith(table)
    assert table.startswith("REHEARSAL")
    assert [line.split("|")[2].strip() for line in table.splitlines()[4:9]] == ["FAILED"] + 4 * ["skipped"]
