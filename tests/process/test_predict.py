"""`gradwire predict`: its inputs, its output, and what it makes of bad ones."""

import gzip
import json
import os
import signal
import struct

import numpy as np
import pytest
import torch
from model_folders import (
    assert_top,
    in_timm,
    in_transformers,
    lines_of,
    predict,
    write_classes,
    write_gpt2_folder,
    write_timm_folder,
)
from processes import wait_until
from safetensors.torch import save_file
from training import assert_all_fail

PIXELS = np.random.default_rng(0).integers(0, 256, (23, 5, 6, 3), dtype=np.uint8)
EARLIER = '{"input": "a.jpg", "error": "a.jpg: the file is empty"}\n'


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return write_timm_folder(tmp_path_factory.mktemp("resnet"))


class Cnn:
    """A folder as `gradwire train` writes it, for PIXELS."""

    def __init__(self, folder, seed=0):
        torch.manual_seed(seed)
        self.folder, nn = folder, torch.nn
        stages = [
            (nn.Conv2d(*widths, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for widths in ((3, 32), (32, 64))
        ]
        model = nn.Sequential(
            *stages[0], *stages[1], nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 3)
        )
        folder.mkdir()
        save_file(model.state_dict(), folder / "model.safetensors")
        steps = {"scale": 0.01, "mean": 1.0, "deviation": 0.25}
        config = {"model": "cnn", "input": [3, 5, 6], "labels": ["0", "1", "2"], "preprocessing": steps}
        (folder / "config.json").write_text(json.dumps(config))
        self.logits = model((torch.tensor(PIXELS).permute(0, 3, 1, 2) * 0.01 - 1) / 0.25).detach()


@pytest.fixture
def cnn(tmp_path):
    return Cnn(tmp_path / "cnn")


@pytest.fixture
def array(tmp_path):
    np.save(tmp_path / "x.npy", PIXELS)
    return tmp_path / "x.npy"


@pytest.mark.parametrize("workers", [1, 3])
def test_pictures_come_in_order_with_timms_answers(build, processes, resnet, tmp_path, workers):
    folder = write_classes(tmp_path / "in", count=3)
    odd = [tmp_path / os.fsdecode(name) for name in (b'[a,b] "q"\\\n\t.png', "ü.PNG".encode(), b"\xff.png")]
    for file, source in zip(odd, sorted(folder.glob("*/1.png")), strict=True):
        file.write_bytes(source.read_bytes())
    files = [odd[0], *sorted(folder.glob("*/*")), odd[2], odd[1], odd[0]]
    out = tmp_path / "out.jsonl"
    command = predict(
        build, resnet, odd[0], folder, "--top-k", 3, "--out", out, *files[-3:], "--micro-batch", 2
    )
    assert lines_of(processes.run_ranks(command, workers)) == []

    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [line["input"] for line in lines] == [os.fsencode(file).decode(errors="replace") for file in files]
    model, transform = in_timm(resnet)
    assert_top(lines, model(torch.stack([transform(file) for file in files])), 3)
    assert all(entry["label"] == ["ant", "bee", "cow", "doe"][entry["index"]] for entry in lines[0]["top"])


@pytest.mark.parametrize("workers", [1, 3])
def test_each_row_of_an_array_is_an_input(build, launch, cnn, array, tmp_path, workers):
    idx, planes, one, none = (
        tmp_path / name for name in ("x-idx4-ubyte.gz", "planes.npy", "one.npy", "none.npy")
    )
    idx.write_bytes(gzip.compress(struct.pack(">5I", 0x804, *PIXELS.shape) + PIXELS.tobytes()))
    np.save(planes, np.asfortranarray(PIXELS.transpose(0, 3, 1, 2), np.float64))
    np.save(one, PIXELS[4])
    np.save(none, PIXELS[:0])
    command = predict(build, cnn.folder, array, idx, idx, none, planes, one, "--micro-batch", 4)
    lines = lines_of([launch(workers, command).wait()])
    rows = [(str(file), row) for file in (array, idx, idx, planes) for row in range(23)]
    assert [(line["input"], line.get("row")) for line in lines] == [*rows, (str(one), None)]
    assert_top(lines, torch.cat([*[cnn.logits] * 4, cnn.logits[4:5]]))
    assert all(entry["label"] == str(entry["index"]) for entry in lines[0]["top"])


def test_an_array_without_rows_is_named(build, processes, cnn, tmp_path):
    np.save(tmp_path / "none.npy", PIXELS[:0])
    result = processes.run(predict(build, cnn.folder, tmp_path / "none.npy"))
    assert lines_of([result]) == []
    assert "none.npy has no rows" in result.stderr


def test_prompts_give_the_next_token(build, processes, tmp_path):
    folder, prompts = write_gpt2_folder(tmp_path / "gpt2"), [[5], [1, 299, 3], [7, 8, 9], list(range(99))]
    files = [
        tmp_path / name for name in ("a.npy", "b.bin", "c.npy", "d.npy", "beyond.npy", "rows.npy", "e.txt")
    ]
    np.array(prompts[1], np.uint16).tofile(files[1])
    for index, tokens in {0: prompts[0], 2: [prompts[2]], 3: prompts[3], 4: [300], 5: [[1], [2]]}.items():
        np.save(files[index], tokens)
    files[6].write_text("some text")
    assert_all_fail([processes.run(predict(build, folder, files[6]))], "tokenize_text.py")

    lines = lines_of(
        processes.run_ranks(predict(build, folder, *files[:6], "--skip-unreadable", "--micro-batch", 3), 2)
    )
    model = in_transformers(folder)
    assert_top(
        lines[:4], torch.stack([model(torch.tensor([prompt[-24:]])).logits[0, -1] for prompt in prompts])
    )
    assert "has the token 300" in lines[4]["error"]
    assert "one row of tokens" in lines[5]["error"]


def test_an_unreadable_input_stops_all_unless_it_is_skipped(build, processes, resnet, tmp_path):
    folder, out = write_classes(tmp_path / "in", count=2), tmp_path / "out/answers.jsonl"
    bad = folder / "red/0.jpg"
    os.truncate(bad, 700)
    out.parent.mkdir()
    out.write_text(EARLIER)
    command = predict(build, resnet, folder, "--out", out, "--micro-batch", 1)
    assert_all_fail(processes.run_ranks(command, 3), str(bad), "rank 1")
    assert [file.read_text() for file in out.parent.iterdir()] == [EARLIER]

    ranks = processes.run_ranks([*command, tmp_path / "gone.png", "--skip-unreadable", "--out", "-"], 3)
    lines = lines_of(ranks)
    assert ["top" in line for line in lines] == [True, True, True, True, False, True, False]
    assert lines[4]["input"] == str(bad)
    assert str(bad) in lines[4]["error"]
    assert "predicted 5 inputs with 3 workers, and skipped 2" in ranks[0].stderr


@pytest.mark.parametrize(
    "content", ['cat, tabby\n"é"\n2', '\ufeffcat, tabby\r\n"é"\r\n2\r\n\r\n', ' cat, tabby\t\r\r"é" \r2\r']
)
def test_labels_as_people_save_them(build, processes, cnn, array, tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content.encode())
    lines = lines_of([processes.run(predict(build, cnn.folder, array, "--labels", tmp_path / "labels.txt"))])
    assert {entry["index"]: entry["label"] for entry in lines[0]["top"]} == {
        0: "cat, tabby",
        1: '"é"',
        2: "2",
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("x.npy --labels two.txt", "each of the model's 3 classes, and has 2"),
        ("x.npy --labels wide.txt", "is not UTF-8"),
        ("x.npy gone.npy", "gone.npy"),
        ("flat.npy", "has the shape [23, 90], and the model takes samples of [3, 5, 6]"),
        ("nan.npy", "sample 0 has a value that is not finite"),
        ("x.npy --out x.npy", "--out would replace x.npy"),
        ("x.npy --out nowhere/out", "cannot write nowhere/out"),
        ("x.npy --top-k 0", "--top-k"),
        ("x.npy --topk 1", "--topk"),
        ("", "input is required"),
    ],
)
def test_bad_arguments(build, processes, cnn, array, tmp_path, words, message):
    (tmp_path / "two.txt").write_text("a\nb\n")
    (tmp_path / "wide.txt").write_text("a\nb\nc", "utf-16-le")
    np.save(tmp_path / "flat.npy", PIXELS.reshape(23, -1))
    np.save(tmp_path / "nan.npy", PIXELS * np.nan)
    process = processes.run(predict(build, cnn.folder, *words.split()), cwd=tmp_path)
    assert (process.returncode in (1, 2), process.stdout) == (True, ""), process
    assert message in process.stderr
    np.testing.assert_array_equal(np.load(array), PIXELS)


def test_out_replaces_nothing_but_predictions(build, processes, cnn, array, resnet, tmp_path):
    folder = write_classes(tmp_path / "in", ["cat"], count=2)
    (folder / "empty.jpg").touch()
    (tmp_path / "own.jsonl").write_text('{"input": "2 + 2", "output": "4"}\n')
    (cnn.folder / "checkpoint.safetensors").write_bytes((cnn.folder / "model.safetensors").read_bytes())
    for model, out, source in [
        (resnet, folder / "cat/0.jpg", folder / "cat/1.png"),
        (resnet, folder / "empty.jpg", folder),
        (cnn.folder, cnn.folder / "checkpoint.safetensors", array),
        (cnn.folder, tmp_path / "own.jsonl", array),
    ]:
        before = out.read_bytes()
        process = processes.run(predict(build, model, "--out", out, source, "--skip-unreadable"))
        assert_all_fail([process], f"--out would replace {out}")
        assert out.read_bytes() == before


def test_out_is_written_through_links(build, processes, cnn, array, tmp_path):
    (tmp_path / "link").symlink_to("answers.jsonl")
    for top_k in (1, 2):  # a new file, and then earlier predictions
        command = predict(build, cnn.folder, array, "--top-k", top_k, "--out", tmp_path / "link")
        assert lines_of([processes.run(command)]) == []
        lines = (tmp_path / "answers.jsonl").read_text().splitlines()
        assert_top(list(map(json.loads, lines)), cnn.logits, top_k)
    (tmp_path / "stdout").symlink_to("/proc/self/fd/1")
    process = processes.run(predict(build, cnn.folder, array, "--out", tmp_path / "stdout"))
    assert_top(lines_of([process]), cnn.logits)
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "stdout").is_symlink()


def test_workers_with_other_weights_are_refused(build, processes, cnn, array, tmp_path):
    folders = cnn.folder, Cnn(tmp_path / "other", seed=1).folder
    assert_all_fail(
        processes.run_ranks(lambda rank: predict(build, folders[rank], array), 2), "rank 1", "digest"
    )


def test_a_huge_array_is_streamed_and_a_signal_leaves_no_file(build, processes, cnn, tmp_path):
    huge, out = tmp_path / "huge-idx4-ubyte", tmp_path / "out"
    huge.write_bytes(struct.pack(">5I", 0x804, 2 * 10**9, 5, 6, 3))
    os.truncate(huge, 20 + 180 * 10**9)  # a hole, which takes no room
    out.mkdir()
    process = processes.start(predict(build, cnn.folder, huge, "--out", out / "answers.jsonl"))
    wait_until(lambda: any(file.stat().st_size for file in out.iterdir()), "the first lines")
    process.send_signal(signal.SIGTERM)
    assert process.wait().returncode == -signal.SIGTERM
    assert not list(out.iterdir())
