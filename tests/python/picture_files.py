"""Pictures for tests, among them the kinds that Pillow does not write."""

import io
import struct
import zlib

import gradwire as gw
import numpy as np
from PIL import Image

# Leaves a square picture of this size as it is, and a channel's value as a float.
SIDE = 37
RAW = gw.PictureSettings(size=SIDE, crop_pct=1, mean=(0, 0, 0), deviation=(1 / 255,) * 3)

_ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def noise(width=SIDE, height=SIDE, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def encoded(picture, kind="JPEG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)  # ext4 would flush a truncated file to disk
    file.write_bytes(content)
    return file


def pixels_of(planes):
    """[height, width, 3] of what was read with RAW's mean and deviation."""
    return np.rint(np.asarray(planes)).astype(np.uint8).transpose(1, 2, 0)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(samples, depth, interlaced=False, before=b"", after=b"", claimed_size=None):
    """Of [height, width, channels], with chunks before and after the pixels."""
    height, width, channels = samples.shape

    def packed(row):
        bits = np.unpackbits(row.astype(">u2").reshape(-1, 1).view(np.uint8), axis=1)
        return b"\0" + np.packbits(bits[:, -depth:]).tobytes()

    passes = [samples[y::down, x::across] for x, y, across, down in _ADAM7] if interlaced else [samples]
    header = struct.pack(
        ">IIBBBBB", *(claimed_size or (width, height)), depth, _COLOUR_TYPES[channels], 0, 0, interlaced
    )
    data = zlib.compress(b"".join(packed(row) for part in passes for row in part))
    chunks = [chunk(b"IHDR", header), before, chunk(b"IDAT", data), after, chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def exif(orientation, order=">"):
    """From the TIFF header on, with another entry before the orientation."""
    entries = struct.pack(f"{order}HHII", 0x100, 4, 1, 7) + struct.pack(
        f"{order}HHIHH", 0x112, 3, 1, orientation, 0
    )
    return {">": b"MM", "<": b"II"}[order] + struct.pack(f"{order}HIH", 42, 8, 2) + entries + bytes(4)


def write_classes(folder, counts, first=0):
    """Each picture is of one grey, from `first` up, by which `greys_of` tells it."""
    grey = first
    for name, count in counts.items():
        for _ in range(count):
            write(folder / name / f"{grey:03}.png", encoded(Image.new("L", (5, 4), grey), "PNG"))
            grey += 1
    return folder


def greys_of(dataset):
    """Each picture's label, by its grey."""
    return {round(float(sample["x"][0, 0, 0])): int(sample["y"]) for sample in dataset}
