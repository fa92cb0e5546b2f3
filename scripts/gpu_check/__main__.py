"""Checks gradwire on a real GPU, in under ten minutes and with no network, and ends with one table.

It uses the bundle that --pack has made, or else build/. The exit status is 0 only if every check has passed
and every target of speed is met.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from compare_training import MODELS

from gpu_check import bundle
from gpu_check.python import run_python
from gpu_check.session import Failed, Session, last_json
from gpu_check.speed import compile_peer, precisions_of, run_speed
from gpu_check.suites import run_sanitizers, run_suites
from gpu_check.training import run_training

# Each part, and how many seconds after the start it must be over. So one that hangs leaves time for the rest.
PARTS = {
    "training": (run_training, 90),
    "python": (run_python, 150),
    "suites": (run_suites, 280),
    "sanitizer": (run_sanitizers, 380),
    "speed": (run_speed, 570),
}
LARGE_MODELS = ("resnet50", "gpt2")
LOGS = ("doctor", "nccl", *PARTS)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--pack", action="store_true", help="make the bundle for another machine, and stop")
    mode.add_argument("--rehearse", action="store_true", help="run on the build's stand-ins, and on no GPU")
    parser.add_argument(
        "--build", type=Path, help="the build folder to pack, or to use in the bundle's place"
    )
    parser.add_argument(
        "--out", type=Path, default=bundle.BUNDLE.parent / "logs", help="for logs and the table"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="these parts, and doctor")
    parser.add_argument(
        "--models", nargs="+", choices=MODELS + LARGE_MODELS, default=MODELS, help="train and time only these"
    )
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3, help="time at most so often")
    return parser.parse_args()


def require_complete(build: Path) -> Path:
    for file in (*bundle.PROGRAMS, "lib/libgradwire_cuda_kernels.so"):
        if not (build / file).exists():
            sys.exit(f"gpu-check: {build / file} is missing. Build with CUDA and -DGRADWIRE_BUILD_TESTS=ON")
    return build


def open_session(args: argparse.Namespace, scratch: Path) -> Session:
    own_build = (args.build or bundle.ROOT / "build").resolve()
    is_bundled = args.build is None and bundle.BUNDLE.exists()
    build = require_complete(bundle.unpack(scratch / "bundle") if is_bundled else own_build)
    nvidia = [own_build / "tests/stand-ins"] if args.rehearse else bundle.nvidia_folders()
    folders = [build / "lib", *nvidia, *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))]
    environment = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, folders))}
    if args.rehearse:
        environment["GW_TEST_GPUS"] = "1"
        if not (nvidia[0] / "libcuda.so.1").exists():
            sys.exit(f"gpu-check: {nvidia[0]} has no stand-ins to rehearse on")
    args.out.mkdir(parents=True, exist_ok=True)
    for log in LOGS:
        (args.out / f"{log}.log").unlink(missing_ok=True)
    return Session(build, scratch, args.out.resolve(), environment, args.rehearse, args.models, args.rounds)


def run_doctor(session: Session) -> str:
    """The name of the GPU. Ends the program if there is none."""
    name = "an unknown GPU"
    with session.check("gradwire doctor") as row:
        needs = bundle.needs_of(bundle.binaries_of(session.build), session.environment)
        session.log("doctor", "\n".join(f"{need}: {path or 'not found'}" for need, path in needs.items()))
        command = [session.build / "bin/gradwire", "doctor", "--json"]
        report = last_json(session.run("doctor", command, 70, statuses=(0, 1)))
        cuda = report["hosts"][0]["cuda"]
        if not cuda["gpus"]:
            sys.exit(f"gpu-check: there is no GPU to check: {cuda['why_none']}")
        name = str(cuda["gpus"][0]["name"])
        findings = [f"{finding['message']} {finding['detail']}".strip() for finding in report["findings"]]
        row.figures = "; ".join(findings) or f"the check of first use passes on {len(cuda['gpus'])} of them"
        if not report["ok"]:
            raise Failed(row.figures)
    return name


def run_parts(session: Session, names: list[str], start: float) -> None:
    races = [(model, precision) for model in session.models for precision in precisions_of(model)]
    with ThreadPoolExecutor(len(races)) as pool:
        compilers = []
        for name, (run, seconds) in PARTS.items():
            session.deadline = float("inf") if session.rehearsal else start + seconds
            if name == "suites" and "speed" in names:  # nothing is timed until they have ended
                compilers = [pool.submit(compile_peer, session, *race) for race in races]
            if name == "speed":
                wait(compilers)
            if name in names:
                run(session)


def conclude(session: Session, gpu: str, seconds: float) -> bool:
    excused = ("passed", "skipped") if session.rehearsal else ("passed",)
    others = [row.check for row in session.rows if row.result not in excused]
    place = "REHEARSAL on stand-ins, and no result of a GPU" if session.rehearsal else gpu
    verdict = f"Not passed: {'; '.join(others)}." if others else "All that ran has passed."
    title = f"{place}; commit {bundle.commit_of(session.build)}; {seconds:.0f} s"
    text = f"{title}\n\n{session.table()}\n\n{verdict}\n"
    (session.out / "table.md").write_text(text)
    print(f"\nThe logs are in {session.out}.\n\n{text}", end="")
    return not others


def main() -> None:
    start = time.monotonic()
    args = parse()
    if args.pack:
        bundle.pack(require_complete((args.build or bundle.ROOT / "build").resolve()))
        return
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        session = open_session(args, Path(scratch))
        gpu = run_doctor(session)
        run_parts(session, list(args.only), start)
        sys.exit(0 if conclude(session, gpu, time.monotonic() - start) else 1)


if __name__ == "__main__":
    main()
