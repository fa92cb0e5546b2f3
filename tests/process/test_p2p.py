"""gradwire-bench p2p over shared memory and TCP. No test here judges speed."""

import json
import signal

import pytest
from networking import each_transport

QUICK = "-b 0 -e 3M -i 1536K -n 5 -w 1"


def p2p(build, arguments):
    return [build / "bin/gradwire-bench", "p2p", *arguments.split()]


def rows_of(ranks):
    assert [rank.returncode for rank in ranks] == [0, 0], ranks
    assert ranks[1].stdout == ""
    return [json.loads(line) for line in ranks[0].stdout.splitlines()]


@each_transport
@pytest.mark.parametrize("memory", ["user", "registered"])
def test_a_json_line_a_size(build, processes, transport, memory):
    command = p2p(build, f"{QUICK} --window 2 --memory {memory} --json")
    rows = rows_of(processes.run_ranks(command, 2, {"GRADWIRE_TRANSPORT": transport}))
    assert [row["bytes"] for row in rows] == [0, 3 << 19, 3 << 20]
    for row in rows:
        assert (row["ranks"], row["wrong"], row["transport"], row["messages"]) == (2, 0, transport, 5)
        assert row["time_us"] > 0
        assert (row["gigabytes_per_s"] > 0) == (row["bytes"] > 0)
        assert row["staged_bytes"] == (row["bytes"] if (transport, memory) == ("shm", "user") else 0)


@pytest.mark.parametrize(("hosts", "expected"), [("aa", {"shm", "tcp"}), ("ab", {"tcp"})])
def test_each_transport_that_joins_the_ranks_is_measured(build, processes, hosts, expected):
    ranks = processes.run_ranks(p2p(build, "-b 8 -e 8 --json"), 2, lambda r: {"GRADWIRE_HOST_ID": hosts[r]})
    assert {row["transport"] for row in rows_of(ranks)} - {"verbs"} == expected


def test_the_table_agrees_with_itself(build, processes):
    first, _ = processes.run_ranks(p2p(build, "-b 1K -e 64K -n 50 -c 0"), 2, {"GRADWIRE_TRANSPORT": "tcp"})
    assert first.stdout.startswith("# p2p over tcp, user memory"), first
    rows = [line.split() for line in first.stdout.splitlines() if not line.startswith("#")]
    assert [int(row[0]) for row in rows] == [1 << 10, 8 << 10, 64 << 10]
    for size, _, bandwidth, messages, _, wrong in rows:
        assert float(bandwidth) == pytest.approx(int(size) * int(messages) / 1e9, abs=2e-4)
        assert wrong == "N/A"


def test_a_named_transport_that_does_not_reach_is_an_error(build, processes):
    for rank in processes.run_ranks(
        p2p(build, QUICK), 2, lambda r: {"GRADWIRE_TRANSPORT": "shm", "GRADWIRE_HOST_ID": r}
    ):
        assert rank.returncode == 1
        assert "the transport shm does not join rank 0" in rank.stderr, rank


def test_ranks_with_different_flags_are_told(build, processes):
    for rank in processes.run_ranks(lambda r: p2p(build, f"-n {r + 1}"), 2):
        assert rank.returncode == 1
        assert "-n 1 -w 5 -c 1`, but rank 1 has" in rank.stderr, rank


@each_transport
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_peer_ends_the_run(build, processes, transport, fate):
    variables = {"GRADWIRE_TRANSPORT": transport, "GRADWIRE_PEER_TIMEOUT": "3s"}
    first, second = processes.start_ranks(p2p(build, "-b 8 -e 50000 -i 1"), 2, variables)
    first.wait_for_output("latency")
    second.send_signal(fate)
    assert first.wait().returncode == 1
    assert f"p2p over {transport} with rank 1" in first.stderr, first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "p2p needs two ranks, and this job has 1"),
        ("-b 4M", "above --maxbytes"),
        ("--window 0", "--window"),
    ],
)
def test_bad_arguments_are_named(build, processes, arguments, message):
    result = processes.run(p2p(build, arguments))
    assert result.returncode in (1, 2)
    assert message in result.stderr
