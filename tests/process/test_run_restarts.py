"""`gradwire run` after a failure, with workers that follow a script. test_run_elastic.py has real ones."""

import re
import signal
import textwrap

import pytest
from launching import python, shell
from networking import worker
from processes import wait_until

HELPERS = """
import socket
restarts = int(os.environ["TORCHELASTIC_RESTART_COUNT"])

def tell(word, number):
    name, key = os.environ["GRADWIRE_LAUNCHER"].split(":")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(f"{key} {word} {number}".encode(), "\\0" + name)

def enter(era, leader=0):
    tell("summons", era)
    tell("lead" if rank == leader else "era", era)

def mark(name):
    os.symlink(str(os.getpid()), name)

def after(name):
    while not os.path.islink(name):
        time.sleep(0.01)

def after_end_of(name):
    after(name)
    while os.path.exists("/proc/" + os.readlink(name)):
        time.sleep(0.01)

def die():
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def play(launch, tmp_path):
    """Starts workers that meet by way of files, and send the notices of src/base/notices.hpp themselves."""

    def start(workers, script, *flags):
        return launch(workers, python(HELPERS + textwrap.dedent(script)), *flags, cwd=tmp_path)

    return start


def messages_of(launcher):
    text = re.sub(r" \(pid \d+\)|, by someone or for lack of memory", "", launcher.wait().stderr)
    return re.findall(r"gradwire run: (.*)", text)


def test_a_failed_job_starts_again_until_it_succeeds(launch):
    script = """
        echo $RANK $TORCHELASTIC_RESTART_COUNT $TORCHELASTIC_MAX_RESTARTS
        [ $RANK = 0 ] || [ $TORCHELASTIC_RESTART_COUNT = 2 ] || exit 7
    """
    launcher = launch(2, shell(script), "--max-restarts", 3)
    assert messages_of(launcher) == [
        f"the job has failed and starts again (restart {n} of 3): rank 1 exited with status 7" for n in (1, 2)
    ]
    assert launcher.returncode == 0
    assert sorted(launcher.stdout.splitlines()) == [f"{rank} {n} 3" for rank in (0, 1) for n in (0, 1, 2)]


def test_giving_up_reports_the_first_cause(launch):
    launcher = launch(1, shell("exit $((TORCHELASTIC_RESTART_COUNT + 5))"), "--max-restarts", 1)
    assert messages_of(launcher)[1:] == [
        "the job has failed again: rank 0 exited with status 6",
        "gave up after restart 1 of 1. The first cause: rank 0 exited with status 5",
    ]
    assert launcher.returncode == 5


def test_a_negative_number_is_refused(launch):
    launcher = launch(1, ["true"], "--max-restarts=-1").wait()
    assert launcher.returncode == 1
    assert "--max-restarts must be 0 or more" in launcher.stderr


def test_a_signal_ends_a_restarted_job_for_good(launch):
    script = "[ $TORCHELASTIC_RESTART_COUNT = 0 ] && exit 1; echo started; exec sleep 600"
    launcher = launch(1, shell(script), "--max-restarts", 5)
    launcher.wait_for_output("started")
    launcher.send_signal(signal.SIGTERM)
    assert messages_of(launcher)[1:] == ["stopped by SIGTERM"]
    assert (launcher.returncode, launcher.stdout) == (143, "started\n")


def test_workers_that_were_all_told_to_stop_are_not_restarted(launch):
    launcher = launch(2, shell("echo started; exit 143"), "--max-restarts", 5).wait()
    assert (launcher.returncode, launcher.stdout) == (143, "started\n" * 2)


def test_a_machine_waits_only_once_for_others_that_have_gone(build, launch, processes):
    flags = ["--nnodes", 2, "--rendezvous", f"127.0.0.1:{processes.reserve_port()}", "--max-restarts", 9]
    script = f"[ $TORCHELASTIC_RESTART_COUNT = 0 ] && exit 7; exec {worker(build)[0]}"
    launcher = launch(1, shell(script), *flags, env={"GRADWIRE_JOIN_TIMEOUT": 0.2})
    assert messages_of(launcher)[-1].startswith("gave up after restart 1 of 9")
    assert launcher.returncode == 7


@pytest.mark.parametrize("end", ["die()", "sys.exit(3)"])
def test_a_replacement_that_comes_too_late_is_dismissed(play, end):
    script = f"""
        if restarts:
            mark("replacement")
            time.sleep(600)
        enter(0)
        if rank == 0:
            {end}
        enter(1, leader=1)
        after("replacement")
    """
    launcher = play(2, script, "--max-restarts", 5)
    (message,) = messages_of(launcher)
    assert message.startswith("a worker is lost and replaced (restart 1 of 5): rank 0 ")
    assert launcher.returncode == 0


@pytest.mark.parametrize(("victim", "status"), [(0, 137), (1, 0)])
@pytest.mark.parametrize("is_last", [False, True])
def test_only_rank_0_is_missed_at_the_very_end(play, victim, status, is_last):
    script = f"""
        enter(0)
        mark(str(rank))
        if (rank == {victim}) == {is_last}:
            after_end_of(str(1 - rank))
        if rank == {victim}:
            die()
    """
    launcher = play(2, script)
    assert messages_of(launcher)[-1].endswith(f"rank {victim} was killed by SIGKILL")
    assert launcher.returncode == status


def test_the_last_members_error_is_the_verdict(play):
    script = """
        enter(0)
        if rank == 0:
            die()
        enter(1, leader=1)
        print("error: the disk is full", file=sys.stderr)
        sys.exit(3)
    """
    launcher = play(2, script)
    assert messages_of(launcher)[-1] == "rank 1 exited with status 3: error: the disk is full"
    assert launcher.returncode == 3


def test_an_unused_replacement_leaves_its_restart_to_the_job(play):
    script = """
        if os.path.islink("failed"):
            sys.exit(print("done"))
        if restarts:
            mark("replacement")
            time.sleep(600)
        enter(0)
        if rank == 1:
            after("replacement")
            mark("failed")
        die()
    """
    launcher = play(2, script, "--max-restarts", 1)
    assert messages_of(launcher)[-1].startswith("the job has failed and starts again (restart 1 of 1)")
    assert (launcher.returncode, launcher.stdout) == (0, "done\n" * 2)


def test_a_member_that_is_slow_to_meet_is_not_expelled(play):
    script = """
        enter(0)
        if rank == 1:
            tell("summons", 1)
            mark("summoned")
            after("replacement")
        elif rank == 2 and not restarts:
            os.kill(os.getpid(), signal.SIGSTOP)
        elif rank == 2:
            mark("replacement")
        else:
            after("summoned")
            enter(1)
            after("replacement")
    """
    launcher = play(3, script, "--max-restarts", 5)
    assert messages_of(launcher) == [
        "a worker is lost and replaced (restart 1 of 5): "
        "rank 2 was killed, since the job had gone on without it"
    ]
    assert launcher.returncode == 0


def test_a_stopped_worker_does_not_hold_up_the_end(play):
    script = """
        enter(0)
        if rank == 0:
            os.kill(os.getpid(), signal.SIGSTOP)
        enter(1, leader=1)
    """
    launcher = play(2, script, "--grace", 600)
    assert (messages_of(launcher), launcher.returncode) == ([], 0)


def test_a_machines_newcomers_need_not_join_together(play):
    script = """
        if rank == 1:
            after("joined")
            time.sleep(1.5)  # longer than a straggler is spared
        enter(4 + rank, leader=None)
        mark(f"{rank}" if rank else "joined")
        after("1")
        enter(5, leader=None)
    """
    launcher = play(2, script, "--max-restarts", 5)
    assert (messages_of(launcher), launcher.returncode) == ([], 0)


def test_nobody_is_replaced_while_the_job_stops(play):
    script = """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        enter(0)
        mark(str(rank))
        print("started")
        signal.sigwait([signal.SIGTERM])
        if rank == 1:
            die()
        after_end_of("1")
        enter(1)
        sys.exit(143)
    """
    launcher = play(2, script, "--max-restarts", 5)
    wait_until(lambda: launcher.stdout.count("started") == 2, launcher)
    launcher.send_signal(signal.SIGTERM)
    assert messages_of(launcher) == ["stopped by SIGTERM"]
    assert (launcher.returncode, launcher.stdout) == (143, "started\n" * 2)
