#!/usr/bin/env python3
"""Kills, stops, cuts off and restarts the workers of reproducible runs, and checks that nothing comes of it.

Each run must end with the model file, and the losses, of one undisturbed worker. Its hosts are network
namespaces, so this needs root and iproute2. The seed decides the faults and the pauses between them.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOSTS = 5
# Survivors must see an exit within half of this, on a machine that the workers overload.
PEER_TIMEOUT = 5.0
PATIENCE = 120
CHECKPOINT_EVERY = 20
BATCH = 128
KINDS = {"cut", "kill", "restart", "stop"}
SIZE_LINE = r"with (\d+) workers? of"
# What a worker says that the job has left behind. The second comes first from a leader silenced amid a save.
LEFT_BEHIND = r"has gone on without this process|^the last save has failed: .* has taken the folder over"

RECIPES = {
    "cnn": ["--model", "cnn"],
    "mlp": ["--model", "mlp", "--clip-norm", "1"],
    "sharded cnn": ["--model", "cnn", "--strategy", "sharded"],
}
# The host of each worker. Those that share one talk through shared memory.
LAYOUTS = [(0, 1, 2, 3), (0, 0, 1, 1, 2), (0, 1, 2), (0, 0, 0, 1), (0, 1, 2, 3, 4)]


class Finished(Exception):
    """The run has reached its last step."""


def members_spared(log: str) -> int:
    """Of the last that trained together. The job does not miss one that is killed as it ends."""
    *_, size, since = re.split(SIZE_LINE, log)
    first_fates: dict[str, str] = {}  # a seat that was started since then holds no member
    for fate, seats in re.findall(r"chaos: (started|SIGKILL to) seats? \(?([\d, ]+)", since):
        first_fates = dict.fromkeys(re.findall(r"\d+", seats), fate) | first_fates
    return max(1, int(size) - list(first_fates.values()).count("SIGKILL to"))


class Job:
    """The workers of one run, which all write to one log."""

    def __init__(self, command: Sequence[str], folder: Path, layout: Sequence[int]) -> None:
        folder.mkdir()
        self.out, self._log = folder / "out", folder / "log"
        self._command = [*command, "--out", str(self.out), "--elastic", "--resume"]
        self._command += ["--checkpoint-every", str(CHECKPOINT_EVERY)]
        self.workers: dict[int, subprocess.Popen[bytes]] = {}
        # The seats whose worker was stopped or cut off, and may find that the job has gone on without it.
        self.silenced: set[int] = set()
        self.start_all(layout)

    def start_all(self, layout: Sequence[int]) -> None:
        self.layout = layout
        for seat in range(len(layout)):
            self.start(seat)

    def start(self, seat: int) -> None:
        """Just as it was started first, which is all that a scheduler would do."""
        variables = {
            "RANK": str(seat),
            "WORLD_SIZE": str(len(self.layout)),
            "GRADWIRE_SECRET": "chaos",
            "GRADWIRE_PEER_TIMEOUT": str(PEER_TIMEOUT),
        }
        command = ["ip", "netns", "exec", f"host{self.layout[seat]}", *self._command]
        with self._log.open("ab") as log:
            self.workers[seat] = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
        self.silenced.discard(seat)
        self.note(f"started seat {seat} as pid {self.workers[seat].pid}")

    def kill(self, *seats: int) -> None:
        self.send(signal.SIGKILL, *seats)
        for seat in seats:
            self.workers.pop(seat).wait()

    def send(self, number: signal.Signals, *seats: int) -> None:
        self.note(f"{number.name} to seats {seats}")
        self.silenced.update(seats)
        for seat in seats:
            self.workers[seat].send_signal(number)

    def connect(self, host: int, *, connected: bool) -> None:
        self.note(f"host {host} is {'mended' if connected else 'cut off'}")
        self.silenced.update(range(len(self.layout)))  # a cut has two sides
        bridge = ["master", "bridge0"] if connected else ["nomaster"]
        subprocess.run(["ip", "-n", "switch", "link", "set", f"port{host}", *bridge], check=True)

    def note(self, text: str) -> None:
        with self._log.open("a") as log:
            print(f"chaos: {text}", file=log)

    def has_finished(self) -> bool:
        return '\n{"steps": ' in self._log.read_text()

    def await_recovery(self) -> None:
        """Replaces the dead, until all workers are members and have made some steps together."""
        deadline = time.monotonic() + PATIENCE
        goal = None
        while time.monotonic() < deadline:
            self._replace_the_dead()
            if not self._is_whole():
                goal = None
            elif goal is None:
                goal = self._logged_steps() + 2 * CHECKPOINT_EVERY
            elif self._logged_steps() >= goal:
                self.silenced.clear()
                return
            time.sleep(0.05)
        sys.exit(f"no progress with all workers for {PATIENCE} s")

    def await_end(self) -> None:
        """All members must succeed. A replacement that came too late may still be waiting for them."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            log = self._log.read_text()
            summaries = re.findall('^{"steps": .*', log, re.MULTILINE)
            successes = [worker.poll() for worker in self.workers.values()].count(0)
            if summaries and successes >= min(json.loads(summaries[-1])["workers"], members_spared(log)):
                return self.kill(*self.workers)
            time.sleep(0.05)
        sys.exit("the job does not end well on all its members")

    def check_log(self, starts: int) -> None:
        """A job that died, and that its replacements resumed, would end with the right file too."""
        if (found := len(re.findall(r"^training \w+ on", self._log.read_text(), re.MULTILINE))) != starts:
            sys.exit(f"the job has started {found} times, where {starts} were due")

    def _replace_the_dead(self) -> None:
        statuses = {seat: worker.poll() for seat, worker in self.workers.items()}
        for seat, status in statuses.items():
            if status is not None and status < 0:
                sys.exit(f"seat {seat} has crashed with {signal.Signals(-status).name}")
        if self.has_finished() or 0 in statuses.values():
            raise Finished
        for seat, status in statuses.items():
            if status is not None and seat not in self.silenced:
                sys.exit(f"seat {seat} has failed, though nothing was done to it")
        errors = re.findall("^gradwire: error: (.*)", self._log.read_text(), re.MULTILINE)
        if other := [error for error in errors if not re.search(LEFT_BEHIND, error)]:
            sys.exit(f"a worker has failed: {other[0]}")
        for seat in range(len(self.layout)):
            if statuses.get(seat, 1) is not None:
                self.start(seat)

    def _is_whole(self) -> bool:
        since_last_start = self._log.read_text().rpartition("chaos: started")[2]
        sizes = re.findall(SIZE_LINE, since_last_start)
        return sizes[-1:] == [str(len(self.layout))]

    def _logged_steps(self) -> int:
        try:
            return (self.out / "metrics.jsonl").read_bytes().count(b"\n")
        except FileNotFoundError:
            return 0


class Faults:
    """Each method strikes a whole job, and leaves no worker stopped and no host cut off."""

    def __init__(self, job: Job, dice: random.Random) -> None:
        self.job, self.dice = job, dice
        self.counts: Counter[str] = Counter()

    def kill_any(self) -> None:
        self._kill(*self._seats(self.dice.randint(1, len(self.job.layout) - 1)))

    def kill_twice(self) -> None:
        """The second falls into the recovery from the first."""
        first, second = self._seats(2)
        self._kill(first)
        self._pause(0.05)
        self._kill(second)

    def kill_during_a_join(self) -> None:
        newcomer, member = self._seats(2)
        self._kill(newcomer)
        self.job.start(newcomer)
        self._pause(1)
        self._kill(self.dice.choice([newcomer, member]))

    def kill_all(self) -> None:
        self.job.kill(*self.job.workers)
        self.counts["restart"] += 1
        self.job.start_all(self.dice.choice(LAYOUTS))

    def stop_briefly(self) -> None:
        with self._stopped(*self._seats(2)):
            self._pause(1.2 * PEER_TIMEOUT)

    def stop_for_long(self) -> None:
        with self._stopped(*self._seats(1)):
            self._outlast_the_timeout()

    def kill_and_stop(self) -> None:
        victim, sleeper = self._seats(2)
        self._kill(victim)
        self._pause(0.02)
        with self._stopped(sleeper):
            self._outlast_the_timeout()

    def cut_briefly(self) -> None:
        with self._cut_off():
            self._pause(1.2 * PEER_TIMEOUT)

    def cut_for_long(self) -> None:
        with self._cut_off():
            self._outlast_the_timeout()

    def _seats(self, count: int) -> list[int]:
        return self.dice.sample(range(len(self.job.layout)), count)

    def _pause(self, longest: float) -> None:
        time.sleep(self.dice.uniform(0, longest))

    def _outlast_the_timeout(self) -> None:
        time.sleep(PEER_TIMEOUT + 0.5)
        self._pause(1)

    def _kill(self, *seats: int) -> None:
        self.job.kill(*seats)
        self.counts["kill"] += 1

    @contextlib.contextmanager
    def _stopped(self, *seats: int) -> Iterator[None]:
        self.job.send(signal.SIGSTOP, *seats)
        self.counts["stop"] += 1
        yield
        self.job.send(signal.SIGCONT, *seats)

    @contextlib.contextmanager
    def _cut_off(self) -> Iterator[None]:
        host = self.dice.choice(self.job.layout)
        self.job.connect(host, connected=False)
        self.counts["cut"] += 1
        yield
        self.job.connect(host, connected=True)


Strike = Callable[[Faults], None]


def strikes(dice: random.Random) -> Iterator[Strike]:
    """As from a deck of cards, so that a few faults are of every kind."""
    deck = [method for name, method in vars(Faults).items() if not name.startswith("_")]
    while True:
        yield from dice.sample(deck, len(deck))


def disturb(
    job: Job, dice: random.Random, deck: Iterator[Strike], suffice: Callable[[Counter[str]], bool]
) -> Counter[str]:
    """Until the run ends. Faults count only once the job has trained on after them."""
    faults, survived = Faults(job, dice), Counter[str]()
    with contextlib.suppress(Finished):
        while True:
            job.await_recovery()
            survived = faults.counts.copy()
            job.check_log(starts=1 + survived["restart"])
            if not suffice(survived):
                time.sleep(dice.uniform(0, 0.2))
                strike = next(deck)
                job.note(strike.__name__)
                strike(faults)
    job.await_end()
    job.check_log(starts=1 + faults.counts["restart"])
    return survived


def results_in(out: Path) -> dict[str, object]:
    rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    rows = [row for row in rows if "usage" not in row]  # those hold timings
    return {"model.safetensors": (out / "model.safetensors").read_bytes(), "metrics.jsonl": rows}


def train_alone(command: Sequence[str], out: Path) -> float:
    """Returns the steps a second."""
    alone = os.environ | {"WORLD_SIZE": "1"}
    result = subprocess.run([*command, "--out", out], env=alone, check=True, capture_output=True)
    return float(json.loads(result.stdout)["samples_per_s"]) / BATCH


def run_all(args: argparse.Namespace, scratch: Path) -> None:
    dice = random.Random(args.seed)
    deck = strikes(random.Random(args.seed))
    total = Counter[str]()
    commands: dict[str, list[str]] = {}

    def suffice(more: Counter[str]) -> bool:
        return (total + more).total() >= args.faults and set(total + more) == KINDS

    for number, recipe in enumerate(itertools.cycle(args.recipes), 1):
        reference = scratch / recipe
        if recipe not in commands:
            command = [str(args.bin / "gradwire"), "train", "--data", str(args.data), "--reproducible"]
            command += ["--batch", str(BATCH), "--threads", "1", *RECIPES[recipe]]
            pace = train_alone([*command, "--steps", "50"], scratch / f"trial-{number}")
            commands[recipe] = [*command, "--steps", str(round(pace * args.seconds))]
            train_alone(commands[recipe], reference)

        job = Job(commands[recipe], scratch / f"run-{number}", dice.choice(LAYOUTS))
        survived = disturb(job, dice, deck, suffice)
        for name, content in results_in(job.out).items():
            if content != results_in(reference)[name]:
                sys.exit(f"run {number} has another {name} than one undisturbed worker")
        print(f"run {number}, {recipe}: the same files after {summary_of(survived)}", flush=True)
        total += survived
        if suffice(Counter()):
            print(f"{summary_of(total)} in {number} runs")
            return
        if number > args.faults:
            sys.exit("the runs end before their faults: raise --seconds")


def summary_of(counts: Counter[str]) -> str:
    return f"{counts.total()} faults ({', '.join(f'{kind} {n}' for kind, n in sorted(counts.items()))})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="the folder of gradwire")
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument(
        "--faults", type=int, default=100, help="at least so many, of all kinds; default: %(default)s"
    )
    parser.add_argument(
        "--seconds", type=int, default=20, help="that one worker needs for a run; default: %(default)s"
    )
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--in-lab", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.in_lab:
        lab = [str(ROOT / "scripts/netlab"), str(HOSTS), "none"]
        limit = {"NETLAB_TIMEOUT": str(PATIENCE * (args.faults + 5))}
        os.execve(lab[0], [*lab, sys.executable, *sys.argv, "--in-lab"], os.environ | limit)
    if os.environ["RANK"] != "0":
        return  # netlab starts this on every host, and ends all processes when the last one has returned

    scratch = Path(tempfile.mkdtemp(prefix="chaos-"))
    try:
        run_all(args, scratch)
    except BaseException:
        print(f"the logs are in {scratch}", file=sys.stderr)
        raise
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
