"""`lr` and `dlrm` against PyTorch and scikit-learn."""

import gzip
import json

import numpy as np
import pytest
import torch
from click_logs import census, write_criteo, write_libsvm
from pages import example
from safetensors.numpy import load_file
from servers import start_job, table_of
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch_clicks import Model, train_epoch
from training import assert_all_fail, rows_of, summary_of, train

# PyTorch's own sparse Adagrad warns of this.
pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")


def write_words(path, rows, seed):
    """A tab-separated file with no numeric column."""
    samples = write_criteo(path, rows, seed)
    lines = [line.split("\t") for line in path.read_text().splitlines()]
    path.write_text("".join("\t".join([fields[0], *fields[14:]]) + "\n" for fields in lines))
    samples.x = samples.x[:, :0]
    return samples


FORMATS = {
    "criteo": (write_criteo, ()),
    "libsvm": (write_libsvm, ()),
    "words": (write_words, ("--numeric-columns", 0)),
}


@pytest.fixture
def run(build, processes, tmp_path):
    """Trains alone on the files in tmp_path, and gives the summary."""

    def run(model, out, *flags, env=None):
        command = train(build, tmp_path, tmp_path / out, "--threads", 1, *flags, model=model)
        return summary_of([processes.run(command, env)])

    return run


def default_optimizers(model, batch):
    dense, table, accumulator = {"lr": (0.005, 0.15, 1), "dlrm": (0.002, 0.1, 0.1)}[model.config["model"]]
    rows = model.embedding.parameters()
    return [
        torch.optim.Adam(model.dense, dense),
        torch.optim.Adagrad(rows, table, initial_accumulator_value=accumulator / batch**2),
    ]


def sgd_optimizers(model, _batch):
    return [torch.optim.SGD(model.parameters(), 0.3)]


def adam_optimizers(model, _batch):
    return [torch.optim.Adam(model.dense, 0.02), torch.optim.SparseAdam(model.embedding.parameters(), 0.02)]


def flat(parameters):
    return torch.cat([parameter.detach().flatten() for parameter in parameters])


@pytest.mark.parametrize(
    ("name", "layout", "flags", "optimizers"),
    [
        ("lr", "criteo", "", default_optimizers),
        ("lr", "criteo", "--optimizer adam --lr 0.02", adam_optimizers),
        ("lr", "libsvm", "--optimizer sgd --lr 0.3", sgd_optimizers),
        ("dlrm", "criteo", "", default_optimizers),
        ("dlrm", "criteo", "--optimizer sgd --lr 0.3 --width 5 --micro-batch 24", sgd_optimizers),
        ("dlrm", "libsvm", "", default_optimizers),
        ("dlrm", "words", "--optimizer sgd --lr 0.3", sgd_optimizers),
    ],
)
def test_twenty_steps_agree_with_pytorch(run, tmp_path, name, layout, flags, optimizers):
    write, layout_flags = FORMATS[layout]
    samples, test = write(tmp_path / "train.txt", 1250, seed=0), write(tmp_path / "test.txt", 301, seed=1)
    flags = (*flags.split(), *layout_flags, "--batch", 64)
    run(name, "start", *flags, "--steps", 0)
    summary = run(name, "end", *flags)

    keys = np.concatenate([samples.keys, test.keys])
    start, expected, actual = (Model(tmp_path / out, keys) for out in ("start", "start", "end"))
    losses = train_epoch(expected, samples, 64, optimizers(expected, 64))
    assert [row["loss"] for row in rows_of(tmp_path / "end")[:-1]] == pytest.approx(losses, rel=1e-4)
    for part in (lambda model: model.dense, lambda model: model.embedding.parameters()):
        # Rounding can tip a ReLU the other way, so single weights may differ by more than it.
        moved = (flat(part(expected)) - flat(part(start))).norm()
        assert (flat(part(actual)) - flat(part(expected))).norm() < 0.01 * moved

    logits = actual.logits(test)
    assert summary["test_auc"] == pytest.approx(roc_auc_score(test.y, logits), abs=2e-4)
    assert summary["test_loss"] == pytest.approx(log_loss(test.y, 1 / (1 + np.exp(-logits))), rel=1e-5)
    assert summary["test_accuracy"] == pytest.approx(np.mean((logits > 0) == test.y), abs=1e-6)


@pytest.mark.parametrize("rows", [50_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_dlrm_finds_planted_interactions_as_in_pytorch(build, sanitizer, processes, run, tmp_path, rows):
    if sanitizer:
        pytest.skip("a whole epoch is too slow under a sanitizer")
    samples, test = (
        write_criteo(tmp_path / "train.tsv", rows, 0),
        write_criteo(tmp_path / "test.tsv", rows // 10, 1),
    )
    jobs = (train(build, tmp_path, tmp_path / name, model=name) for name in ("lr", "dlrm"))
    linear, dlrm = (start_job(processes, job, 2, 2).summary(timeout=900) for job in jobs)

    run("dlrm", "start", "--steps", 0)
    peer = Model(tmp_path / "start", np.concatenate([samples.keys, test.keys]))
    train_epoch(peer, samples, 256, default_optimizers(peer, 256))
    logits = peer.logits(test)
    peer_auc, peer_loss = roc_auc_score(test.y, logits), log_loss(test.y, 1 / (1 + np.exp(-logits)))
    print(linear, dlrm, f"PyTorch: {peer_auc}, {peer_loss}; truth: {roc_auc_score(test.y, test.true_logits)}")
    assert dlrm["test_auc"] > linear["test_auc"] + 0.05
    assert dlrm["test_auc"] == pytest.approx(peer_auc, abs=0.005)
    assert dlrm["test_loss"] == pytest.approx(peer_loss, abs=0.01)


SPLITS = {"train": slice(20_000), "test": slice(20_000, None)}


def scikit_learns_auc(x, y):
    model = LogisticRegression(solver="newton-cholesky").fit(x[SPLITS["train"]], y[SPLITS["train"]])
    return roc_auc_score(y[SPLITS["test"]], model.decision_function(x[SPLITS["test"]]))


def test_lr_reaches_scikit_learn_on_the_census(build, processes, run, tmp_path):
    numbers, words, y = census()
    scaled = StandardScaler().fit(numbers[SPLITS["train"]]).transform(numbers)
    x = np.hstack([scaled, OneHotEncoder(sparse_output=False).fit_transform(words)])
    for split, lines in SPLITS.items():
        with gzip.open(tmp_path / f"{split}.svm.gz", "wb", compresslevel=1) as file:
            dump_svmlight_file(x[lines], 2 * y[lines] - 1, file)

    passes = ("--epochs", 5)
    reached = {
        "alone": run("lr", "alone", *passes),
        "ftrl": run("lr", "ftrl", "--optimizer", "ftrl", *passes),
        "servers": start_job(
            processes, train(build, tmp_path, tmp_path / "job", *passes, model="lr"), 3, 2
        ).summary(),
    }
    expected = scikit_learns_auc(x, y)
    print(expected, reached, run("lr", "one epoch"))
    for name, summary in reached.items():
        assert summary["test_auc"] == pytest.approx(expected, abs=0.005), name


def test_lr_reaches_scikit_learn_on_the_census_as_it_is(run, sanitizer, tmp_path):
    """Words are hashed, and numbers are not centred, which takes many epochs."""
    if sanitizer:
        pytest.skip("so many epochs are too slow under a sanitizer")
    numbers, words, y = census()
    table = np.column_stack([y.astype(int), numbers.astype(int), words])
    for split, lines in SPLITS.items():
        np.savetxt(tmp_path / f"{split}.tsv", table[lines], "%s", "\t")
    flags = ("--optimizer", "adam", "--lr", 0.03, "--steps", 2000, "--decay", "cosine")
    reached = run("lr", "run", "--numeric-columns", 6, *flags)["test_auc"]
    x = np.hstack([np.log1p(numbers), OneHotEncoder(sparse_output=False).fit_transform(words)])
    print(scikit_learns_auc(x, y), reached)
    assert reached == pytest.approx(scikit_learns_auc(x, y), abs=0.005)


@pytest.mark.parametrize(("name", "layout"), [("lr", "libsvm"), ("dlrm", "criteo"), ("dlrm", "libsvm")])
def test_a_gpu_trains_the_cpus_model(run, tmp_path, gpus, name, layout):
    for seed, split in enumerate(["train", "test"]):
        FORMATS[layout][0](tmp_path / f"{split}.txt", 30, seed)
    flags = ("--batch", 8, "--optimizer", "sgd")
    on_cpu, on_gpu = run(name, "cpu", *flags), run(name, "gpu", *flags, env=gpus("0"))
    assert on_gpu["device"] == "cuda"
    assert on_gpu["test_loss"] == pytest.approx(on_cpu["test_loss"], rel=1e-5)
    expected, actual = (
        load_file(tmp_path / d / "model.safetensors") | table_of(tmp_path / d) for d in ("cpu", "gpu")
    )
    for part, values in expected.items():
        assert actual[part] == pytest.approx(values, abs=1e-6), part


def test_the_tables_flags(run, tmp_path):
    samples = write_criteo(tmp_path / "train.tsv", 200, seed=0)
    keys, lines = np.unique(samples.keys, return_counts=True)

    def table(out, *flags):
        run("lr", out, "--batch", 1, *flags)
        return table_of(tmp_path / out)

    assert np.array_equal(table("all")["keys"], keys)
    assert np.array_equal(table("admitted", "--admit-at", 3)["keys"], keys[lines >= 3])
    assert 26 <= len(table("recent", "--max-age", 4)["keys"]) <= 26 * 6
    assert table("ftrl", "--optimizer", "ftrl")["rows"].all()
    # One sample's gradient is below 1, so it cannot overcome this.
    strong = table("l1", "--optimizer", "ftrl", "--l1", 1)["rows"]
    assert strong.any()
    assert not strong[lines == 1].any()
    assert not table("frozen", "--freeze", "embedding.*")


def test_summary_progress_and_config(build, processes, tmp_path):
    write_criteo(tmp_path / "day1", 300, seed=0)
    write_criteo(tmp_path / "day2", 100, seed=1)
    untested = processes.run(train(build, tmp_path / "day1", tmp_path / "untested", model="dlrm"))
    summary = summary_of([untested])
    assert (summary["steps"], summary["servers"]) == (2, 0)
    assert summary["test_auc"] is summary["test_loss"] is summary["test_accuracy"] is None
    assert "step 1  loss" in untested.stderr
    assert f"the table has {len(table_of(tmp_path / 'untested')['keys'])} rows" in untested.stderr

    flags = ("--val", tmp_path / "day2", "--seed", 7, "--width", 4, "--table-optimizer", "adam")
    tested = processes.run(train(build, tmp_path / "day1", tmp_path / "tested", *flags, model="dlrm"))
    assert f"AUC {summary_of([tested])['test_auc']:.4f}" in tested.stderr
    assert json.loads((tmp_path / "tested/config.json").read_text()) == {
        "model": "dlrm",
        "format": "criteo",
        "numeric_columns": 13,
        "categorical_columns": 26,
        "preprocessing": "sign(v) * log(1 + abs(v))",
        "hash": "splitmix64",
        "labels": ["0", "1"],
        "bottom": [64],
        "top": [128, 64],
        "embedding": {
            "width": 4,
            "optimizer": "adam",
            "initial_range": 0.05,
            "seed": 7,
            "folder": "tables/embedding.weight",
        },
    }


def test_the_manuals_python_scores_lines(run, tmp_path):
    names = example("recommenders.md#the-result").run(**example("data.md#the-hash").run())
    write_criteo(tmp_path / "train.tsv", 600, seed=0)
    test = write_criteo(tmp_path / "test.tsv", 50, seed=1)
    summary = run("lr", "run")

    logit, lines = names["load_lr"](tmp_path / "run"), (tmp_path / "test.tsv").read_bytes().splitlines()
    logits = np.array([logit(line.split(b"\t")[1:]) for line in lines])
    assert summary["test_loss"] == pytest.approx(log_loss(test.y, 1 / (1 + np.exp(-logits))), rel=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--width 8", "--width does not apply to lr"),
        ("--l1 1", "need --optimizer ftrl"),
        ("--weight-decay 0.1", "needs --optimizer adamw or sgd"),
        ("--momentum 0.9", "applies to --optimizer sgd alone"),
        ("--decay cosine", "needs --steps"),
        ("--lr 0.1 --table-lr 0.2", "both set the table's rate"),
        ("--optimizer ftrl --table-optimizer adam", "both name the table's rule"),
        ("--model dlrm --width 5000", "4096"),
        ("--numeric-columns 3", "0 tab-separated columns"),
        ("--val absent", "absent"),
        ("--freeze *", "no parameter to train"),
    ],
)
def test_flags_that_do_not_apply_are_refused(build, processes, tmp_path, flags, message):
    write_libsvm(tmp_path / "train.svm", 10, seed=0)
    command = train(build, tmp_path, tmp_path / "run", *flags.split(), model="lr")
    assert_all_fail([processes.run(command)], message)
    assert not (tmp_path / "run").exists()
