"""A job that its scheduler runs again resumes its own run, and no other."""

import json
import sys
import zlib
from pathlib import Path

import pytest
from processes import wait_until
from training import assert_all_fail, files_in, saved_step, summary_of, train, write_pictures

REFUSAL = "holds another run's checkpoint"


def slurm(job=7, restarts=0):
    return {"SLURM_JOB_ID": job} | ({"SLURM_RESTART_COUNT": restarts} if restarts else {})


def kubernetes(job="a1"):
    return {"JOB_COMPLETION_INDEX": 0, "WORLD_SIZE": 1, "JOB_UID": job}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("data") / "arrays", side=8)


@pytest.fixture
def command(build, data, out):
    return lambda *flags, out=out: train(build, data, out, "--batch", 32, "--threads", 1, *flags, model="mlp")


@pytest.mark.parametrize(
    "second",
    [pytest.param(slurm(restarts=1), marks=pytest.mark.long), kubernetes()],
    ids=["slurm", "kubernetes"],
)
def test_a_killed_job_goes_on_to_the_model_of_an_unbroken_one(processes, command, out, tmp_path, second):
    first = {name: value for name, value in second.items() if name != "SLURM_RESTART_COUNT"}
    killed = processes.start(command("--epochs", 5), first)
    wait_until(lambda: saved_step(out), "a checkpoint")
    killed.kill()
    rerun = processes.run(command("--epochs", 5), second)
    assert summary_of([rerun])["steps"] == 15
    assert "resuming after step" in rerun.stderr

    summary_of([processes.run(command("--epochs", 5, out=tmp_path / "unbroken"))])
    for name in "model.safetensors", "metrics.jsonl":
        assert files_in(out)[name] == files_in(tmp_path / "unbroken")[name]


def test_a_rerun_starts_afresh_if_there_is_no_checkpoint(processes, command, out):
    summary_of([processes.run(command(), slurm())])
    expected = files_in(out)
    for name in "checkpoint.safetensors", "model.safetensors", "config.json":
        (out / name).unlink()
    assert summary_of([processes.run(command(), slurm(restarts=1))])["steps"] == 3
    assert files_in(out)["metrics.jsonl"] == expected["metrics.jsonl"]


def test_only_the_first_command_of_a_later_attempt_is_a_rerun(processes, command, out):
    first = summary_of([processes.run(command(), slurm())])
    before = files_in(out)
    for other in slurm(), slurm(job=8), slurm(job=8, restarts=1), kubernetes(), {}:
        assert_all_fail([processes.run(command(), other)], REFUSAL)
    assert files_in(out) == before

    again = summary_of([processes.run(command(), slurm(restarts=1))])
    assert (again["steps"], again["test_loss"]) == (first["steps"], first["test_loss"])
    assert_all_fail([processes.run(command(), slurm(restarts=1))], REFUSAL)


def test_without_a_count_of_attempts_another_command_is_no_rerun(processes, command):
    summary_of([processes.run(command(), kubernetes())])
    assert_all_fail([processes.run(command("--lr", 1), kubernetes())], REFUSAL)
    assert_all_fail([processes.run(command(), kubernetes(job="b2"))], REFUSAL)


def test_a_run_that_somebody_else_has_continued_is_theirs(processes, command):
    summary_of([processes.run(command(), slurm())])
    summary_of([processes.run(command("--epochs", 2, "--resume"))])
    assert_all_fail([processes.run(command(), slurm(restarts=1))], REFUSAL)


def test_a_stored_tag_is_understood_and_an_unintelligible_one_is_nobodys(processes, command, out):
    stored = (Path(__file__).parents[1] / "compat/0.1/files/run-tag-v1.json").read_text()
    summary_of([processes.run(command())])
    tag = out / ".gradwire-run.json"
    later = json.dumps(json.loads(stored) | {"gradwire_run": 2})
    for text in later, stored[:40], stored.replace(":0}", ':"0"}'), "[]", stored + " " * 2**16:
        tag.write_text(text)
        assert_all_fail([processes.run(command(), slurm(restarts=1))], REFUSAL)

    tag.write_text(stored)
    assert "resuming after step 3" in processes.run(command(), slurm(restarts=1)).stderr
    written = json.loads(tag.read_text())
    assert written == json.loads(stored) | {
        "attempts": {"slurm-7": 1},
        "command": zlib.crc32("".join(f"{word}\0" for word in command()).encode()),
        "process": written["process"],
    }


def test_slurm_is_seen_through_gradwire_run(launch, command):
    assert launch(2, command(), env=slurm()).wait().returncode == 0
    assert REFUSAL in launch(2, command(), env=slurm()).wait().stderr
    rerun = launch(2, command(), env=slurm(restarts=1)).wait()
    assert rerun.returncode == 0, rerun
    assert "resuming after step 3" in rerun.stderr


def test_an_evaluator_waits_for_its_job_to_resume_an_older_run(processes, command):
    summary_of([processes.run(command(), slurm(job=6))])
    evaluator = processes.start(command(), slurm() | {"GRADWIRE_ROLE": "evaluator"})
    evaluator.wait_for_output("step 3: ")
    summary_of([processes.run(command("--epochs", 2, "--resume"), slurm())])
    assert evaluator.wait().returncode == 0, evaluator
    assert "step 6: " in evaluator.stderr


@pytest.mark.long
def test_torchrun_resumes_its_own_restarts_and_not_a_job_of_the_same_name(processes, command):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--max-restarts", 1, "--rdzv-id", "same"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", processes.reserve_port(), "--no-python"]
    fail_once = ["sh", "-c", '"$@" && test "$TORCHELASTIC_RESTART_COUNT" = 1', "sh"]
    first = processes.run([*torchrun, *fail_once, *command()])
    assert first.returncode == 0, first
    assert "resuming after step 3" in first.stderr
    second = processes.run([*torchrun, *command()])
    assert second.stderr.count(REFUSAL) == 2, second
