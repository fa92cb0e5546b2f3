"""`gradwire run --servers`, and jobs whose servers are processes. These servers only stand by."""

import json
import os
import pty
import re
import signal

import pytest
from launching import python, shell
from networking import failure_of, worker
from processes import wait_until


def by_role(workers, servers):
    """Each process says who it is, and becomes the shell command for its role."""
    return shell(f"""
        echo "$GRADWIRE_ROLE $RANK is $$"
        if [ $GRADWIRE_ROLE = server ]; then {servers}; else {workers}; fi
    """)


@pytest.fixture
def job(build, launch):
    """Two workers that make a call after SIGUSR1, and two servers."""

    def start(*flags, **options):
        command = by_role(
            f"exec {build}/tests/network_worker barrier await_signal loop:1",
            f"exec {build}/bin/gradwire-bench allreduce",
        )
        launcher = launch(2, command, "--servers", 2, *flags, **options)
        wait_until(lambda: launcher.stdout.count("awaiting") == 2, launcher)
        wait_until(lambda: launcher.stdout.count(" is ") == 4, launcher)
        return launcher

    return start


def pid_of(launcher, name):
    return int(re.search(rf"{name} is (\d+)", launcher.stdout)[1])


def finish(launcher):
    for rank in range(2):
        os.kill(pid_of(launcher, f"worker {rank}"), signal.SIGUSR1)
    return launcher.wait()


def verdict_of(launcher):
    return launcher.wait().stderr.rpartition("gradwire run: ")[2]


def test_each_role_counts_from_zero(launch):
    names = "$GRADWIRE_ROLE $RANK $LOCAL_RANK $WORLD_SIZE $GRADWIRE_SERVERS $GRADWIRE_REPLICAS"
    flags = ["--servers", 2, "--replicas", 2, "--nnodes", 3, "--node-rank", 1, "--rendezvous", "127.0.0.1:1"]
    assert sorted(launch(1, shell(f"echo {names}"), *flags).wait().stdout.splitlines()) == [
        "server 2 0 3 6 2",
        "server 3 1 3 6 2",
        "worker 1 0 3 6 2",
    ]


def test_a_terminal_shows_which_lines_are_a_servers(launch):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as terminal, os.fdopen(theirs, "wb"):
        launch(1, shell("echo $GRADWIRE_ROLE"), "--servers", 1, stdout=theirs).wait()
        text = b""
        while text.count(b"\n") < 2:
            text += terminal.read(100)
    assert sorted(text.splitlines()) == [b"[ 0] worker", b"[s0] server"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--servers", -1], "--servers must be from 0"),
        (["--servers", 3, "--replicas", 3], "--replicas must be 1 or 2"),
        (["--servers", 1, "--replicas", 2], "needs at least two servers"),
    ],
)
def test_bad_flags(launch, flags, complaint):
    launcher = launch(1, ["true"], *flags).wait()
    assert launcher.returncode != 0
    assert complaint in launcher.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["gradwire", "doctor", "--json"],
        ["gradwire-bench", "allreduce", "-b", 8, "-e", 8, "-n", 1, "--json"],
        ["gradwire-bench", "p2p", "-b", 8, "-e", 8, "-n", 1, "--json"],
        ["gradwire-bench", "train", "--model", "mlp", "--seconds", 0, "--json"],
    ],
    ids=lambda command: command[1],
)
def test_tools_that_need_no_servers_let_them_stand_by(build, launch, command):
    launcher = launch(2, [build / "bin" / command[0], *command[1:]], "--servers", 1).wait()
    assert launcher.returncode == 0, launcher
    assert "server 0" not in launcher.stderr
    assert json.JSONDecoder().raw_decode(launcher.stdout)[0]


def test_a_killed_server_is_the_cause_if_the_workers_need_it(job):
    launcher = job()
    pid = pid_of(launcher, "server 1")
    os.kill(pid, signal.SIGKILL)
    launcher.wait_for_output(f"server 1 (pid {pid}) was killed")
    assert finish(launcher).returncode == 128 + signal.SIGKILL
    assert verdict_of(launcher).startswith(f"server 1 (pid {pid}) was killed by SIGKILL")
    assert len(re.findall(rf"PeerLost\(3\).*lost server 1 \(.*, pid {pid}\)", launcher.stdout)) == 2


def test_with_replicas_a_killed_server_is_only_reported(job):
    launcher = job("--replicas", 2)
    os.kill(pid_of(launcher, "server 0"), signal.SIGKILL)
    launcher.wait_for_output("going on without server 0")
    assert finish(launcher).returncode == 0, launcher
    assert launcher.stderr.count("gradwire run: server 0 (") == launcher.stderr.count("one copy") == 1


def test_a_server_that_the_job_outlived_is_not_blamed_for_a_worker(job):
    launcher = job("--replicas", 2)
    os.kill(pid_of(launcher, "server 0"), signal.SIGKILL)
    launcher.wait_for_output("going on without server 0")
    os.kill(pid_of(launcher, "worker 1"), signal.SIGKILL)
    assert verdict_of(launcher).startswith("rank 1 (pid "), launcher


@pytest.mark.parametrize("wakes", [True, False])
def test_a_stopped_server_is_replaced_and_ended(job, wakes):
    launcher = job("--replicas", 2, "--grace", 30 if wakes else 1, env={"GRADWIRE_PEER_TIMEOUT": 3})
    pid = pid_of(launcher, "server 1")
    os.kill(pid, signal.SIGSTOP)
    launcher.wait_for_output("going on without server 1")
    if wakes:
        os.kill(pid, signal.SIGCONT)
        launcher.wait_for_output("was replaced, and the job goes on")
    assert finish(launcher).returncode == 0, launcher
    ending = "exited with status 1" if wakes else "did not stop in time"
    assert f"server 1 (pid {pid}) {ending}" in launcher.stderr


def test_the_job_ends_when_all_servers_have_failed(launch):
    command = by_role("trap 'exit 0' TERM; sleep 600", "echo error: no disk >&2; exit 7")
    launcher = launch(1, command, "--servers", 2)
    assert re.match(r"server \d \(pid \d+\) exited with status 7: error: no disk", verdict_of(launcher))
    assert launcher.returncode == 7


def test_servers_are_ended_after_a_worker_has_failed(launch):
    launcher = launch(1, by_role("exit 3", "exec sleep 600"), "--servers", 1, "--grace", 600)
    assert verdict_of(launcher).startswith("rank 0 (pid ")
    assert launcher.returncode == 3


def test_servers_outlive_workers_that_are_told_to_stop(launch):
    command = python("""
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        print("ready")
        signal.sigwait({signal.SIGTERM})
        if os.environ['GRADWIRE_ROLE'] == 'server':
            print("server told", time.monotonic())
        else:
            time.sleep(0.5)
            print("worker saved", time.monotonic())
        sys.exit(128 + signal.SIGTERM)
    """)
    launcher = launch(1, command, "--servers", 1)
    wait_until(lambda: launcher.stdout.count("ready") == 2, launcher)
    launcher.send_signal(signal.SIGTERM)
    assert verdict_of(launcher) == "stopped by SIGTERM\n"
    times = dict(re.findall(r"(saved|told) ([\d.]+)", launcher.stdout))
    assert float(times["saved"]) < float(times["told"])


@pytest.mark.parametrize(
    ("variable", "value", "noun"),
    [("GRADWIRE_SERVERS", 3, "servers is 2"), ("GRADWIRE_REPLICAS", 2, "replicas is 1")],
)
def test_processes_that_disagree_are_told_both_values(build, processes, variable, value, noun):
    job, common = processes.job(1), {"GRADWIRE_SERVERS": 2}
    first = job.start(0, worker(build), common)
    server = job.start(1, worker(build), common | {"GRADWIRE_ROLE": "server", variable: value})
    for process in (server, first):
        failure = failure_of(process)
        assert failure.kind == "Mismatch"
        assert re.search(
            rf"{noun} on rank 0 .*, but {value} on server 1 \(.*pid {server.pid}", failure.message
        )


def test_missing_servers_are_named(build, processes):
    first = processes.job(2).start(0, worker(build), {"GRADWIRE_SERVERS": 2, "GRADWIRE_JOIN_TIMEOUT": 1})
    assert "for rank 1 and servers 0-1" in failure_of(first).message
