"""Published weights, which these tests download. With -s they print their figures."""

import pydoc_data.topics
import shutil
from pathlib import Path

import gradwire as gw
import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from matplotlib.cbook import get_sample_data
from model_folders import assert_top, fine_tune, in_timm, in_transformers, lines_of, predict
from PIL import Image
from sklearn.datasets import load_sample_images
from training import summary_of
from transformers import AutoTokenizer

pytestmark = pytest.mark.long

PHOTOGRAPHS = [*map(Path, load_sample_images().filenames), Path(get_sample_data("grace_hopper.jpg", False))]
PROSE = pydoc_data.topics.topics["specialnames"]


def download(name):
    return Path(
        snapshot_download(
            name, allow_patterns=["*.json", "merges.txt", "model.safetensors"], ignore_patterns=["*/*"]
        )
    )


def assert_close(what, ours, theirs):
    difference = np.abs(ours - theirs.numpy()).max()
    print(f"\n{what}: logits differ by at most {difference:.1e}")
    assert difference < 1e-3


def check_resnet(build, processes, what, folder, files):
    model, transform = in_timm(folder)
    theirs = model(torch.stack([transform(file) for file in files]))
    settings = gw.read_model_config(folder).pictures
    with gw.no_grad():
        ours = gw.load_model(folder)(np.stack([gw.load_picture(file, settings).numpy() for file in files]))
    assert_close(what, ours.numpy(), theirs)
    assert_top(lines_of(processes.run_ranks(predict(build, folder, *files), 2)), theirs)
    return model


def check_gpt2(build, processes, what, folder, tmp_path):
    tokens = np.array([AutoTokenizer.from_pretrained(folder).encode(PROSE[:2000])[:128]])
    theirs = in_transformers(folder)(torch.tensor(tokens)).logits
    with gw.no_grad():
        assert_close(what, gw.load_model(folder)(tokens).numpy(), theirs)
    np.save(tmp_path / "prompt.npy", tokens)
    assert_top(lines_of([processes.run(predict(build, folder, tmp_path / "prompt.npy"))]), theirs[:, -1])


def assert_loss_falls(processes, command):
    summary = summary_of(processes.run_ranks(command, 2, timeout=1200))
    print(
        f"\nvalidation loss from {summary['initial_test_loss']:.4f} to {summary['test_loss']:.4f}: {summary}"
    )
    assert summary["test_loss"] < summary["initial_test_loss"]


@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"])
def test_photographs_get_timms_logits_and_top_five(build, processes, name):
    check_resnet(build, processes, name, download(name), PHOTOGRAPHS)


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "openai-community/gpt2"])
def test_prose_gets_transformers_logits(build, processes, tmp_path, name):
    check_gpt2(build, processes, name, download(name), tmp_path)


def test_fine_tuning_resnet18(build, processes, tmp_path):
    """It learns which photograph a cutting is from."""
    random, data, out = np.random.default_rng(0), tmp_path / "data", tmp_path / "run"
    for file in PHOTOGRAPHS:
        (data / file.stem).mkdir(parents=True)
        picture = Image.open(file)
        for index in range(40):
            left, top = (int(random.integers(side - 200)) for side in picture.size)
            picture.crop((left, top, left + 200, top + 200)).save(data / file.stem / f"{index}.jpg")
    assert_loss_falls(
        processes, fine_tune(build, download("timm/resnet18.a1_in1k"), data, out, "--val", 0.2, "--epochs", 4)
    )
    model = check_resnet(build, processes, "fine-tuned", out, PHOTOGRAPHS)
    assert model.pretrained_cfg["label_names"] == ["china", "flower", "grace_hopper"]
    shutil.rmtree(out)


def test_fine_tuning_distilgpt2(build, processes, tmp_path):
    folder, data, out = download("distilbert/distilgpt2"), tmp_path / "tokens.npy", tmp_path / "run"
    np.save(data, AutoTokenizer.from_pretrained(folder).encode(PROSE[:30_000], verbose=False))
    assert_loss_falls(
        processes,
        fine_tune(
            build, folder, data, out, "--val", 0.1, "--length", 64, "--steps", 6, "--strategy", "sharded"
        ),
    )
    check_gpt2(build, processes, "fine-tuned", out, tmp_path)
    shutil.rmtree(out)
