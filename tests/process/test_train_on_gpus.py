"""`gradwire train --device`, with no GPU and with the stand-ins for NVIDIA's libraries."""

import pytest
from safetensors.numpy import load_file
from training import assert_all_fail, summary_of, train, write_pictures

FLAGS = ("--steps", 4, "--batch", 10, "--optimizer", "sgd")


@pytest.fixture
def data(tmp_path):
    return write_pictures(tmp_path / "data", train=25, test=6, side=8)


def test_without_a_gpu_auto_says_why_and_cuda_fails(build, processes, data, tmp_path):
    auto = processes.run(train(build, data, tmp_path / "auto", *FLAGS))
    assert summary_of([auto])["device"] == "cpu"
    reason = next(line for line in auto.stderr.splitlines() if "using the CPU: " in line).partition(": ")[2]
    assert any(cause in reason for cause in ("no NVIDIA driver", "no CUDA module", "sees no GPU"))

    assert_all_fail([processes.run(train(build, data, tmp_path / "cuda", "--device", "cuda"))], reason)
    assert not (tmp_path / "cuda").exists()


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:0x"])
def test_a_misspelt_device_is_refused(build, processes, data, tmp_path, name):
    process = processes.run(train(build, data, tmp_path / "run", "--device", name))
    assert_all_fail([process], f'"{name}" is not auto, cpu, cuda or cuda:N')


def test_one_rank_without_a_gpu_puts_all_on_the_cpu(build, processes, data, tmp_path, gpus):
    command = train(build, data, tmp_path / "run", *FLAGS)
    ranks = processes.run_ranks(command, 2, lambda rank: gpus("" if rank == 1 else "0"))
    assert summary_of(ranks)["device"] == "cpu"
    assert "using the CPU: on rank 1" in ranks[0].stderr
    assert 'CUDA sees no GPU (CUDA_VISIBLE_DEVICES is "")' in ranks[0].stderr


def test_auto_passes_over_a_gpu_that_is_full(build, processes, data, tmp_path, gpus):
    process = processes.run(
        train(build, data, tmp_path / "run", *FLAGS), gpus("0") | {"GW_TEST_GPU_MEMORY": 0}
    )
    assert summary_of([process])["device"] == "cpu"
    assert "warning: using the CPU: out of memory" in process.stderr


# NCCL's stand-in joins only threads, so processes take the engine.
@pytest.mark.parametrize(
    ("visible", "backend"),
    [(["0", "0"], "auto"), (["1", "0"], "engine"), (["0,1", "0,1"], "engine")],
    ids=["one GPU for both", "a container each", "two GPUs for both"],
)
def test_two_processes_train_the_cpus_model(build, processes, data, tmp_path, gpus, visible, backend):
    expected = summary_of([processes.run(train(build, data, tmp_path / "cpu", *FLAGS, "--device", "cpu"))])
    ranks = processes.run_ranks(
        train(build, data, tmp_path / "gpu", *FLAGS),
        2,
        lambda rank: gpus(visible[rank]) | {"GRADWIRE_GPU_BACKEND": backend},
    )
    summary = summary_of(ranks)
    assert (summary["device"], summary["transport"]) == ("cuda", "pinned/shm")
    assert summary["loss"] == pytest.approx(expected["loss"], rel=1e-5)
    on_cpu, on_gpu = (load_file(tmp_path / name / "model.safetensors") for name in ("cpu", "gpu"))
    for name, weights in on_cpu.items():
        assert on_gpu[name] == pytest.approx(weights, abs=1e-6), name


def test_tf32_is_off_unless_asked_for(build, processes, data, tmp_path, gpus):
    def loss(name, *flags, **variables):
        command = train(build, data, tmp_path / name, *FLAGS, *flags)
        return summary_of([processes.run(command, gpus("0") | variables)])["loss"]

    exact, rounded = loss("default"), loss("flag", "--tf32")
    assert exact == loss("off", GRADWIRE_TF32="off")
    assert rounded == loss("on", GRADWIRE_TF32="on")
    assert exact != rounded == pytest.approx(exact, rel=1e-2)
