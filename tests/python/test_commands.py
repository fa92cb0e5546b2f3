"""The commands that the package carries."""

import json
import signal
import sys

import gradwire as gw

GRADWIRE = [sys.executable, "-m", "gradwire"]
BENCH = [sys.executable, "-c", "from gradwire._commands import gradwire_bench; gradwire_bench()"]


def test_they_take_their_arguments(processes):
    assert gw.__version__ in processes.run([*GRADWIRE, "--version"]).stdout
    result = processes.run([*GRADWIRE, "run", "-n", 2, "--", *BENCH, "allreduce", "-b", 8, "-e", 8, "--json"])
    line = json.loads(result.stdout)
    assert (line["ranks"], line["bytes"], line["wrong"]) == (2, 8, 0), result


def test_workers_do_not_inherit_the_signals_that_python_ignores(processes):
    result = processes.run([*GRADWIRE, "run", "-n", 1, "--", "sh", "-c", "kill -PIPE $$"])
    assert result.returncode == 128 + signal.SIGPIPE, result
