"""Builds and runs the manual's C++. The files in cpp/ include its fragments by name, amid what they need."""

import re
import shutil
from pathlib import Path

import pytest
from pages import ROOT, blocks, programs
from processes import Processes

HARNESS = sorted(Path(__file__).with_name("cpp").glob("*.cpp"))
EXAMPLES = [
    pytest.param(
        name, int(workers), int(servers or 0), bool(gpu), id=name, marks=[pytest.mark.long] if gpu else []
    )
    for file in HARNESS
    for gpu, name, workers, servers in re.findall(
        r"^(GPU_)?EXAMPLE\((\w+), (\d+)(?:, (\d+))?\)", file.read_text(), re.MULTILINE
    )
]


@pytest.fixture(scope="module")
def compile_program(build, sanitizer, tmp_path_factory):
    """Each block is a file in the build folder, where the compiler's cache knows it again."""
    if sanitizer:
        pytest.skip("the manual's examples run in the plain build")
    folder = build / "tests/manual"
    shutil.rmtree(folder, ignore_errors=True)
    for block in blocks("cpp"):
        (folder / block.name).parent.mkdir(parents=True, exist_ok=True)
        (folder / block.name).write_text(f'#line {block.line} "{block.page}"\n{block.code}')
    compiler = re.search(r"CMAKE_CXX_COMPILER:\w+=(.*)", (build / "CMakeCache.txt").read_text())[1]
    cache = ["ccache"] if shutil.which("ccache") else []
    flags = ["-std=c++20", "-Wall", "-Werror", "-Wno-unused", f"-I{ROOT}/include"]
    libraries = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lgradwire", "-lgradwire_comm"]

    def compile_it(name, included):
        program = folder / re.sub(r"\W", "_", name)
        program.with_suffix(".cpp").write_text("".join(f'#include "{file}"\n' for file in included))
        for command in (
            [*cache, compiler, *flags, f"-I{folder}", "-c", f"{program}.cpp", "-o", f"{program}.o"],
            [compiler, f"{program}.o", *libraries, "-o", program],
        ):
            result = processes.run(command, timeout=600)
            assert result.returncode == 0, result.stderr
        return program

    with Processes(tmp_path_factory.mktemp("compiler")) as processes:
        yield compile_it


@pytest.fixture(scope="module")
def fragments(compile_program):
    return compile_program("fragments", HARNESS)


@pytest.mark.parametrize(("name", "workers", "servers", "gpu"), EXAMPLES)
def test_a_fragment_runs(request, fragments, run_job, name, workers, servers, gpu):
    run_job([fragments, name], workers, servers, env=request.getfixturevalue("gpus")("0") if gpu else {})


@pytest.mark.parametrize("block", programs("cpp"), ids=str)
def test_a_whole_program_runs(compile_program, run_program, block):
    assert "int main(" in block.text, f'add #include "{block.name}" to an EXAMPLE in tests/manual/cpp'
    run_program(block, [compile_program(block.name, [block.name])])
