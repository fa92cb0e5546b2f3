"""`gradwire train` on the GPU, alone and as two ranks, against the same run on the CPU."""

import array
import json
import math
import random
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gpu_check import hosts
from gpu_check.session import Failed, Session, Skipped, last_json

STEPS = 12
BATCH = 16
# Of the way that the weights have gone. Rounding stays far below it, even where it tips a ReLU over.
TOLERANCE = 0.01


def write_npy(file: Path, shape: tuple[int, ...], content: bytes) -> None:
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    file.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + content)


def write_data(folder: Path) -> None:
    """Ten patterns under noise."""
    folder.mkdir()
    draw = random.Random(0)
    patterns = [draw.randbytes(28 * 28) for _ in range(10)]
    labels = bytes(draw.randrange(10) for _ in range(STEPS * BATCH))
    pixels = bytes((pixel + draw.randrange(256)) // 2 for label in labels for pixel in patterns[label])
    write_npy(folder / "x_train.npy", (len(labels), 28, 28), pixels)
    write_npy(folder / "y_train.npy", (len(labels),), labels)


def read_weights(file: Path) -> Sequence[float]:
    content = file.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    weights = array.array("f")
    for name, tensor in sorted(json.loads(content[8:start]).items()):
        if name != "__metadata__":
            first, last = tensor["data_offsets"]
            weights.frombytes(content[start + first : start + last])
    return weights


class Training:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.gradwire = session.build / "bin/gradwire"
        write_data(session.scratch / "data")

    def train(
        self,
        name: str,
        device: str = "cuda",
        steps: int = STEPS,
        launcher: Sequence[object] = (),
        variables: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        flags = f"--model cnn --data data --out {name} --device {device} --steps {steps} --batch {BATCH}"
        flags += " --optimizer sgd --lr 0.01 --schedule constant"
        command = [*launcher, self.gradwire, "train", *flags.split()]
        summary = last_json(self.session.run("training", command, 60, variables))
        if (summary["device"], summary["steps"]) != (device, steps):
            raise Failed(f"it made {summary['steps']} steps on {summary['device']}")
        return summary

    def compare(self, name: str) -> str:
        first, expected, found = (
            read_weights(self.session.scratch / run / "model.safetensors") for run in ("first", "cpu", name)
        )
        error = math.dist(found, expected) / math.dist(first, expected)
        figures = f"off the CPU's weights by {error:.1e} of their change in {STEPS} steps (limit {TOLERANCE})"
        if not error < TOLERANCE:  # NaN fails too
            raise Failed(figures)
        return figures

    def alone(self) -> str:
        self.train("first", "cpu", steps=0)
        self.train("cpu", "cpu")
        self.train("cuda")
        return self.compare("cuda")

    def two_ranks(self, backend: str, wrapper: Sequence[str], variables: Mapping[str, str]) -> str:
        launcher = [self.gradwire, "run", "-n", 2, "--", *wrapper]
        variables = {"GRADWIRE_GPU_BACKEND": backend, **variables}
        transport: str = self.train(backend, launcher=launcher, variables=variables)["transport"]
        return transport

    def through_engine(self) -> str:
        transport = self.two_ranks("engine", [], {})
        if not transport.startswith(("pinned/", "gpudirect")):
            raise Failed(f"the gradients went by {transport}")
        return f"{transport}; {self.compare('engine')}"

    def through_nccl(self) -> str:
        if self.session.rehearsal:
            raise Skipped(hosts.WHY_NOT_REHEARSED)
        variables = hosts.OVER_LOOPBACK | {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": "nccl.%p.log"}
        try:
            transport = self.two_ranks("nccl", hosts.OWN_HOST, variables)
        finally:
            logs = [file.read_text(errors="replace") for file in self.session.scratch.glob("nccl.*.log")]
            self.session.log("nccl", "\n".join(logs))
        if transport != "nccl/tcp":
            raise Failed(f"the gradients went by {transport}")
        if sum("via NET/gradwire/" in log for log in logs) != 2:
            raise Failed("NCCL does not say that both ranks connected through the plugin; see nccl.log")
        return f"{transport}, via NET/gradwire; {self.compare('nccl')}"


def run_training(session: Session) -> None:
    training = Training(session)
    for name, check in (
        ("cnn against the CPU", training.alone),
        ("two ranks, NCCL and the plugin", training.through_nccl),
        ("two ranks, the engine", training.through_engine),
    ):
        with session.check(name) as row:
            row.figures = check()
