"""What the tests of model folders share: folders that timm and Transformers write, and inputs for them."""

import json

import numpy as np
import timm
import torch
from PIL import Image
from timm.models._hub import save_for_hf
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

torch.set_num_threads(1)

PICTURE_SETTINGS = {
    "input_size": (3, 40, 40),
    "crop_pct": 0.8,
    "interpolation": "bilinear",
    "mean": (0.4, 0.5, 0.6),
    "std": (0.3, 0.2, 0.25),
}


@torch.no_grad()
def shake(model):
    """Fresh biases, norms and statistics are zeros and ones, which would hide a mix-up among them."""
    for tensor in model.state_dict().values():
        if tensor.dim() == 1:
            tensor += 0.2 * torch.rand_like(tensor)
    return model.eval()


def write_timm_folder(folder, name="resnet18", labels=("ant", "bee", "cow", "doe")):
    torch.manual_seed(0)
    model = shake(timm.create_model(name, num_classes=len(labels)))
    save_for_hf(model, folder, {"label_names": labels}, safe_serialization=True, data_config=PICTURE_SETTINGS)
    return folder


def write_gpt2_folder(folder, dtype=torch.float32, max_shard_size="1GB", **settings):
    torch.manual_seed(0)
    size = {"vocab_size": 300, "n_positions": 24, "n_embd": 32, "n_head": 4, "n_layer": 2}
    config = GPT2Config(**size | settings, initializer_range=0.2, bos_token_id=7, eos_token_id=7)
    shake(GPT2LMHeadModel(config)).to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    return folder


def add_tokenizer(folder):
    pieces = ["<|endoftext|>", "Ġ", ".", *"abcdefghijklmnopqrstuvwxyz", "th", "the"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    GPT2Tokenizer(vocabulary, [("t", "h"), ("th", "e")]).save_pretrained(folder)
    return folder


def in_timm(folder):
    """The model, and what makes its input of a file."""
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval().requires_grad_(False)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model, lambda file: transform(Image.open(file).convert("RGB"))


def in_transformers(folder, **options):
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, **options)
    assert not report["missing_keys"]
    return model.eval().requires_grad_(False)


def write_classes(folder, names=("blue", "green", "red"), count=8):
    """Noisy pictures of several sizes. Each class is brighter in one colour."""
    random = np.random.default_rng(0)
    for label, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            pixels = random.integers(0, 128, (45 + index, 60 - index, 3), dtype=np.uint8)
            pixels[..., 2 - label % 3] += 120
            Image.fromarray(pixels).save(folder / name / f"{index}.{'png' if index % 2 else 'jpg'}")
    return folder


def edit_config(folder, changes):
    """A key such as "a.b" reaches into an object."""
    config = json.loads((folder / "config.json").read_text())
    for path, value in changes.items():
        outer, _, key = path.rpartition(".")
        (config.setdefault(outer, {}) if outer else config)[key] = value
    (folder / "config.json").unlink()  # it may be a link
    (folder / "config.json").write_text(json.dumps(config))


def linked_copy(source, folder):
    """As in the hub's cache."""
    folder.mkdir()
    for file in source.iterdir():
        (folder / file.name).symlink_to(file)
    return folder


def fine_tune(build, init, data, out, *flags):
    return [build / "bin/gradwire", "train", "--init", init, "--data", data, "--out", out, *flags]


def predict(build, model, *arguments):
    return [build / "bin/gradwire", "predict", "--model", model, *arguments]


def lines_of(ranks):
    """What a job that ended well has predicted."""
    for rank in ranks:
        assert rank.returncode == 0, rank
    assert not any(rank.stdout for rank in ranks[1:])
    return [json.loads(line) for line in ranks[0].stdout.split("\n")[:-1]]


def assert_top(lines, logits, count=5, tolerance=1e-4):
    """The lines have the likeliest classes of these logits."""
    best = logits.softmax(-1).topk(min(count, logits.shape[-1]))
    assert [[entry["index"] for entry in line["top"]] for line in lines] == best.indices.tolist()
    found = [[entry["probability"] for entry in line["top"]] for line in lines]
    np.testing.assert_allclose(found, best.values, atol=tolerance, rtol=0)
