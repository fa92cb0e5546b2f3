"""The Communicator's calls, against NumPy."""

import os
import pickle
import signal

import gradwire as gw
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import raised

DTYPES = [
    "int8",
    "uint8",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
    ml_dtypes.bfloat16,
]
OPS = {"sum": np.sum, "product": np.prod, "min": np.min, "max": np.max, "average": np.mean}


def caller(world, waits):
    def call(name, *arguments, **keywords):
        if waits:
            return getattr(world, name)(*arguments, **keywords)
        work = getattr(world, f"{name}_async")(*arguments, **keywords)
        work.wait()
        assert work.done()
        return None

    return call


@pytest.mark.parametrize("waits", [True, False], ids=["blocking", "async"])
def test_every_call(ranks, waits):
    def work():
        world = gw.init()
        call, rank = caller(world, waits), world.rank
        terms = np.random.default_rng(0).integers(5, size=(3, 2, 6))
        for dtype in DTYPES:
            for op, reduction in OPS.items():
                values = terms[rank].astype(dtype)
                call("allreduce", values, op)
                assert_array_equal(values, reduction(terms, axis=0).astype(dtype))

        values = terms[rank].copy()
        call("reduce", values, root=1, op="max")
        assert_array_equal(values, terms.max(axis=0) if rank == 1 else terms[rank])
        call("broadcast", values, root=2)
        assert_array_equal(values, terms[2])

        for counts, ends in (None, [4, 8]), ([5, 0, 7], [5, 5]):
            blocks = terms[rank].flatten()
            call("reduce_scatter", blocks, counts=counts)
            part = np.split(blocks, ends)[rank].copy()
            assert_array_equal(part, np.split(terms.sum(axis=0).ravel(), ends)[rank])
            call("allgather", blocks, counts=counts)
            assert_array_equal(blocks, terms.sum(axis=0).ravel())
            gathered = np.zeros(12, np.int64) if rank == 1 else None
            call("gather", part, gathered, root=1, counts=counts)
            assert gathered is None or (gathered == blocks).all()
            again = np.zeros_like(part)
            call("scatter", gathered, again, root=1, counts=counts)
            assert_array_equal(again, part)

        received = np.zeros(3 * rank, np.int32)
        sent = np.int32([10 * rank + 1, 10 * rank + 2, 10 * rank + 2])
        call("alltoall", sent, received, input_counts=[0, 1, 2], output_counts=[rank] * 3)
        assert_array_equal(received, np.repeat([rank, 10 + rank, 20 + rank], rank))

        arrival = world.receive_async(inbox := bytearray(2), (rank - 1) % 3)
        call("send", bytes([rank, 7]), (rank + 1) % 3)
        arrival.wait()
        assert list(inbox) == [(rank - 1) % 3, 7]
        call("barrier")
        return rank, world.size, world.role, world.transport

    assert ranks.run(work, 3) == [(rank, 3, "worker", "shm") for rank in range(3)]


def test_parts_and_duplicates(ranks):
    def work():
        with gw.init(transport="tcp") as world:
            part, twin = world.split(world.rank % 2, key=-world.rank), world.duplicate()
            values = np.array([world.rank + 1])
            part.allreduce(values)
            twin.allreduce(values, "max")
            return part.rank, part.size, values.item(), twin.transport

    assert ranks.run(work, 3) == [(1, 2, 4, "tcp"), (0, 1, 4, "tcp"), (0, 2, 4, "tcp")]


def test_registered_memory_moves_without_staging_and_outlives_its_owner(ranks):
    def work():
        with gw.init() as world:
            values = np.asarray(world.allocate((512, 512), np.float64))
            values += world.rank + 1
            world.allreduce(values)
            stats = world.traffic()
        return values.shape, set(values.flat), stats.staged_bytes, stats.sent_bytes >= values.nbytes

    assert ranks.run(work) == [((512, 512), {3}, 0, True)] * 2


@pytest.mark.parametrize(("dtype", "op", "words"), [("int32", "sum", "int32"), ("float32", "max", "max of")])
def test_ranks_that_differ_all_raise(ranks, dtype, op, words):
    def work():
        world = gw.init()
        return raised(world.allreduce, *((np.ones(4, dtype), op) if world.rank else (np.ones(4, "float32"),)))

    for error in ranks.run(work):
        assert type(error) is gw.Mismatch
        assert "sum of 4 float32" in str(error)
        assert words in str(error)


def test_a_refused_call_is_not_made_up_for_by_the_next(ranks):
    def work():
        world = gw.init()
        if world.rank == 1:
            assert type(raised(world.allreduce, np.ones(8)[::2])) is gw.InvalidArgument
        return raised(world.allreduce, np.ones(4))

    assert [type(error) for error in ranks.run(work)] == [gw.Mismatch] * 2


def test_all_name_a_killed_rank(ranks):
    def work():
        world = gw.init()
        world.barrier()
        if world.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return raised(lambda: [world.barrier() for _ in range(2)])

    first, _, last = ranks.start(work, 3)
    for error in first.result(), last.result():
        assert (type(error), error.rank) == (gw.PeerLost, 1)
        assert "lost rank 1" in str(error)


def test_an_exception_that_leaves_the_block_reaches_the_others(ranks):
    def work():
        def block():
            with gw.init() as world:
                if world.rank == 0:
                    raise KeyError("shard 7")
                world.barrier()

        return raised(block)

    assert "KeyError: 'shard 7'" in str(ranks.run(work)[1])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"transport": "pigeon"}, "pigeon"),
        ({"rank": "0"}, "rank must be a 32-bit integer"),
        ({"rdma": {"hcas": "x"}}, "rdma has no option 'hcas'"),
        ({"role": "boss"}, "boss"),
        ({"peer_timeout": -1}, "-1"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(gw.InvalidArgument, match=words):
        gw.init(**{"rank": 0, "size": 1} | options)


def test_a_closed_communicator_raises(alone):
    alone.close()
    with pytest.raises(gw.Cancelled):
        alone.barrier()


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(gw.PeerLost("gone", 3)))
    assert (type(error), str(error), error.rank) == (gw.PeerLost, "gone", 3)
