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


@pytest.mark.long
def test_a_rehearsal_trains_resnet18_and_gpt_in_both_precisions(gpu_check):
    result = gpu_check("0", "--rehearse", "--only", "training", "--models", "resnet18", "gpt")
    assert result.returncode == 0, result
    assert result.stdout.count("off the CPU's") == 4


@pytest.mark.long
def test_its_own_resnet18_is_torchvisions(processes):
    script = """if True:
        import sys, torch
        from gpu_check import peer
        assert "torchvision" not in sys.modules
        ours, theirs = peer.resnet18(), peer.torch_train.resnet18()
        ours.load_state_dict(theirs.state_dict())
        x = torch.randn(2, 3, 40, 40)
        assert torch.equal(ours(x), theirs(x))
    """
    root = Path(__file__).parents[2]
    path = f"{root / 'scripts'}:{root / 'benchmarks/peers'}"
    result = processes.run([sys.executable, "-B", "-c", script], {"PYTHONPATH": path}, 300)
    assert result.returncode == 0, result
