"""Calls the library's storage functions in a process of their own: shell.write_file(path, text)."""

import json
import subprocess

import pytest
from optional_modules import require_module
from processes import wait_until


class StorageError(Exception):
    """Its text begins with its kind, as in "Unavailable: cannot read ..."."""


class StorageShell:
    def __init__(self, build, processes, env=None):
        require_module(build, "webhdfs")
        self.process = processes.start([build / "tests/storage_shell"], env, stdin=subprocess.PIPE)
        self._answers = 0

    def ask(self, *words):
        self.process.popen.stdin.write(json.dumps(words, default=str).encode() + b"\n")
        self.process.popen.stdin.flush()

    def answer(self):
        def lines():
            has_ended = self.process.returncode is not None
            whole = self.process.stdout.split("\n")[self._answers : -1]
            assert whole or not has_ended, self.process
            return whole

        reply = json.loads(wait_until(lines, "an answer")[0])
        self._answers += 1
        if "error" in reply:
            raise StorageError(f"{reply['kind']}: {reply['error']}")
        return reply["result"]

    def __getattr__(self, function):
        def call(*arguments):
            self.ask(function, *arguments)
            return self.answer()

        return call


def failing(pattern):
    return pytest.raises(StorageError, match=pattern)


def numbered_text(length):
    """No stretch of it is like another."""
    return "".join(f"{number:x}," for number in range(length // 2))[:length]
