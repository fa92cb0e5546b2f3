"""The test programs on the GPU, alone and under compute-sanitizer."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

from gpu_check.bundle import SUITES
from gpu_check.hosts import RANKS, launcher_for
from gpu_check.session import Failed, Session, Skipped

# These serve every device, and are told which. The others choose their own.
SHARED = ("tensor", "nn", "bf16", "train")
# Each tensor is then an allocation of its own, with bounds and without an earlier content.
UNCACHED = {"GRADWIRE_GPU_CACHE": "off"}

# The other cases read files of the sources, at the path that those had when the test was built.
RELOCATABLE = "~[source_tree]"
# Those with cases that are tagged [sanitize].
SANITIZED = ("cuda_edges", "tensor", "nn", "cuda_backend")

# Each tool's flags and cases. Two work around faults of compute-sanitizer 2025.3 on an H100, which a program
# with nothing but cuBLASLt shows too.
TOOLS = {
    "memcheck": ([], "[sanitize]"),
    # It misses the bulk stores of the libraries' tensor-core kernels, and blames whoever reads their results.
    # In the check of first use that is one kernel.
    "initcheck": (["--kernel-name-exclude", "kns=TrimElements"], "[sanitize]~[bulk_stores]"),
    # With a filter of kernels, it makes cuBLASLt's fault.
    "racecheck": ([], "[sanitize]"),
    "synccheck": (["--kernel-name", "kns=gradwire"], "[sanitize]"),
}

# The status of a program that has nothing to test on this device.
SKIPPED = 77


def on_gpu(suite: str) -> dict[str, str]:
    return {"GW_TEST_DEVICE": "cuda"} if suite in SHARED else {}


def count_passed(output: str) -> str:
    """Catch2 also succeeds if it has run nothing."""
    passed = re.search(r"All tests passed \((.*)\)", output)
    if passed is None:
        raise Failed("it did not report that its tests passed")
    skipped = output.count("skipped: ")
    return passed[1] + (f"; {skipped} parts skipped, as suites.log explains" if skipped else "")


def check_collectives(session: Session, backend: str) -> str:
    """As processes, since NCCL takes threads only if each has a GPU."""
    launcher, variables = launcher_for(session, backend)
    command = [*launcher, session.build / "tests/test_gpu_collectives", "[launched]"]
    output = session.run("suites", command, 45, variables)
    ways = re.findall(rf"{RANKS} ranks went by (\S+)", output)
    if len(ways) != RANKS or output.count("All tests passed") != RANKS:
        raise Failed("not every rank reported that it passed; see suites.log")
    if any(way.startswith("nccl") != (backend == "nccl") for way in ways):
        raise Failed(f"the ranks went by {', '.join(ways)}")
    return f"{ways[0]}; every type and op, and even, uneven and empty blocks"


def run_suites(session: Session) -> None:
    for backend in ("nccl", "engine"):
        with session.check(f"collectives of {RANKS} processes, {backend}") as row:
            row.figures = check_collectives(session, backend)
    for suite in SUITES:
        with session.check(f"test_{suite}") as row:
            command = [session.build / f"tests/test_{suite}", RELOCATABLE]
            output = session.run("suites", command, 90, on_gpu(suite), statuses=(0, SKIPPED))
            if output.startswith("skipped: "):
                raise Skipped(output.removeprefix("skipped: ").splitlines()[0])
            row.figures = count_passed(output)


def sanitize(session: Session, tool: str) -> None:
    with session.check(f"compute-sanitizer {tool}") as row:
        if session.rehearsal:
            raise Skipped("it needs a GPU")
        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if program is None:
            raise Skipped("compute-sanitizer is not installed")
        own_flags, cases = TOOLS[tool]
        # The product checks every status itself, and some that it expects are no success.
        flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no", *own_flags]
        for suite in SANITIZED:
            command = [program, *flags, session.build / f"tests/test_{suite}", cases]
            output = session.run("sanitizer", command, 140, on_gpu(suite) | UNCACHED)
            if "SUMMARY: 0 " not in output:
                raise Failed(f"it did not report zero errors in test_{suite}; see sanitizer.log")
            count_passed(output)
        row.figures = f"no errors in the short cases of {', '.join(SANITIZED)}"


def run_sanitizers(session: Session) -> None:
    with ThreadPoolExecutor(len(TOOLS)) as pool:
        for tool in TOOLS:
            pool.submit(sanitize, session, tool)
