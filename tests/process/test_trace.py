"""`gradwire train --trace`. tests/train/trace_test.cpp has loops, refusals and elastic runs."""

import json
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import pytest
from optional_modules import require_module
from training import summary_of, train, write_pictures
from webhdfs import WebHdfs

FLAGS = ("--steps", 5, "--batch", 12, "--threads", 1, "--optimizer", "sgd")
# Times are cut to eighths of a microsecond.
TICK = Decimal("0.125")
PHASES = {"waiting for data", "forward", "backward"}
TOGETHER = PHASES | {"waiting for all ranks", "optimizer"}


@dataclass
class Slice:
    rank: int
    track: str
    name: str
    start: Decimal
    end: Decimal
    args: dict


def read_trace(path):
    """Checks what Perfetto's importer asks of a file. Returns the processes' arguments, and the slices."""
    events = json.loads(path.read_text(encoding="utf-8"), parse_float=Decimal)["traceEvents"]
    processes = {event["pid"]: event["args"] for event in events if event["name"] == "process_name"}
    rows = {event["tid"]: event for event in events if event["name"] == "thread_name"}
    assert sorted(processes) == list(range(1, len(processes) + 1))
    slices, open_ends, latest = [], defaultdict(list), defaultdict(Decimal)
    for event in events:
        assert event["ph"] in ("X", "M"), event
        assert 0 < event["tid"] < 2**31, event
        assert rows[event["tid"]]["pid"] == event["pid"], event
        if event["ph"] == "M":
            continue
        start, end, ends = event["ts"], event["ts"] + event["dur"], open_ends[event["tid"]]
        assert latest[event["tid"]] <= start <= end, event
        assert start % TICK == end % TICK == 0, event
        latest[event["tid"]] = start
        while ends and ends[-1] <= start:
            ends.pop()
        assert not ends or end <= ends[-1], f"{event} overlaps another slice"
        ends.append(end)
        track = rows[event["tid"]]["args"]["name"]
        slices.append(Slice(event["pid"] - 1, track, event["name"], start, end, event.get("args", {})))
    return list(processes.values()), slices


def names_on(slices, rank, track):
    return {item.name for item in slices if (item.rank, item.track) == (rank, track)}


def assert_causal(processes, slices):
    """No allreduce ends on one rank before it starts on another."""
    calls = defaultdict(list)
    for item in slices:
        if item.name.startswith("allreduce"):
            calls[item.args["communicator"], item.name].append(item)
    assert len(calls) >= 3
    for ends in calls.values():
        assert len(ends) == ends[0].args["ranks"]
        clocks = [processes[end.rank] for end in ends]
        slack = sum(clock["clock_error_us"] + TICK for clock in clocks if clock["clock_offset_us"])
        assert max(end.start for end in ends) <= min(end.end for end in ends) + slack, ends


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("data") / "pictures")


@pytest.fixture
def command(build, data, tmp_path):
    return train(build, data, tmp_path / "run", *FLAGS, "--trace", tmp_path / "run/trace.json")


def test_buckets_leave_during_backward_and_no_bit_changes(build, processes, data, command, tmp_path):
    ranks = processes.run_ranks([*command, "--trace-steps", 3], 2)
    summary_of(ranks)
    summary_of(processes.run_ranks(train(build, data, tmp_path / "plain", *FLAGS), 2))
    assert (tmp_path / "run/model.safetensors").read_bytes() == (
        tmp_path / "plain/model.safetensors"
    ).read_bytes()

    named, slices = read_trace(tmp_path / "run/trace.json")
    assert_causal(named, slices)
    for rank, process in enumerate(ranks):
        assert named[rank]["name"].startswith(f"rank {rank} (")
        assert f"pid {process.pid}" in named[rank]["name"]
        assert names_on(slices, rank, "steps") >= TOGETHER | {"waiting for buckets"}
        assert names_on(slices, rank, "ops") >= {"Conv", "ConvBackward", "MatMul", "SgdUpdate"}
        assert names_on(slices, rank, "loader") >= {"batch 1", "batch 3"}
        own = [item for item in slices if item.rank == rank]
        steps = [item for item in own if item.name.startswith("step ")]
        assert [step.name for step in steps] == ["step 1", "step 2", "step 3"]
        for step in steps:
            inside = [item for item in own if step.start <= item.start < step.end]
            backward = next(item for item in inside if item.name == "backward")
            bucket = next(item for item in inside if item.track == "transfers")
            assert bucket.args["bytes"] >= 2**20
            assert bucket.args["algorithm"] in ("ring", "tree")
            assert backward.start < bucket.start - bucket.args["queued_us"] < backward.end


@pytest.mark.parametrize(
    ("flags", "servers", "expected"),
    [
        (("--strategy", "sharded"), 0, {"steps": TOGETHER, "transfers": {"reduce_scatter", "allgather"}}),
        (
            ("--compress", "int8"),
            0,
            {"compression": {"bucket", "Encode", "Decode"}, "transfers": {"alltoall"}},
        ),
        (("--reproducible", "--micro-batch", 3), 0, {"steps": TOGETHER | {"adding up gradients"}}),
        (
            ("--strategy", "ps"),
            1,
            {"steps": TOGETHER, "requests to servers": {"stage of", "commit of", "pull of"}},
        ),
        (
            ("--staleness", 2),
            1,
            {"steps": PHASES | {"pulling the weights"}, "requests to servers": {"pull of"}},
        ),
    ],
    ids=["sharded", "compressed", "reproducible", "servers", "stale"],
)
def test_every_strategy_shows_its_transfers(processes, command, tmp_path, flags, servers, expected):
    summary_of(processes.run_ranks([*command, *flags, "--trace-steps", 3], 2, servers=servers))
    named, slices = read_trace(tmp_path / "run/trace.json")
    assert len(named) == 2
    assert_causal(named, slices)
    for rank in (0, 1):
        for track, prefixes in expected.items():
            names = names_on(slices, rank, track)
            assert all(any(name.startswith(prefix) for name in names) for prefix in prefixes), names
    if servers:
        requests = [item.args for item in slices if item.track == "requests to servers"]
        assert min(sum(args[way] for args in requests) for way in ("pushed_bytes", "pulled_bytes")) > 2**20


def test_clocks_that_are_days_apart_meet_on_one_timeline(processes, command, tmp_path):
    shifts = [100_000, 0, 700_000]

    def shifted(rank):
        return ["unshare", "--time", "--monotonic", str(shifts[rank]), "--fork", "--kill-child"]

    if subprocess.run([*shifted(0), "true"], capture_output=True, timeout=60, check=False).returncode != 0:
        pytest.skip("this user cannot make a time namespace")
    summary_of(
        processes.run_ranks(
            lambda rank: [*shifted(rank), *command], 3, lambda rank: {"GRADWIRE_HOST_ID": f"host-{rank}"}
        )
    )
    named, slices = read_trace(tmp_path / "run/trace.json")
    for process, shift in zip(named, shifts, strict=True):
        assert (
            abs(process["clock_offset_us"] - (shifts[0] - shift) * 10**6) <= process["clock_error_us"] + TICK
        )
    assert_causal(named, slices)
    assert all("step 5" in names_on(slices, rank, "steps") for rank in range(3))


def test_a_gpus_kernels_are_called_launches(build, processes, tmp_path, gpus):
    data = write_pictures(tmp_path / "data", train=12, test=2, side=8)
    command = train(build, data, tmp_path / "run", "--steps", 2, "--batch", 4, "--trace", tmp_path / "trace")
    assert summary_of(processes.run_ranks(command, 2, gpus("0")))["device"] == "cuda"
    named, slices = read_trace(tmp_path / "trace")
    assert_causal(named, slices)
    assert "MatMul" in names_on(slices, 1, "GPU launches, in host time") - names_on(slices, 1, "ops")


def test_the_file_may_be_on_hdfs(build, processes, data, tmp_path):
    require_module(build, "webhdfs")
    with WebHdfs(tmp_path / "hdfs") as fs:
        summary_of(
            [processes.run(train(build, data, tmp_path / "run", *FLAGS, "--trace", f"{fs.url}/a/b.json"))]
        )
        assert "step 5" in names_on(read_trace(fs.root / "a/b.json")[1], 0, "steps")
