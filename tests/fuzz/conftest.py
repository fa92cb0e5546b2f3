import pytest
from optional_modules import require_module


@pytest.fixture
def replay(build, processes, tmp_path):
    """Runs a target on some files, behind the command `under`, and returns what it printed."""

    def run(target, files, under=()):
        if "hadoop" in target or "hdfs" in target:
            require_module(build, "webhdfs")
        process = processes.run([*under, build / "tests/replay", target, *files], env={"TMPDIR": tmp_path})
        assert process.returncode == 0, process
        return process.stdout

    return run
