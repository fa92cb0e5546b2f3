"""gradwire's readers and writers against NumPy, gzip and the safetensors package."""

import gzip
import io
import itertools
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (9, 6, 5), dtype=np.uint8)
LABELS = np.arange(9, dtype=np.uint8) % 3
IDX_CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}
IMAGES_FILE, LABELS_FILE = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


class Reader:
    """Runs tests/data/convert.cpp."""

    def __init__(self, program, output):
        self.program, self.output = program, output
        self.stderr = ""

    def run(self, inputs, status):
        command = [self.program, self.output, *inputs]
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=300, check=False)
        assert done.returncode == status, done.stderr
        self.stderr = done.stderr

    def read(self, *inputs):
        """The tensors and the metadata."""
        self.run(inputs, status=0)
        content = load_file(self.output), safe_open(self.output, "np").metadata()
        self.output.unlink()
        return content

    def errors(self, *inputs):
        self.run(inputs, status=1)
        return self.stderr


@pytest.fixture
def reader(build, tmp_path_factory):
    return Reader(build / "tests" / "convert", tmp_path_factory.mktemp("converted") / "output")


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version)
    return stream.getvalue()


def npy_with(header, payload=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + payload


def npy_shaped(shape):
    return npy_with(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", bytes(8))


def idx_header(code, *shape):
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)


def idx(array):
    big_endian = array.astype(array.dtype.newbyteorder(">"))
    return idx_header(IDX_CODES[array.dtype.str[1:]], *array.shape) + big_endian.tobytes()


def fill(folder, files):
    """Arrays are saved as .npy, and None leaves the file out."""
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        if content is not None:
            (folder / name).write_bytes(content if isinstance(content, bytes) else npy(content))
    return folder


def npy_folder(folder, **changes):
    arrays = {"x_train": PIXELS, "y_train": LABELS, "x_test": PIXELS[:4], "y_test": LABELS[:4]} | changes
    return fill(folder, {f"{name}.npy": array for name, array in arrays.items()})


def sample_of(dtype, shape):
    """Values from the type's whole range."""
    if dtype.kind == "b":
        return np.asarray(RANDOM.random(shape) < 0.5)
    return np.frombuffer(RANDOM.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def standardized(pixels, training=PIXELS):
    return (pixels / 255 - (training / 255).mean()) / (training / 255).std()


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)


def with_one(array, index, value, dtype):
    changed = array.astype(dtype)
    changed[index] = value
    return changed


def test_safetensors_pass_both_ways(reader, tmp_path):
    types = ["i1", "u1", "i4", "u4", "i8", "u8", "f4", "f8"]
    shapes = [(), (0, 3), (3,), (2, 1, 5)]
    tensors = {f"ü.{code} {shape}": sample_of(np.dtype(code), shape) for code in types for shape in shapes}
    metadata = {"format": "pt", "note": 'a "line"\n模型'}
    save_file(tensors, tmp_path / "theirs.safetensors", metadata)
    read, read_metadata = reader.read(tmp_path / "theirs.safetensors")
    assert read_metadata == metadata
    assert read.keys() == tensors.keys()
    for name, expected in tensors.items():
        assert_same(read[name], expected)


def test_the_weights_fixture_is_plain_safetensors():
    weights = load_file(Path(__file__).parents[1] / "compat/0.1/files/weights.safetensors")
    assert_same(weights["stem.weight"], np.arange(1, 5, dtype="f4").reshape(1, 2, 1, 2))


@pytest.mark.parametrize("code", ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
def test_npy_in_every_byte_order_layout_and_version(reader, tmp_path, code):
    widened = {"b1": "u1", "i2": "i4", "u2": "i4", "f2": "f4"}.get(code, code)
    shapes = [(), (0, 2), (7,), (3, 4), (2, 3, 4), (2, 3, 4, 5), (2, 1, 3, 2, 4)]
    forms = itertools.product("<>", "CF", shapes)
    arrays = [np.array(sample_of(np.dtype(end + code), shape), order=order) for end, order, shape in forms]
    files = {f"{i}.npy": npy(array, (1 + i % 3, 0)) for i, array in enumerate(arrays)}
    read, _ = reader.read(*fill(tmp_path, files).iterdir())
    for i, array in enumerate(arrays):
        assert_same(read[str(i)], array.astype(widened))


def test_every_half_precision_value(reader, tmp_path):
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    assert_same(reader.read(fill(tmp_path, {"a.npy": halves}) / "a.npy")[0]["a"], halves.astype("f4"))


def test_npy_headers_of_other_writers(reader, tmp_path):
    content = npy_with('{"shape":(2L,1L),"fortran_order":False,"descr":"u1"}\n', b"\5\6")
    assert reader.read(fill(tmp_path, {"a.npy": content}) / "a.npy")[0]["a"].tolist() == [[5], [6]]


BAD_NPY = [
    ("not a .npy file", b"1,2,3\n4,5,6\n"),
    ("zip archive", b"PK\3\4" + bytes(30)),
    ("version 4", b"\x93NUMPY\4\0" + bytes(30)),
    ("header claims 4294967295 bytes", b"\x93NUMPY\2\0\xff\xff\xff\xff"),
    ("pickled Python objects", npy(np.array([{}, 1], dtype=object))),
    ("strings", npy(["cat", "dog"])),
    ("unsupported type ('<c8')", npy(np.zeros(2, "c8"))),
    ("named fields", npy(np.zeros(2, [("a", "f4")]))),
    ("too long", npy(LABELS) + npy(LABELS)),
    ("lacks", npy_with("{'descr': '<f4', 'shape': ()}")),
    ("expected an extent", npy_shaped("(-2,)")),
    ("expected an extent", npy_shaped(f"({2**64 + 2},)")),
    ("beyond the limit", npy_shaped((2**62 + 1, 2))),
    ("beyond the limit", npy_shaped((0, 2**40, 2**40))),
    ("cut short", npy_shaped((2**35,))),
    ("axes", npy(np.zeros((1,) * 9))),
]


@pytest.mark.parametrize(("cause", "content"), BAD_NPY, ids=[cause for cause, _ in BAD_NPY])
def test_bad_npy_is_refused(reader, tmp_path, cause, content):
    error = reader.errors(fill(tmp_path, {"a.npy": content}) / "a.npy")
    assert cause in error.partition("a.npy: ")[2]


@pytest.mark.parametrize("form", ["npy", "idx", "gzip"])
def test_a_file_cut_anywhere_is_refused(reader, tmp_path, form):
    whole = {"npy": npy(LABELS), "idx": idx(LABELS), "gzip": gzip.compress(idx(LABELS))}[form]
    names = ("x_train.npy", "y_train.npy") if form == "npy" else (IMAGES_FILE, LABELS_FILE)
    images = npy(PIXELS) if form == "npy" else idx(PIXELS)
    folders = [fill(tmp_path / str(n), {names[0]: images, names[1]: whole[:n]}) for n in range(len(whole))]
    assert reader.errors(*folders).count(f"{names[1]}: the file is cut short") == len(whole)


@pytest.mark.parametrize("separator", ["-", "."])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_folder(reader, tmp_path, separator, suffix):
    pack = gzip.compress if suffix else bytes
    for split, count in [("train", 9), ("t10k", 4)]:
        fill(tmp_path, {f"{split}-images{separator}idx3-ubyte{suffix}": pack(idx(PIXELS[:count]))})
        fill(tmp_path, {f"{split}-labels{separator}idx1-ubyte{suffix}": pack(idx(LABELS[:count]))})
    data, facts = reader.read(tmp_path)
    assert (facts["input"], facts["classes"]) == ("[1, 6, 5]", "3")
    scale, mean, deviation = (float(facts[name]) for name in ("scale", "mean", "deviation"))
    np.testing.assert_allclose((PIXELS * scale - mean) / deviation, standardized(PIXELS), atol=1e-12)
    np.testing.assert_allclose(data["x_train"], standardized(PIXELS)[:, None], atol=1e-6)
    np.testing.assert_allclose(data["x_test"], standardized(PIXELS[:4])[:, None], atol=1e-6)
    assert_same(data["y_train"], LABELS.astype("i8"))
    assert_same(data["y_test"], LABELS[:4].astype("i8"))


@pytest.mark.parametrize("code", ["i1", "i2", "i4", "f4", "f8"])
def test_idx_inputs_of_other_types_are_kept(reader, tmp_path, code):
    inputs = (PIXELS.astype("i4") - 128).astype(code)
    data, facts = reader.read(
        fill(tmp_path, {IMAGES_FILE: idx(inputs), LABELS_FILE: idx(LABELS.astype("i4"))})
    )
    assert data.keys() == {"x_train", "y_train"}
    assert_same(data["x_train"], inputs.astype("f4")[:, None])
    assert (facts["scale"], facts["mean"], facts["deviation"]) == ("1", "0", "1")


@pytest.mark.skipif(not FASHION_MNIST.exists(), reason="dataset-fashion-mnist is not installed")
def test_fashion_mnist(reader):
    data, facts = reader.read(FASHION_MNIST)
    assert (round(float(facts["mean"]), 3), round(float(facts["deviation"]), 3)) == (0.286, 0.353)
    assert (data["x_train"].shape, data["x_test"].shape) == ((60000, 1, 28, 28), (10000, 1, 28, 28))
    assert np.bincount(data["y_train"]).tolist() == [6000] * 10


GZIPPED = gzip.compress(idx(PIXELS))
BAD_IDX = [
    ("not an IDX file", b"<html>404</html>"),
    ("is that of labels", idx(LABELS)),
    ("too long", idx(PIXELS) + b"\0"),
    ("too long", gzip.compress(idx(PIXELS) + b"\0")),
    ("cut short", gzip.compress(idx(PIXELS)[:-1])),
    ("damaged", GZIPPED[:-8] + bytes(4) + GZIPPED[-4:]),
    ("beyond the limit", idx_header(8, 2**32 - 1, 2**32 - 1, 2**32 - 1)),
    ("cannot hold", gzip.compress(idx_header(8, 2**27, 28, 28))),
    ("200 axes", idx_header(8, *[1] * 200)),
    ("no samples", idx(PIXELS[:0])),
]


@pytest.mark.parametrize(("cause", "images"), BAD_IDX, ids=[cause for cause, _ in BAD_IDX])
def test_bad_idx_is_refused(reader, tmp_path, cause, images):
    error = reader.errors(fill(tmp_path, {IMAGES_FILE: images, LABELS_FILE: idx(LABELS)}))
    assert cause in error.partition(f"{IMAGES_FILE}: ")[2]


def test_pictures_come_out_channels_first(reader, tmp_path):
    pictures = RANDOM.integers(0, 256, (9, 3, 6, 5), dtype=np.uint8)
    for stored in (pictures, np.moveaxis(pictures, 1, 3)):
        data, _ = reader.read(fill(tmp_path, {"X_train.npy": stored, "y_train.npy": LABELS[:, None]}))
        np.testing.assert_allclose(data["x_train"], standardized(pictures, pictures), atol=1e-6)
        assert_same(data["y_train"], LABELS.astype("i8"))


def test_float_targets_are_not_classes(reader, tmp_path):
    inputs, targets = RANDOM.normal(size=(9, 4)), RANDOM.normal(size=(9, 2))
    data, facts = reader.read(fill(tmp_path, {"train_x.npy": inputs, "train_y.npy": targets}))
    assert (facts["input"], facts["classes"]) == ("[4]", "0")
    assert_same(data["x_train"], inputs.astype("f4"))
    assert_same(data["y_train"], targets.astype("f4"))


def test_pictures_of_one_colour_stay_finite(reader, tmp_path):
    data, _ = reader.read(npy_folder(tmp_path, x_train=np.full_like(PIXELS, 77)))
    np.testing.assert_allclose(data["x_train"], 0, atol=1e-6)


def test_classes_without_a_sample_earn_a_warning(reader, tmp_path):
    reader.read(npy_folder(tmp_path, y_train=with_one(LABELS, 4, 200, "u1")))
    assert (
        "y_train.npy: the labels go up to 200, but 197 of those 201 classes have no sample" in reader.stderr
    )


BAD_FOLDERS = [
    ("has no training set", {"x_train": None, "y_train": None}),
    ("has x_train.npy but no y_train.npy", {"y_train": None}),
    ("has y_test.npy but no x_test.npy", {"x_test": None}),
    ("x_train.npy has 9 samples, but", {"y_train": LABELS[:8]}),
    ("y_train.npy: sample 5 has the label -1", {"y_train": with_one(LABELS, 5, -1, "i1")}),
    (f"y_train.npy: sample 2 has the label {2**63}", {"y_train": with_one(LABELS, 2, 2**63, "u8")}),
    ("y_train.npy: its shape is [9, 3]", {"y_train": np.eye(3, dtype=int)[LABELS]}),
    ("y_train.npy: sample 1 has a value that is not finite", {"y_train": with_one(LABELS, 1, np.inf, "f4")}),
    ("x_train.npy: sample 7 has a value that is not finite", {"x_train": with_one(PIXELS, 7, np.nan, "f4")}),
    ("x_test.npy: sample 3 has a value that is not finite", {"x_test": with_one(PIXELS[:4], 3, 1e300, "f8")}),
    ("x_train.npy: it has no samples", {"x_train": np.float32(1)}),
    ("y_test.npy: sample 3 has the label 3", {"y_test": np.arange(4)}),
    ("x_test.npy: its samples are read as uint8 [1, 5, 6]", {"x_test": PIXELS[:4].reshape(4, 5, 6)}),
    ("x_test.npy: its samples are read as float32", {"x_test": PIXELS[:4] / 255}),
    ("y_test.npy: its samples are read as float32", {"y_test": np.zeros(4)}),
]


@pytest.mark.parametrize(("cause", "changes"), BAD_FOLDERS, ids=[cause for cause, _ in BAD_FOLDERS])
def test_bad_folder_is_refused(reader, tmp_path, cause, changes):
    assert cause in reader.errors(npy_folder(tmp_path, **changes))


def test_a_folder_must_hold_one_training_set(reader, tmp_path):
    assert "No such file or directory" in reader.errors(tmp_path / "missing")
    both = fill(npy_folder(tmp_path), {IMAGES_FILE: idx(PIXELS), LABELS_FILE: idx(LABELS)})
    assert "two training sets" in reader.errors(both)
