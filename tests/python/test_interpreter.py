"""The GIL, Ctrl-C, logs, forks and the interpreter's exit."""

import logging
import os
import signal
import sys
import threading
import time

import gradwire as gw
import numpy as np
import pytest
from processes import wait_until
from ranks import raised


def is_asleep(process):
    with open(f"/proc/{process.pid}/stat") as stat:  # noqa: PTH123
        return stat.read().rpartition(")")[2].split()[0] == "S"


def train_on(world, dataset):
    model = gw.Linear(1, 1)
    gw.Trainer(world, model, lambda batch: model(batch["x"]).mean(), gw.SGD()).fit(dataset, epochs=10**9)


class Stuck:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        time.sleep(1000)


WAITS = {
    "allreduce": lambda world: world.allreduce(np.ones(3)),
    "work": lambda world: world.barrier_async().wait(),
    "receive": lambda world: world.receive(np.ones(3), 1),
    "duplicate": lambda world: world.duplicate(),
    "trainer": lambda world: train_on(world, {"x": np.ones((4, 1))}),
    "dataset": lambda world: train_on(gw.init(rank=0, size=1), Stuck()),
    "join": lambda world: gw.init(job="another"),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(ranks, wait):
    def announce_and_wait(world):
        # print may sleep too, for the GIL, and so now and then gets the signal.
        print("waiting", flush=True)
        WAITS[wait](world)

    def work():
        world = gw.init()
        if world.rank == 1:
            time.sleep(1000)
        return type(raised(announce_and_wait, world))

    waiter, _ = ranks.start(work)
    waiter.wait_for_output("waiting")
    wait_until(lambda: is_asleep(waiter), "the wait")
    waiter.send_signal(signal.SIGINT)
    assert waiter.result() is KeyboardInterrupt


def test_other_threads_run_during_a_wait_and_a_handler_that_returns_does_not_end_it(ranks):
    def work():
        world = gw.init()
        side = world.duplicate()
        if world.rank == 1:
            side.barrier()
            return world.barrier()
        handled = threading.Event()
        signal.signal(signal.SIGUSR1, lambda *_: handled.set())

        def release_the_peer():
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGUSR1)
            handled.wait()
            side.barrier()

        threading.Thread(target=release_the_peer).start()
        world.barrier()
        return handled.is_set()

    assert ranks.run(work) == [True, None]


def test_threads_share_a_communicator_and_its_works(ranks):
    def work():
        world = gw.init()

        def add_ones(values):
            for _ in range(200):
                values[0] = 1
                world.allreduce(values[:1])
                values[1] += values[0]

        sums = np.zeros((3, 2))
        threads = [threading.Thread(target=add_ones, args=[row]) for row in sums]
        shared = world.barrier_async()
        threads += [threading.Thread(target=shared.wait) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return sums[:, 1].tolist()

    assert ranks.run(work) == [[400] * 3] * 2


LEFT_IN_FLIGHT = {
    "a kept work": "work = world.allreduce_async(np.ones(1 << 20))",
    "a dropped work": "world.receive_async(np.ones(9), 1)",
    "a waiting thread": "threading.Thread(target=world.barrier, daemon=True).start(); time.sleep(0.1)",
    "a training thread": (
        "model = gw.Linear(1, 1);"
        "trainer = gw.Trainer(gw.init(rank=0, size=1), model, lambda b: model(b['x']).mean(), gw.SGD());"
        "fit = lambda: trainer.fit(np.ones((8, 1)), epochs=10**9);"
        "threading.Thread(target=fit, daemon=True).start(); time.sleep(0.2)"
    ),
    "a push": (
        "table = gw.ParameterClient(gw.init(rank=0, size=1)).dense('w', np.ones(9, 'f'), gw.SGD());"
        "work = table.push_async(np.ones(9, 'f'))"
    ),
}


@pytest.mark.parametrize("case", LEFT_IN_FLIGHT)
def test_the_interpreter_exits_cleanly(processes, case):
    start = "import threading, time, numpy as np, gradwire as gw; world = gw.init(); "
    scripts = [start + LEFT_IN_FLIGHT[case], start + "time.sleep(1000)"]
    leaver, _ = processes.start_ranks(lambda rank: [sys.executable, "-c", scripts[rank]], 2)
    assert (leaver.wait().returncode, leaver.stderr) == (0, "")


def test_a_forked_child_is_refused_and_harms_nobody(ranks):
    def work():
        world = gw.init()
        if (child := os.fork()) == 0:
            sys.exit(7 if "forked child" in str(raised(world.barrier)) else 1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        world.allreduce(values := np.array([status]))
        return values.item()

    assert ranks.run(work) == [14, 14]


def test_a_warning_goes_to_logging_and_a_slow_handler_stops_no_heartbeat(ranks):
    def work():
        records = []

        class Slow(logging.Handler):
            def emit(self, record):
                records.append((record.name, record.levelname, record.getMessage()))
                time.sleep(1.5)

        logging.getLogger().addHandler(Slow())
        world = gw.init(peer_timeout=1)
        if world.rank == 1:
            time.sleep(3)
        world.barrier()
        return records

    name, level, text = ranks.run(work)[0][0]
    assert (name, level) == ("gradwire", "WARNING")
    assert "rank 1" in text


def test_neither_torch_nor_lightgbm_is_imported(processes):
    check = "import sys, gradwire; print({'torch', 'lightgbm'} & set(sys.modules))"
    assert processes.run([sys.executable, "-c", check]).stdout == "set()\n"
