"""The soak's processes, and what the system says that they hold."""

import select
import subprocess
from pathlib import Path

from processes import TIMEOUT

ENVIRONMENT = {
    "UCX_TLS": "tcp",
    "UCX_NET_DEVICES": "lo",
    # Without glibc's caches, what has been freed shows as free at once.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1:glibc.pthread.stack_cache_size=0",
}


class Member:
    """A process of member.cpp, which works in `folder`."""

    def __init__(self, processes, build, folder):
        self._temporary = folder / "tmp"
        self._temporary.mkdir(exist_ok=True)
        self.process = processes.start(
            [build / "tests/soak_member"],
            ENVIRONMENT | {"TMPDIR": self._temporary},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=folder,
        )

    def tell(self, line):
        self.process.popen.stdin.write(f"{line}\n".encode())

    def hear(self):
        answers = self.process.popen.stdout
        assert select.select([answers], [], [], TIMEOUT)[0], f"no answer in {TIMEOUT} s from {self}"
        line = answers.readline().decode()
        assert line, f"the end of {self}"
        return line.strip()

    def dismiss(self):
        """Lets it exit, if it lives."""
        self.process.popen.stdin.close()
        self.process.popen.stdout.close()

    def sample(self):
        """What it holds between two rounds."""
        self.tell("heap")
        heap = int(self.hear())
        proc = Path(f"/proc/{self.process.pid}")
        mappings = (proc / "maps").read_text().splitlines()
        rollup = dict(line.split()[:2] for line in (proc / "smaps_rollup").read_text().splitlines())
        # Other programs use /dev/shm too.
        shared = [*Path("/dev/shm").glob("*gradwire*"), *Path("/dev/shm").glob("ucx*")]
        return {
            "heap KiB": heap // 1024,
            "resident KiB": int(rollup["Rss:"]),
            "threads": len(list((proc / "task").iterdir())),
            "descriptors": len(list((proc / "fd").iterdir())),
            "mappings": len(mappings),
            "shared mappings": sum(line.split()[1].endswith("s") for line in mappings),
            "leftover files": len(shared) + len(list(self._temporary.rglob("*"))),
        }

    def __repr__(self):
        return f"pid {self.process.pid} (status {self.process.returncode}):\n{self.process.stderr[-2000:]}"
