"""gradwire as a part of another CMake project, through FetchContent."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def succeed(processes, sanitizer):
    if sanitizer:
        pytest.skip("the host project makes a build of its own")

    def run(*command):
        result = processes.run(command, timeout=3600)
        assert result.returncode == 0, result
        return result.stdout

    return run


def configure(succeed, folder, *flags):
    succeed("cmake", "-G", "Ninja", "-S", ROOT / "tests/hosts/subproject", "-B", folder, *flags)


def cached_settings(folder):
    return dict(
        re.findall(r"^(\w+):(?!INTERNAL|STATIC)\w+=(.*)", (folder / "CMakeCache.txt").read_text(), re.M)
    )


def test_nothing_leaks_into_the_host(succeed, tmp_path):
    def commands(target):
        return succeed("ninja", "-C", tmp_path, "-t", "commands", target)

    configure(succeed, tmp_path)
    settings, own_commands = cached_settings(tmp_path), commands("unrelated")
    configure(succeed, tmp_path, f"-DGRADWIRE_SOURCE={ROOT}")

    now = cached_settings(tmp_path)
    assert now.items() >= settings.items()
    assert [name for name in now.keys() - settings if name.startswith(("CMAKE_", "BUILD_"))] == []
    assert commands("unrelated") == own_commands
    assert not (tmp_path / "compile_commands.json").exists()

    everything = commands("all")
    targets = set(re.findall(r"CMakeFiles/(\w+)\.dir", everything))
    assert {name for name in targets if not name.startswith("gradwire_")} == {"sum"}
    assert not targets & {"gradwire_cli", "gradwire_bench"}
    assert "Total Tests: 0" in succeed("ctest", "--test-dir", tmp_path, "--show-only")
    assert "Installing" not in succeed("cmake", "--install", tmp_path, "--prefix", tmp_path / "prefix")

    # The host has no build type. Its own code takes only the standard from us, and ours is optimised.
    [program] = re.findall(r".* -c \S*/subproject/sum\.cpp", everything)
    assert not re.search(r" -(O|W|f|DNDEBUG)", program)
    assert " -O3 " in re.search(r".* -c \S*/kernels/cpu/matmul\.cpp", everything)[0]


@pytest.mark.long
def test_the_hosts_program_runs_on_three_ranks(succeed, build):
    folder = build / "tests/subproject"  # which stays, so that the next run builds little
    configure(succeed, folder, f"-DGRADWIRE_SOURCE={ROOT}")
    succeed("cmake", "--build", folder, "--target", "sum")
    assert succeed(build / "bin/gradwire", "run", "-n", 3, "--", folder / "sum") == "6\n" * 3
