"""What `gradwire train` says about where the time went. tests/python/test_usage.py plants other causes."""

import os
import socket

import pytest
from networking import NETLAB, needs_namespaces
from training import summary_of, train, usage_of, write_pictures


def table_in(stderr):
    """Its lines, and the verdict."""
    lines = stderr.splitlines()
    first = next(place for place, line in enumerate(lines) if line.startswith("rank "))
    return lines[first:-2], lines[-2]


def test_the_table_and_the_rows_agree(build, processes, tmp_path, out):
    data = write_pictures(tmp_path / "data", side=12)
    ranks = processes.run_ranks(train(build, data, out, "--batch", 33, model="mlp"), 2)
    summary_of(ranks)
    *workers, verdict = usage_of(out)
    (header, *table), sentence = table_in(ranks[0].stderr)

    assert verdict == {"bottleneck": "unknown", "verdict": sentence}
    assert header.split() == ["rank", "host", "device", "transport", "samples", "data", "compute", "waiting"]
    for rank, (line, worker, samples) in enumerate(
        zip(table, workers, (17 + 17 + 15, 16 + 16 + 15), strict=True)
    ):
        expected = [rank, socket.gethostname(), "cpu", "shm", samples]
        shares = [worker[name] for name in header.split()[5:]]
        assert [worker[name] for name in header.split()[:5]] == expected
        assert line.split()[:5] == list(map(str, expected))
        assert [int(cell[:-1]) / 100 for cell in line.split()[5:]] == pytest.approx(shares, abs=0.006)
        assert sum(shares) == pytest.approx(1, abs=1e-3)
        assert len(line) == len(header)


@pytest.mark.parametrize("flags", [(), pytest.param(("--elastic",), marks=pytest.mark.long)], ids=str)
def test_a_resume_keeps_the_rows_unless_it_takes_a_step(build, processes, tmp_path, out, flags):
    data = write_pictures(tmp_path / "data", side=8)

    def rows_after(epochs):
        command = train(build, data, out, "--resume", "--epochs", epochs, *flags, model="mlp")
        summary_of(processes.run_ranks(command, 2))
        return (out / "metrics.jsonl").read_text()

    first = rows_after(1)
    assert [rows_after(1), rows_after(1)] == [first, first]
    assert first.count('"usage"') == rows_after(2).count('"usage"') == 2 + 1


@pytest.mark.long
def test_the_table_of_many_workers_is_short(build, processes, tmp_path, out):
    data = write_pictures(tmp_path / "data", side=12)
    ranks = processes.run_ranks(train(build, data, out, model="mlp"), 20)
    summary_of(ranks)
    (_, *table, rest), _ = table_in(ranks[0].stderr)
    assert (len(table), rest.split()[:3]) == (16, ["and", "4", "workers"])
    assert len(usage_of(out)) == 20 + 1


def test_workers_that_crowd_a_host_are_named(build, processes, tmp_path, out):
    command = train(build, write_pictures(tmp_path / "data", train=4000), out, "--steps", 14, "--batch", 256)
    core = min(os.sched_getaffinity(0))
    summary_of(processes.run_ranks(["taskset", "--cpu-list", core, *command], 4))
    usage = usage_of(out)
    assert usage[-1]["bottleneck"] == "one_host", usage
    assert f"All 4 workers are on one host, {socket.gethostname()}, where 4 threads" in usage[-1]["verdict"]


@needs_namespaces
def test_a_slow_link_is_named(build, processes, tmp_path, out):
    data = write_pictures(tmp_path / "data", train=400, side=4)
    command = train(build, data, out, "--steps", 10, "--batch", 8, "--threads", 1, model="mlp")
    summary_of([processes.run([NETLAB, 2, "100mbit", *command])])
    *workers, verdict = usage_of(out)
    assert verdict["bottleneck"] == "network", (workers, verdict)
    assert all(worker["waiting"] > 0.5 and worker["transport"] == "tcp" for worker in workers)
