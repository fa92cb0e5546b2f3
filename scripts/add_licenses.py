#!/usr/bin/env python3
"""Adds to a repaired wheel the licences of the libraries in it, as Debian's packages of them have them."""

import argparse
import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Compiled into our own files, so that no library in the wheel shows them.
HEADER_ONLY = {"CLI11": "CLI/CLI.hpp", "nlohmann-json": "nlohmann/json.hpp"}
COMMON_LICENSES = Path("/usr/share/common-licenses")

PREFACE = """\
This wheel carries the work of others. Each line below names a library, the package from which it was taken,
and the argument with which `apt-get source` fetches its source. PACKAGE.txt has the package's notices, and
the texts to which these refer are in common-licenses. The libraries in gradwire.libs are unchanged but for
their names and search paths.
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def package_of(file: str) -> str | None:
    """The installed package that has a file whose path ends so."""
    if not shutil.which("dpkg-query"):
        return None
    search = subprocess.run(["dpkg-query", "--search", f"*/{file}"], capture_output=True, text=True)
    return search.stdout.partition(": ")[0] or None


def copy_notices(package: str, folder: Path) -> str:
    """Gives the package's line in the index."""
    fields = "${Package} ${source:Package}=${source:Version}"
    name, source = output_of("dpkg-query", "--show", f"--showformat={fields}", package).split()
    notices = Path("/usr/share/doc", name, "copyright").read_bytes()
    (folder / f"{name}.txt").write_bytes(notices)
    mentioned = re.findall(r"common-licenses/([\w.-]*\w)", notices.decode(errors="replace"))
    for text in COMMON_LICENSES.iterdir():
        if text.name in mentioned:
            shutil.copy(text, folder / "common-licenses")
    return f"{name}  {source}"


def copy_pybind11s(folder: Path) -> str:
    """Gives its line in the index."""
    package = importlib.metadata.distribution("pybind11")
    [text] = [file for file in package.files or [] if file.name == "LICENSE"]
    (folder / "pybind11.txt").write_text(text.read_text())
    return f"pybind11  (version {package.version}, from PyPI)"


def add_licenses(unpacked: Path) -> None:
    folder = next(unpacked.glob("*.dist-info")) / "licenses/third-party"
    (folder / "common-licenses").mkdir(parents=True)
    # auditwheel adds a hash to the name of what it copies.
    carried = {file.name: re.sub(r"-[0-9a-f]{8}\.", ".", file.name) for file in unpacked.glob("*.libs/*")}
    index = {"pybind11": copy_pybind11s(folder)}
    for library, file in (carried | HEADER_ONLY).items():
        if package := package_of(file):
            index[library] = copy_notices(package, folder)
        else:
            index[library] = "(from no package of Debian or Ubuntu; its licence is missing here)"
            print(f"Add the licence of {library} before you pass the wheel on.", file=sys.stderr)
    lines = [f"{library}  {origin}\n" for library, origin in sorted(index.items())]
    (folder / "README.txt").write_text("".join([PREFACE, "\n", *lines]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="it is replaced")
    wheel = parser.parse_args().wheel
    with tempfile.TemporaryDirectory() as scratch:
        output_of(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, wheel)
        [unpacked] = Path(scratch).iterdir()
        add_licenses(unpacked)
        wheel.unlink()
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", wheel.parent, unpacked)


if __name__ == "__main__":
    main()
