"""Training speed beside PyTorch.

In fp32 it keeps its defaults: float32 products, and TF32 for convolutions. In bf16 it uses autocast.
"""

import contextlib
import importlib.util
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from gpu_check.session import Failed, Session, Skipped, last_json

PEER = Path(__file__).with_name("peer.py")
SECONDS = 1.5
TARGETS = {"eager": 1.5, "compiled": 1.0}
FLAGS = {"gradwire": [], "eager": [], "tf32": ["--tf32"], "compiled": ["--compile"]}


def precisions_of(model: str) -> tuple[str, ...]:
    """The small models keep a GPU waiting for launches, whatever it multiplies."""
    return ("fp32",) if model in ("mlp", "cnn") else ("fp32", "bf16")


def measure(session: Session, model: str, precision: str, contender: str, seconds: float = SECONDS) -> float:
    """Samples a second. The peer's step_ms is too coarse for a GPU."""
    ours = contender not in TARGETS
    if ours:
        bench = session.build / "bin/gradwire-bench"
        command = [bench, "train", "--json", "--model", model, "--precision", precision]
    elif importlib.util.find_spec("torch") is None:
        raise Skipped(f"{sys.executable} has no PyTorch; set PYTHON")
    else:
        command = [sys.executable, PEER, model, *(["--bf16"] if precision == "bf16" else [])]
    device = "cpu" if session.rehearsal and not ours else "cuda"
    command += ["--device", device, "--threads", "1", "--seconds", str(seconds), *FLAGS[contender]]
    result = last_json(session.run("speed", command, 180 if contender == "compiled" else 40, ours=ours))
    if result["device"] != device:
        raise Failed(f"it ran on {result['device']}")
    if contender == "gradwire" and result["precision"] != precision:
        raise Skipped(f"this GPU computed in {result['precision']}")
    return float(result["samples_per_s"])


def compile_peer(session: Session, model: str, precision: str) -> None:
    """Fills PyTorch's cache while something else runs. What fails here fails again when it is measured."""
    with contextlib.suppress(Failed, Skipped):
        measure(session, model, precision, "compiled", seconds=0)


class Race:
    """The contenders take turns, so that a machine whose speed drifts treats them alike."""

    def __init__(self, session: Session, model: str, precision: str) -> None:
        self.session = session
        self.model = model
        self.precision = precision
        self.contenders = [name for name in FLAGS if name != "tf32" or precision == "fp32"]
        self.speeds: dict[str, list[float]] = defaultdict(list)
        self.seconds: dict[str, float] = defaultdict(float)
        self.troubles: dict[str, Exception] = {}

    def run_round(self) -> None:
        for contender in self.contenders:
            if contender in self.troubles:
                continue
            start = time.monotonic()
            try:
                self.speeds[contender].append(measure(self.session, self.model, self.precision, contender))
            except Exception as trouble:
                self.troubles[contender] = trouble
            self.seconds[contender] += time.monotonic() - start

    def median(self, contender: str) -> float:
        if contender in self.troubles:
            raise self.troubles[contender]
        return statistics.median(self.speeds[contender])

    def describe(self, contender: str) -> str:
        median, speeds = self.median(contender), self.speeds[contender]
        if self.session.rehearsal:
            return "it ran, and its speed here means nothing"
        return f"{median:,.0f} samples/s ({min(speeds):,.0f} to {max(speeds):,.0f} in {len(speeds)} rounds)"

    def report(self) -> None:
        with self.session.check(f"{self.model} in {self.precision}, gradwire") as row:
            row.seconds, row.figures = self.seconds["gradwire"], self.describe("gradwire")
        for peer, target in TARGETS.items():
            with self.session.check(f"{self.model} in {self.precision}, against PyTorch {peer}") as row:
                row.seconds, row.figures = self.seconds[peer], self.describe(peer)
                ratio = self.median("gradwire") / self.median(peer)
                if not self.session.rehearsal:
                    row.result = "passed" if ratio >= target else "MISSED"
                    row.figures = f"{ratio:.2f}x, target {target}x; PyTorch {row.figures}"
        if "tf32" not in self.contenders:
            return
        with self.session.check(f"{self.model}, gradwire --tf32") as row:
            row.seconds, row.figures = self.seconds["tf32"], self.describe("tf32")
            if not self.session.rehearsal:
                for peer in (peer for peer in TARGETS if peer not in self.troubles):
                    row.figures += f", {self.median('tf32') / self.median(peer):.2f}x {peer}"
                row.figures += "; no target, as PyTorch's products stay float32"


def run_speed(session: Session) -> None:
    races = [
        Race(session, model, precision) for model in session.models for precision in precisions_of(model)
    ]
    for _ in range(1 if session.rehearsal else session.rounds):
        start = time.monotonic()
        for race in races:
            race.run_round()
        if session.seconds_left() < 1.3 * (time.monotonic() - start):
            break
    for race in races:
        race.report()
