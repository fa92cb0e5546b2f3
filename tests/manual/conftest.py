"""A folder with the files that the manual's examples name, and a shell that finds this build's programs."""

import gzip
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from click_logs import write_criteo, write_libsvm
from csv_tables import flats, write
from model_folders import write_classes, write_timm_folder
from pages import ROOT, names_a_host
from training import write_pictures

PACKAGES = Path(os.environ.get("GW_TEST_BUILD", ROOT / "build")).resolve() / "python"
sys.path.insert(0, str(PACKAGES))

OTHER_NAMES = {
    "data": ["DATA", "fashion"],
    "pictures": ["flowers", "pets", "photos", "more-photos", "new-photos"],
    "clicks": ["LOG"],
}


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_pictures(folder / "data")
    write_classes(folder / "pictures", count=10)
    shutil.copy(folder / "pictures/red/0.jpg", folder / "photo.jpg")
    (folder / "resnet18").symlink_to(write_timm_folder(tmp_path_factory.mktemp("resnet18")))
    (folder / "imagenet.txt").write_text("one\ntwo\nthree\nfour\n")

    for name in "flats.csv", "new-flats.csv":
        write(flats(), folder / name)
    for name in "houses.csv", "new.csv":
        write(flats().rename(columns={"rent": "price"}).assign(zip=[10115, 50667] * 100), folder / name)

    (folder / "clicks").mkdir()
    for seed, split in enumerate(["train", "test"]):
        write_criteo(folder / f"clicks/{split}.tsv", 300, seed)
        write_libsvm(folder / "plain.svm", 300, seed)
        (folder / f"{split}.svm.gz").write_bytes(gzip.compress((folder / "plain.svm").read_bytes()))

    (folder / "books").mkdir()
    for name in "book.txt", "books/first.txt":
        (folder / name).write_text("the quick brown fox jumps over the lazy dog. " * 130)
    np.save(folder / "tokens.npy", np.arange(6000))

    for name, others in OTHER_NAMES.items():
        for other in others:
            (folder / other).symlink_to(name)
    for name in "benchmarks", "examples", "scripts":
        (folder / name).symlink_to(ROOT / name)
    return folder


@pytest.fixture
def folder(inputs, build, sanitizer, tmp_path, monkeypatch):
    """The working folder. What an example adds to its `build` stays out of the real one."""
    if sanitizer:
        pytest.skip("the manual's examples run in the plain build")
    folder = shutil.copytree(inputs, tmp_path / "work", symlinks=True)
    (folder / "build").mkdir()
    for name in "bin", "lib", "tests", "cmake_install.cmake":
        (folder / "build" / name).symlink_to(build / name)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{build / 'bin'}:{Path(sys.executable).parent}", prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES))
    yield folder
    shutil.rmtree(folder)  # checkpoints are large


@pytest.fixture
def run_job(folder, launch):
    """Runs a command under `gradwire run`, which must succeed."""

    def run(command, workers=2, servers=0, **options):
        job = launch(workers, command, "--servers", servers, **options).wait()
        assert job.returncode == 0, str(job)
        return job

    return run


@pytest.fixture
def run_program(run_job):
    """Runs a block that is a whole program on two workers, with servers if it has a part for them."""

    def run(block, command):
        assert not names_a_host(block.text), f"{block.name} needs a test that replaces its host"
        run_job(command, servers=2 if "serve(" in block.text else 0)

    return run
