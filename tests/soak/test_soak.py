"""Long-lived processes play job after job under faults, and must end up holding what they held after a
warm-up. The warm-up draws the rounds, and the rest repeats them in other orders and with other timing."""

import itertools
import os
import time
from collections import Counter
from random import Random

import pytest
from members import Member
from rounds import KINDS, RESIDENTS, Kind, Performance, draw

# By how much a process may grow, however long the soak. Caches fill with shapes that only some timings make.
ALLOWANCES = {
    "heap KiB": 256,
    "resident KiB": 4096,
    "threads": 0,
    "descriptors": 0,
    "mappings": 16,
    "shared mappings": 0,
    "leftover files": 0,
}
# A sanitizer's allocator keeps what is freed, and LeakSanitizer judges the heap instead.
BLURRED_BY_SANITIZERS = ("heap KiB", "resident KiB", "mappings")
# A level is the least of this many samples, since a thread may still be on its way out.
SAMPLES_IN_A_LEVEL = 3


class Soak:
    def __init__(self, build, processes, folder, sanitizer):
        self._seed = int(os.environ.get("GW_TEST_SEED", "0"))
        self._random = Random(self._seed)
        self._folder = folder
        self._start_member = lambda: Member(processes, build, folder)
        self._residents = [self._start_member() for _ in range(RESIDENTS)]
        self._transports = ["shm", "tcp", "auto"] + ["ucx"] * (build / "lib/libgradwire_ucx.so").exists()
        self._gauges = [name for name in ALLOWANCES if not (sanitizer and name in BLURRED_BY_SANITIZERS)]
        self._faults = Counter()

    def run(self, kinds, seconds=0, leaks=False):
        """Plays each kind at least twice, and returns the gauges that have not stayed level."""
        start = time.monotonic()
        plans = []
        while not plans or time.monotonic() - start < seconds / 5:
            drawn = [draw(kind, self._transports, self._random) for kind in kinds]
            self._play(drawn, leaks)
            plans += drawn
        first = self._levels()
        self._print("warm", start, first)
        for lap in itertools.count(1):
            self._play(self._random.sample(plans, len(kinds)), leaks)
            last = self._levels()
            self._print(f"lap {lap}", start, last)
            if time.monotonic() - start >= seconds:
                break
        self._dismiss()
        print(f"GW_TEST_SEED={self._seed}, rounds by fault: {dict(self._faults)}")
        return {
            gauge: (first[gauge], last[gauge])
            for gauge in self._gauges
            if any(
                now - then > ALLOWANCES[gauge] for then, now in zip(first[gauge], last[gauge], strict=True)
            )
        }

    def _play(self, plans, leaks):
        for plan in plans:
            performance = Performance(plan, self._residents, self._start_member, self._folder, leaks)
            performance.run(delay=self._random.uniform(0, 0.02))
            self._faults[plan.kind.fault] += 1

    def _levels(self):
        """For each gauge, a number for each resident."""
        samples = [[] for _ in self._residents]
        for _ in range(SAMPLES_IN_A_LEVEL):
            time.sleep(0.1)
            for own, resident in zip(samples, self._residents, strict=True):
                own.append(resident.sample())
        return {gauge: [min(sample[gauge] for sample in own) for own in samples] for gauge in self._gauges}

    def _print(self, label, start, levels):
        sums = ", ".join(f"{gauge} {sum(values)}" for gauge, values in levels.items())
        print(
            f"{label:>7} {time.monotonic() - start:5.0f} s {self._faults.total():6} rounds: {sums}",
            flush=True,
        )

    def _dismiss(self):
        for resident in self._residents:
            resident.dismiss()
        for resident in self._residents:
            assert resident.process.wait().returncode == 0, resident


@pytest.fixture
def soak(build, processes, tmp_path, sanitizer):
    return Soak(build, processes, tmp_path, sanitizer)


def test_a_few_rounds_stay_level(soak):
    kinds = [
        Kind("collectives", "close"),
        Kind("collectives", "mismatch"),
        Kind("collectives", "absent"),
        Kind("tables", "abort", replicas=2),
        Kind("training", "loss", "sharded"),
        Kind("training", "kill", job="elastic"),
        Kind("training", style="ps", job="lasting"),
    ]
    assert soak.run(kinds) == {}


def test_planted_leaks_show_on_every_gauge(soak, sanitizer):
    risen = soak.run([Kind("collectives")] * 5, leaks=True)
    assert set(risen) == set(ALLOWANCES) - set(BLURRED_BY_SANITIZERS if sanitizer else ())


@pytest.mark.long
def test_all_kinds_of_round_stay_level(soak):
    assert soak.run(KINDS, seconds=60 * float(os.environ.get("GW_TEST_SOAK_MINUTES", "1"))) == {}
