"""gw.spawn from the cells of a real IPython kernel."""

import collections
import os
import signal
import sys

import pytest
from jupyter_client import BlockingKernelClient
from jupyter_client.connect import write_connection_file
from processes import TIMEOUT


class Notebook:
    def __init__(self, kernel, client):
        self.kernel, self.client = kernel, client

    def run(self, cell, interrupt_on=None):
        """Returns what the cell shows, by kind."""
        shown = collections.defaultdict(str)

        def show(message):
            nonlocal interrupt_on
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                shown[content["name"]] += content["text"]
            elif kind == "execute_result":
                shown["result"] = content["data"]["text/plain"]
            elif kind == "error":
                shown["error"], shown["traceback"] = content["ename"], "\n".join(content["traceback"])
            if interrupt_on and interrupt_on in shown["stdout"]:
                interrupt_on = None
                os.killpg(self.kernel.pid, signal.SIGINT)  # as Jupyter's button does

        self.client.execute_interactive(cell, output_hook=show, timeout=TIMEOUT, stop_on_error=False)
        return shown


@pytest.fixture
def notebook(processes, tmp_path):
    connection, _ = write_connection_file(str(tmp_path / "kernel.json"), ip="ipc", transport="ipc")
    kernel = processes.start(
        [sys.executable, "-m", "ipykernel_launcher", "-f", connection],
        {"IPYTHONDIR": tmp_path},
        cwd=tmp_path,
    )
    client = BlockingKernelClient(connection_file=connection)
    client.load_connection_file()
    client.ip = str(tmp_path / "ipc")
    kernel.wait_for_output("To connect another client")
    client.start_channels(hb=False)
    client.wait_for_ready(TIMEOUT)
    yield Notebook(kernel, client)
    client.stop_channels()


def test_results_output_errors_and_interrupts(notebook):
    notebook.run("import array, sys, time\nimport gradwire as gw\nscale = 10")
    notebook.run(
        "def work(divisor):\n"
        "    with gw.init() as world:\n"
        "        print('hello from', world.rank)\n"
        "        values = array.array('d', [scale / (world.rank - divisor)])\n"
        "        world.allreduce(values)\n"
        "        print('done', file=sys.stderr)\n"
        "        return values[0]\n"
    )
    shown = notebook.run("gw.spawn(work, 2, args=[-1])")
    assert shown["result"] == "[15.0, 15.0]", shown
    assert sorted(shown["stdout"].splitlines()) == ["[0] hello from 0", "[1] hello from 1"]
    assert sorted(shown["stderr"].splitlines()) == ["[0] done", "[1] done"]

    shown = notebook.run("gw.spawn(work, 2, args=[1])")
    assert shown["error"] == "ZeroDivisionError", shown
    assert "in rank 1" in shown["traceback"]
    assert "scale / (world.rank - divisor)" in shown["traceback"]

    shown = notebook.run("gw.spawn(lambda: (print('50%', end='', flush=True), time.sleep(1000)), 1)", "50%")
    assert shown["error"] == "KeyboardInterrupt", shown
    assert notebook.run("gw.spawn(lambda: scale, 1)")["result"] == "[10]"
