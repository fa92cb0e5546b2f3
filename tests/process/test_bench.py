"""gradwire-bench: what it prints, and that its figures agree with one another. No test here judges speed."""

import json

import pytest

ON_A_GPU = ("allreduce", "-b", 8, "-e", 8, "-n", 1, "--device", "cuda", "--json")


@pytest.fixture
def bench(build, launch):
    def run(ranks, arguments, **options):
        launcher = launch(ranks, [build / "bin/gradwire-bench", *arguments.split()], **options).wait()
        assert launcher.returncode == 0, launcher
        return launcher.stdout.splitlines()

    return run


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_allreduce_prints_a_json_line_a_size(bench, transport):
    lines = bench(2, "allreduce -b 8 -e 2M -f 64 -n 3 --json", env={"GRADWIRE_TRANSPORT": transport})
    rows = [json.loads(line) for line in lines]
    assert [row["bytes"] for row in rows] == [8, 512, 32 << 10, 2 << 20]
    assert all((row["ranks"], row["wrong"], row["transport"]) == (2, 0, transport) for row in rows)
    assert all(row["time_us"] > 0 for row in rows)


def test_registered_memory_is_not_staged(bench):
    (line,) = bench(2, "allreduce -b 4M -e 4M -n 1 -w 0 --memory registered --json")
    assert json.loads(line)["staged_bytes"] == 0


def test_every_type_and_op_is_right(bench):
    rows = [json.loads(line) for line in bench(3, "allreduce -b 40K -e 40K -d all -o all -n 1 -w 0 --json")]
    assert len({(row["type"], row["op"]) for row in rows}) == 32
    assert [row for row in rows if row["wrong"] != 0] == []


@pytest.mark.parametrize("memory", ["user", "registered"])
def test_allreduce_on_a_shared_gpu(bench, gpus, memory):
    (line,) = bench(
        2, f"allreduce -b 1M -e 1M -n 1 -w 0 --device cuda --memory {memory} --json", env=gpus("0")
    )
    row = json.loads(line)
    assert (row["wrong"], row["transport"], row["staged_bytes"]) == (0, "pinned/shm", 2 << 20)


def test_one_rank_without_nccl_puts_all_on_the_engine_unless_it_is_named(build, processes, gpus, tmp_path):
    (tmp_path / "libnccl.so.2").touch()
    command = [build / "bin/gradwire-bench", *ON_A_GPU]

    def run(backend):
        env = gpus("0,1") | {"GRADWIRE_GPU_BACKEND": backend}
        lacking = env | {"LD_LIBRARY_PATH": f"{tmp_path}:{env['LD_LIBRARY_PATH']}"}
        return processes.run_ranks(command, 2, lambda rank: lacking if rank == 1 else env)

    first, second = run("auto")
    assert json.loads(first.stdout)["transport"] == "pinned/shm"
    assert "going on without NCCL" in second.stderr
    for rank in run("nccl"):
        assert rank.returncode != 0
        assert "NCCL was named, but cannot be used" in rank.stderr


def test_ranks_on_one_gpu_are_left_to_nccl_if_it_takes_them_for_two_hosts(build, processes, gpus):
    if not (build / "lib/libgradwire_nccl.so").exists():
        pytest.skip("this build has no NCCL")
    command = [build / "bin/gradwire-bench", *ON_A_GPU]
    env = gpus("0") | {"GRADWIRE_GPU_BACKEND": "nccl"}
    for rank in processes.run_ranks(command, 2, lambda rank: env | {"NCCL_HOSTID": rank}):
        assert "NCCL cannot connect the ranks" in rank.stderr  # the stand-in joins only threads


def test_the_table_is_that_of_nccl_tests(bench):
    lines = bench(3, "allreduce -b 1M -e 2M -g 1 -n 2 -w 0 -a 1")
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert [row[:5] for row in rows] == [
        [str(size), str(size // 4), "float", "sum", "-1"] for size in (1 << 20, 2 << 20)
    ]
    for row in rows:
        for microseconds, algbw, busbw, wrong in (map(float, row[5:9]), map(float, row[9:])):
            assert algbw == pytest.approx(int(row[0]) / microseconds / 1e3, abs=0.02)
            assert busbw == pytest.approx(algbw * 4 / 3, abs=0.02)
            assert wrong == 0
    assert lines[-2] == "# Out of bounds values : 0 OK"
    assert lines[-1].startswith("# Avg bus bandwidth    : ")


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_train_reports_speed_and_memory(bench, model):
    (line,) = bench(2, f"train --model {model} --seconds 0 --json")
    result = json.loads(line)
    assert {
        "model": model,
        "ranks": 2,
        "threads": 1,
        "batch": 128,
        "precision": "fp32",
        "steps": 10,
    }.items() <= result.items()
    assert result["samples_per_s"] == pytest.approx(128_000 / result["step_ms"], rel=0.01)
    assert result["peak_rss_mib"] > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("allreduce -b 2M -e 1M", "--minbytes 2097152 is above --maxbytes 1048576"),
        ("allreduce -b 1X", "--minbytes"),
        ("allreduce -e -1", "--maxbytes"),
        ("allreduce -b 8 -i 0", "take larger steps"),
        ("allreduce -d half", "--datatype"),
        ("allreduce -g 8", "--ngpus"),
        ("train --model resnet", "resnet"),
        ("train --model mlp --seconds nan", "--seconds must be"),
    ],
)
def test_bad_arguments_are_named(build, processes, arguments, message):
    result = processes.run([build / "bin/gradwire-bench", *arguments.split()])
    assert result.returncode in (1, 2)
    assert message in result.stderr
