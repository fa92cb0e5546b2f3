"""Telling kinds of data apart, and holding samples out."""

import gradwire as gw
import numpy as np
import pytest


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("arrays", ["X_train.npy", "y_train.npy", "preview.png"]),
        ("arrays", ["train-images-idx3-ubyte.gz"]),
        ("pictures", ["cat/1.JPG", "dog/1.png", "README", "labels.csv", "means.npy"]),
        ("pictures", ["cat/1.webp"]),
        ("tokens", ["train.bin", "input.txt", "prepare.py"]),
        ("text", ["a.txt", "b.txt", "c/d.md", "e", "c/figure.png"]),
    ],
)
def test_names_tell_the_kind(tmp_path, kind, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert gw.kind_of_data(tmp_path) == kind
    assert kind in ("arrays", gw.kind_of_data(tmp_path / names[0]))


def test_no_data_has_no_kind(tmp_path):
    with pytest.raises(gw.IoError, match="has no files"):
        gw.kind_of_data(tmp_path)
    with pytest.raises(gw.IoError, match="nowhere: there is no such"):
        gw.kind_of_data(tmp_path / "nowhere")


def write_arrays(folder, **sets):
    folder.mkdir(exist_ok=True)
    for name, values in sets.items():
        np.save(folder / f"x_{name}.npy", np.array(values, np.float32)[:, None])
        np.save(folder / f"y_{name}.npy", np.array(values) % 2)
    return folder


def values_of(dataset):
    return [int(sample["x"][0]) for sample in dataset]


def test_a_fraction_is_a_seeded_partition(tmp_path):
    train, test = map(list, gw.split_dataset(range(50), 0.2, seed=3))
    assert sorted(train + test) == list(range(50))
    assert len(test) == 10
    assert test != list(gw.split_dataset(range(50), 0.2, seed=4)[1])

    folder = write_arrays(tmp_path, train=range(50), test=[77])
    data = gw.open_dataset(folder, validation=0.2, seed=3)
    assert (values_of(data.train), values_of(data.test), data.classes) == (train, test, 2)
    assert values_of(gw.split_dataset(gw.open_dataset(folder).train, 0.2, seed=3)[1]) == test


def test_neither_part_is_ever_empty():
    assert [len(part) for part in gw.split_dataset(range(5), 0.01)] == [4, 1]
    assert [len(part) for part in gw.split_dataset(range(5), 0.99)] == [1, 4]
    with pytest.raises(gw.InvalidArgument, match="at least two samples"):
        gw.split_dataset(range(1), 0.5)
    with pytest.raises(gw.InvalidArgument, match="must be above 0 and below 1"):
        gw.split_dataset(range(5), 20)


def test_a_validation_folder_gives_its_test_files_or_else_its_training_files(tmp_path):
    folder = write_arrays(tmp_path / "data", train=range(4), test=[77])
    other = write_arrays(tmp_path / "other", train=[8])
    assert values_of(gw.open_dataset(folder, validation=other).test) == [8]
    assert values_of(gw.open_dataset(folder, validation=write_arrays(other, test=[9])).test) == [9]
    with pytest.raises(gw.IoError, match="is in the training set and in the validation set"):
        gw.open_dataset(write_arrays(tmp_path / "alone", train=range(4)), validation=tmp_path / "alone")
    with pytest.raises(gw.IoError, match="has no validation set"):
        gw.open_dataset(folder, validation=tmp_path)
