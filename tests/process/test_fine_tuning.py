"""`gradwire train` on pictures and text, fresh and with --init."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from model_folders import (
    add_tokenizer,
    assert_top,
    edit_config,
    fine_tune,
    in_timm,
    in_transformers,
    lines_of,
    predict,
    write_classes,
    write_gpt2_folder,
    write_timm_folder,
)
from safetensors.numpy import load_file
from training import assert_all_fail, files_in, summary_of, train, write_pictures
from transformers import AutoTokenizer

TOKENIZE = Path(__file__).parents[2] / "examples/python/tokenize_text.py"
TEXT = "the quick brown fox jumps over the lazy dog. " * 40
SMALL_GPT = ["--width", 32, "--heads", 2, "--layers", 1, "--length", 16]


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return add_tokenizer(write_gpt2_folder(tmp_path_factory.mktemp("gpt2")))


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    return tmp_path / "text.txt"


def window_loss(model, tokens, length):
    windows = torch.tensor(np.array(tokens, np.int64)).unfold(0, length + 1, length)
    return F.cross_entropy(model(windows[:, :-1]).logits.flatten(0, 1), windows[:, 1:].flatten()).item()


def test_a_resnet_learns_new_classes_and_goes_back_into_timm(build, processes, tmp_path, out):
    init, data = write_timm_folder(tmp_path / "init"), write_classes(tmp_path / "data")
    held_out = write_classes(tmp_path / "val", count=2)
    (data / "red/cut.jpg").write_bytes((data / "red/0.jpg").read_bytes()[:700])
    flags = ["--val", held_out, "--batch", 8, "--epochs", 2, "--freeze", "[cbl]*", "--lr", 0.01]
    ranks = processes.run_ranks(fine_tune(build, init, data, out, *flags, "--skip-unreadable"), 2)
    summary = summary_of(ranks)
    assert "new head: the data's 3 classes are not the model's 4" in ranks[0].stderr
    assert 'classes: "blue", "green", "red"\n' in ranks[0].stderr
    assert "cut.jpg" in ranks[0].stderr + ranks[1].stderr
    assert f"before fine-tuning: validation loss {summary['initial_test_loss']:.4f}" in ranks[0].stderr
    assert f"; validation loss {summary['test_loss']:.4f}" in ranks[0].stderr
    assert summary["test_loss"] < summary["initial_test_loss"]
    before, after = (load_file(folder / "model.safetensors") for folder in (init, out))
    assert {name for name in before if not np.array_equal(before[name], after[name])} == {
        "fc.weight",
        "fc.bias",
    }

    model, transform = in_timm(out)
    assert model.pretrained_cfg["label_names"] == ["blue", "green", "red"]
    files = sorted(held_out.glob("*/*"))
    logits = model(torch.stack([transform(file) for file in files]))
    assert torch.equal(transform(files[0]), in_timm(init)[1](files[0]))
    loss = F.cross_entropy(logits, torch.arange(6) // 2).item()
    assert summary["test_loss"] == pytest.approx(loss, abs=1e-3)
    lines = lines_of(processes.run_ranks(predict(build, out, held_out), 2))
    assert [line["input"] for line in lines] == list(map(str, files))
    assert_top(lines, logits)


def test_a_gpt2_learns_its_tokenizers_tokens_and_goes_back(build, processes, gpt2, text, tmp_path, out):
    tokens = tmp_path / "tokens.npy"
    assert processes.run([sys.executable, TOKENIZE, gpt2, tokens, text, text]).returncode == 0
    once = AutoTokenizer.from_pretrained(gpt2).encode(TEXT)
    assert np.load(tokens).tolist() == [*once, 0, *once]

    flags = [
        "--val",
        shutil.copy(tokens, tmp_path / "copy.npy"),
        "--steps",
        6,
        "--lr",
        0.003,
        "--strategy",
        "sharded",
        "--recompute",
    ]
    summary = summary_of(processes.run_ranks(fine_tune(build, gpt2, tokens, out, *flags), 2))
    for key, folder in (("initial_test_loss", gpt2), ("test_loss", out)):
        assert summary[key] == pytest.approx(
            window_loss(in_transformers(folder), np.load(tokens), 24), abs=1e-4
        )
    assert summary["test_loss"] < summary["initial_test_loss"] - 0.3
    assert AutoTokenizer.from_pretrained(out).encode(TEXT) == once

    lines = lines_of([processes.run(predict(build, out, tokens))])
    assert_top(lines, in_transformers(out)(torch.tensor([once[-24:]])).logits[:, -1])

    process = processes.run(fine_tune(build, gpt2, tokens, out, *flags, "--resume", "--steps", 7))
    resumed = summary_of([process])
    assert "starting from the weights" not in process.stderr
    assert (resumed["steps"], resumed["initial_test_loss"]) == (7, None)


def test_a_fresh_gpt2_on_bytes_goes_into_transformers(build, processes, text, out):
    book = text.parent / "book"
    book.mkdir()
    shutil.copy(text, book)
    (book / "cover.jpg").touch()
    flags = [*SMALL_GPT, "--val", text, "--steps", 3]
    summary = summary_of([processes.run(train(build, book, out, *flags, model="gpt2"))])
    model = in_transformers(out)
    assert summary["test_loss"] == pytest.approx(window_loss(model, list(TEXT.encode()), 16), abs=1e-4)
    lines = lines_of([processes.run(predict(build, out, text))])
    assert_top(lines, model(torch.tensor([list(TEXT.encode()[-16:])])).logits[:, -1])


@pytest.mark.parametrize("family", ["gpt", "cnn-on-pictures", "mlp"])
def test_a_run_goes_on_from_anothers_result(build, processes, text, tmp_path, out, family):
    if family == "gpt":
        data, flags = text, [*SMALL_GPT, "--precision", "bf16"]
    elif family == "mlp":
        data, flags = write_pictures(tmp_path / "data", side=6), []
    else:
        data, flags = write_classes(tmp_path / "data"), ["--picture-size", 12, "--augmentation", "flip,crop"]
    first = tmp_path / "first"
    command = train(build, data, first, *flags, "--val", 0.25, "--steps", 3, model=family.split("-")[0])
    end = summary_of([processes.run(command)])
    process = processes.run(fine_tune(build, first, data, out, "--val", 0.25))
    assert summary_of([process])["initial_test_loss"] == pytest.approx(
        end["test_loss"], rel=0.01 if family == "gpt" else 1e-5
    )
    assert "new head" not in process.stderr
    assert ("keeping the head by position" in process.stderr) == (family == "mlp")
    assert (out / "config.json").read_text() == (first / "config.json").read_text()


def test_arrays_get_the_preprocessing_that_the_model_knows(build, processes, tmp_path, out):
    data, darker = (write_pictures(tmp_path / name, side=6) for name in ("data", "darker"))
    np.save(darker / "x_train.npy", np.load(data / "x_train.npy") // 4)
    first = tmp_path / "first"
    end = summary_of([processes.run(train(build, data, first, "--steps", 3))])
    start = summary_of([processes.run(fine_tune(build, first, darker, out))])
    assert start["initial_test_loss"] == pytest.approx(end["test_loss"], rel=1e-4)
    assert json.loads((out / "config.json").read_text()) == json.loads((first / "config.json").read_text())


def test_a_head_without_names_is_kept_by_position_unless_numbers_disagree(build, processes, tmp_path):
    first = tmp_path / "first"
    data = write_classes(tmp_path / "data", count=1)
    summary_of([processes.run(train(build, data, first, "--picture-size", 4, "--steps", 0, model="mlp"))])
    edit_config(first, {"labels": None, "classes": 3})
    numbered = write_classes(tmp_path / "numbered", ["0", "1", "10"], count=1)
    for folder, note in {data: "keeping the head by position", numbered: "new head"}.items():
        process = processes.run(fine_tune(build, first, folder, f"{folder}-run", "--steps", 0))
        summary_of([process])
        assert note in process.stderr


def test_pictures_without_usable_classes_are_refused(build, processes, tmp_path, out):
    inner = write_classes(tmp_path / "wrap/photos", count=1)
    odd = write_classes(tmp_path / "odd", ["tea", os.fsdecode(b"caf\xe9")], count=1)
    for data, message in {inner.parent: f"use --data {inner}", odd: rf'"caf\xe9" in {odd}'}.items():
        assert_all_fail([processes.run(train(build, data, out))], message)
        assert not out.exists()


def test_flags_that_do_not_suit_text_are_named(build, processes, text, tmp_path, out):
    def run(data, *flags):
        return processes.run(train(build, data, out, *SMALL_GPT, *flags, model="gpt"))

    assert_all_fail([run(text, "--vocabulary", 512)], "--vocabulary is 512")
    assert_all_fail([run(tmp_path)], f"--out lies in {tmp_path}")
    assert run(text, "--dropout", 1.5).returncode == 2
    assert not out.exists()
    out.mkdir()
    (out / "tokenizer.json").write_text("of an earlier model")
    assert_all_fail([run(text)], "tokenizer.json is not this model's")
    assert [file.name for file in out.iterdir()] == ["tokenizer.json"]


def test_an_unreadable_picture_stops_all_workers(build, processes, tmp_path, out):
    data = write_classes(tmp_path / "data", count=2)
    (data / "red/bad.png").write_text("no picture")
    assert_all_fail(processes.run_ranks(train(build, data, out, "--picture-size", 8), 2), "bad.png")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "tokenize_text.py"),
        ("--model cnn", "holds gpt2"),
        ("--layers 3", "has its size already"),
        ("--sync-batch-norm", "applies to the ResNets alone"),
        ("--data {tokens} --length 25", "takes at most 24 tokens"),
        ("--data {tokens} --val {text}", "tokenize_text.py"),
        ("--data {tokens} --out {init}/. --resume", "are the same folder"),
        ("--init distilbert/distilgpt2", "is not a folder"),
    ],
)
def test_what_is_refused_leaves_all_as_it_was(build, processes, gpt2, text, tmp_path, out, flags, message):
    np.save(tmp_path / "tokens.npy", np.arange(300))
    before = files_in(gpt2)
    words = [word.format(init=gpt2, text=text, tokens=tmp_path / "tokens.npy") for word in flags.split()]
    assert_all_fail([processes.run(fine_tune(build, gpt2, text, out, *words))], message)
    assert not out.exists()
    assert files_in(gpt2) == before
