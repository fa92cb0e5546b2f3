"""The options of gw.init that decide how processes find one another."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import gradwire as gw
import numpy as np
import pytest


def test_ranks_meet_through_an_allgather_that_runs_on_their_own_threads(monkeypatch):
    # As on an executor of Spark: what has started the process has no say in the job.
    monkeypatch.setenv("YARN_SHELL_ID", "1")
    inboxes = [queue.Queue(), queue.Queue()]

    def work(rank):
        caller = threading.get_ident()

        def allgather(text):
            assert threading.get_ident() == caller
            inboxes[1 - rank].put(text)
            return text, inboxes[rank].get(timeout=60)

        with gw.init(rank=rank, size=2, allgather=allgather, network_interface="lo") as world:
            values = np.array([rank + 1.0])
            world.allreduce(values)
            return values[0]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, range(2))) == [3, 3]


def test_an_exception_of_allgather_comes_through_as_itself():
    error = KeyError("the program's own")

    def allgather(text):
        raise error

    with pytest.raises(KeyError) as caught:
        gw.init(rank=1, size=2, allgather=allgather)
    assert caught.value is error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allgather": 3}, "must be a function"),
        ({"allgather": lambda text: text}, "must return a list of str"),
        ({"role": "chief"}, '"evaluator"'),
        ({"ports": "9-1"}, "ports is"),
        ({"advertise": "127.0.0.1:80"}, "advertise is"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gw.InvalidArgument, match=message):
        gw.init(rank=1, size=2, **options)


def test_an_evaluator_is_shown_what_to_write_in_python(monkeypatch):
    monkeypatch.setenv("GRADWIRE_ROLE", "evaluator")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with gw.init() as world:
        assert (world.role, world.rank) == ("evaluator", -1)
        with pytest.raises(gw.InvalidArgument, match=r'if world.role == "evaluator": .*gw.score_checkpoints'):
            world.barrier()


def test_a_transport_may_be_a_module_of_the_users(build, ranks):
    module = str(build / "tests/libflawed_module.so")

    def work():
        with gw.init(transport=module) as world:
            values = np.array([world.rank + 1.0])
            world.allreduce(values)
            return world.transport, values[0]

    assert ranks.run(work) == [("carrier-pigeon", 3.0)] * 2
