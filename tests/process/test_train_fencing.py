"""A rank 0 that the job has left behind changes nothing in the run's folder.

With --min-workers 3, the two that remain take the folder over, save and then wait. So whatever changes it
after that is the work of the old rank 0.
"""

import shlex
import signal

import pytest
from networking import NETLAB, needs_namespaces
from processes import wait_until
from training import files_in, is_stopped, rows_of, saved_step, summary_of, train, write_pictures

FLAGS = ("--batch", 6, "--decay", "none", "--checkpoint-every", 1, "--threads", 1)
ELASTIC = ("--steps", 10**9, "--elastic", "--min-workers", 3)
WAITING = "waiting for new workers"
LEFT_BEHIND = "the job has gone on without this process"


@pytest.fixture
def command(build, tmp_path, out):
    return train(build, write_pictures(tmp_path / "data", train=4000, side=8), out, *FLAGS)


def assert_resumes(processes, command, out):
    step = saved_step(out)
    resumed = processes.run([*command, "--resume", "--steps", step + 2])
    summary_of([resumed])
    assert f"resuming after step {step}\n" in resumed.stderr
    assert "warning" not in resumed.stderr
    assert [row["step"] for row in rows_of(out) if "lr" in row] == list(range(1, step + 3))
    assert [path.name for path in out.glob(".*")] == [".gradwire-run.json"]


def stop_while_writing(leader, out):
    """Stops it at a moment when it has a draft of some file."""
    leader.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(leader.pid), "rank 0 to stand still")
    if any(file.name != "seal" for file in out.glob(".gradwire-writer-*/*")):
        return True
    leader.send_signal(signal.SIGCONT)
    return False


def test_a_leader_that_was_stopped_in_a_save_wakes_up(processes, command, out, second):
    leader, *others = processes.start_ranks([*command, *ELASTIC], 3, {"GRADWIRE_PEER_TIMEOUT": 3 * second})
    wait_until(lambda: saved_step(out) > 3 or leader.returncode, "a few saves")
    wait_until(lambda: stop_while_writing(leader, out), "a save")
    others[0].wait_for_output(WAITING)
    before = files_in(out, events=True)

    leader.send_signal(signal.SIGCONT)
    assert leader.wait().returncode == 1, leader
    assert LEFT_BEHIND in leader.stderr, leader
    assert leader.stdout == ""
    assert files_in(out, events=True) == before
    assert saved_step(out) == rows_of(out)[-1]["step"]

    intruder = processes.run([*command, "--resume"])
    assert "in use by another run" in intruder.stderr, intruder
    for rank in others:
        rank.kill()
    assert_resumes(processes, command, out)


@needs_namespaces
def test_a_leader_that_is_cut_off_but_reaches_the_folder(processes, command, out, tmp_path, second):
    script = f"""
        await() {{ until [[ -e {shlex.quote(str(tmp_path))}/$1 ]]; do sleep 0.02; done; }}
        {shlex.join(map(str, [*command, *ELASTIC]))} &
        job=$!
        if ((RANK == 0)); then
            await cut; ip netns exec switch ip link set port0 nomaster
            await mend; ip netns exec switch ip link set port0 master bridge0
        else
            await end; kill -TERM $job
        fi
        wait $job; echo "host $RANK ended with $?" """
    env = {"GRADWIRE_SECRET": "s", "GRADWIRE_TRANSPORT": "tcp", "GRADWIRE_PEER_TIMEOUT": 3 * second}
    hosts = processes.start([NETLAB, 3, "none", "bash", "-c", script], env)
    wait_until(lambda: saved_step(out) > 3 or hosts.returncode, "a few saves")
    (tmp_path / "cut").touch()
    hosts.wait_for_output(WAITING)
    before = files_in(out, events=True)

    hosts.wait_for_output("a majority")
    (tmp_path / "mend").touch()
    hosts.wait_for_output("host 0 ended with 1\n")
    assert LEFT_BEHIND in hosts.stderr, hosts
    assert files_in(out, events=True) == before

    (tmp_path / "end").touch()
    assert hosts.wait().stdout.count("ended with 143") == 2, hosts
    assert_resumes(processes, command, out)
