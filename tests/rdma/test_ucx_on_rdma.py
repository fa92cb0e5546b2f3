"""What goes wrong on a fabric, with UCX between rxe0 and rxe1."""

import re
import signal
import time

import pytest
from fabric import apart, with_locked_memory
from networking import assert_all_succeed, failure_of, start_looping, worker
from optional_modules import require_module


@pytest.fixture(autouse=True)
def _module(build):
    require_module(build, "ucx")


def start_pair(build, processes, seconds=600, **variables):
    return start_looping(build, processes, 2, apart("ucx", **variables), seconds=seconds)


def test_registered_memory_crosses_unstaged_and_neither_fork_nor_remapping_harms(build, processes, fabric):
    before = fabric.sent_bytes("veth0")
    command = worker(build, "allreduce:300000:registered", "stats", "fork_and_destroy", "remap:300000")
    # Without its hooks, UCX could not even notice that an address is mapped again.
    for rank in processes.run_ranks(command, 2, apart("ucx", UCX_MEM_EVENTS="n")):
        assert "over ucx, staged 0\n" in rank.stdout, rank
        assert (rank.returncode, rank.stderr) == (0, ""), rank
    assert fabric.sent_bytes("veth0") - before > 2.4e6


def test_a_killed_rank_is_named_within_a_second(build, processes, sanitizer):
    survivor, victim = start_pair(build, processes)
    victim.kill()
    deadline = time.monotonic() + (5 if sanitizer else 1)
    assert failure_of(survivor).kind == "PeerLost(1)"
    assert failure_of(survivor).time < deadline
    assert survivor.returncode == 1, survivor


def test_a_stopped_rank_is_named_at_the_peer_timeout(build, processes):
    survivor, victim = start_pair(build, processes, GRADWIRE_PEER_TIMEOUT=4)
    victim.send_signal(signal.SIGSTOP)
    deadline = time.monotonic() + 4 + 2
    assert failure_of(survivor).kind == "PeerLost(1)"
    assert failure_of(survivor).time < deadline


def test_an_outage_of_five_seconds_is_survived(build, processes, fabric):
    ranks = start_pair(build, processes, seconds=6)
    fabric.drop_packets()
    time.sleep(5)
    fabric.heal()
    assert_all_succeed(ranks)


def assert_fabric_is_blamed(failure):
    assert re.search(r"between \S+ \(.*rxe\d:1\) and \S+ \(.*rxe\d:1\)", failure.message), failure
    for words in ("rxe0:1", "rxe1:1", "TCP still works", "drops RDMA packets", "gradwire doctor"):
        assert words in failure.message, failure


def test_a_lasting_outage_ends_at_the_retry_timeout(build, processes, fabric):
    # UCX's variables for a receiver that is not ready have similar names, and must not count as overrides.
    similar = {"UCX_RC_RNR_TIMEOUT": "1ms", "UCX_RC_RNR_RETRY_COUNT": 7}
    ranks = start_pair(build, processes, GRADWIRE_RETRY_TIMEOUT=1, **similar)
    fabric.drop_packets()
    deadline = time.monotonic() + 15  # the default is 15 s, and the probe for a new path takes 3 s
    for rank in ranks:
        assert_fabric_is_blamed(failure_of(rank))
        assert failure_of(rank).time < deadline


@pytest.mark.parametrize("dropped", ["", "meta length > 2000"], ids=["all", "full-size"])
def test_the_probe_finds_that_rdma_packets_are_dropped(build, processes, fabric, sanitizer, dropped):
    fabric.drop_packets(dropped)
    ranks = processes.start_ranks(worker(build, "say:joined", "allreduce:1"), 2, apart("ucx"))
    for rank in ranks:
        rank.wait_for_output("joined")
    deadline = time.monotonic() + (15 if sanitizer else 5)
    for rank in ranks:
        assert_fabric_is_blamed(failure_of(rank))
        assert failure_of(rank).time < deadline


def test_naming_a_dead_adapter_lists_the_live_ones(build, processes):
    for rank in processes.start_ranks(worker(build, "barrier"), 2, apart("ucx", GRADWIRE_HCA="rxe2")):
        assert re.search(r"names rxe2, .* live ports are rxe0:1, rxe1:1$", failure_of(rank).message)


def test_the_gid_index_and_the_traffic_class_reach_the_wire(build, processes, fabric):
    # GID 0 is the IPv6 one, and a class of 104 is DSCP 26.
    fabric.drop_packets("meta nfproto ipv4")
    fabric.drop_packets("meta length > 2000 ip6 dscp != 26")
    env = apart("ucx", GRADWIRE_GID_INDEX=0, GRADWIRE_TRAFFIC_CLASS=104)
    assert_all_succeed(processes.start_ranks(worker(build, "allreduce:100000"), 2, env))


def test_a_limit_too_small_for_a_link_is_explained(build, processes):
    for rank in processes.start_ranks(with_locked_memory(1024, worker(build, "barrier")), 2, apart("ucx")):
        assert re.search(r"limit is 1024 KiB, and at least \d+ KiB .*ulimit -l", failure_of(rank).message)


def test_memory_beyond_the_limit_is_copied(build, processes):
    command = with_locked_memory(16384, worker(build, "barrier", "allreduce:4000000:registered", "stats"))
    for rank in processes.run_ranks(command, 2, apart("ucx")):
        assert rank.returncode == 0, rank
        assert re.search(r"ucx will copy .* limit is 16384 KiB.*ulimit -l", rank.stderr), rank
        assert int(re.search(r"staged (\d+)", rank.stdout)[1]) >= 16e6
        assert "UCX: " not in rank.stderr, rank  # its own pools fit
