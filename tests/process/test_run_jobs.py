"""`gradwire run` with workers that really connect."""

import json
import os
import re
import signal

import pytest


@pytest.fixture
def allreduce(build):
    return [build / "bin/gradwire-bench", "allreduce", "-b", "8", "-e", "8"]


def ranks_of(launcher):
    assert launcher.wait().returncode == 0, launcher
    result = json.loads(launcher.stdout)
    assert result["wrong"] == 0
    return result["ranks"]


def test_jobs_start_together_and_again_at_once(launch, allreduce):
    for _ in range(2):
        jobs = [launch(size, [*allreduce, "-n", 1, "--json"]) for size in (2, 3)]
        assert [ranks_of(job) for job in jobs] == [2, 3]


def test_two_launchers_make_one_job(launch, processes, allreduce):
    flags = ["--nnodes", 2, "--rendezvous", f"127.0.0.1:{processes.reserve_port()}", "--node-rank"]
    second, first = (launch(2, [*allreduce, "-n", 1, "--json"], *flags, node) for node in (1, 0))
    assert ranks_of(first) == 4
    assert (second.wait().returncode, second.stdout) == (0, "")


@pytest.mark.parametrize(
    ("number", "verdict"),
    [(signal.SIGKILL, "rank 1 (pid {}) was killed by SIGKILL"), (signal.SIGSTOP, "rank 1 was lost; rank ")],
)
def test_the_rank_at_fault_is_named_last(launch, allreduce, number, verdict):
    launcher = launch(3, [*allreduce, "-w", 100_000_000], env={"GRADWIRE_PEER_TIMEOUT": 3})
    launcher.wait_for_output("#wrong")
    pid = int(re.search(r"rank 1 \(.*pid (\d+)", launcher.stdout)[1])
    os.kill(pid, number)
    assert launcher.wait().returncode != 0
    assert launcher.stderr.rpartition("gradwire run: ")[2].startswith(verdict.format(pid)), launcher
