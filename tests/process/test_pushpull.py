"""gradwire-bench pushpull: what it prints, and that its figures agree. No test here judges speed."""

import json
import sys
from pathlib import Path

import pytest

COMPARE = Path(__file__).parents[2] / "benchmarks/compare_pushpull.py"


@pytest.fixture
def pushpull(build, launch):
    def run(arguments, workers=1, servers=1, **options):
        command = [build / "bin/gradwire-bench", "pushpull", *arguments.split()]
        launcher = launch(workers, command, "--servers", servers, **options).wait()
        assert launcher.returncode == 0, launcher
        lines = launcher.stdout.splitlines()
        return [json.loads(line) for line in lines] if "--json" in arguments else lines

    return run


@pytest.mark.parametrize(("transport", "workers", "servers"), [("shm", 1, 1), ("tcp", 1, 1), ("shm", 2, 3)])
def test_dense_prints_a_line_a_size_and_operation(pushpull, transport, workers, servers):
    rows = pushpull(
        "-b 8 -e 2M -f 512 -n 2 -w 1 --json", workers, servers, env={"GRADWIRE_TRANSPORT": transport}
    )
    assert [(row["bytes"], row["operation"]) for row in rows] == [
        (size, operation) for size in (8, 4096, 2 << 20) for operation in ("push", "pull", "push_pull")
    ]
    for row in rows:
        assert (row["ranks"], row["servers"], row["wrong"], row["transport"]) == (
            workers,
            servers,
            0,
            transport,
        )
        assert row["gigabytes_per_s"] == pytest.approx(row["bytes"] / row["time_us"] / 1e3, rel=0.01)


def test_registered_memory_is_not_staged(pushpull):
    assert [row["staged_bytes"] for row in pushpull("-b 4M -e 4M -n 1 -w 0 --memory registered --json")] == [
        0
    ] * 3


@pytest.mark.parametrize("memory", ["user", "registered"])
def test_dense_from_a_gpu(pushpull, gpus, memory):
    rows = pushpull(f"-b 1M -e 1M -n 1 -w 1 --device cuda --memory {memory} --json", env=gpus("0"))
    assert [row["wrong"] for row in rows] == [0] * 3


@pytest.mark.parametrize(
    ("optimizer", "arrays", "workers", "servers", "memory"),
    [
        ("sgd", 1, 1, 1, "user"),
        ("adagrad", 2, 1, 2, "registered"),
        ("adam", 3, 2, 1, "user"),
        ("ftrl", 3, 2, 2, "user"),
    ],
)
def test_sparse_fills_pulls_and_pushes(pushpull, optimizer, arrays, workers, servers, memory):
    flags = f"--sparse --rows 50000 --width 12 --keys 999 --optimizer {optimizer} --memory {memory} --json"
    rows = pushpull(flags, workers, servers)
    assert [row["operation"] for row in rows] == ["fill", "pull", "push"]
    for row in rows:
        assert (row["wrong"], row["bytes"], row["payload_bytes"]) == (0, 999 * 48, 50000 * (8 + 48 * arrays))
        assert 1 < row["table_bytes"] / row["payload_bytes"] < 1.4
        assert row["keys_per_s"] == pytest.approx(workers * 999 / row["time_us"] * 1e6, rel=0.01)


def test_tables_for_people(pushpull):
    dense = [line.split() for line in pushpull("-b 1K -e 1K -n 1") if not line.startswith("#")]
    assert [(row[0], row[1], row[-1]) for row in dense] == [
        ("1024", name, "0") for name in ("push", "pull", "push_pull")
    ]
    *_, push, memory = pushpull("--sparse --rows 100 -c 0")
    assert push.split()[1::4] == ["push", "N/A"]
    assert "times its keys, rows and optimizer state" in memory


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "gradwire run -n 1 --servers 1 -- gradwire-bench pushpull"),
        ("-b 2", "holds no float"),
        ("--width 4", "--sparse"),
        ("--sparse -b 1M", "excludes"),
        ("--sparse --optimizer lion", "lion"),
    ],
)
def test_what_cannot_be_measured_is_explained(build, processes, arguments, complaint):
    process = processes.start([build / "bin/gradwire-bench", "pushpull", *arguments.split()]).wait()
    assert process.returncode != 0
    assert complaint in process.stderr


def test_the_comparison_prints_shares_and_the_servers_memory(build, processes):
    programs = ["--gradwire", build / "bin/gradwire", "--bench", build / "bin/gradwire-bench"]
    flags = ["--transports", "shm", "--bytes", 65536, "--rows", 500_000, "--tables", "16:adam", "--rounds", 1]
    process = processes.start([sys.executable, COMPARE, *programs, *flags]).wait()
    assert process.returncode == 0, process
    rows = {line.split(" | ")[0]: line.split(" | ") for line in process.stdout.splitlines()}
    assert sum("%**" in cell for cell in rows["| shm"]) == 3
    *_, payload, peak, _ = rows["| adam, width 16"]
    assert int(payload) == 100
    assert int(peak.replace(",", "")) > 100
