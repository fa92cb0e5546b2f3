"""The Python package on PyTorch's tensors: DDP, and the loss of a rank. The ranks are python_worker.py."""

import importlib.util
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from gpu_check import bundle
from gpu_check.hosts import RANKS, launcher_for
from gpu_check.session import Failed, Session, Skipped

SECONDS = 50

# For each check: its scenario, what moves the GPU's memory, and how many ranks live to report.
CHECKS = {
    "DDP on gradwire, the engine": ("ddp", "engine", RANKS),
    "DDP on gradwire, NCCL": ("ddp", "nccl", RANKS),
    "DDP on NCCL with the plugin": ("plugin", "nccl", RANKS),
    "a kill in allreduce, the engine": ("allreduce", "engine", RANKS - 1),
    "a kill in allreduce, NCCL": ("allreduce", "nccl", RANKS - 1),
    "a kill in training, the engine": ("training", "engine", RANKS - 1),
    "a kill in training, NCCL": ("training", "nccl", RANKS - 1),
}


def run_ranks(session: Session, scenario: str, backend: str, reports: int) -> str:
    for package in ("gradwire", "torch"):
        if importlib.util.find_spec(package) is None:
            raise Skipped(f"{sys.executable} cannot import {package}; set PYTHON or PYTHONPATH")
    launcher, variables = launcher_for(session, backend)
    # PyTorch's cuBLAS works only with the cuBLASLt of its own version.
    folders = [*bundle.package_folders(), session.environment["LD_LIBRARY_PATH"]]
    variables |= {
        "LD_LIBRARY_PATH": ":".join(map(str, folders)),
        "NCCL_DEBUG": "WARN",
        "OMP_NUM_THREADS": "1",
    }
    if scenario == "plugin":
        variables |= {
            "NCCL_NET_PLUGIN": f"{session.build}/lib/libnccl-net-gradwire.so",
            "NCCL_NET": "gradwire",
        }
    worker = [
        sys.executable,
        "-B",
        "-m",
        "gpu_check.python_worker",
        scenario,
        "cpu" if session.rehearsal else "cuda:0",
    ]
    output = session.run("python", [*launcher, *worker], SECONDS, variables)
    found = re.findall(r'\{"figures".*\}', output)
    if len(found) != reports:
        raise Failed(f"{len(found)} ranks reported, and not {reports}; see python.log")
    return str(json.loads(found[0])["figures"])


def run_python(session: Session) -> None:
    def check(name: str) -> None:
        with session.check(name) as row:
            row.figures = run_ranks(session, *CHECKS[name])

    # Most of the time goes into importing PyTorch.
    with ThreadPoolExecutor(1 if session.rehearsal else 4) as pool:
        pool.map(check, CHECKS)
