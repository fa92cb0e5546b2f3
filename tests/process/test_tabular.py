"""`gradwire train` and `gradwire predict` on tables. The reader has tests of its own."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from csv_tables import RENTS, Twin, adult, flats, train_on, write
from model_folders import assert_top, lines_of, predict
from optional_modules import require_module
from processes import Processes
from safetensors.numpy import load_file
from sklearn.metrics import r2_score, roc_auc_score
from training import assert_all_fail, assert_same_weights, summary_of
from webhdfs import WebHdfs

FORMAT_1 = Path(__file__).parents[1] / "compat/0.1/files/tabular-v1"
RENT = ("--label", "rent", "--ignored", "tier", "--threads", 1)
TIER = ("--label", "tier", "--ignored", "rent", "--threads", 1)
BRIEFLY = ("--hidden", "16,8", "--steps", 10)
NEW = flats(50, seed=1)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    return write(flats(), folder / "flats.csv"), write(NEW, folder / "new.csv")


@pytest.fixture(scope="module")
def trained(build, files, tmp_path_factory):
    """For each label, the folder and the process of a run."""
    folder = tmp_path_factory.mktemp("runs")
    with Processes(folder) as processes:

        def run(name, *flags):
            return folder / name, processes.run(
                train_on(build, files[0], folder / name, *flags, "--val", files[1])
            )

        yield {"rent": run("rent", *RENT), "tier": run("tier", *TIER, "--epochs", 20, "--hidden", 32)}


def weights_of(out):
    return (out / "model.safetensors").read_bytes()


def values_of(ranks):
    return np.array([line["value"] for line in lines_of(ranks)])


def test_a_quantity_is_learned_and_reported_in_its_own_units(build, processes, files, trained):
    out, process = trained["rent"]
    lines = lines_of([processes.run(predict(build, out, files[1]))])
    assert [(line["input"], line["line"]) for line in lines] == [(str(files[1]), n) for n in range(2, 52)]
    values = np.array([line["value"] for line in lines])
    np.testing.assert_allclose(values, Twin(out).values(NEW), atol=2e-3)

    summary = summary_of([process])
    assert summary["test_r2"] == pytest.approx(r2_score(NEW["rent"], values), abs=1e-5)
    assert summary["test_r2"] > 0.95
    assert summary["test_rmse"] == pytest.approx(np.sqrt(np.mean((NEW["rent"] - values) ** 2)), rel=1e-3)
    assert summary["test_accuracy"] is None
    assert f"RMSE {summary['test_rmse']:.5g}, R2 {summary['test_r2']:.4f}" in process.stderr
    assert process.stderr.count("\nepoch ") == 10
    assert all(name in process.stderr for name in NEW.columns)


def test_classes_are_learned_and_named(build, processes, files, trained):
    out, process = trained["tier"]
    lines = lines_of([processes.run(predict(build, out, files[1]))])
    assert_top(lines, Twin(out)(NEW).detach())
    accuracy = np.mean(NEW["tier"] == [line["top"][0]["label"] for line in lines])
    assert summary_of([process])["test_accuracy"] == pytest.approx(accuracy)
    assert accuracy > 0.7


@pytest.mark.parametrize("kept", [["area, m2"], ["city"]])
def test_two_classes_have_an_auc_and_one_kind_of_column_is_enough(build, processes, tmp_path, kept):
    table = flats().assign(dear=lambda t: np.where(t["rent"] > 900, "yes", "no"))[[*kept, "dear"]]
    file, held_out = write(table[:120], tmp_path / "a.csv"), write(table[120:], tmp_path / "b.csv")
    flags = ("--label", "dear", "--val", held_out, "--hidden", "none", "--steps", 10)
    summary = summary_of([processes.run(train_on(build, file, tmp_path / "run", *flags))])
    logits = Twin(tmp_path / "run")(table[120:]).detach()
    expected = roc_auc_score(table["dear"][120:], (logits[:, 1] - logits[:, 0]).double().round(decimals=6))
    assert summary["test_auc"] == pytest.approx(expected, abs=0.01)
    assert_top(lines_of([processes.run(predict(build, tmp_path / "run", held_out))]), logits)


def test_an_unseen_category_gets_the_average_answer(build, processes, trained, tmp_path):
    file = write(NEW.assign(city="Ulm").drop(columns=["rent", "tier"]), tmp_path / "ulm.csv")
    values = values_of([processes.run(predict(build, trained["rent"][0], file))])
    average = NEW["rent"] + 60 * (flats()["city"].map(RENTS).mean() - NEW["city"].map(RENTS))
    assert np.abs(values - average).mean() < 60  # the cities span 540


def test_a_column_of_many_values_is_pytorchs_too(build, processes, tmp_path):
    table = flats().assign(street=[f"street {row // 2}" for row in range(200)])
    file = write(table, tmp_path / "streets.csv")
    summary_of([processes.run(train_on(build, file, tmp_path / "run", *RENT, *BRIEFLY))])
    twin = Twin(tmp_path / "run")
    assert twin.embeddings[2].weight.shape == (101, 16)
    values = values_of([processes.run(predict(build, tmp_path / "run", file))])
    np.testing.assert_allclose(values, twin.values(table), atol=2e-3)


@pytest.mark.long
def test_a_column_of_thousands_of_values_is_not_learned_by_heart(build, processes, tmp_path):
    people = adult()
    people["zip"] = [f"z{code}" for code in np.random.default_rng(0).integers(0, 3000, len(people))]
    flags = ("--label", "income", "--val", 0.2, "--threads", 1)
    command = train_on(build, write(people, tmp_path / "people.csv"), tmp_path / "run", *flags)
    assert summary_of([processes.run(command)])["test_loss"] < 0.35  # about 0.32 without the column


def messy(table, file):
    """As a German spreadsheet saves it, after some work by hand."""
    text = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n").replace(";gas", "; gas ")
    file.write_bytes(f"\ufeffWohnungen 2026;;\r\n\r\n{text};;;;;\r\n".encode())
    return file


def test_a_messy_table_gives_the_same_model_and_predictions(build, processes, files, tmp_path):
    variants = {
        "clean": (files[0], files[1]),
        "messy": (
            messy(flats().assign(floor=1).iloc[:, ::-1].rename(columns=str.title), tmp_path / "flats.csv"),
            messy(
                NEW[["heating", "age", "city", "area, m2"]].rename(columns=str.upper), tmp_path / "new.csv"
            ),
        ),
    }
    found = {}
    for name, (data, new) in variants.items():
        summary_of([processes.run(train_on(build, data, tmp_path / name, *RENT, *BRIEFLY, "--val", 0.2))])
        found[name] = lines_of([processes.run(predict(build, tmp_path / name, new))])
    assert weights_of(tmp_path / "messy") == weights_of(tmp_path / "clean")
    assert [line | {"input": str(files[1]), "line": line["line"] - 2} for line in found["messy"]] == found[
        "clean"
    ]


def test_the_flags_of_the_format_reach_the_reader(build, processes, files, tmp_path):
    text = flats().to_csv(index=False, sep="\t", decimal=",", na_rep="-999")
    (tmp_path / "odd.txt").write_bytes(("a\tb\tc\td\te\trent\n" + text).encode("cp1252"))
    flags = ("--encoding", "CP1252", "--delimiter", "tab", "--decimal", ",", "--header-line", 2)
    found = []
    for data, own in ((files[0], ()), (tmp_path / "odd.txt", flags)):
        out = tmp_path / data.stem
        summary_of([processes.run(train_on(build, data, out, *RENT, *BRIEFLY, *own, "--missing", "-999"))])
        found.append(values_of([processes.run(predict(build, out, *own, data))]).tolist())
    assert found[0] == found[1]


def test_several_files_are_one_table(build, processes, files, tmp_path):
    (tmp_path / "parts").mkdir()
    parts = [write(flats()[:70], tmp_path / "parts/a.csv"), write(flats()[70:], tmp_path / "parts/b.csv.gz")]
    for name, data in {"whole": files[0], "listed": parts, "folder": tmp_path / "parts"}.items():
        summary_of([processes.run(train_on(build, data, tmp_path / name, *RENT, *BRIEFLY))])
        assert weights_of(tmp_path / name) == weights_of(tmp_path / "whole")

    expected = Twin(tmp_path / "whole").values(flats())
    command = predict(
        build, tmp_path / "whole", tmp_path / "parts", "--micro-batch", 23, "--out", tmp_path / "answers"
    )
    for workers in (1, 3):  # the second replaces the first one's file, and leaves two workers without a row
        assert lines_of(processes.run_ranks(command, workers)) == []
        answers = pd.read_json(tmp_path / "answers", lines=True)
        assert answers["input"].tolist() == [str(parts[0])] * 70 + [str(parts[1])] * 130
        assert answers["line"].tolist() == [*range(2, 72), *range(2, 132)]
        np.testing.assert_allclose(answers["value"], expected, atol=2e-3)


def test_workers_train_the_model_of_one(build, processes, files, tmp_path):
    flags = (*TIER, *BRIEFLY, "--optimizer", "sgd", "--dropout", 0.2)
    for workers in (1, 3):
        summary_of(processes.run_ranks(train_on(build, files[0], tmp_path / str(workers), *flags), workers))
    alone, together = (load_file(tmp_path / name / "model.safetensors") for name in "13")
    assert_same_weights(together, alone, 1e-6)


def test_a_reproducible_run_resumes_with_other_workers(build, processes, files, tmp_path):
    def command(name, *flags, data=files[0]):
        common = (*RENT, "--hidden", 16, "--val", 0.2, "--reproducible", "--decay", "none")
        return train_on(build, data, tmp_path / name, *common, *flags)

    expected = summary_of([processes.run(command("whole", "--steps", 12))])
    summary_of(processes.run_ranks(command("parts", "--steps", 7, "--elastic"), 2))
    assert_all_fail([processes.run(command("parts", "--steps", 12, "--resume", data=files[1]))], "/columns/")
    resumed = summary_of(processes.run_ranks(command("parts", "--steps", 12, "--resume"), 3))
    assert weights_of(tmp_path / "parts") == weights_of(tmp_path / "whole")
    assert resumed["test_r2"] == expected["test_r2"]


def test_fine_tuning_keeps_the_models_columns(build, processes, files, trained, tmp_path):
    start, process = trained["rent"]
    data = write(flats(seed=2).assign(rent=lambda t: t["rent"] + 100).iloc[:, ::-1], tmp_path / "dearer.csv")
    flags = ("--init", start, "--val", files[1], "--steps", 20)
    summary = summary_of([processes.run(train_on(build, data, tmp_path / "run", *flags, "--label", "RENT"))])
    assert summary["initial_test_loss"] == pytest.approx(summary_of([process])["test_loss"], rel=1e-4)
    assert (tmp_path / "run/config.json").read_text() == (start / "config.json").read_text()
    assert np.mean(Twin(tmp_path / "run").values(NEW) - Twin(start).values(NEW)) > 20
    for wrong, message in {"--label": 'predicts "rent"', "--ignored": "has its columns already"}.items():
        assert_all_fail(
            [processes.run(train_on(build, data, tmp_path / "no", *flags, wrong, "age"))], message
        )


def test_fine_tuning_remembers_its_words_for_a_missing_value(build, processes, trained, tmp_path):
    marked = write(NEW.assign(age=-999), tmp_path / "marked.csv")
    flags = ("--init", trained["rent"][0], "--missing", "-999", "--steps", 1)
    summary_of([processes.run(train_on(build, marked, tmp_path / "run", *flags))])
    values = values_of([processes.run(predict(build, tmp_path / "run", marked))])
    np.testing.assert_allclose(values, Twin(tmp_path / "run").values(NEW.assign(age=np.nan)), atol=2e-3)


def test_a_label_in_tiny_units_gets_no_rmse_of_zero(build, processes, tmp_path):
    file = write(NEW.assign(rent=NEW["rent"] * 1e-27), tmp_path / "tiny.csv")
    summary = summary_of(
        [processes.run(train_on(build, file, tmp_path / "run", *RENT, *BRIEFLY, "--val", 0.2))]
    )
    assert summary["test_rmse"] is None
    assert summary["test_r2"] is not None


def test_workers_with_different_tables_are_refused_briefly(build, processes, tmp_path):
    streets = [f"street {row // 2}" for row in range(200)]
    for rank in (0, 1):
        write(flats(seed=rank).assign(street=streets), tmp_path / f"{rank}.csv")
    gradwire = build / "bin/gradwire"
    with_own_table = ["sh", "-c", 'exec "$@" --data "$0/$RANK.csv"', tmp_path]
    command = [gradwire, "train", "--out", tmp_path / "run", *RENT, *BRIEFLY]
    process = processes.run([gradwire, "run", "-n", 2, "--", *with_own_table, *command])
    assert process.returncode == 1, process
    assert "has a config of" in process.stderr
    assert "street 50" not in process.stderr


def test_a_run_on_hdfs_has_an_evaluator_and_predicts(build, processes, files, tmp_path):
    require_module(build, "webhdfs")
    with WebHdfs(tmp_path / "hdfs") as fs:
        (fs.root / "flats.csv.gz").write_bytes(gzip.compress(files[0].read_bytes()))
        data, out = f"{fs.url}/flats.csv.gz", f"{fs.url}/run"
        command = train_on(build, data, out, *RENT, "--hidden", 8, "--epochs", 1, "--val", 0.2)
        summary = summary_of([processes.run(command)])
        evaluator = processes.run(command, {"GRADWIRE_ROLE": "evaluator", "GRADWIRE_STALL_TIMEOUT": 0.3})
        assert f"R2 {summary['test_r2']:.4f}" in evaluator.stderr, evaluator
        values = values_of([processes.run(predict(build, out, data))])
    np.testing.assert_allclose(values, Twin(fs.root / "run").values(flats()), atol=2e-3)


def test_the_stand_in_for_a_gpu_trains_the_cpus_model(build, processes, files, tmp_path, gpus):
    found = {}
    for device in ("cpu", "cuda"):
        flags = (*RENT, "--hidden", 8, "--steps", 4, "--optimizer", "sgd", "--val", 0.2, "--device", device)
        summary = summary_of([processes.run(train_on(build, files[0], tmp_path / device, *flags), gpus("0"))])
        assert summary["device"] == device
        command = predict(build, tmp_path / device, files[1], "--device", device)
        found[device] = values_of([processes.run(command, gpus("0"))])
    np.testing.assert_allclose(found["cuda"], found["cpu"], rtol=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "is a CSV file: name the column to predict with --label"),
        ("--model mlp", "give --label COLUMN and no --model"),
        ("--model mlp --label rent", "--label applies to CSV files alone"),
        ("--model gpt --data a.txt b.txt", "--data has 2 paths, and gpt takes one"),
        ("--model gpt --data last.txt", "last.txt"),
        ("--label rent --data other.csv", "--data is given more than once"),
        ("--label price", "price"),
        ("--label rent --hidden 8,,8", "'' is not a whole number of at least 1"),
        ("--label rent --hidden 65537", "must be a list of whole numbers from 1 to 65536"),
        ("--label rent --delimiter ;;", "neither one ASCII character nor tab"),
        ("--label rent --decimal ;", "';' is not available"),
        ("--label rent --picture-size 8", "applies to pictures alone"),
        ("--label rent --ignored tier [age]", "[age]"),
    ],
)
def test_bad_flags_are_refused(build, processes, files, tmp_path, flags, message):
    process = processes.run(train_on(build, files[0], tmp_path / "run", *flags.split()))
    assert process.returncode in (1, 2), process
    assert message in process.stderr
    assert not (tmp_path / "run").exists()


def test_a_bad_table_ends_all_workers_and_leaves_no_predictions(build, processes, files, trained, tmp_path):
    def run(*arguments):
        return processes.run_ranks(predict(build, trained["rent"][0], *arguments), 2)

    out = ("--out", tmp_path / "answers")
    stray = write(NEW.assign(age=[1] * 40 + ["old"] * 10), tmp_path / "stray.csv")
    assert_all_fail(run(stray, "--micro-batch", 4, *out), "stray.csv", "42", "old")
    assert_all_fail(run(files[1], write(NEW.drop(columns="city"), tmp_path / "short.csv"), *out), "city")
    assert not (tmp_path / "answers").exists()
    assert_all_fail(run(files[1], tmp_path / "misspelt.csv"), "misspelt.csv")
    assert_all_fail(run(stray, "--out", stray), "which is to be read")
    assert_all_fail(run(stray, "--top-k", 1), "this model predicts a quantity")
    assert len(values_of(run(stray, "--missing", "old"))) == 50


def test_a_file_with_only_a_header_is_named(build, processes, tmp_path):
    empty = tmp_path / "empty.csv"
    empty.write_text((FORMAT_1 / "rows.csv").read_text().splitlines()[0] + "\n")
    result = processes.run(predict(build, FORMAT_1, empty, FORMAT_1 / "rows.csv"))
    assert len(lines_of([result])) == 5
    assert result.stderr.count("has no rows") == 1
    assert f"{empty} has no rows" in result.stderr


def test_a_folder_of_the_first_format_predicts_as_it_did(build, processes):
    lines = lines_of([processes.run(predict(build, FORMAT_1, FORMAT_1 / "rows.csv"))])
    rows = pd.read_csv(FORMAT_1 / "rows.csv").fillna({"heating": ""})
    np.testing.assert_allclose([line["value"] for line in lines], rows["predicted"], rtol=1e-5)
    np.testing.assert_allclose(Twin(FORMAT_1).values(rows), rows["predicted"], rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "format is 2, and this gradwire reads only format 1"),
        ({"columns": []}, "must have a number or a text"),
        ({"columns": [{"name": "a"}]}, "columns[0].kind is missing"),
        ({"columns": [{"name": "a", "kind": "text", "categories": ["b", "a"]}]}, "order of their bytes"),
        ({"label": {"name": "y", "kind": "number", "mean": 0, "deviation": 0}}, "label.deviation is 0"),
        ({"label": {"name": "y", "kind": "ignored"}}, "must be a number, or text with categories"),
        ({"hidden": [65536] * 64}, "does not fit the tabular"),
    ],
)
def test_a_damaged_config_is_named(build, processes, tmp_path, changes, message):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | changes)
    )
    assert_all_fail([processes.run(predict(build, folder, folder / "rows.csv"))], "config.json", message)
