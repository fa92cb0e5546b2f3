"""The installed package, as another CMake project sees it."""

import json
import os
import re
from pathlib import Path

import pytest
from processes import Processes
from training import summary_of, train, write_pictures

ROOT = Path(__file__).parents[2]
HOSTS = ROOT / "tests/hosts"
CONDA_FORGE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gradwire/conda-forge"

COMM_ONLY = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.22)
        project(sum LANGUAGES CXX)
        find_package(gradwire REQUIRED)
        add_executable(sum sum.cpp)
        target_link_libraries(sum PRIVATE gradwire::comm)
    """,
    "sum.cpp": (HOSTS / "subproject/sum.cpp").read_text(),
}


def succeed(processes, *command):
    result = processes.run(command, timeout=600)
    assert result.returncode == 0, result
    return result.stdout


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("package")
    with Processes(folder) as processes:
        succeed(processes, "cmake", "--install", build, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved here")


@pytest.fixture
def build_project(prefix, processes, sanitizer, tmp_path):
    def build_it(source, *own_settings, libraries=""):
        flags = "-Wall -Werror" + (f" -fsanitize={sanitizer}" if sanitizer else "")
        folder = tmp_path / "build"
        settings = [f"-DCMAKE_PREFIX_PATH={prefix};{libraries}", f"-DCMAKE_CXX_FLAGS={flags}", *own_settings]
        succeed(processes, "cmake", "-G", "Ninja", "-S", source, "-B", folder, *settings)
        succeed(processes, "cmake", "--build", folder)
        return folder

    return build_it


def test_the_example_learns_the_same_alone_and_with_two_ranks(build_project, prefix, processes):
    embed = build_project(ROOT / "examples/embed") / "embed"
    output = succeed(processes, embed) + succeed(
        processes, prefix / "bin/gradwire", "run", "-n", 2, "--", embed
    )
    errors = dict(re.findall(r"rank (\d of \d): mean error (\S+)", output))
    assert errors["0 of 2"] == errors["1 of 2"]
    assert float(errors["0 of 2"]) == pytest.approx(float(errors["0 of 1"]), abs=0.005)
    assert float(errors["0 of 1"]) < 0.06  # the arm is 2 long


def test_the_cuda_example_learns_with_its_own_op_and_stream(gpus, build_project, processes):
    result = processes.run([build_project(ROOT / "examples/cuda") / "own_kernels"], gpus("1"))
    assert result.returncode == 0, result
    assert float(result.stdout.split()[-1]) < 0.05  # sin(3x) has a variance of 0.5


def test_the_example_transport_conforms_and_carries_a_training(
    build, build_project, prefix, processes, tmp_path
):
    module = build_project(ROOT / "examples/transport") / "libunix_transport.so"
    assert "gradwire" not in succeed(processes, "objdump", "--private-headers", module).partition("NEEDED")[2]
    suite = processes.run([build / "tests/test_conformance"], {"GW_TEST_TRANSPORT": module})
    assert suite.returncode == 0, suite

    sweep = ["-b", 24, "-e", "2M", "-f", 256, "-n", 2, "-w", 0, "--json"]
    for collective in ("allreduce", "alltoall"):
        bench = [prefix / "bin/gradwire-bench", collective, *sweep]
        ranks = processes.run_ranks(bench, 3, {"GRADWIRE_TRANSPORT": module})
        rows = [json.loads(line) for line in ranks[0].stdout.splitlines()]
        assert [(row["transport"], row["wrong"]) for row in rows] == [("unix", 0)] * 3, ranks

    data = write_pictures(tmp_path / "data", side=12)
    for name, choice in {"unix": module, "shm": "shm"}.items():
        command = train(prefix, data, tmp_path / name, "--batch", 32, "--threads", 1)
        assert (
            summary_of(processes.run_ranks(command, 2, {"GRADWIRE_TRANSPORT": choice}))["transport"] == name
        )
    assert (tmp_path / "unix/model.safetensors").read_bytes() == (
        tmp_path / "shm/model.safetensors"
    ).read_bytes()


def test_the_collectives_link_without_the_tensor_engine(build_project, prefix, processes, tmp_path):
    for name, text in COMM_ONLY.items():
        (tmp_path / name).write_text(text)
    program = build_project(tmp_path) / "sum"
    assert succeed(processes, prefix / "bin/gradwire", "run", "-n", 3, "--", program) == "6\n" * 3
    libraries = succeed(processes, "ldd", program)
    assert "libgradwire_comm.so" in libraries
    assert not re.search(r"libgradwire\.so|dnnl", libraries)


@pytest.mark.long
@pytest.mark.parametrize("libraries", [Path("/usr"), CONDA_FORGE], ids=["the system's", "conda-forge's"])
def test_a_shared_protobuf_works_or_is_refused_for_its_version(build_project, prefix, processes, libraries):
    if not libraries.is_dir():
        pytest.skip("./dev test --clang installs it, where there is micromamba")
    its_libstdcxx = f"-DCMAKE_CXX_STANDARD_LIBRARIES=-L{libraries}/lib"
    program = build_project(HOSTS / "protobuf", its_libstdcxx, libraries=libraries) / "order"
    loaded = dict(re.findall(r"(libprotobuf\S*)\.so\.(\S+) =>", succeed(processes, "ldd", program)))
    output = succeed(processes, prefix / "bin/gradwire", "run", "-n", 2, "--", program)
    if loaded["libprotobuf"] == loaded["libprotobuf-lite"]:
        assert output == "Order of 3 bolts\n" * 2
    else:
        assert output.count("Build gradwire with the program's protobuf") == 2, output


@pytest.mark.long
def test_a_static_protobuf_that_is_hidden_may_have_any_version(build_project, prefix, processes):
    program = build_project(HOSTS / "protobuf", "-DProtobuf_USE_STATIC_LIBS=ON") / "order"
    assert "libprotobuf.so" not in succeed(processes, "ldd", program)
    output = succeed(processes, prefix / "bin/gradwire", "run", "-n", 2, "--", program)
    assert output == "Order of 3 bolts\n" * 2


@pytest.mark.long
def test_onednn_keeps_to_the_thread_limit_beside_the_programs_openmp(build_project, processes, sanitizer):
    if sanitizer == "thread":
        pytest.skip("ThreadSanitizer has a thread of its own")
    result = processes.run([build_project(HOSTS / "openmp") / "threads"], {"OMP_NUM_THREADS": 5})
    assert result.stdout == "1 3 5 5\n", result


def test_the_package_points_to_nothing_outside_itself(build, prefix, processes):
    exports = "".join(path.read_text() for path in prefix.glob("lib*/**/*.cmake"))
    assert re.findall(r'INTERFACE_LINK_LIBRARIES "(.*)"', exports) == ["gradwire::comm"]
    assert str(ROOT) not in exports
    assert str(build) not in succeed(processes, "ldd", prefix / "bin/gradwire-bench")


def test_public_headers_include_only_the_standard_library(prefix):
    headers = {path.name: path.read_text() for path in prefix.glob("include/gradwire/**/*.hpp")}
    foreign = {
        name: re.findall(r"#include (?!<\w+>|<gradwire/)(\S+)", text) for name, text in headers.items()
    }
    assert {name: found for name, found in foreign.items() if found} == {
        "cuda.hpp": ["<cuda_runtime_api.h>"],
        "eigen.hpp": ["<Eigen/Core>"],
        "wait_set.hpp": ["<poll.h>"],
    }


@pytest.mark.parametrize("library", ["libgradwire_comm.so", "libgradwire.so"])
def test_only_namespace_gradwire_is_exported(build, processes, library):
    listing = succeed(processes, "nm", "--dynamic", "--defined-only", "--demangle", build / "lib" / library)
    symbols = [line.split(maxsplit=2)[2] for line in listing.splitlines()]
    ours = re.compile(r"((typeinfo|typeinfo name|vtable) for )?gradwire::")
    assert len(symbols) > 10
    assert [symbol for symbol in symbols if not ours.match(symbol) or "protobuf" in symbol] == []
