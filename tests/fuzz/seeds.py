"""What each target starts from."""

import functools
from pathlib import Path

from cluster_seeds import CLUSTER_SEEDS
from file_seeds import FILE_SEEDS
from message_seeds import message_seeds

HERE = Path(__file__).parent
TARGETS = sorted(source.stem for source in HERE.glob("targets/*.cpp"))


@functools.cache
def all_seeds():
    return FILE_SEEDS | CLUSTER_SEEDS | message_seeds()


def write_seeds(target, folder):
    """Inputs that the target accepts. Returns their files."""
    files = [folder / f"seed-{number}" for number in range(len(all_seeds()[target]))]
    for file, seed in zip(files, all_seeds()[target], strict=True):
        file.write_bytes(seed)
    return files


def findings_of(target):
    """The files of inputs on which it once failed."""
    return sorted(HERE.glob(f"findings/{target}-*"))
