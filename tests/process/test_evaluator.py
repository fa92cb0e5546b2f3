"""`gradwire train` as an evaluator. Its scores are held to those that the workers compute."""

import json
import signal

import pytest
from click_logs import write_libsvm
from processes import wait_until
from training import assert_all_fail, rows_of, saved_step, summary_of, train, write_pictures
from webhdfs import WebHdfs

ROLE = {"GRADWIRE_ROLE": "evaluator"}
IMPATIENT = ROLE | {"GRADWIRE_STALL_TIMEOUT": 0.3}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_libsvm(folder / "train.svm", 96, seed=0)
    write_libsvm(folder / "test.svm", 50, seed=1)
    (folder / "book.txt").write_text("to be, or not to be, that is the question. " * 20)
    arrays = write_pictures(folder / "arrays", side=8)
    return {"mlp": arrays, "cnn": arrays, "resnet18": arrays, "lr": folder, "gpt": folder / "book.txt"}


@pytest.fixture
def command(build, data, out):
    return lambda *flags, model="mlp": train(
        build, data[model], out, "--batch", 32, "--threads", 1, *flags, model=model
    )


def scores_of(out):
    return [json.loads(line) for line in (out / "scores.jsonl").read_text().splitlines()]


def assert_scored(out, steps):
    assert [row["step"] for row in scores_of(out)] == steps
    expected = {row["step"]: row["test"] for row in rows_of(out) if "test" in row}
    for row in scores_of(out):
        assert row["test"]["samples"] == expected[row["step"]]["samples"]
        assert row["test"]["loss"] == pytest.approx(expected[row["step"]]["loss"], rel=1e-4)
        assert row["test"]["metrics"] == pytest.approx(expected[row["step"]]["metrics"], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("cnn", ()),
        ("lr", ()),
        ("gpt", ("--width", 8, "--heads", 1, "--layers", 1, "--length", 8, "--val", 0.2)),
        pytest.param("resnet18", (), marks=pytest.mark.long),
    ],
)
def test_it_waits_for_the_run_and_scores_each_checkpoint(processes, command, out, model, flags):
    words = command("--epochs", 3, *flags, model=model)
    evaluator = processes.start(words, ROLE)
    evaluator.wait_for_output("scoring the checkpoints")
    assert not out.exists()
    summary_of([processes.run(words)])
    assert evaluator.wait().returncode == 0, evaluator
    assert_scored(out, [3, 6, 9])


@pytest.fixture(params=["disk", pytest.param("hdfs", marks=pytest.mark.long)])
def address(request, out):
    """Of `out`."""
    with WebHdfs(out.parent) as fs:
        yield out if request.param == "disk" else f"{fs.url}/{out.name}"


def test_it_keeps_up_with_pruning_and_ends_with_a_stopped_run(processes, command, out, address):
    words = command("--epochs", 10**6, "--checkpoint-every", 1, "--kept-checkpoints", 2, model="lr")
    words += ["--out", address]
    evaluator, worker = processes.start(words, ROLE), processes.start(words)
    wait_until(lambda: evaluator.stderr.count("validation") >= 10 or evaluator.returncode, "ten scores")
    worker.send_signal(signal.SIGTERM)
    assert worker.wait().returncode == 143, worker
    assert evaluator.wait().returncode == 0, evaluator
    assert "warning" not in evaluator.stderr
    steps = [row["step"] for row in scores_of(out)]
    assert steps == sorted(set(steps))
    assert steps[-1] == saved_step(out)


def test_after_a_restart_it_passes_over_what_is_scored_or_damaged(processes, command, out):
    summary_of([processes.run(command("--epochs", 1))])
    assert processes.run(command(), ROLE).returncode == 0
    with (out / "scores.jsonl").open("a") as file:
        file.write('{"step":6,"te')
    summary_of([processes.run(command("--epochs", 4, "--resume", "--kept-checkpoints", 4))])
    damaged = out / "checkpoint.step-9.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"oops")

    evaluator = processes.run(command(), ROLE)
    assert evaluator.returncode == 0, evaluator
    assert evaluator.stderr.count(f"not scoring a damaged checkpoint: {damaged}") == 1, evaluator
    assert_scored(out, [3, 6, 12])


def test_it_leaves_a_foreign_file_of_scores_alone(processes, command, out):
    summary_of([processes.run(command())])
    for text in '{"bleu": 31.5}', '{"bleu": 31.5}\n':
        (out / "scores.jsonl").write_text(text)
        assert_all_fail([processes.run(command(), ROLE)], "something else than an evaluator's rows")
        assert (out / "scores.jsonl").read_text() == text


def test_it_gives_up_on_a_run_that_is_absent_or_dead(processes, command, out):
    evaluator = processes.run(command(), IMPATIENT)
    assert evaluator.returncode == 1, evaluator
    assert f"no run has appeared in {out} within 0.3 s" in evaluator.stderr

    summary_of([processes.run(command())])
    worker = processes.start(command("--epochs", 10**6, "--resume"))
    wait_until(lambda: saved_step(out) > 3, "a later checkpoint")
    worker.kill()
    evaluator = processes.run(command(), IMPATIENT)
    assert evaluator.returncode == 1, evaluator
    assert "has not ended, and has written nothing for 0.3 s" in evaluator.stderr
    assert scores_of(out)[-1]["step"] == saved_step(out)


def test_it_refuses_another_model_and_needs_a_validation_set(processes, command, out):
    summary_of([processes.run(command())])
    for model, message in ("cnn", "is of another model than this evaluator's"), ("gpt", "Give --val"):
        evaluator = processes.run(command(model=model), ROLE)
        assert evaluator.returncode == 1, evaluator
        assert message in evaluator.stderr
    assert not (out / "scores.jsonl").exists()


@pytest.mark.parametrize(
    "words",
    [
        "gradwire predict --model absent photo.jpg",
        "gradwire-bench allreduce",
        "gradwire-bench p2p",
        "gradwire-bench pushpull",
        "gradwire-bench train --model mlp",
    ],
)
def test_other_commands_leave_the_work_to_the_workers(build, processes, words):
    program, *arguments = words.split()
    process = processes.run([build / "bin" / program, *arguments], ROLE)
    assert (process.returncode, process.stdout) == (0, ""), process
