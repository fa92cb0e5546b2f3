"""UCX in real processes, over its TCP transport on loopback. tests/rdma has it on RDMA."""

import os
import re
import resource
import signal
import socket
import time
from pathlib import Path

import pytest
from networking import assert_all_succeed, failure_of, start_looping, worker
from optional_modules import require_module

UCX = {"GRADWIRE_TRANSPORT": "ucx", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}


@pytest.fixture(autouse=True)
def _module(build):
    require_module(build, "ucx")


def status_of(task):
    return dict(line.split(":\t", 1) for line in (task / "status").read_text().splitlines() if ":\t" in line)


def test_registered_memory_is_not_staged_and_other_memory_is(build, processes):
    command = worker(build, "allreduce:2000000:registered", "stats", "allreduce:2000000", "stats")
    for rank in processes.run_ranks(command, 3, UCX):
        registered, plain = map(int, re.findall(r"over ucx, staged (\d+)", rank.stdout))
        assert registered == 0, rank
        assert plain >= 8_000_000, rank
        assert (rank.returncode, rank.stderr) == (0, ""), rank


def test_ranks_of_one_host_do_not_read_each_others_memory(build, processes):
    # UCX would take cross-memory attach, and then a link could not cut its peer off.
    env = UCX | {"UCX_TLS": "all", "GRADWIRE_LOG": "debug"}
    for rank in processes.run_ranks(worker(build, "allreduce:100000"), 2, env):
        assert re.search(r"UCX links \S+ \(tcp/lo\) to \S+ \(.*\)", rank.stderr), rank


def test_every_survivor_names_a_killed_rank_within_a_second(build, processes, second):
    *survivors, victim = start_looping(build, processes, 4, UCX)
    victim.kill()
    deadline = time.monotonic() + second
    for rank in survivors:
        assert failure_of(rank).kind == "PeerLost(3)"
        assert failure_of(rank).time < deadline
        assert rank.returncode == 1, rank
        assert all(line.startswith("rank ") for line in rank.stdout.splitlines()), rank


def test_teardown_does_not_wait_for_a_stopped_peer(build, processes, second):
    command = worker(build, "allreduce:100000", "say:ready", "1@sleep:600", "close_in_flight")
    blocked, stopped = processes.start_ranks(command, 2, UCX)
    stopped.wait_for_output("ready")
    stopped.send_signal(signal.SIGSTOP)
    blocked.wait_for_output("in flight")
    blocked.send_signal(signal.SIGINT)
    pressed = time.monotonic()
    assert failure_of(blocked).kind == "Cancelled"
    assert failure_of(blocked).time < pressed + second


@pytest.mark.parametrize("count", [10, 100_000])
@pytest.mark.parametrize("ending", [[], ["exit"]], ids=["destructor", "_exit"])
def test_a_rank_that_exits_after_its_last_call_fails_nobody(build, processes, count, ending):
    command = worker(build, "barrier", "3@sleep:0.2", f"broadcast:{count}:0", *ending)
    assert_all_succeed(processes.start_ranks(command, 4, UCX))


def test_a_forked_child_cannot_harm_its_parent(build, processes):
    command = worker(build, "allreduce:100000", "fork_and_destroy", "allreduce:100000")
    assert_all_succeed(processes.start_ranks(command, 2, UCX))


def test_a_forked_child_does_not_hide_its_parents_death(build, processes, second):
    survivor, parent = start_looping(build, processes, 2, UCX, "allreduce:10", "1@fork_and_linger")
    child = int(re.search(r"forked (\d+)", parent.stdout)[1])
    try:
        parent.send_signal(signal.SIGKILL)
        parent.wait()
        deadline = time.monotonic() + second
        assert failure_of(survivor).kind == "PeerLost(1)"
        assert failure_of(survivor).time < deadline
    finally:
        os.kill(child, signal.SIGKILL)


def test_signals_stay_the_hosts(build, processes):
    def dispositions(env):
        ranks = start_looping(build, processes, 2, env)
        process = Path(f"/proc/{ranks[0].pid}")
        for thread in (process / "task").iterdir():
            if status_of(thread)["Name"] == "async":  # UCX's own
                assert int(status_of(thread)["SigBlk"], 16) >> (signal.SIGINT - 1) & 1
        status = status_of(process)
        for rank in ranks:
            rank.kill()
        return status["SigCgt"], status["SigIgn"]

    # As under nohup. The ranks inherit it.
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with_ucx = dispositions(UCX | {"UCX_HANDLE_ERRORS": "bt"})
        assert with_ucx == dispositions({"GRADWIRE_TRANSPORT": "tcp"})
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_host_that_has_loaded_ucx_itself_can_still_crash(build, processes, sanitizer):
    if sanitizer:
        pytest.skip("a sanitizer must be loaded first, and handles crashes itself")
    # UCX's handler would raise the signal for ever if UCX no longer knew that it had installed it.
    linked = processes.run(["ldd", build / "lib/libgradwire_ucx.so"]).stdout
    env = UCX | {"LD_PRELOAD": re.search(r"libucs\.so\S* => (\S+)", linked)[1], "UCX_HANDLE_ERRORS": "bt"}
    ranks = processes.start_ranks(worker(build, "barrier", "say:ready", "sleep:600"), 2, env)
    for rank in ranks:
        rank.wait_for_output("ready")
        resource.prlimit(rank.pid, resource.RLIMIT_CORE, (0, 0))
    for rank in ranks:
        rank.send_signal(signal.SIGSEGV)
        assert rank.wait().returncode == -signal.SIGSEGV


def test_ucx_needs_no_module_for_infiniband(build, processes):
    # Since 1.20.1, UCX refuses the settings of a module that it has not loaded.
    env = UCX | {"UCX_MODULES": "^ib,rdmacm"}
    assert_all_succeed(processes.start_ranks(worker(build, "allreduce:10"), 2, env))


def test_what_ucx_says_goes_to_the_log(build, processes):
    env = UCX | {"UCX_NET_DEVICES": "lo,nonesuch0"}
    for rank in processes.run_ranks(worker(build, "allreduce:10"), 2, env):
        assert re.fullmatch(r"rank \d: ok\n", rank.stdout), rank
        assert re.search(r"gradwire: warning: UCX: .*nonesuch0", rank.stderr), rank


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"GRADWIRE_HCA": "nonesuch0"}, "names nonesuch0, which is down or does not exist"),
        ({"UCX_RNDV_SCHEME": "sideways"}, "sideways"),
        ({"UCX_NET_DEVICES": "nonesuch0"}, "ucx_info -d"),
    ],
)
def test_a_setting_that_cannot_work_is_named(build, processes, setting, words):
    for rank in processes.start_ranks(worker(build, "barrier"), 2, UCX | setting):
        assert words in failure_of(rank).message


def listening_ports(pid):
    own = {str(entry.readlink()) for entry in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]]
    return [int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def answer_to(request, port):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as check, check.makefile("rb") as answer:
        check.sendall(request)
        return answer.read()


def test_a_health_check_is_told_nothing_and_does_no_harm(build, processes):
    # No link exists yet, so all of these listeners are gradwire's own.
    command = worker(build, "say:joined", "sleep:2", "allreduce:100000")
    ranks = processes.start_ranks(command, 2, UCX)
    ranks[0].wait_for_output("joined")
    ports = listening_ports(ranks[0].pid)
    assert len(ports) == 3
    answers = [answer_to(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", port) for port in ports]
    assert answers.count(b"") == 1  # the control port and the council say why they refuse
    assert_all_succeed(ranks)
