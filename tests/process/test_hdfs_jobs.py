"""`train` and `predict` with their files on HDFS, against the same on a disk."""

import json
import shutil
import signal
import uuid

import pytest
from click_logs import write_criteo
from model_folders import lines_of, predict, write_classes
from processes import wait_until
from training import files_in, is_stopped, rows_of, saved_step, summary_of, train, write_pictures
from webhdfs import RemoteError

FLAGS = ("--batch", 6, "--decay", "none", "--threads", 1)
FOR_EVER = ("--steps", 10**9)
# A job's lease on its folder lasts this long. Alone, it has no peer to lose by that.
SHORT_LEASE = {"GRADWIRE_PEER_TIMEOUT": "500ms"}


@pytest.fixture
def command(build, fs):
    write_pictures(fs.root / "data", train=600, side=8)
    return train(build, f"{fs.url}/data", f"{fs.url}/run", *FLAGS)


def losses_in(text):
    return [(row["step"], row["loss"]) for row in map(json.loads, text.splitlines()) if "lr" in row]


def step_in(checkpoint):
    header = json.loads(checkpoint[8 : 8 + int.from_bytes(checkpoint[:8], "little")])
    return json.loads(header["__metadata__"]["progress"])["steps"]


def kill_resume_and_predict(build, processes, tmp_path, data, top, get, workers, env):
    """`top` is a URL with a copy of `data`, and `get` gives a file below it, or None."""
    flags = (*FLAGS, "--reproducible", "--checkpoint-every", 5)
    command = train(build, f"{top}/data", f"{top}/run", *flags)
    ranks = processes.start_ranks([*command, *FOR_EVER], workers, env)

    def has_saved_twice():
        assert ranks[0].returncode is None, ranks
        return step_in(checkpoint) >= 10 if (checkpoint := get("run/checkpoint.safetensors")) else False

    wait_until(has_saved_twice, "two checkpoints")
    for rank in ranks:
        rank.kill()
    steps = step_in(get("run/checkpoint.safetensors")) + 12  # a rename may still be on its way
    resumed = processes.run_ranks([*command, "--resume", "--steps", steps], workers, env)
    assert summary_of(resumed)["steps"] == steps
    assert "resuming after step" in resumed[0].stderr
    assert "lacks some rows" not in resumed[0].stderr

    local = tmp_path / "local"
    summary_of([processes.run(train(build, data, local, *flags, "--steps", steps))])
    assert get("run/model.safetensors") == (local / "model.safetensors").read_bytes()
    assert losses_in(get("run/metrics.jsonl")) == losses_in((local / "metrics.jsonl").read_text())

    command = predict(build, f"{top}/run", f"{top}/data/x_test.npy", "--out", f"{top}/answers.jsonl")
    assert lines_of(processes.run_ranks(command, workers, env)) == []
    wanted = lines_of(processes.run_ranks(predict(build, local, data / "x_test.npy"), workers))
    assert len(wanted) == 50
    answers = list(map(json.loads, get("answers.jsonl").splitlines()))
    assert answers == [line | {"input": f"{top}/data/x_test.npy"} for line in wanted]


def test_a_job_is_killed_resumes_and_predicts_while_requests_fail(build, processes, tmp_path, fs):
    data = write_pictures(fs.root / "data", train=600, side=8)
    for op in ("OPEN", "CREATE", "APPEND", "RENAME", "DELETE"):
        for fault in ("lose_reply", "cut"):
            fs.inject(op, fault, skip=1)

    def get(name):
        with fs.lock:
            return (fs.root / name).read_bytes() if (fs.root / name).exists() else None

    kill_resume_and_predict(build, processes, tmp_path, data, fs.url, get, 1, SHORT_LEASE)
    assert [path.name for path in (fs.root / "run").glob(".*")] == [".gradwire-run.json"]


@pytest.mark.long
def test_a_job_is_killed_resumes_and_predicts_on_real_hdfs(build, processes, tmp_path, real_hdfs):
    data, top = write_pictures(tmp_path / "data", train=600, side=8), f"/{uuid.uuid4().hex}"
    real_hdfs.put(data, f"{top}/data")

    def get(name):
        return real_hdfs.get(f"{top}/{name}")

    url = f"hdfs://cluster{top}"
    kill_resume_and_predict(build, processes, tmp_path, data, url, get, 2, real_hdfs.environment)


def test_a_second_job_is_refused_while_the_first_lives(processes, fs, command):
    first = processes.start([*command, *FOR_EVER], {"GRADWIRE_PEER_TIMEOUT": "10s"})
    wait_until(lambda: (fs.root / "run/metrics.jsonl").exists() or first.returncode, "the first job")
    second = processes.run([*command, *FOR_EVER, "--resume"])
    assert second.returncode == 1, second
    assert "in use by another run that is still going" in second.stderr
    assert first.returncode is None, first


@pytest.mark.parametrize(
    ("op", "path"),
    [
        ("RENAME", "run/checkpoint."),
        pytest.param("APPEND", "", marks=pytest.mark.long),
        pytest.param("CREATE", "", marks=pytest.mark.long),
        pytest.param("RENAME", "checkpoint.safetensors", marks=pytest.mark.long),
    ],
)
def test_a_writer_that_stood_still_changes_nothing_when_it_wakes(processes, fs, command, op, path):
    """Its request is held, and carried out when a successor has finished."""
    run, may_go_on = fs.root / "run", []
    patient = {"GRADWIRE_HDFS_TIMEOUT": "1h"}
    sleeper = processes.start([*command, *FOR_EVER, "--checkpoint-every", 1], SHORT_LEASE | patient)
    wait_until(lambda: saved_step(run) > 2 or sleeper.returncode, "a few saves")

    def hold(_request):
        sleeper.send_signal(signal.SIGSTOP)
        wait_until(lambda: may_go_on or fs.closed.is_set(), "the successor")

    fs.inject(op, hold, path=path)
    wait_until(lambda: is_stopped(sleeper.pid), "the writer to stand still")
    steps = saved_step(run) + 3
    summary_of([processes.run([*command, "--resume", "--steps", steps, "--checkpoint-every", 1])])
    before = files_in(run, events=True)

    may_go_on.append(True)
    sleeper.send_signal(signal.SIGCONT)
    assert sleeper.wait().returncode == 1, sleeper
    assert "another worker has taken the folder over" in sleeper.stderr
    assert files_in(run, events=True) == before
    assert [row["step"] for row in rows_of(run) if "lr" in row] == list(range(1, steps + 1))


@pytest.mark.parametrize("obstacle", ["erasure coding", "router"])
def test_metrics_are_whole_where_nothing_can_be_appended(processes, fs, command, obstacle):
    fs.pins = obstacle != "router"
    fs.inject("APPEND", RemoteError("UnsupportedOperationException"), times=10**6)
    summary_of([processes.run([*command, "--steps", 9, "--checkpoint-every", 4])])
    assert [row["step"] for row in rows_of(fs.root / "run") if "lr" in row] == list(range(1, 10))


@pytest.mark.parametrize("kind", ["text", "pictures"])
def test_data_on_hdfs_trains_the_model_that_it_does_on_a_disk(build, processes, tmp_path, fs, kind):
    data = fs.root / "50% of it"
    if kind == "text":
        data.mkdir()
        for part in range(2):
            (data / f"part-{part}").write_text("".join(f"{part} {n * n}\n" for n in range(500)))
        (data / "_SUCCESS").touch()
        model, flags = "gpt", ("--length", 8, "--layers", 1, "--width", 16, "--heads", 2)
    else:
        write_classes(data, count=4)
        model, flags = "cnn", ("--picture-size", 8)
    flags = (*FLAGS, "--steps", 3, *flags)
    for place, out in [(data, tmp_path / "run"), (f"{fs.url}/{data.name}", f"{fs.url}/run")]:
        summary_of([processes.run(train(build, place, out, *flags, model=model))])
    assert (fs.root / "run/model.safetensors").read_bytes() == (
        tmp_path / "run/model.safetensors"
    ).read_bytes()

    tuning = [build / "bin/gradwire", "train", "--init", f"{fs.url}/run", "--data", f"{fs.url}/{data.name}"]
    summary_of([processes.run([*tuning, *FLAGS, "--steps", 1, "--out", f"{fs.url}/tuned"])])
    assert "are the same folder" in processes.run([*tuning, "--out", f"{fs.url}/./run/"]).stderr
    if kind == "text":
        assert "--out lies in" in processes.run([*tuning, "--out", f"{fs.url}/{data.name}/a/b"]).stderr


def test_a_run_with_tables_goes_to_a_disk_and_back(build, processes, tmp_path, fs):
    (fs.root / "data").mkdir()
    write_criteo(fs.root / "data/train.tsv", 100, seed=0)

    def run(data, out, steps, *flags):
        command = train(
            build, data, out, *FLAGS, "--steps", steps, "--kept-checkpoints", 2, *flags, model="lr"
        )
        assert summary_of([processes.run(command)])["steps"] == steps

    run(f"{fs.url}/data", f"{fs.url}/run", 3)
    shutil.copytree(fs.root / "run", tmp_path / "run")
    run(fs.root / "data", tmp_path / "run", 6, "--resume")
    shutil.copytree(tmp_path / "run", fs.root / "back")  # which follows links, as `hdfs dfs -put` does
    run(f"{fs.url}/data", f"{fs.url}/back", 9, "--resume")
    run(fs.root / "data", tmp_path / "straight", 9)
    assert files_in(fs.root / "back/tables-9") == files_in(tmp_path / "straight/tables-9") != {}
    assert not (fs.root / "back/tables-3").exists()


def test_predict_replaces_no_input(build, processes, fs, command):
    summary_of([processes.run([*command, "--steps", 1])])
    for out, cause in [
        ("x_test.npy", "which is to be read"),
        ("y_test.npy", "something else than predictions"),
    ]:
        inputs = f"{fs.url}/data/x_test.npy"
        refused = processes.run(predict(build, f"{fs.url}/run", inputs, "--out", f"{fs.url}//data/{out}"))
        assert refused.returncode == 1, refused
        assert cause in refused.stderr
