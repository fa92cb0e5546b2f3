"""What the ranks of a running job are told when one of them dies, stops, dawdles or disagrees."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from networking import (
    assert_all_succeed,
    assert_lost,
    each_transport,
    failure_of,
    start_looping,
    suspend,
    worker,
)


@each_transport
@pytest.mark.parametrize("victim", [0, 4])
def test_every_survivor_names_a_killed_rank_within_a_second(build, processes, second, transport, victim):
    ranks = start_looping(build, processes, 6, {"GRADWIRE_TRANSPORT": transport})
    ranks[victim].kill()
    assert_lost(ranks, victim, time.monotonic() + second)


def test_a_forked_child_does_not_hide_its_parents_death(build, processes, second):
    ranks = start_looping(build, processes, 2, {}, "allreduce:10", "1@fork_and_linger")
    child = int(re.search(r"forked (\d+)", ranks[1].stdout)[1])
    try:
        ranks[1].send_signal(signal.SIGKILL)
        ranks[1].wait()
        assert_lost(ranks, 1, time.monotonic() + second)
    finally:
        os.kill(child, signal.SIGKILL)


@each_transport
def test_a_forked_child_cannot_harm_its_parent(build, processes, transport):
    command = worker(build, "fork_and_destroy", "allreduce:100000")
    ranks = processes.start_ranks(command, 2, {"GRADWIRE_TRANSPORT": transport})
    assert_all_succeed(ranks)
    assert "child: a forked child cannot use" in ranks[0].stdout


@each_transport
def test_a_stopped_rank_is_named_at_the_peer_timeout(build, processes, second, transport):
    ranks = start_looping(build, processes, 3, {"GRADWIRE_TRANSPORT": transport, "GRADWIRE_PEER_TIMEOUT": 2})
    ranks[1].send_signal(signal.SIGSTOP)
    assert_lost(ranks, 1, time.monotonic() + 2 + second)
    ranks[1].send_signal(signal.SIGCONT)
    assert failure_of(ranks[1]).kind == "PeerLost(1)"


def test_a_job_that_is_suspended_as_a_whole_goes_on(build, processes):
    ranks = start_looping(build, processes, 3, {"GRADWIRE_PEER_TIMEOUT": 2}, seconds=3.5)
    suspend(ranks, seconds=2.5)
    assert_all_succeed(ranks)


def test_a_suspension_does_not_count_as_a_stall(build, processes):
    command = worker(build, "barrier", "say:ready", "1@sleep:1", "1@sleep:0.5", "barrier")
    ranks = processes.start_ranks(command, 2, {"GRADWIRE_STALL_TIMEOUT": 4})
    ranks[0].wait_for_output("ready")
    time.sleep(0.7)  # a heartbeat later, rank 0 is known to wait
    suspend(ranks, seconds=4.5)
    assert_all_succeed(ranks)


def test_a_busy_rank_earns_a_warning_and_is_waited_for(build, processes):
    command = worker(build, "barrier", "1@sleep:3.5", "allreduce:10")
    ranks = processes.start_ranks(command, 3, {"GRADWIRE_PEER_TIMEOUT": 2})
    assert_all_succeed(ranks)
    assert re.search(r"in allreduce #2 .* for rank 1 \(.*alive but last called barrier #1", ranks[0].stderr)


def test_a_busy_rank_fails_the_job_at_the_stall_timeout(build, processes):
    ranks = processes.start_ranks(worker(build, "1@sleep:600", "barrier"), 3, {"GRADWIRE_STALL_TIMEOUT": 1.5})
    for rank in (ranks[0], ranks[2]):
        assert failure_of(rank).kind == "Timeout"
        assert "for rank 1 (" in failure_of(rank).message


@pytest.mark.parametrize(
    ("usual", "odd", "both_values"),
    [
        ("allreduce:1000", "allreduce:1001", ("1000 float32", "1001 float32")),
        ("allreduce:1000", "allreduce:1000:int32", ("float32", "int32")),
        ("allreduce:1000", "allreduce:1000:max", ("sum of", "max of")),
        ("broadcast:1000:0", "broadcast:1000:2", ("root 0", "root 2")),
        ("allreduce:1000000", "barrier", ("allreduce #1", "barrier #1")),
    ],
)
def test_ranks_that_disagree_all_get_both_values(build, processes, usual, odd, both_values):
    for rank in processes.start_ranks(lambda rank: worker(build, odd if rank == 2 else usual), 4):
        failure = failure_of(rank)
        assert failure.kind == "Mismatch"
        assert all(value in failure.message for value in both_values), failure


@each_transport
@pytest.mark.parametrize("blocked_in", ["allreduce:4000000", "close_in_flight"])
def test_ctrl_c_and_teardown_do_not_wait_for_a_stopped_peer(build, processes, second, transport, blocked_in):
    command = worker(build, "allreduce:100000", "say:ready", "1@sleep:600", blocked_in)
    blocked, stopped = processes.start_ranks(command, 2, {"GRADWIRE_TRANSPORT": transport})
    stopped.wait_for_output("ready")
    stopped.send_signal(signal.SIGSTOP)
    blocked.wait_for_output("in flight" if blocked_in == "close_in_flight" else "ready")
    time.sleep(0.2)  # most likely it sleeps by then, but the promise holds either way
    blocked.send_signal(signal.SIGINT)
    pressed = time.monotonic()
    failure = failure_of(blocked)
    assert failure.kind == "Cancelled"
    assert failure.time < pressed + second


@each_transport
@pytest.mark.parametrize("ending", [[], ["exit"]], ids=["destructor", "_exit"])
def test_a_rank_that_exits_after_its_last_call_fails_nobody(build, processes, transport, ending):
    command = worker(build, "broadcast:100000:0", *ending)
    for _ in range(3):
        assert_all_succeed(processes.start_ranks(command, 4, {"GRADWIRE_TRANSPORT": transport}))


def test_registered_memory_crosses_between_processes_without_staging(build, processes):
    for rank in processes.run_ranks(worker(build, "allreduce:2000000:registered", "stats"), 3):
        assert "over shm, staged 0\n" in rank.stdout, rank


@each_transport
def test_a_buffer_over_2_gib(build, processes, sanitizer, transport):
    available_kib = int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and container_limit.read_text().strip().isdigit():
        available_kib = min(available_kib, int(container_limit.read_text()) >> 10)
    if sanitizer or available_kib < 6 << 20:
        pytest.skip("needs 6 GiB of free memory, and a build without a sanitizer")
    assert_all_succeed(processes.start_ranks(worker(build, "huge"), 2, {"GRADWIRE_TRANSPORT": transport}))
