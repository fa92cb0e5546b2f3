"""gradwire doctor, gradwire-bench p2p and the comparison with perftest, between rxe0 and rxe1."""

import json
import re
import sys
from pathlib import Path

import pytest
from fabric import apart, each_rdma_transport

COMPARE = Path(__file__).parents[2] / "benchmarks/compare_perftest.py"


@pytest.fixture
def doctor(build):
    return [build / "bin/gradwire", "doctor", "--json"]


def messages_of(report):
    """An emulated link may well be slower in one direction."""
    assert all(finding["remedy"] for finding in report["findings"])
    return [(each["severity"], each["message"]) for each in report["findings"] if each["kind"] != "slow_link"]


def test_alone_it_lists_the_ports(processes, doctor):
    result = processes.run(doctor)
    assert result.returncode == 0, result
    report = json.loads(result.stdout)
    ports = report["hosts"][0]["ports"]
    assert {port["name"]: port["state"] for port in ports} == {
        "rxe0:1": "active",
        "rxe1:1": "active",
        "rxe2:1": "down",
    }
    assert {"index": 1, "type": "RoCE v2", "address": "198.51.100.1", "interface": "veth0"} in ports[0][
        "gids"
    ]
    assert {state["status"] for state in report["hosts"][0]["transports"]} == {"works"}
    assert messages_of(report) == [("warning", "port rxe2:1 is down")]


def test_naming_the_dead_port_is_a_fault(processes, doctor):
    result = processes.run(doctor[:-1], {"GRADWIRE_HCA": "rxe2"})
    assert result.returncode == 1
    assert (
        "FAULT: the transport verbs cannot be used with the adapters that GRADWIRE_HCA names" in result.stdout
    )


def test_a_healthy_fabric_is_measured_on_every_transport(processes, doctor, fabric):
    before = [fabric.sent_bytes(interface) for interface in ("veth0", "veth1")]
    report = json.loads(processes.run_ranks(doctor, 2, apart("auto"))[0].stdout)
    assert messages_of(report) == [("warning", "port rxe2:1 is down")]
    measured = {(link["transport"], link["from"]) for link in report["links"] if link["gigabytes_per_s"]}
    assert measured == {(transport, host) for transport in ("verbs", "ucx", "tcp") for host in (0, 1)}
    assert fabric.sent_bytes("veth0") - before[0] > 100_000 < fabric.sent_bytes("veth1") - before[1]


def test_dropped_packets_and_a_dead_port_are_told_after_one_short_wait(processes, doctor, fabric):
    """It is the probe's 3 s, or at worst doctor's own 8 s. The job's time-outs would outlast the test."""
    fabric.drop_packets()
    endless = {f"GRADWIRE_{name}_TIMEOUT": "1h" for name in ("RETRY", "PEER", "STALL")}
    ranks = processes.run_ranks(doctor, 2, apart("auto", **endless))
    assert [rank.returncode for rank in ranks] == [1, 1]
    report = json.loads(ranks[0].stdout)
    first, second = (host["name"] for host in report["hosts"])
    assert messages_of(report) == [
        ("fault", f"RDMA packets do not pass between {first} and {second}, although TCP works"),
        ("warning", "port rxe2:1 is down"),
    ]
    assert "4791" in report["findings"][0]["remedy"]
    assert {(link["transport"], link["status"] == "no_connection") for link in report["links"]} == {
        ("verbs", True),
        ("tcp", False),
    }
    for link in report["links"]:
        if link["transport"] == "verbs":
            assert re.search("RDMA packets do not pass|no answer came in 8 s", link["failure"])


def test_one_dead_path_of_two_is_a_finding(processes, doctor, fabric):
    fabric.add_adapter_pair()
    fabric.drop_packets("iifname veth4")
    ranks = processes.run_ranks(
        doctor, 2, lambda rank: apart("verbs", GRADWIRE_HCA=f"rxe{rank},rxe{3 + rank}")(rank)
    )
    (finding,) = (each for each in json.loads(ranks[0].stdout)["findings"] if each["kind"] == "broken_link")
    assert (finding["severity"], finding["hosts"]) == ("warning", [0, 1])
    assert finding["message"].endswith("but not over all adapters")
    assert set(re.findall(r"rxe\d", finding["detail"])) == {"rxe3", "rxe4"}


@each_rdma_transport
def test_p2p_stages_nothing_from_registered_memory(build, processes, fabric, transport):
    before = fabric.sent_bytes("veth0")
    flags = ["-b", "8", "-e", "1M", "-f", 1 << 17, "-n", "4", "-w", "0", "--memory", "registered", "--json"]
    ranks = processes.run_ranks([build / "bin/gradwire-bench", "p2p", *flags], 2, apart(transport))
    assert [rank.returncode for rank in ranks] == [0, 0], ranks
    small, large = map(json.loads, ranks[0].stdout.splitlines())
    assert (small["wrong"], large["wrong"], large["staged_bytes"], large["transport"]) == (0, 0, 0, transport)
    assert fabric.sent_bytes("veth0") - before > 8 << 20


def test_the_comparison_with_perftest_runs(build, processes):
    command = [
        sys.executable,
        COMPARE,
        "--bench",
        build / "bin/gradwire-bench",
        "--rounds",
        1,
        "--seconds",
        0.1,
    ]
    ranks = processes.run_ranks(command, 2, apart("verbs"))
    assert [rank.returncode for rank in ranks] == [0, 0], ranks
    assert re.search(r"from rxe0:1, GID 1 .* to rxe1:1, GID 1 ", ranks[0].stdout)
    theirs, ours = map(float, re.findall(r"\| ([\d.]+) \(", ranks[0].stdout))
    assert int(re.search(r"(\d+)%", ranks[0].stdout)[1]) == pytest.approx(100 * ours / theirs, rel=0.1)
