"""`gradwire run` with workers that train, and are killed or stopped."""

import json
import os
import re
import signal

import pytest
from launching import python
from processes import wait_until
from training import rows_of, summary_of, train, write_pictures

REPEATABLE = ("--batch", 8, "--micro-batch", 2, "--threads", 1, "--decay", "none", "--reproducible")
ENDLESS = ("--steps", 10**9)


class Run:
    """One folder, and the commands that train into it."""

    def __init__(self, build, processes, folder):
        self.build, self.processes, self.out = build, processes, folder / "run"
        self.data = write_pictures(folder / "data", train=40, test=8, side=8)

    def command(self, *flags):
        """Each worker first says who it is."""
        words = train(self.build, self.data, self.out, *REPEATABLE, *flags, model="mlp")
        return ["sh", "-c", 'echo "worker $RANK is $$" >&2; exec "$@"', "sh", *words]

    def assert_is_like_one_workers(self, *launchers):
        """Returns the summary, of which there must be one."""
        (line,) = "".join(launcher.stdout for launcher in launchers).splitlines()
        summary, alone = json.loads(line), self.out.with_name("alone")
        flags = (*REPEATABLE, "--steps", summary["steps"])
        summary_of([self.processes.run(train(self.build, self.data, alone, *flags, model="mlp"))])
        assert (self.out / "model.safetensors").read_bytes() == (alone / "model.safetensors").read_bytes()
        steps = [row["step"] for row in rows_of(self.out) if "lr" in row]
        assert steps == list(range(1, summary["steps"] + 1))
        return summary


@pytest.fixture
def run(build, processes, tmp_path):
    return Run(build, processes, tmp_path)


def pids_of(launcher, rank):
    return [int(pid) for pid in re.findall(rf"worker {rank} is (\d+)", launcher.stderr)]


def strike(launcher, rank, number=signal.SIGKILL):
    os.kill(wait_until(lambda: pids_of(launcher, rank), launcher)[-1], number)


def await_line(launchers, pattern, times=1):
    def seen():
        assert all(launcher.returncode is None for launcher in launchers), launchers
        return sum(len(re.findall(pattern, launcher.stderr)) for launcher in launchers) >= times

    wait_until(seen, launchers)


def stop(launchers):
    launchers[0].send_signal(signal.SIGTERM)
    assert [launcher.wait().returncode for launcher in launchers] == [143] * len(launchers), launchers


def test_an_elastic_job_outlives_all_but_its_last_worker(launch, run):
    launcher = launch(3, run.command("--elastic", *ENDLESS))
    await_line([launcher], "step 1/")
    for rank, rest in enumerate(["2 workers", "1 worker"]):
        strike(launcher, rank)
        await_line([launcher], rf"step \d+ with {rest} of")
    stop([launcher])
    assert re.findall(r"a worker is lost: rank (\d)", launcher.stderr) == ["0", "1"]
    assert run.assert_is_like_one_workers(launcher)["workers"] == 1


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_job_ends_well_without_its_first_worker(launch, run, second, restarts):
    held_at_its_first_message = python("""
        if rank == 0 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            print(f"worker 0 is {os.getpid()}", file=sys.stderr)
            reader, writer = os.pipe2(os.O_NONBLOCK)
            os.write(writer, bytes(1 << 20))
            os.set_blocking(writer, True)
            os.dup2(writer, 2)
        os.execv(sys.argv[1], sys.argv[1:])
    """)
    flags = (*REPEATABLE, "--elastic", "--min-workers", 1 + restarts, "--steps", 12)
    command = held_at_its_first_message + train(run.build, run.data, run.out, *flags, model="mlp")
    launcher = launch(2, command, "--max-restarts", restarts, env={"GRADWIRE_PEER_TIMEOUT": 3 * second})
    await_line([launcher], "rank 1 has waited .* which is alive")
    strike(launcher, 0)
    assert launcher.wait().returncode == 0, launcher
    summary = run.assert_is_like_one_workers(launcher)
    assert (summary["steps"], summary["workers"], summary["stopped"]) == (12, 1 + restarts, False)


def test_each_worker_in_turn_is_replaced(launch, run):
    launcher = launch(3, run.command("--elastic", *ENDLESS), "--max-restarts", 3)
    await_line([launcher], "step 1/")
    for rank in range(3):
        strike(launcher, rank)
        await_line([launcher], r"step \d+ with 3 workers of", rank + 1)
    stop([launcher])
    assert "starts again" not in launcher.stderr
    assert run.assert_is_like_one_workers(launcher)["workers"] == 3


def test_a_stopped_worker_is_killed_and_replaced(launch, run, second):
    env = {"GRADWIRE_PEER_TIMEOUT": 3 * second}
    launcher = launch(3, run.command("--elastic", "--min-workers", 3, *ENDLESS), "--max-restarts", 1, env=env)
    await_line([launcher], "step 1/")
    strike(launcher, 0, signal.SIGSTOP)
    await_line([launcher], r"step \d+ with 3 workers of")
    stopped, _ = pids_of(launcher, 0)
    assert f"rank 0 (pid {stopped}) was killed, since the job had gone on without it" in launcher.stderr
    stop([launcher])
    run.assert_is_like_one_workers(launcher)


@pytest.mark.parametrize("flags", [[], ["--elastic"]], ids=str)
def test_a_job_that_has_lost_all_goes_on_from_its_checkpoint(launch, run, flags):
    launcher = launch(2, run.command(*flags, *ENDLESS), "--max-restarts", 2)
    await_line([launcher], "epoch 3:")
    pids = [pids_of(launcher, rank)[0] for rank in range(2)]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in pids:
            os.kill(pid, number)
    await_line([launcher], r"resuming after step [1-9]")
    stop([launcher])
    run.assert_is_like_one_workers(launcher)


def test_a_restart_does_not_take_over_another_jobs_run(launch, processes, run):
    summary_of([processes.run(run.command("--steps", 2))])
    model = (run.out / "model.safetensors").read_bytes()
    launcher = launch(1, run.command("--steps", 4), "--max-restarts", 1).wait()
    assert launcher.returncode == 1
    assert "gave up after restart 1 of 1" in launcher.stderr
    assert (run.out / "model.safetensors").read_bytes() == model


def launch_two_machines(launch, processes, workers, command):
    flags = ["--nnodes", 2, "--rendezvous", f"127.0.0.1:{processes.reserve_port()}", "--max-restarts", 2]
    return [launch(workers, command, *flags, "--node-rank", node) for node in range(2)]


@pytest.mark.parametrize("workers", [1, 2])
def test_each_machine_replaces_its_own(launch, processes, run, workers):
    launchers = launch_two_machines(launch, processes, workers, run.command("--elastic", *ENDLESS))
    await_line(launchers, "step 1/")
    for node, launcher in enumerate(launchers):
        strike(launcher, node * workers)
        await_line(launchers, rf"step \d+ with {2 * workers} workers of", node + 1)
    stop(launchers)
    assert [launcher.stderr.count("(restart ") for launcher in launchers] == [1, 1]
    assert run.assert_is_like_one_workers(*launchers)["workers"] == 2 * workers


def test_two_machines_resume_an_elastic_job_that_has_lost_all_workers(launch, processes, run):
    launchers = launch_two_machines(launch, processes, 1, run.command("--elastic", *ENDLESS))
    await_line(launchers, "epoch 3:")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for rank, launcher in enumerate(launchers):
            strike(launcher, rank, number)
    await_line(launchers, r"resuming after step [1-9]")
    stop(launchers)
    run.assert_is_like_one_workers(*launchers)


def test_a_job_with_no_majority_is_started_again(launch, run):
    timeouts = {"GRADWIRE_PEER_TIMEOUT": 2, "GRADWIRE_JOIN_TIMEOUT": 8}
    launcher = launch(2, run.command("--elastic", *ENDLESS), "--max-restarts", 1, env=timeouts)
    await_line([launcher], "epoch 3:")
    strike(launcher, 1, signal.SIGSTOP)
    await_line([launcher], r"resuming after step [1-9]")
    stop([launcher])
    assert run.assert_is_like_one_workers(launcher)["workers"] == 2


def test_two_machines_start_again_together(launch, processes, run):
    launchers = launch_two_machines(launch, processes, 1, run.command(*ENDLESS))
    await_line(launchers, "epoch 3:")
    strike(launchers[1], 1)
    await_line(launchers, r"resuming after step [1-9]")
    stop(launchers)
    run.assert_is_like_one_workers(*launchers)
