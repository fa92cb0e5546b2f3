"""Pictures, against Pillow and timm."""

import io
import logging
import os
import signal
import struct
import sys
from dataclasses import replace
from importlib.metadata import distribution

import gradwire as gw
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from picture_files import (
    RAW,
    SIDE,
    chunk,
    encoded,
    exif,
    greys_of,
    noise,
    pixels_of,
    png,
    write,
    write_classes,
)
from PIL import Image, ImageOps
from ranks import raised

PHOTOGRAPHS = [
    distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{name}.jpg")
    for name in ("china", "flower")
]


@pytest.fixture
def decode(tmp_path):
    return lambda content: pixels_of(gw.load_picture(write(tmp_path / "a.jpg", content), RAW))


def pillows(content):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")


def as_ycck(cmyk):
    """Changes what Adobe's marker says of the channels."""
    at = cmyk.index(b"Adobe") + 11
    return cmyk[:at] + b"\2" + cmyk[at + 1 :]


INKS = Image.frombytes("CMYK", (SIDE, SIDE), np.random.default_rng(1).bytes(4 * SIDE * SIDE))
JPEG = encoded(noise())
PROGRESSIVE = encoded(noise(), progressive=True)
RESTARTS = encoded(noise(), restart_marker_blocks=1)
PNG = encoded(noise(), "PNG")
KINDS = {
    "4:2:0": JPEG,
    "4:2:2": encoded(noise(), subsampling=1),
    "4:4:4": encoded(noise(), subsampling=0),
    "rgb": encoded(noise(), keep_rgb=True),
    "grey": encoded(noise().convert("L")),
    "progressive": PROGRESSIVE,
    "restarts": RESTARTS,
    "cmyk": encoded(INKS),
    "ycck": as_ycck(encoded(INKS)),
    "padded": JPEG.replace(b"\xff\xda", b"junk\xff\xda") + b"a phone's trailer",
    "two frames": encoded(noise(), "MPO", save_all=True, append_images=[noise(seed=1)]),
    "png": PNG,
    "palette": encoded(noise().convert("P"), "PNG"),
    "small palette": encoded(noise().quantize(4), "PNG", transparency=1),
    "transparent colour": encoded(noise(), "PNG", transparency=noise().getpixel((0, 0))),
    "animated": encoded(noise(), "PNG", save_all=True, append_images=[noise(seed=1)]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_pixels_are_pillows(decode, kind):
    assert_array_equal(decode(KINDS[kind]), pillows(KINDS[kind]))


@pytest.mark.parametrize("interlaced", [False, True])
def test_png_of_any_depth_loses_its_alpha_and_ignores_its_gamma(decode, interlaced):
    gamma = chunk(b"gAMA", struct.pack(">I", 100_000))
    for channels, depth in [(1, 1), (1, 2), (1, 4), *((c, d) for c in (1, 2, 3, 4) for d in (8, 16))]:
        samples = np.random.default_rng(depth).integers(0, 2**depth, (SIDE, SIDE, channels))
        colours = samples[..., [0, 0, 0] if channels < 3 else [0, 1, 2]]
        expected = colours >> 8 if depth == 16 else colours * 255 // (2**depth - 1)
        assert_array_equal(decode(png(samples, depth, interlaced, gamma)), expected, str((channels, depth)))


@pytest.mark.parametrize("orientation", range(10))
def test_pictures_are_turned_upright(tmp_path, orientation):
    picture = noise(53, 44)
    for content in [
        encoded(picture, exif=b"Exif\0\0" + exif(orientation, "<")),
        encoded(picture, exif=b"Exif\0\0" + exif(orientation, ">")),
        png(np.asarray(picture), 8, before=chunk(b"eXIf", exif(orientation))),
        png(np.asarray(picture), 8, after=chunk(b"eXIf", exif(orientation))),
    ]:
        upright = write(tmp_path / "upright", encoded(pillows(content), "PNG"))
        assert_array_equal(gw.load_picture(write(tmp_path / "stored", content)), gw.load_picture(upright))


def test_damaged_exif_data_leaves_the_picture_as_it_is(decode):
    for data in [exif(6)[:cut] for cut in range(30)] + [b"MM\0*\xff\xff\xff\xff", b"XX" + exif(6)[2:]]:
        assert_array_equal(decode(encoded(noise(), exif=b"Exif\0\0" + data)), pillows(JPEG))


@pytest.mark.parametrize("interpolation", ["bicubic", "bilinear"])
def test_preprocessing_has_timms_bits(tmp_path, interpolation):
    from timm.data import create_transform

    random = np.random.default_rng(0)
    sizes = [
        (1, 1),
        (2, 90),
        (900, 7),
        (7, 900),
        (32, 32),
        (35, 32),
        (32, 37),
        *random.integers(8, 300, (25, 2)),
    ]
    drawn = [write(tmp_path / f"{n}.png", encoded(noise(*size), "PNG")) for n, size in enumerate(sizes)]
    for size, crop_pct, files in [
        (224, 0.95, PHOTOGRAPHS),
        (288, 1, PHOTOGRAPHS),
        (32, 1, drawn),
        (45, 0.875, drawn),
    ]:
        transform = create_transform(size, crop_pct=crop_pct, interpolation=interpolation)
        ours = gw.PictureDataset(
            files, gw.PictureSettings(size=size, crop_pct=crop_pct, interpolation=interpolation)
        )
        for sample, file in zip(ours, files, strict=True):
            assert_array_equal(sample["x"], transform(Image.open(file)), str(file))


@pytest.mark.parametrize("content", [JPEG, PROGRESSIVE, RESTARTS, PNG], ids=range(4))
def test_a_file_that_is_cut_anywhere_is_refused(decode, content):
    closing_marker = {PNG: 12, PROGRESSIVE: 0}.get(content, 2)
    for length in [*range(4, len(content) - 20, 7), *range(len(content) - 20, len(content) - closing_marker)]:
        with pytest.raises(gw.IoError, match=r"a\.jpg: the (JPEG|PNG) file is cut short"):
            decode(content[:length])
    for missing in {closing_marker, closing_marker // 4}:
        assert_array_equal(decode(content[: len(content) - missing]), pillows(content))


def test_a_png_that_is_cut_within_its_last_exif_is_refused(decode):
    with pytest.raises(gw.IoError, match="cut short"):
        decode(PNG[:-12] + chunk(b"eXIf", exif(6))[:-9])


def with_size(jpeg, width, height):
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", height, width) + jpeg[at + 4 :]


def with_many_scans(progressive):
    """The first scan, which sets the coarse bits of each block's mean, over and over."""
    begin = progressive.index(b"\xff\xda")
    end = progressive.index(b"\xff\xc4", begin)
    return progressive[:begin] + progressive[begin:end].replace(b"\0\0\1", b"\0\0\0", 1) * 600 + b"\xff\xd9"


DOT = np.zeros((1, 1, 3))
REFUSED = {
    "the file is empty": b"",
    "neither JPEG nor PNG$": b"hello",
    "looks like GIF": encoded(noise(), "GIF"),
    "looks like WebP": encoded(noise(), "WEBP"),
    "looks like HTML": b"<!DOCTYPE html>",
    "premature end of data segment": JPEG[:-300] + b"\xff\xd9",
    "claims 65000 x 65000 pixels": with_size(JPEG, 65000, 65000),
    "claims 2000000000 x 1 pixels": png(DOT, 8, claimed_size=(2_000_000_000, 1)),
    "Not enough image data": png(DOT, 8, claimed_size=(1, 9)),
    "PNG file cannot be decoded: IDAT": PNG[:200] + bytes(9) + PNG[209:],
    "more than 500 scans": with_many_scans(PROGRESSIVE),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_unreadable_file_is_named_with_the_cause(decode, cause):
    with pytest.raises(gw.IoError, match=rf"a\.jpg: .*{cause}"):
        decode(REFUSED[cause])


def test_random_damage_gives_pixels_or_an_error(decode):
    random, outcomes = np.random.default_rng(0), set()
    for content in KINDS.values():
        for _ in range(40):
            damaged = np.frombuffer(content, np.uint8).copy()
            damaged[random.integers(0, len(damaged), 2)] = random.integers(0, 256, 2)
            try:
                outcomes.add(decode(damaged.tobytes()).shape)
            except gw.IoError:
                outcomes.add("refused")
    assert outcomes == {(SIDE, SIDE, 3), "refused"}


def test_settings_are_checked(tmp_path):
    for cause, change in {
        "size is 0": {"size": 0},
        "size is 5000": {"size": 5000},
        "crop_pct is 87.5": {"crop_pct": 87.5},
        "crop_pct is nan": {"crop_pct": float("nan")},
        "channel 1 .* deviation 0": {"deviation": (1, 0, 1)},
        "mean cannot be": {"mean": (0.5,)},
        "must be one of": {"interpolation": "lanczos"},
    }.items():
        with pytest.raises(gw.InvalidArgument, match=cause):
            gw.open_pictures(tmp_path, gw.PictureSettings(**change))
    with pytest.raises(gw.InvalidArgument, match="2 files and 1 labels"):
        gw.PictureDataset(PHOTOGRAPHS, labels=[1])
    with pytest.raises(gw.InvalidArgument, match="a list of files"):
        gw.PictureDataset("photos")


def test_random_parts_are_distributed_as_torchvisions(tmp_path):
    import torch
    from torchvision.transforms import RandomResizedCrop

    width, height, draws = 250, 150, 1500
    ramps = Image.fromarray(
        np.dstack([*np.meshgrid(range(width), range(height)), np.zeros((height, width))]).astype("u1")
    )
    file = write(tmp_path / "ramps.png", encoded(ramps, "PNG"))
    gw.set_seed(0)
    ours = [
        pixels_of(sample["x"])
        for sample in gw.PictureDataset([file] * draws, RAW, augmentation=gw.Augmentation())
    ]
    torch.manual_seed(0)
    crop = RandomResizedCrop(SIDE, interpolation=Image.Resampling.BICUBIC)
    theirs = [np.asarray(crop(ramps)) for _ in range(draws)]

    def quartiles(pictures):
        x, y = np.array(pictures, float)[..., 0], np.array(pictures, float)[..., 1]
        left, top, right, bottom = x.min((1, 2)), y.min((1, 2)), x.max((1, 2)), y.max((1, 2))
        return np.percentile([left, top, right - left, bottom - top], [25, 50, 75], axis=1)

    assert_allclose(quartiles(ours), quartiles(theirs), atol=8)
    assert 0.45 < np.mean([picture[0, 0, 0] > picture[0, -1, 0] for picture in ours]) < 0.55


def test_a_flip_alone_mirrors_the_centre_and_a_thin_picture_has_a_part(tmp_path):
    file = write(tmp_path / "a.png", encoded(noise(60, 50), "PNG"))
    centre = gw.load_picture(file, RAW).numpy()
    gw.set_seed(0)
    flipped = gw.PictureDataset([file] * 20, RAW, augmentation=gw.Augmentation(crop=False))
    assert {sample["x"].tobytes() for sample in flipped} == {centre.tobytes(), centre[..., ::-1].tobytes()}

    thin = noise(3, 900)
    (sample,) = gw.PictureDataset(
        [write(file, encoded(thin, "PNG"))], RAW, augmentation=gw.Augmentation(flip=False)
    )
    assert_array_equal(pixels_of(sample["x"]), thin.crop((0, 448, 3, 452)).resize((SIDE, SIDE)))


def test_listing_is_ordered_and_leaves_out_strays(tmp_path, warnings):
    odd = os.fsdecode(b"caf\xe9.jpg")
    wanted = ["B.JPG", "a/10.jpeg", "a/2.PnG", "a/deep.jpg/x y.jfif", "a.jpg", odd, "link/far.png"]
    strays = [
        ".hidden.jpg",
        "a/._2.PnG",
        ".cache/a.jpg",
        "__MACOSX/a.jpg",
        "Thumbs.db",
        "a.jpg.txt",
        "a/b.webp",
    ]
    top = tmp_path / "top"
    (tmp_path / "far").mkdir()
    top.mkdir()
    (top / "link").symlink_to(tmp_path / "far")
    for name in wanted + strays:
        write(top / name, b"")
    (top / "a/circle").symlink_to(top)
    assert gw.list_pictures(top) == [top / name for name in wanted]
    assert gw.list_pictures(top / "Thumbs.db") == [top / "Thumbs.db"]
    warnings("b.webp: only JPEG and PNG")
    with pytest.raises(gw.IoError, match=r"caf.*\.jpg: the file is empty"):
        gw.load_picture(top / odd)
    with pytest.raises(gw.IoError, match="nowhere: there is no such"):
        gw.list_pictures(top / "nowhere")


def test_subfolders_are_classes_even_that_of_trains(tmp_path, warnings):
    write_classes(tmp_path, {"train": 2, "car/red": 1, "car": 1, "Étoile": 1, ".": 1})
    write(tmp_path / "notes/readme.txt", b"")
    data = gw.open_pictures(tmp_path, RAW)
    assert (data.class_names, data.classes, data.input) == (("car", "train", "Étoile"), 3, (3, SIDE, SIDE))
    assert (greys_of(data.train), data.test) == ({0: 1, 1: 1, 2: 0, 3: 0, 4: 2}, None)
    warnings("005.png: they are in no class's subfolder")


def test_validation_classes_match_by_name(tmp_path):
    write_classes(tmp_path / "Train", {"ant": 1, "bee": 1, "cat": 1})
    write_classes(tmp_path / "test", {"bee": 1}, 10)
    assert greys_of(gw.open_pictures(tmp_path, RAW).test) == {10: 1}
    write_classes(tmp_path / "valid", {"cat": 1, "ant": 1}, 20)
    data = gw.open_pictures(tmp_path, RAW)
    assert (greys_of(data.train), greys_of(data.test)) == ({0: 0, 1: 1, 2: 2}, {20: 2, 21: 0})

    inside = write_classes(tmp_path / "Train/held", {"bee": 1}, 30)
    data = gw.open_pictures(tmp_path / "Train", RAW, validation=inside)
    assert (data.class_names, greys_of(data.test)) == (("ant", "bee", "cat"), {30: 1})
    write_classes(inside, {"dog": 1})
    with pytest.raises(gw.IoError, match='held/dog: the training set has no class "dog"'):
        gw.open_pictures(tmp_path / "Train", validation=inside)


def test_no_picture_is_in_both_sets(tmp_path):
    write_classes(tmp_path / "train", {"ant": 1, "bee": 1})
    deep = write_classes(tmp_path / "train/bee/held", {"ant": 1}, 10)
    data = gw.open_pictures(tmp_path, RAW, validation=deep)
    assert (greys_of(data.train), greys_of(data.test)) == ({0: 0, 1: 1}, {10: 0})
    with pytest.raises(gw.IoError, match=r"000\.png is in the training set and in the validation set"):
        gw.open_pictures(tmp_path / "train", validation=tmp_path / "train")
    (deep / "bee").mkdir()
    (deep / "bee/link.png").symlink_to(tmp_path / "train/bee/001.png")
    with pytest.raises(gw.IoError, match=r"001\.png is in the training set and, as .*link\.png, in the"):
        gw.open_pictures(tmp_path, validation=deep)


def test_folders_that_are_hardly_the_classes_get_a_warning(tmp_path, warnings):
    gw.open_pictures(write_classes(tmp_path / "fine", {"cat/old": 1, "dog/young": 1}))
    gw.open_pictures(write_classes(tmp_path / "sets", {"a/cat": 1, "a/dog": 1, "b/cat": 1, "b/dog": 1}))
    gw.open_pictures(write_classes(tmp_path / "loose", {"cat": 1, "dog": 1, "test": 1}))
    messages = warnings("loose/test is named like a validation set")
    assert any('sets, such as "a", and all have the same subfolders' in message for message in messages)
    assert not any("/fine" in message for message in messages)


def test_a_folder_without_classes_is_explained(tmp_path):
    for name, counts in {"flat": {".": 2}, "sets": {"train": 2, "test": 2}}.items():
        with pytest.raises(gw.IoError, match="has no classes: expected a subfolder"):
            gw.open_pictures(write_classes(tmp_path / name, counts))
    with pytest.raises(gw.IoError, match=r"000\.png is a file: expected a folder"):
        gw.open_pictures(tmp_path / "flat/000.png")


def test_a_fraction_is_seeded_and_stratified(tmp_path):
    write_classes(tmp_path, {"a": 40, "b": 10, "c": 1, **{f"rare{n}": 2 for n in range(10)}})
    whole = greys_of(gw.open_pictures(tmp_path, RAW).train)
    first, again, other = (gw.open_pictures(tmp_path, RAW, validation=0.2, seed=seed) for seed in (1, 1, 2))
    train, test = greys_of(first.train), greys_of(first.test)
    assert train | test == whole
    assert len(train) + len(test) == len(whole)
    assert list(np.bincount(list(test.values()))[:3]) == [8, 2, 0]
    assert len(test) == 14
    assert test == greys_of(again.test) != greys_of(other.test)
    assert set(greys_of(gw.open_pictures(tmp_path, RAW, validation=0.99).train).values()) == set(range(13))
    assert len(gw.open_pictures(tmp_path, validation=0.001).test) == 1


def test_unreadable_files_stop_a_run_unless_they_are_skipped(alone, tmp_path, warnings):
    write_classes(tmp_path, {"a": 6, "b": 6})
    clean = gw.open_pictures(tmp_path, RAW, validation=0.3)
    files = gw.list_pictures(tmp_path)
    write(tmp_path / "a/002 cut.jpg", JPEG[:700])
    (tmp_path / "b/gone.png").symlink_to("nowhere")
    os.mkfifo(tmp_path / "b/pipe.png")

    model = gw.Linear(1, 1)
    with (
        gw.Trainer(alone, model, lambda batch: model.weight.sum(), gw.SGD(0.1), threads=3) as trainer,
        pytest.raises(gw.IoError, match=r"002 cut\.jpg: the JPEG file is cut short"),
    ):
        trainer.evaluate(gw.open_pictures(tmp_path, RAW).train)

    data = gw.open_pictures(tmp_path, RAW, validation=0.3, skip_unreadable=True)
    assert (greys_of(data.train), greys_of(data.test)) == (greys_of(clean.train), greys_of(clean.test))
    assert len(warnings("pipe.png: it is not a regular file")) == 3
    assert gw.readable_pictures(gw.list_pictures(tmp_path)) == files
    with pytest.raises(gw.IoError, match="no training picture can be read"):
        gw.open_pictures(write(tmp_path / "all/bad/a.png", b"").parents[1], skip_unreadable=True)


def test_any_number_of_workers_and_threads_sees_the_same_pixels(ranks, tmp_path):
    for number in range(14):
        write(tmp_path / f"data/{number % 2}/{number}.jpg", encoded(noise(40 + number, 50, number)))
    broken = [write(tmp_path / f"data/{name}.jpg", JPEG[:900]) for name in ("0/00", "1/99")]
    settings = replace(RAW, size=8)

    def work(threads):
        logging.basicConfig()
        with gw.init() as world:
            data = gw.open_pictures(
                tmp_path / "data", settings, validation=0.3, skip_unreadable=True, world=world
            )
            model, seen = gw.Linear(1, 1), []

            def loss(batch):
                seen.extend((gw.is_training(), trainer.steps, x.tobytes()) for x in batch["x"].numpy())
                return model.weight.sum()

            with gw.Trainer(world, model, loss, gw.SGD(0.1), seed=5, threads=threads) as trainer:
                assert trainer.fit(data, epochs=2, batch=4).test.samples == 4
        return seen

    (one,) = ranks.run(lambda: work(4), 1)
    three = ranks.start(lambda: work(1), 3)
    assert sorted(sample for rank in three for sample in rank.result()) == sorted(one)
    assert len({pixels for training, _, pixels in one if training}) == 20
    assert len({pixels for training, _, pixels in one if not training}) == 4
    logs = "".join(rank.wait().stderr for rank in three)
    assert [logs.count(str(file)) for file in broken] == [1, 1]


def test_ranks_that_see_other_files_all_learn_of_it(ranks, tmp_path):
    for rank in range(2):
        write_classes(tmp_path / str(rank), {"a": 2, "b": 2 + rank})

    def work():
        with gw.init() as world:
            folders = [str(world.rank), "0" if world.rank == 0 else "missing"]
            return [raised(gw.open_pictures, tmp_path / folder, world=world) for folder in folders]

    for unequal, missing in ranks.run(work):
        assert isinstance(unequal, gw.Mismatch)
        assert "5 training pictures" in str(unequal)
        assert "missing: No such file" in str(missing)


def test_a_signal_ends_a_long_check(processes):
    program = f"""
import signal, gradwire as gw
files = [{str(PHOTOGRAPHS[0])!r}] * 200_000
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.5)
gw.readable_pictures(files)
"""
    result = processes.run([sys.executable, "-c", program])
    assert result.returncode == -signal.SIGINT
    assert "KeyboardInterrupt" in result.stderr, result
