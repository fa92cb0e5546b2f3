"""`gradwire run`: signals, terminals, and that no process outlives it."""

import contextlib
import fcntl
import os
import pty
import select
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest
from launching import python, shell
from processes import wait_until

# Notes every SIGINT and SIGTERM until SIGUSR1 ends it.
NOTE_SIGNALS = python("""
    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops | {signal.SIGUSR1})
    print("ready")
    while (number := signal.sigwait(stops | {signal.SIGUSR1})) != signal.SIGUSR1:
        print(number.name)
    for number in signal.sigpending() & stops:
        print(number.name)
""")

# Prints its keeper, itself, a child, and a daemon in a session of its own whose parent has gone.
FAMILY = """
    sleep 600 & child=$!
    daemon=$(setsid -f sh -c 'echo $$; exec sleep 600 >&-')
    echo $PPID $$ $child $daemon ready
"""


def wait_until_ready(launcher, workers):
    wait_until(lambda: launcher.stdout.count("ready") == workers, f"the workers of {launcher}")


def families(launcher, workers):
    wait_until_ready(launcher, workers)
    return [[int(pid) for pid in line.split()[:-1]] for line in launcher.stdout.splitlines()]


def state(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return "X"


def alive(groups):
    return [pid for group in groups for pid in group if state(pid) not in "XZ"]


class Terminal:
    """The controlling terminal of a launcher, 100 columns wide."""

    def __init__(self, launch, workers, command):
        self.fd, theirs = pty.openpty()
        self._shown = b""
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, bytes([24, 0, 100, 0, 0, 0, 0, 0]))
        self.launcher = launch(
            workers,
            command,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        os.close(theirs)

    def text(self):
        with contextlib.suppress(OSError):  # all have closed it
            while select.select([self.fd], [], [], 0)[0] and (chunk := os.read(self.fd, 4096)):
                self._shown += chunk
        return self._shown.decode().replace("\r\n", "\n")

    def wait_for(self, text, count=1):
        wait_until(lambda: self.text().count(text) >= count, f"{text!r} on the terminal")


@pytest.fixture
def on_terminal(launch):
    with contextlib.ExitStack() as cleanup:

        def start(workers, command):
            terminal = Terminal(launch, workers, command)
            cleanup.callback(os.close, terminal.fd)
            return terminal

        yield start


def test_a_terminal_gets_tags_and_workers_get_a_terminal(on_terminal):
    terminal = on_terminal(2, shell("[ -t 1 ] && [ -t 2 ] && stty size <&2"))
    assert terminal.launcher.wait().returncode == 0
    assert sorted(terminal.text().splitlines()) == ["[0] 24 96", "[1] 24 96"]


def test_a_progress_bar_is_redrawn_behind_its_tag(on_terminal):
    terminal = on_terminal(1, shell(r"printf '\r10%%' >&2; read go; printf '\r20%%\ndone\n'"))
    terminal.wait_for("\r[0] 10%")
    os.write(terminal.fd, b"\x04")
    terminal.launcher.wait()
    assert terminal.text() == "\r[0] 10%\r[0] 20%\n[0] done\n"


def test_another_rank_starts_a_line_of_its_own(on_terminal, tmp_path):
    script = (
        f"[ $RANK = 0 ] && printf bar || {{ until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo news; }}"
    )
    terminal = on_terminal(2, shell(script))
    terminal.wait_for("bar")
    (tmp_path / "go").touch()
    terminal.launcher.wait()
    assert terminal.text() == "[0] bar\n[1] news\n"


def test_ctrl_c_arrives_once_and_a_second_kills(on_terminal):
    terminal = on_terminal(2, NOTE_SIGNALS)
    terminal.wait_for("ready", 2)
    os.write(terminal.fd, b"\x03")
    terminal.wait_for("SIGINT", 2)
    time.sleep(1.2)
    os.write(terminal.fd, b"\x03")
    assert terminal.launcher.wait(timeout=20).returncode == 137
    assert terminal.text().count("SIGINT") == 2


def test_sigterm_to_the_launcher_and_its_group_arrives_once(launch):
    launcher = launch(2, NOTE_SIGNALS)
    wait_until_ready(launcher, 2)
    launcher.send_signal(signal.SIGTERM)
    wait_until(lambda: launcher.stdout.count("SIGTERM") == 2, "the signal")
    os.killpg(launcher.pid, signal.SIGTERM)
    time.sleep(0.2)
    launcher.send_signal(signal.SIGUSR1)
    assert launcher.wait().returncode == 0
    assert launcher.stdout.count("SIGTERM") == 2


def test_a_worker_behind_a_shell_has_time_to_save(launch):
    saver = python("""
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        print("ready")
        signal.sigwait({signal.SIGTERM})
        time.sleep(2.5)
        print("saved")
    """)
    launcher = launch(2, [*shell('"$@"; echo not reached'), "sh", *saver])
    wait_until_ready(launcher, 2)
    launcher.send_signal(signal.SIGTERM)
    assert launcher.wait().returncode == 143
    assert launcher.stdout.split() == ["ready", "ready", "saved", "saved"]
    assert launcher.stderr == "gradwire run: stopped by SIGTERM\n"


def test_a_worker_that_fails_while_stopping_is_reported(launch):
    # Short naps: one that starts just after the signal would otherwise use up the whole grace.
    script = "trap 'echo error: disk full >&2; exit 5' TERM; echo ready; while :; do sleep 0.1 & wait; done"
    launcher = launch(1, shell(script))
    wait_until_ready(launcher, 1)
    launcher.send_signal(signal.SIGTERM)
    assert launcher.wait().returncode == 5
    assert launcher.stderr.endswith("exited with status 5: error: disk full\n")


def test_a_worker_that_will_not_stop_is_killed(launch):
    launcher = launch(2, NOTE_SIGNALS, "--grace", 0.3)
    wait_until_ready(launcher, 2)
    launcher.send_signal(signal.SIGTERM)
    assert launcher.wait().returncode == 137
    assert "did not stop in time and was killed" in launcher.stderr


def test_under_nohup_a_hangup_does_nothing(launch):
    launcher = launch(
        1, NOTE_SIGNALS, "--grace", 0, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    wait_until_ready(launcher, 1)
    launcher.send_signal(signal.SIGHUP)
    time.sleep(0.2)
    launcher.send_signal(signal.SIGUSR1)
    assert launcher.wait().returncode == 0


def test_suspending_the_launcher_suspends_the_workers(launch):
    launcher = launch(2, shell("echo $$ ready; exec sleep 600"))
    everyone = [launcher.pid, *(pid for (pid,) in families(launcher, 2))]
    launcher.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(state(pid) == "T" for pid in everyone), "all to stop")
    launcher.send_signal(signal.SIGCONT)
    wait_until(lambda: all(state(pid) == "S" for pid in everyone), "all to go on")


def test_signals_pass_while_output_is_not_read(launch):
    launcher = launch(1, shell("echo $$ >&2; exec yes"), stdout=subprocess.PIPE)
    launcher.wait_for_output("\n")
    worker = int(launcher.stderr)
    wait_until(lambda: state(worker) == "S", "the pipes to fill")
    launcher.send_signal(signal.SIGTERM)
    wait_until(lambda: not alive([[worker]]), "the worker's end")
    launcher.popen.communicate(timeout=60)
    assert launcher.returncode == 143


@pytest.mark.parametrize("status", [0, 1])
def test_nothing_outlives_a_job_that_ends(launch, status):
    launcher = launch(1, shell(f"{FAMILY} exit {status}")).wait()
    assert launcher.returncode == status
    assert not alive(families(launcher, 1))


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, signal.SIGALRM]
)
def test_nothing_outlives_a_launcher_that_is_signalled(launch, number):
    launcher = launch(2, shell(f"{FAMILY} wait"))
    pids = families(launcher, 2)
    assert len(alive(pids)) == 8
    os.killpg(launcher.pid, number)
    assert launcher.wait().returncode != 0
    wait_until(lambda: not alive(pids), "all descendants to end")


def test_nothing_outlives_a_keeper(launch):
    launcher = launch(2, shell(f"{FAMILY} wait"))
    pids = families(launcher, 2)
    os.kill(pids[0][0], signal.SIGKILL)
    assert launcher.wait().returncode == 137
    assert not alive(pids)


def test_a_workers_group_ends_if_launcher_and_keeper_die_together(launch):
    launcher = launch(1, shell("sleep 600 & echo $PPID $$ $! ready; wait"))
    (pids,) = families(launcher, 1)
    launcher.send_signal(signal.SIGSTOP)
    os.kill(pids[0], signal.SIGKILL)
    launcher.kill()
    wait_until(lambda: not alive([pids]), "the worker and its child to end")
