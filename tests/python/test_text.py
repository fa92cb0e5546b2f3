"""Text and tokens, against NumPy."""

import gzip

import gradwire as gw
import numpy as np
import pytest
from numpy.testing import assert_array_equal

TEXT = "\ufeffÇa va?\r\nOui, très bien. 好\n".encode() * 5


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                np.save(file, content)
    return folder


def assert_windows(dataset, tokens, length):
    tokens = np.array(list(tokens))
    used = (len(tokens) - 1) // length * length
    for name, expected in {"x": tokens[:used], "y": tokens[1 : used + 1]}.items():
        found = np.array([sample[name] for sample in dataset])
        assert_array_equal(found, expected.reshape(-1, length).astype(np.int64), strict=True)


@pytest.mark.parametrize("length", [1, 7, len(TEXT) - 1])
def test_text_is_its_bytes(tmp_path, length):
    data = gw.open_text(write(tmp_path, {"a": TEXT}) / "a", length)
    assert (data.input, data.classes, data.test) == ((length,), 256, None)
    assert_windows(data.train, TEXT, length)


@pytest.mark.parametrize("dtype", ["i1", "u1", "<i2", "<u2", ">u2", "<i4", ">i4", "<u4", "<i8", ">u8"])
def test_tokens_of_any_integer_dtype(tmp_path, dtype):
    tokens = np.random.default_rng(0).integers(0, min(np.iinfo(dtype).max + 1, 200_000), (10, 9))
    data = gw.open_text(write(tmp_path, {"a.NPY": tokens.astype(dtype)}), 4)
    assert data.classes == tokens.max() + 1
    assert_windows(data.train, tokens.flat, 4)


def test_a_folder_is_one_text(tmp_path):
    parts = {"a/1.txt": TEXT[:3], "a/2.txt": b"", "b": TEXT[3:5], "c.md": TEXT[5:]}
    write(tmp_path, {**parts, ".git/config": b"no", "Thumbs.db": b"\0", "figure.png": b"\0", "b~": b"no"})
    assert_windows(gw.open_text(tmp_path, 8).train, TEXT, 8)


def test_more_files_than_descriptors_and_one_that_merely_mentions_trains(tmp_path):
    names = sorted([f"{number}.txt" for number in range(1100)] + ["great_train_robbery.txt"])
    write(tmp_path, {name: name.encode() for name in names})
    assert_windows(gw.open_text(tmp_path, 64).train, "".join(names).encode(), 64)


@pytest.mark.parametrize(
    "names",
    [
        ("train.txt", "val.txt", "test.txt"),
        ("wiki.train.raw", "wiki.valid.raw", "wiki.test.raw"),
        ("Train/a", "test/a", "README.md"),
    ],
)
def test_names_tell_the_sets(tmp_path, names):
    data = gw.open_text(write(tmp_path, dict(zip(names, [TEXT, b"validation", b"neither"], strict=True))), 3)
    assert_windows(data.train, TEXT, 3)
    assert_windows(data.test, b"validation", 3)


def test_a_folder_named_train_wins_among_any_notes(tmp_path):
    notes = dict.fromkeys(["training_notes.md", *(f"{number}.md" for number in range(9))], b"a note")
    data = gw.open_text(write(tmp_path, {"train/a": TEXT, "val/a": b"validation", **notes}), 3)
    assert_windows(data.train, TEXT, 3)
    assert_windows(data.test, b"validation", 3)


def test_no_file_is_in_both_sets_unnoticed(tmp_path, warnings):
    write(tmp_path, {"book.txt": TEXT, "val.txt": b"validation"})
    assert_windows(gw.open_text(tmp_path, 3).train, TEXT + b"validation", 3)
    warnings("val.txt is named like a validation set, and is trained on")
    for path in (tmp_path / "book.txt", tmp_path):
        with pytest.raises(gw.IoError, match=r"book\.txt is in the training set and in the validation set"):
            gw.open_text(path, 3, validation=tmp_path)


def test_tokens_count_and_the_text_beside_them_does_not(tmp_path, warnings):
    train, val = np.arange(300, dtype="<u2"), np.arange(65_000, 65_536, dtype="<u2")
    write(tmp_path, {"train.bin": train.tobytes(), "val.bin": val.tobytes(), "train.txt": TEXT})
    data = gw.open_text(tmp_path, 16)
    warnings("ignoring the text, such as train.txt")
    assert data.classes == 65_536
    assert_windows(data.train, train, 16)
    assert_windows(data.test, val, 16)
    with pytest.raises(gw.IoError, match="is text and the other tokens"):
        gw.open_text(tmp_path / "train.bin", 16, validation=tmp_path / "train.txt")


def test_a_fraction_is_the_tail_and_a_file_is_not_trained_on(tmp_path):
    write(tmp_path, {"a.npy": np.arange(70), "b.npy": np.arange(70, 100)})
    data = gw.open_text(tmp_path, 5, validation=0.2, vocabulary=128)
    assert data.classes == 128
    assert_windows(data.train, range(80), 5)
    assert_windows(data.test, range(80, 100), 5)
    data = gw.open_text(tmp_path, 5, validation=tmp_path / "b.npy")
    assert_windows(data.train, range(70), 5)
    assert_windows(data.test, range(70, 100), 5)


def test_the_first_token_beyond_the_vocabulary_is_named(tmp_path):
    tokens = np.full(200_000, 49)
    tokens[[70_001, 150_000]] = 50, 99
    write(tmp_path, {"train.npy": tokens[:1000], "val.npy": tokens})
    with pytest.raises(gw.IoError, match=r"val\.npy: the token at position 70001 is 50, .* 0 to 49"):
        gw.open_text(tmp_path, vocabulary=50)


REFUSED = {
    "has 8 bytes, and one sample of length 8 needs 9": ("a.txt", b"too shor", {}),
    "has 0 tokens": ("a.bin", b"", {}),
    "validation part .* has 2 bytes.* a larger fraction": ("a.txt", TEXT, {"validation": 0.01}),
    "training part .* a smaller fraction": ("a.txt", TEXT, {"validation": 0.99}),
    "position 0 is 239, out of the range 0 to 127": ("a.txt", TEXT, {"vocabulary": 128}),
    "gzipped": ("a.txt.gz", gzip.compress(TEXT), {}),
    "UTF-16": ("a.txt", TEXT.decode().encode("utf-16"), {}),
    "not text: byte 1 is zero": ("a.tokens", np.arange(1, 99, dtype="<u2").tobytes(), {}),
    "no whole number of uint16": ("a.bin", bytes(99), {}),
    "these look wider": ("a.bin", np.arange(0, 130_000, 99, dtype="<u4").tobytes(), {}),
    "floating-point": ("a.npy", np.zeros(99), {}),
    "column by column": ("a.npy", np.zeros((9, 9), int, order="F"), {}),
    "not a .npy file": ("a.npy", TEXT, {}),
    "position 0 is -100": ("a.npy", np.full(99, -100, "i1"), {}),
    "position 0 is 18446744073709551615": ("a.npy", np.full(99, 2**64 - 1, "u8"), {}),
    "of the largest vocabulary": ("a.npy", np.full(99, 2**40), {}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_used_is_named_with_the_cause(tmp_path, cause):
    name, content, options = REFUSED[cause]
    with pytest.raises(gw.IoError, match=cause) as error:
        gw.open_text(write(tmp_path, {name: content}) / name, 8, **options)
    assert name in str(error.value)


def test_options_are_checked(tmp_path):
    for options in [{"length": 0}, {"vocabulary": -1}, {"validation": 1}, {"validation": float("nan")}]:
        with pytest.raises(gw.InvalidArgument, match=f"open_text: the {next(iter(options))}"):
            gw.open_text(tmp_path, **options)
    with pytest.raises(gw.IoError, match="has no file of text or tokens"):
        gw.open_text(tmp_path)


def test_a_file_that_changes_is_an_error(tmp_path):
    data = gw.open_text(write(tmp_path, {"a": TEXT}), 8)
    write(tmp_path, {"a": TEXT[:50]})
    with pytest.raises(gw.IoError, match="has changed from"):
        data.train[0]
