"""JPEG and PNG files as a model's input. docs/pictures.md has the formats, the layouts and the limits."""

import operator
import os
import pathlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from gradwire import _native
from gradwire._data import DataSplits, StoredDataset, splits_of, validation_of
from gradwire._errors import InvalidArgument
from gradwire._native import Communicator
from gradwire._tensor import Tensor
from gradwire._types import Path


@dataclass(frozen=True, kw_only=True)
class PictureSettings:
    """How a picture becomes float32 [3, size, size], as in timm's `pretrained_cfg`."""

    size: int = 224
    """Pixels a side."""
    crop_pct: float = 0.875
    """The shorter side is resized to floor(size / crop_pct), and the centre is cut out."""
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    """How it is resized. Both are antialiased, and give Pillow's pixels."""
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    """Red, green and blue each become (value / 255 - mean) / deviation."""
    deviation: tuple[float, float, float] = (0.229, 0.224, 0.225)
    """One for each colour, as the means are."""


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """What varies in a training picture, by the Trainer's seed, the step and the sample."""

    crop: bool = True
    """Resizes a random part of the picture, where evaluation takes the centre."""
    flip: bool = True
    """Mirrors half of the pictures."""
    min_area: float = 0.08
    """The least share of the picture's area that a random part covers."""


@dataclass(frozen=True)
class PictureSplits(DataSplits):
    """Pictures by class. `preprocessing` is not used: the settings take its place."""

    class_names: tuple[str, ...]
    """The training set's subfolders, sorted. A label is an index into them."""


_IMAGENET = PictureSettings()
_CROP_AND_FLIP = Augmentation()
_PLAIN = Augmentation(crop=False, flip=False)


class PictureDataset(StoredDataset):
    """Pictures that are decoded when they are asked for. A sample has "x", and with labels "y"."""

    def __init__(
        self,
        files: Iterable[Path],
        settings: PictureSettings = _IMAGENET,
        labels: Iterable[int] = (),
        *,
        augmentation: Augmentation | None = None,
    ) -> None:
        """There is a label for each file, or none at all."""
        numbers = [operator.index(label) for label in labels]
        super().__init__(_native.picture_dataset(_listed(files), settings, numbers, augmentation or _PLAIN))


def load_picture(file: Path, settings: PictureSettings = _IMAGENET) -> Tensor:
    """One picture, upright, as float32 [3, size, size]. Raises IoError."""
    return Tensor._of(_native.load_picture(file, settings))


def list_pictures(path: Path) -> list[pathlib.Path | str]:
    """The JPEG and PNG files in a folder and all below it, in a fixed order. A file gives itself.

    Those on HDFS come as str, since pathlib cannot hold a URL.
    """
    return [_path_or_url(name) for name in _native.list_pictures(path)]


def readable_pictures(files: Iterable[Path]) -> list[pathlib.Path | str]:
    """Decodes each file, and leaves out with a warning those that `load_picture` would refuse."""
    return [_path_or_url(name) for name in _native.readable_pictures(_listed(files))]


def open_pictures(
    folder: Path,
    settings: PictureSettings = _IMAGENET,
    *,
    augmentation: Augmentation | None = _CROP_AND_FLIP,
    validation: Path | float | None = None,
    seed: int = 0,
    skip_unreadable: bool = False,
    world: Communicator | None = None,
) -> PictureSplits:
    """Lists a folder of pictures by class. Raises IoError.

    Args:
        folder: Has a subfolder for each class, or such folders named train and, optionally, val or test.
        augmentation: For the training set. None turns it off.
        validation: Another folder, whose classes are matched by name, or a fraction of each class.
        seed: Picks that fraction. It must be the same on all ranks, and when a run resumes.
        skip_unreadable: Decodes every file now, and leaves out with a warning those that cannot be read.
        world: If given, all its ranks make this call together, and share that work.
    """
    splits, names = _native.open_pictures(
        world, folder, settings, augmentation or _PLAIN, validation_of(validation, seed), skip_unreadable
    )
    return PictureSplits(*splits_of(*splits), tuple(map(os.fsdecode, names)))


def _path_or_url(name: bytes) -> pathlib.Path | str:
    text = os.fsdecode(name)
    return text if text.startswith(("hdfs://", "webhdfs://", "swebhdfs://")) else pathlib.Path(text)


def _listed(files: Iterable[Path]) -> list[Path]:
    if isinstance(files, str | os.PathLike):
        raise InvalidArgument(f"expected a list of files, not the one path {files}; see list_pictures")
    return list(files)
