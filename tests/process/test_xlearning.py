"""`gradwire train` and `predict` under a stand-in for XLearning, held to the results of one process."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from click_logs import write_criteo, write_libsvm
from PIL import Image
from processes import wait_until
from safetensors.numpy import load_file
from training import assert_same_weights, rows_of, saved_step, summary_of, write_pictures
from webhdfs import WebHdfs
from xlearning import XLearning

# Adam would blow the rounding of a gradient near zero up to a whole step.
STEADY = "--optimizer sgd --lr 0.02 --batch 16 --threads 1"
MLP, GPT = f"--model mlp {STEADY}", f"--model gpt --width 8 --heads 1 --layers 1 --length 8 {STEADY}"
WORKERS = ("--app-type", "distlightgbm", "--worker-num", 3)


@pytest.fixture
def fs(tmp_path):
    with WebHdfs(tmp_path / "hdfs") as started:
        write_pictures(started.root / "arrays", side=8)
        yield started


@pytest.fixture
def cluster(processes, tmp_path, fs):
    return XLearning(processes, tmp_path, fs)


@pytest.fixture
def submit(build, cluster):
    return lambda command, *flags, **options: cluster.submit(
        *flags, "--launch-cmd", f"{build}/bin/gradwire {command}", **options
    )


@pytest.fixture
def alone(build, processes, tmp_path):
    """Trains without a scheduler, and returns the run's folder."""

    def train(flags, data):
        out = tmp_path / "alone"
        process = processes.run(
            [build / "bin/gradwire", "train", *flags.split(), "--data", data, "--out", out]
        )
        assert process.returncode == 0, process
        assert "reporter" not in process.stderr
        return out

    return train


def write_books(folder, names):
    random = np.random.default_rng(0)
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(random.integers(97, 123, 200 + 150 * number, dtype=np.uint8).tobytes())
    return folder


def assert_same_run(out, expected_out):
    assert [row.get("samples") for row in rows_of(out)] == [
        row.get("samples") for row in rows_of(expected_out)
    ]
    actual, expected = (load_file(run / "model.safetensors") for run in (out, expected_out))
    assert_same_weights(actual, expected, 1e-4)


def assert_complete(application):
    assert application.wait().succeeded, application
    for worker in application.of_role("worker"):
        progress = worker.progress()
        assert progress == sorted(progress), worker
        assert 0 < progress[0] < progress[-1] == 1, worker


def uploaded(folder):
    """The one container's output that is not empty."""
    (only,) = folder.glob("container_*/")
    return only


def assert_refused(application, *texts):
    for worker in application.workers:
        assert worker.wait().returncode == 1, worker
        assert all(text in worker.stderr for text in texts), worker


@pytest.mark.parametrize(
    "kind",
    [
        WORKERS,
        pytest.param(
            (
                "--app-type",
                "tensorflow",
                "--worker-num",
                3,
                "--conf",
                "xlearning.tf.distribution.strategy=true",
            ),
            marks=pytest.mark.long,
        ),
        ("--app-type", "MXNET", "--worker-num", 3, "--ps-num", 1),
    ],
    ids=lambda flags: flags[1],
)
def test_workers_pool_their_downloads_and_train_one_model(submit, alone, fs, kind):
    """No worker is dealt both the pictures and their labels."""
    application = submit(
        f"train {MLP} --data data --out model",
        *kind,
        *("--input", f"{fs.url}/arrays#data", "--output", f"{fs.url}/result#model"),
    )
    assert_complete(application)
    assert_same_run(uploaded(fs.root / "result"), alone(MLP, fs.root / "arrays"))
    (leader,) = [worker for worker in application.workers if worker.stdout]
    assert summary_of([leader])["workers"] == 3


@pytest.mark.parametrize(
    ("strategy", "conf"),
    [("DOWNLOAD", "a=b"), ("PLACEHOLDER", "a=b"), ("PLACEHOLDER", "xlearning.env.maxlength=10")],
    ids=["download", "variable", "file"],
)
def test_a_worker_without_files_trains_too(submit, alone, fs, strategy, conf):
    clicks = fs.root / "clicks"
    clicks.mkdir()
    write_libsvm(clicks / "part-00000", 90, seed=0)
    write_libsvm(clicks / "part-00001", 7, seed=1)
    (clicks / "_SUCCESS").touch()
    flags = f"--model lr {STEADY} --epochs 2"
    application = submit(
        f"train {flags} --data ./data/ --out model",
        *("--app-type", "tensorflow", "--worker-num", 4, "--ps-num", 1, "--conf", conf),
        *("--input", f"{fs.url}/clicks#data", "--input-strategy", strategy),
        *("--output", f"{fs.url}/result#model", "--output-index", 0),
        keeps_idle_workers=True,
    )
    assert_complete(application)
    assert rows_of(fs.root / "result/model")[-1]["train"]["samples"] == 97
    assert_same_run(fs.root / "result/model", alone(flags, clicks))
    copies = [file for worker in application.of_role("worker") for file in worker.folder.glob("data/part-*")]
    assert len(copies) == (8 if strategy == "DOWNLOAD" else 0)


def test_an_input_with_a_pattern_leaves_the_other_files_out(submit, alone, fs, tmp_path):
    names = ["day1/part-0", "day1/part-1", "day10/part-0", "day10/part-1"]
    write_books(fs.root / "books", [*names, "old/part-0"])
    command = f"train {GPT} --data data --out {tmp_path}/run"
    flags = (*WORKERS, "--input", f"{fs.url}/books/day*#data")
    assert_refused(submit(command, *flags), "each have a file data/part-", "--input-strategy PLACEHOLDER")
    assert_complete(submit(command, *flags, "--input-strategy", "PLACEHOLDER"))
    assert_same_run(tmp_path / "run", alone(GPT, write_books(tmp_path / "chosen", names)))


@pytest.mark.parametrize("held", ["day2", "day2/part-1"])
def test_a_validation_set_inside_a_copied_input_is_not_trained_on(submit, alone, fs, tmp_path, held):
    names = ["day1/part-0", "day2/part-0", "day2/part-1"]
    write_books(fs.root / "books", [*names, "old/part-0"])
    application = submit(
        f"train {GPT} --data data --val data/{held} --out {tmp_path}/run",
        *(*WORKERS, "--input", f"{fs.url}/books/day*#data", "--input-strategy", "PLACEHOLDER"),
    )
    assert_complete(application)
    chosen = write_books(tmp_path / "chosen", names)
    assert_same_run(tmp_path / "run", alone(f"{GPT} --val {chosen / held}", chosen))


def write_colours(folder, count, seed):
    """One class's name starts with the other's, and cameras do start names with an underscore."""
    random = np.random.default_rng(seed)
    for label, name in enumerate(["red", "reddish"]):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            pixels = random.integers(0, 128, (8, 8, 3), dtype=np.uint8)
            pixels[..., label] += 120
            Image.fromarray(pixels).save(folder / name / f"_DSC{label}{index}.png")
    return folder


@pytest.mark.parametrize("pattern", ["", "/red*/*"], ids=["folder", "pattern"])
def test_pictures_by_class_and_a_validation_set(submit, alone, fs, tmp_path, pattern):
    photos, held = write_colours(fs.root / "photos", 9, seed=0), write_colours(fs.root / "held", 3, seed=1)
    flags = f"{MLP} --picture-size 8"
    expected = alone(f"{flags} --val {held}", photos)
    write_colours(photos / ("old" if pattern else "_temporary"), 1, seed=2)
    application = submit(
        f"train {flags} --data data --val val --out {tmp_path}/run",
        *(*WORKERS, "--input-strategy", "PLACEHOLDER"),
        *("--input", f"{fs.url}/photos{pattern}#data", "--input", f"{fs.url}/held#val"),
    )
    assert_complete(application)
    assert_same_run(tmp_path / "run", expected)
    last = rows_of(tmp_path / "run")[-1]
    assert (last["train"]["samples"], last["test"]["samples"]) == (18, 6)


def test_labels_may_lie_among_the_downloaded_pictures(submit, alone, fs):
    photos = write_colours(fs.root / "photos", 3, seed=0)
    (photos / "names.txt").write_text("warm\ncool\n")
    model = alone(f"{MLP} --picture-size 8", photos)
    application = submit(
        f"predict --model {model} --labels data/names.txt --micro-batch 1 --threads 1 data",
        *(*WORKERS, "--input", f"{fs.url}/photos#data"),
    )
    assert_complete(application)
    answers = [json.loads(line) for worker in application.workers for line in worker.stdout.splitlines()]
    assert [Path(answer["input"]).name for answer in answers] == sorted(p.name for p in photos.glob("*/*"))
    assert {answer["top"][0]["label"] for answer in answers} <= {"warm", "cool"}


@pytest.mark.long
@pytest.mark.parametrize("strategy", ["DOWNLOAD", "PLACEHOLDER"])
def test_a_model_its_labels_and_a_validation_set_may_be_inputs(submit, alone, fs, tmp_path, strategy):
    start = alone(MLP, fs.root / "arrays").rename(fs.root / "start")
    held = write_pictures(fs.root / "held", test=20, side=8)
    (fs.root / "names.txt").write_text("".join(f"class {index}\n" for index in range(10)))

    def run(command, *inputs):
        flags = [word for name in inputs for word in ("--input", f"{fs.url}/{name}")]
        application = submit(command, *WORKERS, "--input-strategy", strategy, *flags, keeps_idle_workers=True)
        assert_complete(application)
        return "".join(worker.stdout for worker in application.workers)

    command = f"train {STEADY} --init init --data data --val val --out {tmp_path}/run"
    run(command, "start#init", "arrays#data", "held#val")
    assert_same_run(tmp_path / "run", alone(f"{STEADY} --init {start} --val {held}", fs.root / "arrays"))
    assert rows_of(tmp_path / "run")[-1]["test"]["samples"] == 20

    command = "predict --model model --labels names --micro-batch 2 --threads 1 data/x_test.npy"
    answers = run(command, "start#model", "names.txt#names", "held#data")
    tops = [json.loads(line)["top"][0] for line in answers.splitlines()]
    assert len(tops) == 20
    assert all(top["label"] == f"class {top['index']}" for top in tops)


@pytest.mark.parametrize("kind", ["xlearning", "tensorflow"])
def test_workers_that_cannot_meet_do_not_train_on_their_shares(submit, fs, kind):
    write_books(fs.root / "books", ["a.txt", "b.txt"])
    application = submit(
        f"train {GPT} --data data --out model",
        *("--app-type", kind, "--worker-num", 2, "--input", f"{fs.url}/books#data"),
    )
    assert_refused(application)
    assert not any((worker.folder / "model").exists() for worker in application.of_role("worker"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--input-strategy", "STREAM"), "no worker has a file at data"),
        (("--conf", "xlearning.container.env.INPUT_FILE_LIST=[1]"), "INPUT_FILE_LIST is not a JSON object"),
        (
            ("--conf", 'xlearning.container.env.INPUT_FILE_LIST={"data":["/a","hdfs:///b"]}'),
            "share no folder",
        ),
    ],
)
def test_an_input_that_cannot_be_found_is_explained(submit, fs, flags, message):
    command = f"train {MLP} --data data --out model"
    assert_refused(submit(command, *WORKERS, "--input", f"{fs.url}/arrays#data", *flags), message)


def test_a_list_of_files_with_too_many_brackets_is_refused(build, cluster, fs, tmp_path):
    (tmp_path / "list").write_text("[" * (2**20 + 1))
    (tmp_path / "start.sh").write_text(
        f"cp {tmp_path}/list inputFileList.txt\nexec {build}/bin/gradwire train {MLP} --data data --out model"
    )
    application = cluster.submit(*WORKERS, "--launch-cmd", f"sh {tmp_path}/start.sh")
    assert_refused(application, "inputFileList.txt has more than 1048576 opening brackets")


@pytest.mark.parametrize("strategy", ["DOWNLOAD", "PLACEHOLDER"])
def test_predict_answers_each_input_once(build, processes, submit, alone, fs, strategy):
    model = alone(MLP, fs.root / "arrays").rename(fs.root / "model.tar.gz")
    (fs.root / "new").mkdir()
    for name, rows in ("a.npy", 40), ("b.npy", 1):
        np.save(fs.root / "new" / name, np.load(fs.root / "arrays/x_test.npy")[-rows:])
    (fs.root / "new/_SUCCESS").touch()
    application = submit(
        "predict --model model --micro-batch 4 --threads 1 data --out answers/all.jsonl",
        *("--app-type", "distlightgbm", "--worker-num", 4, "--cacheArchive", f"{fs.url}/model.tar.gz#model"),
        *("--input", f"{fs.url}/new#data", "--input-strategy", strategy),
        *("--output", f"{fs.url}/result#answers"),
        keeps_idle_workers=True,
    )
    assert_complete(application)

    def answers(text):
        lines = map(json.loads, text.splitlines())
        return [(Path(line["input"]).name, line["row"], line["top"][0]["index"]) for line in lines]

    files = sorted((fs.root / "new").glob("*.npy"))
    expected = answers(processes.run([build / "bin/gradwire", "predict", "--model", model, *files]).stdout)
    assert len(expected) == 41
    assert answers((uploaded(fs.root / "result") / "all.jsonl").read_text()) == expected


def test_the_second_attempt_resumes_and_another_application_does_not(submit, alone, fs):
    flags = f"{MLP} --epochs 2"
    job = (
        f"train {flags} --data data --out {fs.url}/run",
        *("--app-type", "tensorflow", "--worker-num", 2, "--ps-num", 1),
        *("--input", f"{fs.url}/arrays#data", "--input-strategy", "PLACEHOLDER"),
        *("--conf", "xlearning.app.max.attempts=2"),
    )
    fs.inject(
        "RENAME", lambda _: application.workers[1].send_signal(signal.SIGKILL), path="model.safetensors"
    )
    application = submit(*job)
    assert_complete(application)
    assert application.attempt == 2
    assert "resuming after step" in application.workers[0].stderr
    assert_same_run(fs.root / "run", alone(flags, fs.root / "arrays"))

    assert_refused(submit(*job), "holds another run's checkpoint")


@pytest.mark.parametrize(
    ("paths", "remedy"),
    [
        ("--data data --out {}/run", "In place of the alias data, give its URL"),
        ("--data {}/arrays --out model", "Give --out a URL"),
    ],
)
def test_an_evaluator_says_what_it_cannot_see(submit, fs, paths, remedy):
    application = submit(
        f"train {MLP} {paths.format(fs.url)}",
        *("--app-type", "tensorflow", "--worker-num", 2, "--ps-num", 1, "--tf-evaluator", "true"),
        *("--input", f"{fs.url}/arrays#data"),
    )
    evaluator = application.of_role("evaluator")[0].process.wait()
    assert evaluator.returncode == 1, evaluator
    assert remedy in evaluator.stderr
    assert_complete(application)


def test_the_example_trains_with_servers_and_an_evaluator(build, processes, cluster, fs, tmp_path):
    (fs.root / "gradwire.tar.gz").symlink_to(build)
    (fs.root / "clicks").mkdir()
    write_criteo(fs.root / "clicks/train.tsv", 600, seed=0)
    write_criteo(fs.root / "clicks/test.tsv", 101, seed=1)
    client = tmp_path / "xl-submit"
    client.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    client.chmod(0o755)
    script = Path(__file__).parents[2] / "examples/clusters/xlearning.sh"
    words = processes.run([script, fs.url], {"PATH": f"{tmp_path}:{os.environ['PATH']}"}).stdout.splitlines()

    application = cluster.submit(*words)
    evaluator = application.of_role("evaluator")[0].process
    wait_until(
        lambda: evaluator.returncode is not None or any(w.returncode for w in application.workers), "it"
    )
    assert evaluator.returncode == 0, application
    assert_complete(application)
    summary = summary_of(application.workers)
    assert (summary["workers"], summary["servers"], summary["steps"]) == (3, 2, saved_step(fs.root / "run"))
    scores = [json.loads(line) for line in (fs.root / "run/scores.jsonl").read_text().splitlines()]
    epochs = [row for row in rows_of(fs.root / "run") if "epoch" in row]
    assert [row["step"] for row in scores] == [row["step"] for row in epochs] == [3, 6]
    for score, epoch in zip(scores, epochs, strict=True):
        assert score["test"]["loss"] == pytest.approx(epoch["test"]["loss"], abs=1e-5)
        assert score["test"]["metrics"] == pytest.approx(epoch["test"]["metrics"], abs=1e-3)
