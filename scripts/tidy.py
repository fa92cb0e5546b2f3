#!/usr/bin/env python3
"""Runs clang-tidy on a build's sources, except those that have passed with the same content and flags."""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Version 22 leaves system headers alone, which makes it twice as fast as Debian's default.
PROGRAM = "clang-tidy-22"
# Compiler warnings are the compiler's business, and clang does not know all of GCC's flags.
CLANG_TIDY = [PROGRAM, "--quiet", "--extra-arg=-w", "--extra-arg=-Qunused-arguments"]


@dataclass(frozen=True)
class Source:
    path: Path
    folder: Path
    compiler: tuple[str, ...]  # with its flags, but with no input or output


def output_of(command: list[str], folder: Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def list_sources(build: Path) -> list[Source]:
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path, words = Path(entry["file"]).resolve(), shlex.split(entry["command"])
        # clang-tidy cannot read nvcc's flags. It sees kernels where the tests compile them for the CPU.
        if not path.is_relative_to(build) and Path(words[0]).name != "nvcc":
            sources[path] = Source(path, Path(entry["directory"]), tuple(words[: words.index("-o")]))
    return list(sources.values())


def generate_headers(build: Path) -> None:
    targets = (
        line.partition(":")[0] for line in output_of(["ninja", "-t", "targets", "all"], build).splitlines()
    )
    if headers := [target for target in targets if target.endswith(".pb.h")]:
        output_of(["ninja", *headers], build)


@functools.cache
def file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def cache_key(source: Source, version: str) -> str:
    """Covers all that the verdict depends on, but not where the checkout lies."""
    rule = output_of([*source.compiler, "-M", str(source.path)], source.folder)
    inputs = shlex.split(rule.replace("\\\n", " "))[1:]
    config = output_of([*CLANG_TIDY, "--dump-config", str(source.path), "--"])
    flags = [flag for flag in source.compiler if not flag.startswith("-W")]
    key = hashlib.sha256(repr((version, config, CLANG_TIDY, flags)).replace(str(ROOT), "").encode())
    for name in inputs:
        key.update(file_digest(source.folder / name))
    return key.hexdigest()


def passes(source: Source, cache: Path, version: str) -> bool:
    stamp = cache / cache_key(source, version)
    if stamp.exists():
        return True
    # With the build's database it would run every command for the file, nvcc's too.
    command = [*CLANG_TIDY, str(source.path), "--", *source.compiler[1:]]
    result = subprocess.run(command, cwd=source.folder, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
        print(f"ok {source.path.relative_to(ROOT)}", flush=True)
    else:
        print(f"FAILED {source.path.relative_to(ROOT)}\n{result.stdout}{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="only these files and folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/gradwire/tidy")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()

    build = args.build.resolve()
    args.cache.mkdir(parents=True, exist_ok=True)
    generate_headers(build)
    sources = [s for s in list_sources(build) if any(s.path.is_relative_to(p.resolve()) for p in args.paths)]
    version = output_of([PROGRAM, "--version"]).partition("Host CPU")[0]
    with ThreadPoolExecutor(args.jobs) as pool:
        failures = list(pool.map(lambda source: passes(source, args.cache, version), sources)).count(False)
    print(f"{len(sources)} files, {failures} with findings")
    return 1 if failures or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
