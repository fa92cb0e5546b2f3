"""Fixtures for tests with real processes."""

import os
import signal
from pathlib import Path

import pytest
from optional_modules import require_module
from processes import Processes
from real_hdfs import RealHdfs, is_installed
from webhdfs import WebHdfs
from yarn_cluster import USER, YarnCluster


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and os.environ.get("GW_TEST_LONG") != "1":
        pytest.skip("takes long: ./dev test --all runs it, and so does GW_TEST_LONG=1")


@pytest.fixture(scope="session", autouse=True)
def default_signals():
    """A run in a script's background or under nohup inherits signals ignored, and would pass that on."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # as deaf, but exec() puts the default back


@pytest.fixture(scope="session")
def build():
    """The CMake build folder under test: programs are in bin/, test programs in tests/."""
    folder = Path(os.environ.get("GW_TEST_BUILD", Path(__file__).parents[1] / "build")).resolve()
    if not (folder / "CMakeCache.txt").exists():
        pytest.exit(f"{folder} is not a build folder: run ./dev test, or set GW_TEST_BUILD", returncode=2)
    return folder


@pytest.fixture(scope="session")
def sanitizer(build):
    """The build's value of -fsanitize=, or an empty string."""
    lines = (build / "CMakeCache.txt").read_text().splitlines()
    return next(line.partition("=")[2] for line in lines if line.startswith("GRADWIRE_SANITIZE:"))


@pytest.fixture
def gpus(build):
    """Gives the variables with which a process sees these of the stand-ins' GPUs."""
    folder = build / "tests/stand-ins"
    if not folder.is_dir() or not (build / "lib/libgradwire_cuda_kernels.so").exists():
        pytest.skip("this build has no CUDA")
    return lambda visible: {"LD_LIBRARY_PATH": folder, "CUDA_VISIBLE_DEVICES": visible}


@pytest.fixture
def second(sanitizer):
    """The second within which a failure is promised to be reported. Sanitizers get longer."""
    return 5 if sanitizer else 1


@pytest.fixture
def processes(tmp_path_factory):
    """Starts processes and ranks, and ends whatever is left of them after the test."""
    with Processes(tmp_path_factory.mktemp("output")) as started:
        yield started


@pytest.fixture
def out(tmp_path):
    """A folder for a run, which is not there yet."""
    return tmp_path / "run"


@pytest.fixture
def launch(build, processes):
    """Starts `gradwire run -n WORKERS FLAGS -- COMMAND`. Keywords go to `processes.start`."""

    def start(workers, command, *flags, **options):
        return processes.start(
            [build / "bin/gradwire", "run", "-n", workers, *flags, "--", *command], **options
        )

    return start


@pytest.fixture
def fs(tmp_path, build):
    """A stand-in for WebHDFS."""
    require_module(build, "webhdfs")
    with WebHdfs(tmp_path / "hdfs") as started:
        yield started


@pytest.fixture
def hadoop(tmp_path):
    """A stand-in for YARN and HDFS."""
    with WebHdfs(tmp_path / "hdfs", owner=USER) as fs, YarnCluster(tmp_path / "hadoop", fs) as cluster:
        yield cluster
        for log in cluster.folder.glob("logs/*/*/stderr*"):
            assert b"Sanitizer" not in log.read_bytes(), cluster


@pytest.fixture
def submit(build, processes, hadoop):
    """Starts `gradwire submit yarn -n WORKERS FLAGS -- COMMAND` there. Keywords go to `processes.start`."""

    def start(workers, command, *flags, env=None, **options):
        words = [build / "bin/gradwire", "submit", "yarn", "-n", workers, *flags, "--", *command]
        return processes.start(words, hadoop.environment | (env or {}), **options)

    return start


@pytest.fixture(scope="session")
def real_hdfs(tmp_path_factory):
    """Hadoop's own name nodes and data node, for tests that are marked long."""
    if not is_installed():
        pytest.skip("Hadoop is not installed: ./dev test --all fetches it")
    with Processes(tmp_path_factory.mktemp("hdfs-output")) as started:
        yield RealHdfs(tmp_path_factory.mktemp("hdfs"), started)
