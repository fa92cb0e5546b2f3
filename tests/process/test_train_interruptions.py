"""`gradwire train` under signals."""

import json
import random
import signal
import time

import pytest
from processes import wait_until
from safetensors import safe_open
from training import (
    assert_all_fail,
    files_in,
    is_stopped,
    rows_of,
    saved_step,
    summary_of,
    train,
    write_pictures,
)

ENDLESS = ("--batch", 4, "--decay", "none", "--epochs", 10**6)


@pytest.fixture
def data(tmp_path):
    return write_pictures(tmp_path / "data", train=4000, side=8)


def start_endless(build, processes, data, out):
    ranks = processes.start_ranks(train(build, data, out, *ENDLESS), 2)
    ranks[0].wait_for_output("step 1/")
    return ranks


def assert_resumes_like_an_unbroken_run(build, processes, data, out):
    flags = ("--batch", 4, "--decay", "none", "--steps", saved_step(out) + 3, "--kept-checkpoints", 1)
    unbroken = out.with_name("unbroken")
    summary_of(processes.run_ranks(train(build, data, unbroken, *flags), 2))
    summary_of(processes.run_ranks(train(build, data, out, *flags, "--resume"), 2))
    assert rows_of(out) == rows_of(unbroken)
    assert files_in(out) == files_in(unbroken)


@pytest.mark.parametrize("receivers", [[0], [1], [0, 1]], ids=str)
def test_sigterm_saves_and_stops(build, processes, data, tmp_path, receivers):
    out = tmp_path / "run"
    ranks = start_endless(build, processes, data, out)
    for receiver in receivers:
        ranks[receiver].send_signal(signal.SIGTERM)
    assert [rank.wait().returncode for rank in ranks] == [143, 143], ranks

    summary = json.loads(ranks[0].stdout)
    assert summary["stopped"]
    assert summary["steps"] == saved_step(out) == rows_of(out)[-1]["step"]
    assert_resumes_like_an_unbroken_run(build, processes, data, out)


def test_sigterm_through_the_launcher(build, processes, data, tmp_path):
    out = tmp_path / "run"
    job = processes.start([build / "bin/gradwire", "run", "-n", 2, "--", *train(build, data, out, *ENDLESS)])
    job.wait_for_output("step 1/")
    job.send_signal(signal.SIGTERM)
    assert job.wait().returncode in (143, -signal.SIGTERM), job
    assert json.loads(job.stdout)["steps"] == saved_step(out)


def test_ctrl_c_returns_within_a_second_though_a_peer_is_stopped(build, processes, data, tmp_path):
    ranks = start_endless(build, processes, data, tmp_path / "run")
    ranks[1].send_signal(signal.SIGSTOP)
    ranks[0].send_signal(signal.SIGINT)
    # The timer is 0.6 s. The rest allows for a loaded machine, and is far below the peer timeout.
    assert ranks[0].wait(timeout=3).returncode in (130, -signal.SIGINT)


def test_lost_rank_is_named(build, processes, data, tmp_path):
    ranks = start_endless(build, processes, data, tmp_path / "run")
    ranks[1].kill()
    assert_all_fail([ranks[0].wait()], "lost rank 1")


def test_running_job_keeps_its_folder(build, processes, data, tmp_path):
    out = tmp_path / "run"
    running = start_endless(build, processes, data, out)
    running[0].send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(running[0].pid), "the job to stand still")
    before = files_in(out)
    intruders = processes.run_ranks(train(build, data, out, *ENDLESS, "--resume"), 2)
    assert_all_fail(intruders, "in use by another run")
    assert files_in(out) == before


def test_checkpoint_survives_kills(build, processes, data, tmp_path):
    """With a checkpoint after every small step, nearly all of rank 0's time goes into writing them."""
    out, moments = tmp_path / "run", random.Random(7)
    for attempt in range(12):
        before = saved_step(out)
        ranks = processes.start_ranks(
            train(build, data, out, *ENDLESS, "--resume", "--checkpoint-every", 1), 2
        )
        ranks[0].wait_for_output(f"step {before + 1}/")
        if attempt % 2:  # some attempts must get somewhere, however slow the disk
            wait_until(lambda before=before: saved_step(out) > before, "a new checkpoint")
        time.sleep(moments.uniform(0, 0.05))
        for rank in ranks:
            rank.kill()
        assert saved_step(out) >= before
        if (out / "model.safetensors").exists():
            assert len(safe_open(out / "model.safetensors", "np").keys()) == 8
    assert_resumes_like_an_unbroken_run(build, processes, data, out)
