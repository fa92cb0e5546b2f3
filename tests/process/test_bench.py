"""gradwire-bench: what it prints, and that its figures agree with one another. No test here judges speed."""

import json

import pytest

ON_A_GPU = ("allreduce", "-b", 8, "-e", 8, "-n", 1, "--device", "cuda", "--json")

# With three ranks: the bus factor, whether it reduces, has a root, has blocks, and works in place.
COLLECTIVES = {
    "all_reduce": (4 / 3, True, False, False, True),
    "reduce": (1, True, True, False, True),
    "broadcast": (1, False, True, False, True),
    "reduce_scatter": (2 / 3, True, False, True, True),
    "all_gather": (2 / 3, False, False, True, True),
    "gather": (2 / 3, False, True, True, True),
    "scatter": (2 / 3, False, True, True, True),
    "alltoall": (2 / 3, False, False, True, False),
    "sendrecv": (1, False, False, False, False),
}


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


@pytest.mark.parametrize("name", ["allreduce", "allgather", "alltoall"])
def test_registered_memory_is_not_staged(bench, name):
    (line,) = bench(2, f"{name} -b 4M -e 4M -n 1 -w 0 --memory registered --json")
    assert json.loads(line)["staged_bytes"] == 0


@pytest.mark.parametrize("name", COLLECTIVES)
def test_every_type_op_and_root_is_right(bench, name):
    _, reduces, has_root, _, in_place = COLLECTIVES[name]
    lines = bench(3, f"{name} -b 40K -e 40K -d all -o all -r all -n 1 -w 0 --json")
    rows = [json.loads(line) for line in lines]
    cases = 10 * (5 if reduces else 1) * (3 if has_root else 1)
    assert len({(row["type"], row["op"], row["root"]) for row in rows}) == len(rows) == cases
    assert [row for row in rows if (row["wrong"], row["in_place"]) != (0, in_place)] == []


def test_a_barrier_has_one_row_a_cycle_and_nothing_to_check(bench):
    rows = [json.loads(line) for line in bench(2, "barrier -b 8 -e 1G -f 2 -n 3 -N 2 -T 60 --json")]
    assert [(row["bytes"], row["wrong"]) for row in rows] == [(0, None)] * 2
    assert all(row["time_us"] > 0 for row in rows)


def test_the_algorithm_reaches_the_communicator(build, processes):
    command = [build / "bin/gradwire-bench", "allreduce", "-b", 8, "-e", 8, "--algorithm"]
    ranks = processes.run_ranks(
        lambda rank: [*command, ["ring", "tree"][rank]], 2, {"GRADWIRE_JOIN_TIMEOUT": 5}
    )
    assert all(rank.returncode == 1 for rank in ranks)
    assert any("ring" in rank.stderr and "tree" in rank.stderr for rank in ranks), ranks


@pytest.mark.parametrize("name", COLLECTIVES)
def test_every_collective_runs_on_a_gpu(bench, gpus, name):
    lines = bench(2, f"{name} -b 4K -e 4K -d bfloat16 -o avg -r 1 -n 1 -w 0 --device cuda", env=gpus("0"))
    assert " over pinned/shm, " in lines[0]
    assert lines[-3].split()[8] == "0"
    assert lines[-2] == "# Out of bounds values : 0 OK"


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


@pytest.mark.parametrize("name", COLLECTIVES)
def test_the_table_is_that_of_nccl_tests(bench, name):
    factor, reduces, has_root, has_blocks, in_place = COLLECTIVES[name]
    lines = bench(3, f"{name} -b 8 -e 1M -f 131072 -g 1 -r 2 -n 2 -w 0 -a 1")
    rows = [line.split() for line in lines if not line.startswith("#")]
    sizes = [["0", "0"], ["1048560", "87380"]] if has_blocks else [["8", "2"], ["1048576", "262144"]]
    kind = ["float", "sum" if reduces else "none", "2" if has_root else "-1"]
    assert [row[:5] for row in rows] == [size + kind for size in sizes]
    for row in rows:
        assert in_place or row[9:] == ["N/A"] * 4
        for columns in [row[5:9], row[9:]] if in_place else [row[5:9]]:
            microseconds, algbw, busbw, wrong = map(float, columns)
            assert algbw == pytest.approx(int(row[0]) / microseconds / 1e3, abs=0.02, rel=0.01)
            assert busbw == pytest.approx(algbw * factor, abs=0.02)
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


@pytest.mark.parametrize("mode", ["reproducible", "elastic"])
def test_train_runs_in_either_mode_for_failures(bench, mode):
    (line,) = bench(2, f"train --model cnn --seconds 0 --json --{mode}")
    expected = {"reproducible": False, "elastic": False, "batch": 128, "steps": 10} | {mode: True}
    assert expected.items() <= json.loads(line).items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("allreduce -b 2M -e 1M", "--minbytes 2097152 is above --maxbytes 1048576"),
        ("allreduce -b 1X", "--minbytes"),
        ("allreduce -e -1", "--maxbytes"),
        ("allreduce -b 8 -i 0", "take larger steps"),
        ("allreduce -d f8e4m3", "--datatype"),
        ("allreduce -g 8", "--ngpus: only 1, since a process is one rank"),
        ("allreduce -G 4", "--cudagraph: only 0"),
        ("allreduce -J out.json", "--json prints"),
        ("allreduce --algorithm star", "two-level"),
        ("gather -r 1", "--root must be all or a rank from 0 to 0, not 1"),
        ("sendrecv", "sendrecv needs at least 2 ranks"),
        ("train --model resnet", "resnet"),
        ("train --model mlp --seconds nan", "--seconds: 'nan' is not a number from 0 to 86400"),
    ],
)
def test_bad_arguments_are_named(build, processes, arguments, message):
    result = processes.run([build / "bin/gradwire-bench", *arguments.split()])
    assert result.returncode in (1, 2)
    assert message in result.stderr
