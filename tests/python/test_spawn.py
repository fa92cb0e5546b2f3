"""gw.spawn: results, first causes, and what becomes of the workers when the caller is stopped."""

import contextlib
import io
import os
import re
import signal
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gradwire as gw
import numpy as np
import pytest
from processes import TIMEOUT, wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def time_limit():
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {TIMEOUT} s"))
    signal.alarm(TIMEOUT)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.fixture
def script(processes, tmp_path):
    def start(code, **options):
        path = tmp_path / "script.py"
        path.write_text("import os, sys, time\nimport gradwire as gw\n" + textwrap.dedent(code))
        return processes.start([sys.executable, path, "an argument"], **options)

    return start


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def in_rank_1(act):
    """A function for spawn. It is pickled by value, which spares the workers this file's imports."""

    def work():
        with gw.init() as world:
            world.barrier()
            if world.rank == 1:
                act()
            world.barrier()

    return work


@pytest.mark.parametrize("n", [1, np.int64(3)])
def test_results_come_back_by_rank(n):
    def work(factor):
        with gw.init() as world:
            values = np.array([factor * (world.rank + 1)])
            world.allreduce(values)
            return world.rank, world.size, values.item()

    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    assert gw.spawn(work, n, args=[10]) == [(rank, n, 5 * n * (n + 1)) for rank in range(n)]
    assert len(list(Path("/proc/self/fd").iterdir())) <= descriptors


def test_results_and_errors_leave_the_callers_classes_alone(script):
    process = script("""
        factor = 2

        class Model(Exception):
            made_here = 0

            def predict(self):
                return factor

        def work(fails):
            Model.made_here += 1
            if fails:
                raise Model()
            return Model()

        (model,) = gw.spawn(work, 1, args=[False])
        try:
            gw.spawn(work, 1, args=[True])
        except Model:
            factor = 3
        print(type(model) is Model, Model.made_here, model.predict())
    """).wait()
    assert process.stdout == "True 0 3\n", process


@pytest.mark.parametrize("size", [1 << 26, pytest.param((1 << 31) + 1, marks=pytest.mark.long)])
def test_large_arguments_and_results(size):
    values = np.resize(np.arange(251, dtype=np.uint8), size)
    (result,) = gw.spawn(np.invert, 1, args=[values])
    assert np.array_equal(result, ~values)


def test_the_example(processes):
    result = processes.run([sys.executable, ROOT / "examples/python/spawn.py"])
    assert result.stdout == "".join(f"rank {rank}: slope 3.0, offset -1.0\n" for rank in range(3)), result


def test_a_script_needs_no_guard_and_its_workers_are_fresh(script, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/helper.py").write_text("state = 'fresh'")
    result = script(
        f"""
        print("top")
        sys.path.append({str(tmp_path / "elsewhere")!r})
        import helper
        helper.state = "changed"

        class Answer(str): pass

        def work():
            print("out")
            print("err", file=sys.stderr)
            return Answer(f"{{helper.state}}, {{sys.argv[1]}}, {{sys.flags.optimize}}")

        print([(answer, type(answer) is Answer) for answer in gw.spawn(work, 2)])
        """
    ).wait()
    assert result.stdout == f"top\nout\nout\n{[('fresh, an argument, 0', True)] * 2}\n", result
    assert result.stderr == "err\nerr\n"


def test_the_interactive_prompt(processes, tmp_path):
    (tmp_path / "typed").write_text("import gradwire as gw\nx = 6\ngw.spawn(lambda: (x * 7, __debug__), 2)\n")
    with (tmp_path / "typed").open() as typed:
        result = processes.run([sys.executable, "-O", "-i"], stdin=typed)
    assert result.stdout == "[(42, False), (42, False)]\n", result


def test_output_follows_redirected_streams():
    def work():
        print("ä" * 50_000)
        print("unfinished", end="", file=sys.stderr)

    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        gw.spawn(work, 1)
    assert out.getvalue() == "[0] " + "ä" * 50_000 + "\n"
    assert err.getvalue() == "[0] unfinished\n"


def test_jobs_nest_and_run_side_by_side(monkeypatch):
    monkeypatch.setenv("GRADWIRE_ROLE", "server")
    monkeypatch.setenv("GRADWIRE_SERVERS", "1")

    def outer():
        with gw.init() as world:
            inner = gw.spawn(lambda: gw.init().size, world.rank + 1)
            world.barrier()
            return inner

    with ThreadPoolExecutor() as pool:
        beside = pool.submit(gw.spawn, lambda: "beside", 1)
        assert gw.spawn(outer, 2) == [[1], [2, 2]]
        assert beside.result() == ["beside"]


def test_a_module_that_spawns_when_imported_is_refused(script, tmp_path):
    (tmp_path / "unguarded.py").write_text("import gradwire as gw\ndef work(): pass\ngw.spawn(work, 1)")
    result = script("import unguarded").wait()
    assert "a worker imported a module that calls spawn" in result.stderr.splitlines()[-1], result


def test_the_cause_is_raised_though_its_witnesses_fail_first():
    class Broken(Exception):
        pass

    def work():
        world = gw.init()
        world.barrier()
        if world.rank == 2:
            world.abort("giving up")
            time.sleep(0.3)
            raise Broken("bad batch", 7)
        try:
            world.barrier()
        except gw.PeerLost as error:
            if world.rank == 1:
                raise RuntimeError("the step failed") from error
            raise

    with pytest.raises(Broken) as raised:
        gw.spawn(work, 3)
    assert raised.value.args == ("bad batch", 7)
    assert re.match(r'in rank 2 .*in work\n +raise Broken\("bad batch"', str(raised.value.__cause__), re.S)


def test_the_cause_is_raised_under_gloo():
    def work():
        import torch.distributed as dist

        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 1:
            dist.destroy_process_group()
            time.sleep(0.3)
            raise KeyError("label")
        dist.barrier()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        with pytest.raises(KeyError, match="label"):
            gw.spawn(work, 2)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), r"rank 1 \(pid \d+\) was killed by SIGKILL"),
        (lambda: os._exit(3), r"rank 1 \(pid \d+\) exited with status 3"),
        (lambda: os._exit(os.EX_SOFTWARE), r"rank 1 \(pid \d+\) exited with status 70"),
        (lambda: sys.exit("no data"), "rank 1 raised SystemExit: no data"),
        (lambda: sys.exit(0), "rank 1 raised SystemExit: 0"),
    ],
)
def test_a_worker_that_ends_itself_is_named(act, message):
    with pytest.raises(gw.Error, match=f"^spawn: {message}") as raised:
        gw.spawn(in_rank_1(act), 2)
    assert type(raised.value) is gw.Error


def test_a_worker_that_leaves_without_failing():
    with pytest.raises(gw.Error, match="rank 0 exited with status 0 before its function returned"):
        gw.spawn(lambda: os._exit(0), 1)
    with pytest.raises(gw.PeerLost) as raised:
        gw.spawn(in_rank_1(lambda: os._exit(0)), 2)
    assert raised.value.rank == 1


def test_neither_a_thread_nor_a_busy_worker_holds_up_a_failure():
    def work():
        if os.environ["RANK"] == "0":
            time.sleep(1000)
        threading.Thread(target=time.sleep, args=[1000]).start()
        raise ValueError("early")

    with pytest.raises(ValueError, match="early"):
        gw.spawn(work, 2)


def test_what_cannot_be_pickled():
    lock = threading.Lock()

    class Picky(Exception):
        def __init__(self, what, where):
            super().__init__(f"{what} at {where}")

    def throw(make):
        raise make()

    with pytest.raises(gw.InvalidArgument, match=r"must be picklable: .*_thread\.lock"):
        gw.spawn(lambda: lock, 1)
    with pytest.raises(gw.Error, match=r"the result cannot be sent back: .*_thread\.lock"):
        gw.spawn(lambda: [bytes(1 << 20), threading.Lock()], 1)
    with pytest.raises(gw.Error, match="the result of rank 0 cannot be unpickled"):
        gw.spawn(lambda: Picky("smoke", "dawn"), 1)
    with pytest.raises(gw.Error, match=r"rank 0 raised .*Picky: smoke at dawn") as raised:
        gw.spawn(throw, 1, args=[lambda: Picky("smoke", "dawn")])
    assert "in throw" in str(raised.value.__cause__)
    with pytest.raises(gw.Error, match=r"rank 0 raised ValueError: <unlocked _thread\.lock"):
        gw.spawn(throw, 1, args=[lambda: ValueError(threading.Lock())])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *[({"n": n}, f"n must be an integer from 1 to 1024, not {n!r}") for n in (0, 1025, 2.0, "2", True)],
        ({"servers": -1}, "servers must be an integer from 0 to 1024, not -1"),
        ({"servers": 2, "replicas": 3}, "replicas must be 1 or 2, not 3"),
        ({"servers": 1, "replicas": 2}, "2 replicas need as many servers, not 1"),
        ({"fn": None}, "fn must be callable, not None"),
        ({"args": "text"}, "args must be a tuple or a list, not str"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(gw.InvalidArgument, match=re.escape(message)):
        gw.spawn(**{"fn": print, "n": 1} | arguments)


WAITING = """
    import signal, subprocess

    def work():
        daemon = subprocess.Popen(["sleep", "1000"], start_new_session=True)
        {prelude}
        try:
            print("pids", os.getpid(), daemon.pid)
            while True:
                time.sleep(0.05)
        finally:
            print("cleaned up")

    gw.spawn(work, 2)
"""


def wait_for_pids(caller):
    wait_until(lambda: caller.stdout.count("pids") == 2 or caller.returncode is not None, "both workers")
    pids = re.findall(r"\d+", caller.stdout)
    assert len(pids) == 4, caller
    return pids


def start_waiting(script, prelude=""):
    return script(WAITING.format(prelude=prelude))


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_reaches_the_workers_and_then_the_caller(script, send):
    caller = start_waiting(script)
    pids = wait_for_pids(caller)
    send(caller.pid, signal.SIGINT)
    assert caller.wait().returncode == -signal.SIGINT, caller
    assert caller.stdout.count("cleaned up") == 2
    assert caller.stderr.count("Traceback") == 1
    assert not any(map(is_running, pids))


def test_a_second_ctrl_c_kills(script):
    caller = start_waiting(script, "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'refused\\n'))")
    pids = wait_for_pids(caller)
    caller.send_signal(signal.SIGINT)
    caller.wait_for_output("refused")
    caller.send_signal(signal.SIGINT)
    assert caller.wait(timeout=20).returncode == -signal.SIGINT, caller  # sooner than the launcher's grace
    wait_until(lambda: not any(map(is_running, pids)), "the workers to end")


def test_nothing_outlives_a_caller_that_is_killed(script, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    caller = start_waiting(script)
    pids = wait_for_pids(caller)
    caller.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, pids)), "the workers to end")
    assert list((tmp_path / "tmp").iterdir()) == []
