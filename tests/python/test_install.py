"""The package as pip installs it, in new virtual environments outside the checkout."""

import json
import re
import sys
from pathlib import Path

import gradwire as gw
import pytest
from processes import Processes

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
INDEX = ROOT / "build-wheel/index"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

EVERY_HOST_HAS = r"ld-linux|lib(c|m|resolv|gcc_s|stdc\+\+|z)\.so"
HOST_MUST_BRING = {
    "libgradwire_verbs.so": {"libibverbs", "librdmacm"},
    "libgradwire_ucx.so": {"libucp", "libucs"},
    "libgradwire_cuda.so": {"libcuda", "libcudart"},
    "libgradwire_cuda_kernels.so": {"libcublasLt", "libcudart", "libcudnn"},
    "libgradwire_nccl.so": {"libnccl"},
}


class Environment:
    def __init__(self, folder, processes):
        if not INDEX.is_dir():
            pytest.skip(f"./dev test --all has not filled {INDEX}")
        self.folder, self._processes = folder, processes
        self.run(sys.executable, "-m", "venv", "venv")

    def run(self, *command, env=None, timeout=600):
        """Its standard output."""
        activated = {"PATH": f"{self.folder}/venv/bin:/usr/bin:/bin", "PYTHONPATH": "", "LD_LIBRARY_PATH": ""}
        result = self._processes.run(command, activated | (env or {}), timeout, cwd=self.folder)
        assert result.returncode == 0, result
        return result.stdout

    def install(self, what, **options):
        self.run("pip", "install", "--no-cache-dir", "--no-index", f"--find-links={INDEX}", what, **options)

    @property
    def packages(self):
        return next(self.folder.glob("venv/lib/python3*/site-packages"))


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("output")) as processes:
        environment = Environment(tmp_path_factory.mktemp("wheel"), processes)
        environment.install("gradwire")
        yield environment


@pytest.fixture(scope="module")
def from_git(build, tmp_path_factory):
    """Of the last commit. It is configured like `build`, so that ccache has most of it."""
    settings = dict(re.findall(r"^(\w+):\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.M))
    names = ["CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER", "CMAKE_CUDA_COMPILER"]
    names += ["GRADWIRE_WARNINGS_AS_ERRORS", "pybind11_DIR"]
    with Processes(tmp_path_factory.mktemp("output")) as processes:
        environment = Environment(tmp_path_factory.mktemp("git"), processes)
        like_build = {
            "CXX": settings["CMAKE_CXX_COMPILER"],
            "SKBUILD_CMAKE_DEFINE": ";".join(
                f"{name}={settings[name]}" for name in names if name in settings
            ),
            "SKBUILD_BUILD_DIR": "build",
            "TMPDIR": environment.folder,
            "CCACHE_BASEDIR": environment.folder,
        }
        environment.install(f"git+{ROOT.as_uri()}", env=like_build, timeout=7200)
        yield environment


@pytest.fixture(params=["from_wheel", "from_git"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_command_trains_on_two_workers(installed):
    train = ["gradwire", "train", "--model", "mlp", "--data", FASHION_MNIST, "--steps", 200, "--out", "run"]
    summary = json.loads(installed.run("gradwire", "run", "-n", 2, "--", *train).splitlines()[-1])
    assert summary["workers"] == 2
    assert summary["test_accuracy"] > 0.75


def test_python_trains_on_two_workers(installed):
    output = installed.run("gradwire", "run", "-n", 2, "--", "python", ROOT / "examples/python/train.py")
    assert float(re.findall(r"accuracy\D*([\d.]+)", output)[-1]) > 0.75, output


def test_spawn_and_the_benchmark(installed):
    assert installed.run("python", ROOT / "examples/python/spawn.py").count("slope 3.0, offset -1.0") == 3
    bench = ["gradwire-bench", "allreduce", "-b", 8, "-e", 8, "--json"]
    line = json.loads(installed.run("python", "-m", "gradwire", "run", "-n", 2, "--", *bench))
    assert (line["ranks"], line["wrong"]) == (2, 0)


def test_it_has_its_version_its_types_and_no_stray_files(installed):
    assert f"Version: {gw.__version__}\n" in installed.run("pip", "show", "gradwire")
    package, source = installed.packages / "gradwire", ROOT / "bindings/python/gradwire"
    assert (package / "py.typed").exists()
    built = {path.name for path in package.iterdir()} - {path.name for path in source.iterdir()}
    assert built - {"__pycache__"} == {"bin", "lib", Path(gw._native.__file__).name}


def test_the_wheel_carries_all_but_the_hosts_drivers(from_wheel, build):
    package = from_wheel.packages / "gradwire"
    assert {path.name for path in package.glob("lib/*.so")} == {path.name for path in build.glob("lib/*.so")}
    files = [*package.glob("bin/*"), *from_wheel.packages.glob("gradwire*/**/*.so*")]
    carried = {file.name for file in files}
    for file in files:
        needed = re.findall(r"NEEDED +(\S+)", from_wheel.run("objdump", "-p", file))
        foreign = {name for name in needed if name not in carried and not re.match(EVERY_HOST_HAS, name)}
        assert {name.partition(".")[0] for name in foreign} <= HOST_MUST_BRING.get(file.name, set()), file
        for name, place in re.findall(r"(\S+) => (\S+)", from_wheel.run("ldd", file)):
            assert name not in carried or Path(place).is_relative_to(from_wheel.packages), (file, name, place)
    drivers = set().union(*HOST_MUST_BRING.values())
    # auditwheel adds a hash to the name of what it copies.
    original_names = {re.sub(r"(-[0-9a-f]{8})?\..*", "", name) for name in carried}
    assert "libdnnl" in original_names
    assert not original_names & drivers


def test_the_wheel_has_the_licence_of_each_library(from_wheel):
    folder = next(from_wheel.packages.glob("gradwire-*.dist-info/licenses/third-party"))
    packages = dict(re.findall(r"^(\S+)  (\S+)", (folder / "README.txt").read_text(), re.M))
    carried = [file.name for file in from_wheel.packages.glob("gradwire.libs/*")]
    for library in [*carried, "CLI11", "nlohmann-json", "pybind11"]:
        assert "copyright" in (folder / f"{packages[library]}.txt").read_text().lower(), library
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (folder / "common-licenses/LGPL-2.1").read_text()
