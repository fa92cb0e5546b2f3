"""Model folders, against the libraries that write them."""

import json
import pickle
from dataclasses import replace

import gradwire as gw
import numpy as np
import pytest
import torch
from model_folders import (
    edit_config,
    in_timm,
    in_transformers,
    linked_copy,
    write_gpt2_folder,
    write_timm_folder,
)
from safetensors.torch import load_file, save_file

TOKENS = np.random.default_rng(0).integers(0, 300, (3, 24))
PIXELS = np.random.default_rng(0).standard_normal((2, 3, 40, 40), dtype=np.float32)


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return write_timm_folder(tmp_path_factory.mktemp("resnet"))


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return write_gpt2_folder(tmp_path_factory.mktemp("gpt2"))


def logits_of(model, x):
    with gw.no_grad():
        return model(x).numpy()


def assert_same_gpt2(model, folder, **options):
    theirs = in_transformers(folder, **options)(torch.tensor(TOKENS)).logits
    np.testing.assert_allclose(logits_of(model, TOKENS), theirs, atol=1e-4, rtol=0)


def assert_same_resnet(model, folder):
    theirs = in_timm(folder)[0](torch.tensor(PIXELS))
    np.testing.assert_allclose(logits_of(model, PIXELS), theirs, atol=1e-4, rtol=0)


def rewrite_tensors(folder, change):
    tensors = change(load_file(folder / "model.safetensors"))
    (folder / "model.safetensors").unlink()
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "model.safetensors")
    return folder


def test_a_resnet_is_timms(resnet, tmp_path):
    config = gw.read_model_config(linked_copy(resnet, tmp_path / "cache"))
    assert (config.name, config.labels) == ("resnet18", ("ant", "bee", "cow", "doe"))
    assert config.pictures == gw.PictureSettings(
        size=40, crop_pct=0.8, interpolation="bilinear", mean=(0.4, 0.5, 0.6), deviation=(0.3, 0.2, 0.25)
    )
    model = gw.load_model(tmp_path / "cache")
    assert_same_resnet(model, resnet)
    np.testing.assert_array_equal(
        logits_of(pickle.loads(pickle.dumps(model)), PIXELS), logits_of(model, PIXELS)
    )


def test_a_resnet_of_bottlenecks_goes_into_timm(tmp_path):
    config = gw.ModelConfig(
        "resnet50", classes=2, labels=['a "b"', "ü"], pictures=gw.PictureSettings(size=40)
    )
    model = gw.make_model(config)
    gw.save_model(model, config, tmp_path)
    theirs = in_timm(tmp_path)[0]
    assert theirs.pretrained_cfg["label_names"] == config.labels
    np.testing.assert_allclose(logits_of(model, PIXELS), theirs(torch.tensor(PIXELS)), rtol=1e-3)


@pytest.mark.parametrize(
    ("stored_names", "labels", "is_new"),
    [
        ("ant bee cow doe", "ant bee cow doe", False),
        ("ant bee cow doe", "", False),
        ("ant bee cow doe", "0 1 2 3", True),
        ("ant bee cow doe", "bee ant cow doe", True),
        ("ant bee cow doe", "ant bee", True),
        ("0 1 2 3", "ant bee cow doe", True),
        ("", "ant bee cow doe", False),
        ("", "00 01 02 03", False),
        ("", "0 1 10 2", True),
    ],
)
def test_other_classes_get_a_new_head(resnet, tmp_path, stored_names, labels, is_new):
    folder, classes = linked_copy(resnet, tmp_path / "stored"), len(labels.split()) or 4
    edit_config(folder, {"label_names": stored_names.split() or None})
    model = gw.load_model(
        folder, replace(gw.read_model_config(folder), classes=classes, labels=labels.split())
    )
    ours, stored = model.parameters() | model.buffers(), load_file(resnet / "model.safetensors")
    changed = {name for name in stored if not np.array_equal(ours[name].detach().numpy(), stored[name])}
    assert changed == ({"fc.weight", "fc.bias"} if is_new else set())
    assert ours["fc.bias"].shape == (classes,)


@pytest.mark.parametrize("name", ["mlp", "resnet18"])
def test_classes_without_names_and_the_least_crop_are_saved(tmp_path, name):
    config = gw.ModelConfig(name, classes=3, pictures=gw.PictureSettings(size=8, crop_pct=0.01))
    (tmp_path / "config.json").write_text(json.dumps(config.to_dict()))
    assert replace(gw.read_model_config(tmp_path), source="") == config
    with pytest.raises(gw.InvalidArgument, match="classes is 3, and labels has 2"):
        gw.make_model(replace(config, labels=["a", "b"]))


def test_saving_neither_replaces_nor_adopts_anothers_companions(gpt2, tmp_path):
    config, model = gw.read_model_config(gpt2), gw.load_model(gpt2)
    for name, message in {"vocab.json": "is not this model's", "generation_config.json": "differs"}.items():
        (tmp_path / name).write_text("mine")
        with pytest.raises(gw.IoError, match=f"{name} {message}"):
            gw.save_model(model, config, tmp_path)
        assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
        (tmp_path / name).unlink()
    for _ in range(2):
        gw.save_model(model, config, tmp_path)


def test_a_backbone_without_a_head_or_counts_of_batches_gets_them(resnet, tmp_path):
    folder = linked_copy(resnet, tmp_path / "bare")
    edit_config(folder, {"num_classes": 0, "label_names": None, "model_args": None})
    rewrite_tensors(folder, lambda old: {k: v for k, v in old.items() if "fc." not in k and v.dim()})
    with pytest.raises(gw.InvalidArgument, match="has no classes"):
        gw.load_model(folder)
    model = gw.load_model(folder, replace(gw.read_model_config(folder), classes=2, labels=["a", "b"]))
    assert logits_of(model, PIXELS).shape == (2, 2)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"activation_function": "gelu", "n_inner": 40, "layer_norm_epsilon": 0.1, "n_head": 2},
        {"dtype": torch.float16},
        {"dtype": torch.bfloat16, "max_shard_size": "20KB"},
    ],
    ids=["plain", "other-settings", "float16", "bfloat16-shards"],
)
def test_a_gpt2_is_transformers_and_goes_back(tmp_path, settings):
    folder = write_gpt2_folder(tmp_path / "theirs", **settings)
    assert (folder / "model.safetensors.index.json").exists() == ("max_shard_size" in settings)
    config, model = gw.read_model_config(folder), gw.load_model(folder)
    assert_same_gpt2(model, folder, dtype=torch.float32)

    gw.save_model(model, config, tmp_path / "ours")
    assert_same_gpt2(model, tmp_path / "ours")
    assert config.to_dict()["eos_token_id"] == 7
    assert (tmp_path / "ours/generation_config.json").read_text() == (
        folder / "generation_config.json"
    ).read_text()


def test_a_fresh_gpt2_goes_into_transformers(tmp_path):
    options = gw.GptOptions(vocabulary=300, length=24, width=16, heads=2, layers=1)
    model = gw.make_gpt(options, names="transformers")
    gw.save_model(model, gw.ModelConfig("gpt2", gpt=options), tmp_path)
    assert_same_gpt2(model, tmp_path)
    assert gw.read_model_config(tmp_path).gpt == options
    with pytest.raises(gw.InvalidArgument, match=r'"tokens\.weight" is missing'):
        gw.save_model(model, gw.ModelConfig("gpt", gpt=options), tmp_path / "other")
    assert not (tmp_path / "other").exists()


WTE = "transformer.wte.weight"
MASKS = {"h.0.attn.bias": torch.ones(1, 1, 24, 24).tril().bool(), "h.0.attn.masked_bias": torch.tensor(-1e4)}


@pytest.mark.parametrize(
    "change",
    [
        lambda old: {name.removeprefix("transformer."): tensor for name, tensor in old.items()} | MASKS,
        lambda old: old | {"lm_head.weight": old[WTE]},
        lambda old: {"lm_head.weight" if name == WTE else name: tensor for name, tensor in old.items()},
    ],
    ids=["old", "both-tied", "head-alone"],
)
def test_other_spellings_of_a_gpt2(gpt2, tmp_path, change):
    folder = rewrite_tensors(linked_copy(gpt2, tmp_path / "other"), change)
    assert_same_gpt2(gw.load_model(folder), gpt2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda old: {k: v for k, v in old.items() if k != WTE}, f'"{WTE}" is missing'),
        (lambda old: old | {"score.weight": old[WTE]}, 'score.weight" is not in the model'),
        (lambda old: old | {"wte.weight": old[WTE]}, '"wte.weight" is not in the model'),
        (lambda old: old | {WTE: old[WTE][:9]}, f'"{WTE}" is float32 [9, 32] in the file'),
        (lambda old: old | {"lm_head.weight": -old[WTE]}, "only tied weights"),
    ],
)
def test_a_wrong_tensor_is_named(gpt2, tmp_path, change, message):
    with pytest.raises(gw.IoError, match=r"model\.safetensors") as error:
        gw.load_model(rewrite_tensors(linked_copy(gpt2, tmp_path / "other"), change))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("resnet", "architecture", "resnet18d"),
        ("resnet", "global_pool", "max"),
        ("resnet", "num_classes", 2**40),
        ("resnet", "label_names", ["one"]),
        ("resnet", "label_names", {"4": "beyond"}),
        ("resnet", "model_args.output_stride", 16),
        ("resnet", "model_args.act_layer", "silu"),
        ("resnet", "pretrained_cfg.crop_mode", "squash"),
        ("resnet", "pretrained_cfg.crop_pct", 1.15),
        ("resnet", "pretrained_cfg.interpolation", "lanczos"),
        ("resnet", "pretrained_cfg.input_size", [3, 40, 60]),
        ("resnet", "pretrained_cfg.input_size", [3, 9999, 9999]),
        ("resnet", "pretrained_cfg.std", [0.2, 0, 0.2]),
        ("gpt2", "model_type", "llama"),
        ("gpt2", "architectures", ["GPT2ForSequenceClassification"]),
        ("gpt2", "activation_function", "relu"),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True),
        ("gpt2", "scale_attn_weights", False),
        ("gpt2", "tie_word_embeddings", False),
        ("gpt2", "auto_map", {"AutoModel": "own.Model"}),
        ("gpt2", "n_layer", 10**9),
        ("gpt2", "n_layer", "2"),
        ("gpt2", "n_embd", 30),
    ],
)
def test_a_setting_that_we_do_not_compute_is_named(request, tmp_path, family, key, value):
    folder = linked_copy(request.getfixturevalue(family), tmp_path / "other")
    edit_config(folder, {key: value})
    with pytest.raises(gw.IoError) as error:
        gw.read_model_config(folder)
    assert f"config.json: {key} is {json.dumps(value, separators=(',', ':'))}" in str(error.value)


def test_sizes_meet_the_file_before_any_memory(gpt2, tmp_path):
    folder = linked_copy(gpt2, tmp_path / "huge")
    edit_config(folder, {"n_embd": 2**16, "n_layer": 2**10, "vocab_size": 2**24})  # 200 TB
    with pytest.raises(gw.IoError, match=r"\[300, 32\] in the file and float32 \[16777216, 65536\]"):
        gw.load_model(folder)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": "{"}, "not JSON"),
        ({"config.json": "{}"}, "names no model"),
        ({"config.json": '{"a":' * 10**5 + "0" + "}" * 10**5}, "nested more than"),
        ({"config.json": "[" * 2**21}, "more than 1048576 opening"),
        ({"model.safetensors.index.json": "[" * 2**21}, "more than 1048576 opening"),
        ({"config.json": '{"model": "dlrm"}'}, 'model is "dlrm"'),
        ({"pytorch_model.bin": ""}, "is a pickle"),
        ({"model.safetensors": "version https://git-lfs.github.com/spec/v1"}, "a pointer of Git LFS"),
        ({"model.safetensors": "<!DOCTYPE html>"}, "not a safetensors file"),
        ({"model.safetensors.index.json": '{"weight_map": {"w": "../w"}}'}, "in the same folder"),
        ({"model.safetensors.index.json": '{"weight_map": {"w": "gone"}}'}, "gone: No such file"),
    ],
)
def test_a_damaged_folder(tmp_path, files, message):
    for name, text in ({"config.json": '{"model_type": "gpt2"}'} | files).items():
        (tmp_path / name).write_text(text)
    with pytest.raises(gw.IoError, match=message):
        gw.load_model(tmp_path)
