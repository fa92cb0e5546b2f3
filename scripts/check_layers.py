#!/usr/bin/env python3
"""Checks the includes of the given files against three rules.

1. An include points only down the list of layers.
2. The compute wing and the network wing know nothing of each other.
3. The Python module sees only the public headers.
"""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layer:
    folder: str
    level: int
    wing: str | None = None
    public_headers: str = ""
    is_outsider: bool = False


LAYERS = (
    Layer("bindings/python", 14, is_outsider=True),
    Layer("bindings/nccl", 14, "network"),
    Layer("benchmarks", 13),
    Layer("src/cli", 12),
    Layer("src/submit", 11),
    Layer("src/launch", 10),
    Layer("src/diagnose", 10, "network"),
    Layer(
        "src/train",
        9,
        public_headers=(
            "bottleneck_name evaluator gradwire loss predictor results trainer trainer_options usage"
        ),
    ),
    Layer("src/models", 8, public_headers="models pretrained"),
    Layer("src/ps", 7, public_headers="embedding_bag parameter_server sparse"),
    Layer("src/nn", 6, "compute", "foreign_model layers module optimizer"),
    Layer("src/data", 6, "compute", "arrays click_log columns csv data data_wait pictures splits text"),
    Layer("src/tensor", 5, "compute", "context cuda eigen fused_ops ops stored_elements tensor"),
    Layer("kernels", 4, "compute", "shape"),
    Layer("src/accord", 4, "network"),
    Layer("src/collective", 3, "network", "alias communicator"),
    Layer("src/cluster", 2, "network", "connect_options"),
    Layer("transport", 1, "network", "rdma_options transport transport_module"),
    Layer(
        "src/base",
        0,
        public_headers="buffer device dtype error export half interruption log seconds version wait_set",
    ),
)
EXEMPT = ("tests/", "examples/")
INCLUDE = re.compile(r'\s*#\s*include\s*(?:<(gradwire/[^>]+)>|"([^"]+)")')


def layer_of(path: Path) -> Layer | None:
    if path.is_relative_to("include/gradwire"):
        return next((layer for layer in LAYERS if path.stem in layer.public_headers.split()), None)
    return next((layer for layer in LAYERS if path.is_relative_to(layer.folder)), None)


def resolve(name: str, includer: Path) -> Path:
    """Where the compiler finds an include. A generated header counts as lying beside its .proto file."""
    candidates = [
        Path(os.path.normpath(root / name))
        for root in (includer.parent, Path("include"), Path("src"), Path())
    ]
    existing = (
        path for path in candidates if path.exists() or Path(str(path).replace(".pb.h", ".proto")).exists()
    )
    return next(existing, Path(name))


def objection(user: Layer, header: Path) -> str | None:
    used = layer_of(header)
    if user.is_outsider and used != user:
        return None if header.is_relative_to("include") else f"{user.folder} sees only the public headers"
    if used is None:
        return "it belongs to no layer"
    if user.wing and used.wing and user.wing != used.wing:
        return f"the {user.wing} wing must not know the {used.wing} wing"
    if used != user and used.level >= user.level:
        return f"{used.folder} is not below {user.folder}"
    return None


def violations(path: Path) -> Iterator[str]:
    layer = layer_of(path)
    if layer is None:
        yield f"{path}: belongs to no layer; give it a place in scripts/check_layers.py"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if match := INCLUDE.match(line):
            target = resolve(match[1] or match[2], path)
            if reason := objection(layer, target):
                yield f"{path}:{number}: cannot include {target}: {reason}"


def main() -> int:
    files = [Path(name) for name in sys.argv[1:] if not name.startswith(EXEMPT)]
    found = [violation for path in files for violation in violations(path)]
    print(*found, f"{len(files)} files, {len(found)} violations", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
