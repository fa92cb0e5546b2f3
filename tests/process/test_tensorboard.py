"""The event files of `gradwire train`, read by the real TensorBoard and held to metrics.jsonl."""

import json
import signal

import pytest
from click_logs import write_criteo
from curves import (
    THROUGHPUT,
    Board,
    assert_curves_follow_rows,
    curves_from_rows,
    curves_in,
    event_files,
    point_steps,
    steps_of,
)
from processes import wait_until
from training import files_in, is_stopped, rows_of, saved_step, summary_of, train, write_pictures
from webhdfs import RemoteError

FLAGS = ("--batch", 12, "--threads", 1)
CONSTANT = ("--decay", "none")
FOR_EVER = ("--steps", 10**9, *CONSTANT)
WARNING = "warning: TensorBoard's curves may stay incomplete"


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """An epoch has 67 steps, of which the last is short."""
    return write_pictures(tmp_path_factory.mktemp("data") / "arrays", train=800, side=8)


@pytest.fixture
def command(build, data, out):
    return lambda *flags, out=out: train(build, data, out, *FLAGS, *flags, model="mlp")


@pytest.fixture
def run(processes, command):
    def to_its_end(*flags, **options):
        process = processes.run(command(*flags, **options))
        summary_of([process])
        return process

    return to_its_end


def go_back(out, step):
    """Leaves the folder as a kill does that comes before any later checkpoint is whole."""
    (out / f"checkpoint.step-{step}.safetensors").replace(out / "checkpoint.safetensors")
    for file in out.glob("checkpoint.step-*"):
        if int(file.stem.rpartition("-")[2]) > step:
            file.unlink()


@pytest.mark.parametrize(
    ("workers", "servers", "flags"),
    [
        (1, 0, ()),
        (2, 0, ("--clip-norm", 0.5, "--compress", "int8")),
        pytest.param(2, 0, ("--strategy", "sharded"), marks=pytest.mark.long),
        pytest.param(2, 1, ("--strategy", "ps"), marks=pytest.mark.long),
        (2, 1, ("--strategy", "ps", "--staleness", 3)),
    ],
)
def test_the_curves_are_those_of_the_rows(processes, command, out, workers, servers, flags):
    summary_of(processes.run_ranks(command("--steps", 155, *flags), workers, servers=servers))
    assert_curves_follow_rows(out, point_steps(155))
    curves = curves_in(out)
    assert steps_of(curves["validation/accuracy"]) == [67, 134, 155]
    measured = point_steps(155) if "--clip-norm" in flags else [1, *range(10, 101, 10), 150]
    assert steps_of(curves["optimizer/gradient_norm"]) == measured


def test_tables_are_in_the_norm_as_they_are_with_clipping(build, processes, tmp_path):
    write_criteo(tmp_path / "train.tsv", 400, seed=0)

    def norms(name, workers, *flags):
        words = train(build, tmp_path / "train.tsv", tmp_path / name, "--batch", 20, *flags, model="lr")
        summary_of(processes.run_ranks(words, workers, servers=workers - 1))
        return dict(curves_in(tmp_path / name)["optimizer/gradient_norm"])

    clipped = norms("clipped", 1, "--clip-norm", 1e9)
    assert norms("plain", 2) == pytest.approx({step: clipped[step] for step in (1, 10, 20)}, rel=1e-4)


def test_without_them_the_other_files_are_the_same(run, out, tmp_path):
    run("--steps", 20)
    run("--steps", 20, "--no-tensorboard", out=tmp_path / "plain")
    assert event_files(tmp_path / "plain") == []
    assert (tmp_path / "plain/model.safetensors").read_bytes() == (out / "model.safetensors").read_bytes()


@pytest.mark.parametrize("damage", [b"\xff" * 40, *long(b"", b"\x2a\x00\x00", bytes(4096))], ids=len)
def test_a_resumed_run_has_each_point_once(run, out, damage):
    run("--steps", 105)
    with event_files(out)[0].open("ab") as file:
        file.write(damage)
    run("--steps", 155, "--resume")
    run("--steps", 175, "--resume")
    go_back(out, 134)
    run("--steps", 160, "--resume", "--lr", 0.01)
    curves = curves_in(out)
    assert steps_of(curves["validation/loss"]) == [67, 105, 134, 160]
    expected = curves_from_rows(rows_of(out), point_steps(160, 105))
    for name in ("train/loss", "optimizer/learning_rate"):  # The point at 140 lacks the steps up to 134.
        assert [point for point in curves[name] if point[0] != 140] == [
            point for point in expected[name] if point[0] != 140
        ]
    assert steps_of(curves[THROUGHPUT]) == point_steps(160, 105)


@pytest.mark.parametrize("flags", [(), ("--no-tensorboard",)])
def test_an_attempt_that_never_saved_leaves_no_trace(run, out, flags):
    run("--steps", 70)
    (old,) = event_files(out)
    content = old.read_bytes()
    for file in out.iterdir():
        file.unlink()
    # From a host whose clock is ahead, and beside a file that is none of gradwire's.
    (out / "events.out.tfevents.4000000000.gradwire").write_bytes(content)
    (out / "mine").mkdir()
    theirs = [out / "events.out.tfevents.1.host", out / "mine" / old.name]
    for file in theirs:
        file.write_bytes(content)

    run("--steps", 20, "--seed", 1, *flags)
    assert [file.read_bytes() for file in theirs] == [content, content]
    theirs[0].unlink()
    if flags:
        assert curves_in(out) == {}
    else:
        assert_curves_follow_rows(out, point_steps(20))
        assert event_files(out)[-1].name == "events.out.tfevents.4000000001.gradwire"


def test_a_refused_run_leaves_them_alone(processes, command, run, out):
    run("--steps", 70)
    go_back(out, 67)
    before = files_in(out, events=True)
    for flags in [(), ("--resume", "--seed", 5)]:
        assert processes.run(command(*flags)).returncode == 1
        assert files_in(out, events=True) == before


def test_a_failure_to_write_is_one_warning(run, out):
    (out / "events.out.tfevents.0000000001.gradwire").mkdir(parents=True)
    process = run("--steps", 20, "--checkpoint-every", 5)
    assert process.stderr.count(WARNING) == 1, process
    assert "events.out.tfevents.0000000001.gradwire" in process.stderr
    assert saved_step(out) == 20


@pytest.mark.parametrize("strategy", ["allreduce", *long("sharded")])
def test_a_successor_completes_the_curves_and_the_old_leader_adds_nothing(
    processes, command, out, second, strategy
):
    words = command(*FOR_EVER, "--elastic", "--min-workers", 3, "--strategy", strategy)
    leader, *others = processes.start_ranks(words, 3, {"GRADWIRE_PEER_TIMEOUT": 3 * second})
    wait_until(lambda: saved_step(out) > 100 or leader.returncode, "two epochs")
    assert leader.returncode is None, leader
    leader.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(leader.pid), "rank 0 to stand still")
    others[0].wait_for_output("waiting for new workers")
    # Scores that came after the last checkpoint are written up to a second later.
    scored = [row["step"] for row in rows_of(out) if "test" in row]
    wait_until(lambda: steps_of(curves_in(out)["validation/loss"]) == scored, "the successor's last scores")
    before = files_in(out, events=True)
    leader.send_signal(signal.SIGCONT)
    assert leader.wait().returncode == 1, leader
    assert files_in(out, events=True) == before

    curves, last = curves_in(out), saved_step(out)
    steps = steps_of(curves["train/loss"])
    assert steps == sorted(set(steps))
    assert steps[: len(point_steps(min(last, 10_000))) - 1] == point_steps(min(last, 10_000))[:-1]
    assert steps[-1] <= last
    assert steps_of(curves["validation/loss"])[: (last - 1) // 67] == list(range(67, last, 67))


def test_an_evaluators_scores_are_a_run_of_their_own(processes, command, run, out):
    def evaluate():
        assert processes.run(command(), {"GRADWIRE_ROLE": "evaluator"}).returncode == 0
        return [json.loads(line) for line in (out / "scores.jsonl").read_text().splitlines()]

    run("--epochs", 2)
    evaluate()
    run("--epochs", 3, "--resume")
    scores = evaluate()
    assert [row["step"] for row in scores] == [67, 134, 201]
    assert curves_in(out / "evaluator") == curves_from_rows(scores, [])


@pytest.mark.parametrize("obstacle", ["a full quota", *long(None, "no appends")])
def test_on_hdfs(run, fs, obstacle):
    if obstacle == "no appends":
        fs.inject("APPEND", RemoteError("UnsupportedOperationException"), times=10**6)
    if obstacle == "a full quota":
        fs.inject("RENAME", RemoteError("DSQuotaExceededException"), path="curves", times=2)
    process = run("--steps", 30, "--checkpoint-every", 10, out=f"{fs.url}/run")
    assert process.stderr.count(WARNING) == (obstacle == "a full quota"), process
    assert_curves_follow_rows(fs.root / "run", point_steps(30))


@pytest.mark.long
def test_steps_go_on_while_hdfs_holds_their_points_up(build, processes, tmp_path, fs):
    data = write_pictures(tmp_path / "data", train=2_000_000, side=2)
    fs.inject("RENAME", "hang", path="curves")
    words = train(build, data, f"{fs.url}/run", *FOR_EVER, "--batch", 1, "--threads", 1, model="mlp")
    processes.start(words, {"GRADWIRE_HDFS_TIMEOUT": "1h"})
    wait_until(lambda: any("curves" in each.path for each in fs.requests if each.op == "RENAME"), "points")
    rows = fs.root / "run/metrics.jsonl"
    size = rows.stat().st_size
    wait_until(lambda: rows.stat().st_size > size + 2**20, "many more steps")
    assert event_files(fs.root / "run") == []


@pytest.mark.parametrize("loader", ["rust", *long("python")])
def test_a_running_tensorboard_follows_a_kill_and_a_resume(processes, command, run, out, tmp_path, loader):
    board = Board(processes, out, loader, tmp_path)
    run("--steps", 140, *CONSTANT)
    kept = (out / "checkpoint.safetensors").read_bytes()
    board.wait_for(curves_in(out))

    doomed = processes.start(command(*FOR_EVER, "--resume"))
    wait_until(lambda: saved_step(out) > 400 or doomed.returncode, "later saves")
    doomed.kill()
    board.wait_for(curves_in(out))

    for file in out.glob("checkpoint.*"):
        file.unlink()
    (out / "checkpoint.safetensors").write_bytes(kept)
    run("--steps", 250, *CONSTANT, "--resume", "--lr", 0.01)
    curves = curves_in(out)
    board.wait_for(curves)
    assert list(board.runs()) == ["."]
    for name in ("validation/loss", "validation/accuracy"):  # which the rows have dropped
        curves[name] = [point for point in curves[name] if point[0] != 140]
    assert_curves_follow_rows(out, point_steps(250), curves)
