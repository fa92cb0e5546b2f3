"""A copy of the build that runs on another machine, which needs only glibc and NVIDIA's libraries."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = ROOT / "build-gpu-check/bundle.tar.xz"
MOST_MIB = 60

# The test programs that link no stand-in.
SUITES = ("tensor", "nn", "bf16", "cuda_edges", "cuda_backend", "train", "cuda_train", "gpu_collectives")
PROGRAMS = ("bin/gradwire", "bin/gradwire-bench", *(f"tests/test_{suite}" for suite in SUITES))

GLIBC = re.compile(r"ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|util)\.so")
NVIDIA = re.compile(r"lib(cuda|cudart|cublas|cublasLt|cudnn|nccl)\.so")
# These modules take their libraries from the host, whose adapters those must fit.
RDMA_MODULES = ("libgradwire_verbs.so", "libgradwire_ucx.so")


def output_of(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def commit_of(build: Path) -> str:
    if (build / "commit").exists():
        return (build / "commit").read_text()
    try:
        return output_of("git", "-C", ROOT, "describe", "--always", "--dirty").strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def binaries_of(build: Path) -> list[Path]:
    """All but the modules that may fail to load."""
    libraries = [file for file in sorted((build / "lib").rglob("*.so*")) if file.name not in RDMA_MODULES]
    return [build / program for program in PROGRAMS] + libraries


def needs_of(binaries: list[Path], environment: dict[str, str] | None = None) -> dict[str, Path | None]:
    """The shared libraries that the loader would look for, and where it finds them."""
    found = re.findall(
        r"^\t(\S+) => (?:not found|(.+) \(0x)", output_of("ldd", *binaries, environment=environment), re.M
    )
    return {name: Path(path) if path else None for name, path in found}


def package_folders() -> list[Path]:
    """Where PyTorch's packages keep NVIDIA's libraries."""
    packages = importlib.util.find_spec("nvidia")
    roots = (packages and packages.submodule_search_locations) or []
    return [folder for root in roots for folder in sorted(Path(root).glob("*/lib"))]


def nvidia_folders() -> list[Path]:
    """Where the toolkit and PyTorch's packages keep NVIDIA's libraries."""
    nvcc = shutil.which("nvcc")
    toolkit = Path(
        os.environ.get("CUDA_HOME") or (Path(nvcc).resolve().parents[1] if nvcc else "/usr/local/cuda")
    )
    return [folder for folder in (toolkit / "lib64", *package_folders()) if folder.is_dir()]


def stage(build: Path, folder: Path) -> None:
    shutil.copytree(build / "lib", folder / "lib", symlinks=True)
    for program in PROGRAMS:
        (folder / program).parent.mkdir(exist_ok=True)
        shutil.copy(build / program, folder / program)
    for name, path in needs_of(binaries_of(build)).items():
        if GLIBC.match(name) or NVIDIA.match(name) or (folder / "lib" / name).exists():
            continue
        if path is None:
            sys.exit(f"gpu-check: the build needs {name}, which this machine lacks")
        shutil.copy(path, folder / "lib" / name)
    output_of("strip", "--strip-unneeded", *(file for file in binaries_of(folder) if not file.is_symlink()))
    (folder / "commit").write_text(commit_of(build))


def pack(build: Path) -> None:
    BUNDLE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(BUNDLE, "w:xz", preset=2) as archive:
        stage(build, Path(folder))
        archive.add(folder, ".")
    sources = (ROOT / name for name in output_of("git", "-C", ROOT, "ls-files", "-z").split("\0"))
    mib = sum(file.stat().st_size for file in (BUNDLE, *sources) if file.is_file()) / 2**20
    if mib > MOST_MIB:
        BUNDLE.unlink()
        sys.exit(f"gpu-check: the sources and the bundle take {mib:.1f} MiB, and at most {MOST_MIB} may")
    print(f"Packed {BUNDLE.relative_to(ROOT)}. With the sources it takes {mib:.1f} of {MOST_MIB} MiB.")


def unpack(folder: Path) -> Path:
    folder.mkdir()
    with tarfile.open(BUNDLE) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder
