"""Connections that are reset under a running job, on hosts made of private namespaces."""

import json
import re
import shlex

import pytest
from networking import NETLAB, needs_namespaces, worker
from optional_modules import require_module

pytestmark = needs_namespaces


# Control connections never carry a megabyte here.
RESET_THE_BUSY = r"""
    while kill -0 $job 2>/dev/null; do
        for ends in $(ss -HtinO state established |
                      grep -E 'bytes_(acked|received):[0-9]{7}' | awk '{ print $3 "," $4 }'); do
            ss -HKt src "${ends%,*}" dst "${ends#*,}" 2>/dev/null | sed 's/.*/was reset/'
        done
        sleep 0.02
    done"""


def run_with_resets(processes, hosts, command, victim, prelude="", transport="tcp"):
    """The host `victim` resets each of its connections once that has carried a megabyte."""
    script = f"""
        host=$RANK
        {prelude}
        {shlex.join(map(str, command))} &
        job=$!
        if ((host == {victim})); then {RESET_THE_BUSY}; fi
        wait $job"""
    env = {
        "GRADWIRE_SECRET": "s",
        "GRADWIRE_TRANSPORT": transport,
        "UCX_TLS": "tcp",
        "UCX_NET_DEVICES": "eth0",
    }
    job = processes.run([NETLAB, hosts, "200mbit", "bash", "-euc", script], env)
    assert job.returncode == 0, job
    if "was reset" not in job.stdout:
        pytest.skip("this kernel cannot destroy sockets (CONFIG_INET_DIAG_DESTROY)")
    warnings = [line for line in job.stderr.splitlines() if "UCX: " not in line]
    assert 1 <= len(warnings) < hosts, job  # one from each rank that dials
    assert all(
        re.search(rf"warning: the link from .* broke, and goes on over {transport}", w) for w in warnings
    ), job
    return job


@pytest.mark.parametrize(("hosts", "count"), [(2, 1_000_000), (3, 10_000)], ids=["large", "small"])
def test_sums_stay_right(build, processes, hosts, count):
    command = worker(build, *[f"allreduce:{count}:registered"] * (5_000_000 // count))
    assert run_with_resets(processes, hosts, command, victim=1).stdout.count(": ok") == hosts


@pytest.mark.parametrize("victim", [0, 1], ids=["sender", "receiver"])
def test_messages_arrive_once(build, processes, victim):
    counts = [1_000_000, 1, 9_000, 2, 3] * 4
    actions = [action for count in counts for action in (f"0@send:1:{count}", f"1@receive:0:{count}")]
    assert run_with_resets(processes, 2, worker(build, *actions, "barrier"), victim).stdout.count(": ok") == 2


def test_ucx_is_dialled_again(build, processes):
    require_module(build, "ucx")
    command = worker(build, *["allreduce:1000000:registered"] * 2)
    assert run_with_resets(processes, 2, command, victim=1, transport="ucx").stdout.count(": ok") == 2


def test_a_users_transport_is_dialled_again(build, processes):
    command = worker(build, *["allreduce:1000000:registered"] * 2)
    prelude = f"export GRADWIRE_TRANSPORT={shlex.quote(str(build / 'tests/libflawed_module.so'))}"
    assert run_with_resets(processes, 2, command, 1, prelude, "carrier-pigeon").stdout.count(": ok") == 2


def test_a_server_gets_each_push_once(build, processes):
    flags = ["-b", "2M", "-e", "2M", "-n", 2, "-w", 1, "--json"]
    prelude = "export WORLD_SIZE=1 RANK=0 GRADWIRE_SERVERS=1; ((host == 0)) || export GRADWIRE_ROLE=server"
    job = run_with_resets(processes, 2, [build / "bin/gradwire-bench", "pushpull", *flags], 1, prelude)
    assert [json.loads(line)["wrong"] for line in job.stdout.splitlines() if line.startswith("{")] == [0] * 3
