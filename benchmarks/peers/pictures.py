#!/usr/bin/env python3
"""Processor time from a picture's file to a model's input, on one thread, against Pillow with torchvision."""

import statistics
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

import gradwire as gw
import torch
from PIL import Image
from torchvision import transforms

PHOTOGRAPH = distribution("scikit-learn").locate_file("sklearn/datasets/images/china.jpg")
FILES = [("jpg", 500, 375, 100), ("jpg", 4000, 3000, 9), ("png", 500, 375, 50)]  # and how often each is read


def milliseconds(read: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        read()
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def compare(file: Path, training: bool, repeats: int) -> tuple[float, float]:
    settings, bicubic = gw.PictureSettings(), transforms.InterpolationMode.BICUBIC
    if training:
        framing = [
            transforms.RandomResizedCrop(224, interpolation=bicubic),
            transforms.RandomHorizontalFlip(),
        ]
    else:
        framing = [transforms.Resize(256, bicubic), transforms.CenterCrop(224)]
    normalize = transforms.Normalize(settings.mean, settings.deviation)
    theirs = transforms.Compose([*framing, transforms.ToTensor(), normalize])
    ours = gw.PictureDataset([file], settings, augmentation=gw.Augmentation() if training else None)
    return milliseconds(lambda: ours[0], repeats), milliseconds(lambda: theirs(Image.open(file)), repeats)


def main() -> None:
    gw.set_threads(1)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for ending, width, height, repeats in FILES:
            file = Path(folder, f"{width}x{height}.{ending}")
            Image.open(str(PHOTOGRAPH)).resize((width, height)).save(file, quality=90)
            for use in ("evaluation", "training"):
                ours, theirs = compare(file, use == "training", repeats)
                print(f"{file.name:14} {use:10}  gradwire {ours:6.2f} ms  torchvision {theirs:6.2f} ms")


if __name__ == "__main__":
    main()
