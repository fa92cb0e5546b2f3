"""`gradwire train` on the GPU, alone and as two ranks, against the same run on the CPU."""

import array
import functools
import json
import math
import random
import string
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_check.hosts import launcher_for
from gpu_check.session import Failed, Session, last_json


@dataclass(frozen=True)
class Course:
    data: str
    steps: int
    batch: int
    # By precision, as a share of the way that the CPU's weights have gone in fp32.
    tolerances: Mapping[str, float]


COURSES = {
    "cnn": Course("grey", 12, 16, {"fp32": 0.01}),
    # Where rounding tips a ReLU over, a whole term of the gradient comes or goes, and a fresh ResNet
    # magnifies that in each layer and step. The op suite holds its kernels to tighter limits.
    "resnet18": Course("colour", 1, 8, {"fp32": 0.03, "bf16": 0.5}),
    "gpt": Course("text.txt", 3, 2, {"fp32": 0.001, "bf16": 0.03}),
}
SAMPLES = 192


def write_npy(file: Path, shape: tuple[int, ...], content: bytes) -> None:
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    file.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + content)


def write_pictures(folder: Path, shape: tuple[int, ...]) -> None:
    """Ten patterns under noise."""
    folder.mkdir()
    draw = random.Random(0)
    patterns = [draw.randbytes(math.prod(shape)) for _ in range(10)]
    labels = bytes(draw.randrange(10) for _ in range(SAMPLES))
    pixels = bytes((pixel + draw.randrange(256)) // 2 for label in labels for pixel in patterns[label])
    write_npy(folder / "x_train.npy", (len(labels), *shape), pixels)
    write_npy(folder / "y_train.npy", (len(labels),), labels)


def write_text(file: Path) -> None:
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(1, 8))) for _ in range(50)]
    file.write_text(" ".join(draw.choices(words, k=2000)))


def read_weights(file: Path) -> dict[str, Sequence[float]]:
    """Parameters and running statistics apart, since the latter move much further."""
    content = file.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    groups: dict[str, array.array[float]] = {}
    for name, tensor in sorted(json.loads(content[8:start]).items()):
        if name != "__metadata__" and tensor["dtype"] == "F32":
            first, last = tensor["data_offsets"]
            group = groups.setdefault("statistics" if ".running_" in name else "weights", array.array("f"))
            group.frombytes(content[start + first : start + last])
    return dict(groups)


class Training:
    def __init__(self, session: Session, model: str) -> None:
        self.session = session
        self.model = model
        self.course = COURSES[model]
        self.gradwire = session.build / "bin/gradwire"

    def train(
        self,
        name: str,
        device: str = "cuda",
        precision: str = "fp32",
        steps: int | None = None,
        launcher: Sequence[object] = (),
        variables: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        steps = self.course.steps if steps is None else steps
        flags = f"--model {self.model} --data {self.course.data} --out {self.model}-{name} --device {device}"
        flags += f" --precision {precision} --steps {steps} --batch {self.course.batch}"
        flags += " --optimizer sgd --lr 0.01 --decay none"
        command = [*launcher, self.gradwire, "train", *flags.split()]
        summary = last_json(self.session.run("training", command, 60, variables))
        if (summary["device"], summary["steps"]) != (device, steps):
            raise Failed(f"it made {summary['steps']} steps on {summary['device']}")
        return summary

    def weights_of(self, name: str) -> dict[str, Sequence[float]]:
        return read_weights(self.session.scratch / f"{self.model}-{name}/model.safetensors")

    @functools.cached_property
    def on_cpu(self) -> tuple[dict[str, Sequence[float]], dict[str, Sequence[float]]]:
        """The first weights and the last."""
        self.train("first", "cpu", steps=0)
        self.train("cpu", "cpu")
        return self.weights_of("first"), self.weights_of("cpu")

    def compare(self, name: str, precision: str = "fp32") -> str:
        (first, expected), found = self.on_cpu, self.weights_of(name)
        errors = {
            group: math.dist(found[group], values) / math.dist(first[group], values)
            for group, values in expected.items()
        }
        limit = self.course.tolerances[precision]
        figures = " and ".join(f"{group} by {error:.1e}" for group, error in errors.items())
        figures = f"off the CPU's {figures} of their change by step {self.course.steps} (limit {limit})"
        if not all(error < limit for error in errors.values()):  # NaN fails too
            raise Failed(figures)
        return figures

    def alone(self, precision: str) -> str:
        self.train(precision, precision=precision)
        return self.compare(precision, precision)

    def two_ranks(self, backend: str, logging: Mapping[str, str]) -> str:
        launcher, variables = launcher_for(self.session, backend, ranks=2)
        variables |= logging
        transport: str = self.train(backend, launcher=launcher, variables=variables)["transport"]
        return transport

    def through_engine(self) -> str:
        transport = self.two_ranks("engine", {})
        if not transport.startswith(("pinned/", "gpudirect")):
            raise Failed(f"the gradients went by {transport}")
        return f"{transport}; {self.compare('engine')}"

    def through_nccl(self) -> str:
        try:
            transport = self.two_ranks("nccl", {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": "nccl.%p.log"})
        finally:
            logs = [file.read_text(errors="replace") for file in self.session.scratch.glob("nccl.*.log")]
            self.session.log("nccl", "\n".join(logs))
        if transport != "nccl/tcp":
            raise Failed(f"the gradients went by {transport}")
        if sum("via NET/gradwire/" in log for log in logs) != 2:
            raise Failed("NCCL does not say that both ranks connected through the plugin; see nccl.log")
        return f"{transport}, via NET/gradwire; {self.compare('nccl')}"


def run_training(session: Session) -> None:
    write_pictures(session.scratch / "grey", (28, 28))
    write_pictures(session.scratch / "colour", (3, 48, 48))
    write_text(session.scratch / "text.txt")
    trainings = {model: Training(session, model) for model in COURSES if model in session.models}
    for model, training in trainings.items():
        for precision in training.course.tolerances:
            with session.check(f"{model} in {precision}, against the CPU") as row:
                row.figures = training.alone(precision)
    if cnn := trainings.get("cnn"):
        with session.check("two ranks, NCCL and the plugin") as row:
            row.figures = cnn.through_nccl()
        with session.check("two ranks, the engine") as row:
            row.figures = cnn.through_engine()
