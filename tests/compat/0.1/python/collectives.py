"""Collectives and tables, on two workers and a server."""

import gradwire as gw
import numpy as np


def raises(kind, call, *arguments):
    try:
        call(*arguments)
    except kind:
        return True
    return False


def floats(*values):
    return np.array(values, np.float32)


def blocking_calls(world):
    own = world.rank + 2
    for op, expected in {"sum": 5, "product": 6, "min": 2, "max": 3, "average": 2.5}.items():
        world.allreduce(value := floats(own), op=op, stream=None)
        assert value == expected

    pair, part = floats(own, 10 * own), floats(own)
    world.allreduce(pair)
    world.reduce(pair, root=1, op="sum")
    world.broadcast(pair, root=1)
    world.reduce_scatter(pair, "sum", counts=[1, 1])
    world.allgather(pair, counts=[1, 1])
    assert pair.tolist() == [20, 200]
    world.gather(part, pair, root=0)
    world.scatter(-pair, part, root=0)
    assert part == -own
    world.alltoall(floats(own, -own), pair, input_counts=[1, 1], output_counts=[1, 1])
    assert pair.tolist() == [[2, 3], [-2, -3]][world.rank]
    (world.send, world.receive)[world.rank](part, peer=1 - world.rank)
    assert part == -2
    world.barrier()


def asynchronous_calls(world):
    memory = world.allocate(2, "float32", "cpu")
    assert isinstance(memory, gw.RegisteredMemory)
    assert (memory.shape, memory.dtype, memory.device) == ((2,), "float32", "cpu")
    pair, other = np.asarray(memory), floats(0, 0)
    pair[world.rank] = world.rank + 1
    work = world.allreduce_async(memory)
    work.wait()
    assert isinstance(work, gw.Work)
    assert work.done()
    world.reduce_async(pair).wait()
    world.broadcast_async(pair).wait()
    world.reduce_scatter_async(pair).wait()
    world.allgather_async(pair).wait()
    world.scatter_async(pair, other[:1]).wait()
    world.gather_async(other[:1], pair).wait()
    world.alltoall_async(pair, other).wait()
    work = world.send_async(other[1:], 1 - world.rank)
    world.receive_async(other[:1], 1 - world.rank).wait()
    work.wait()
    assert other.tolist() == [[8, 4], [4, 8]][world.rank]
    world.barrier_async().wait()


def dense_table(world, client):
    weights, ones = floats(10), floats(1)
    table: gw.DenseTable = client.dense("dense", weights, gw.SGD(1))
    table.push(ones, lr=0.5, scale=2)
    table.push_async(ones).wait()
    table.stage(ones)
    table.stage_async(ones).wait()
    table.commit(scale=0.5)
    table.pull(weights)
    assert (table.size, weights) == (1, 4)
    world.barrier()
    if world.rank == 0:
        table.push_pull(ones, weights)
        table.push_pull_async(ones, weights).wait()
        table.pull_async(weights).wait()
        assert weights == 2


def sparse_table(world, client):
    options = gw.SparseOptions(
        width=1, optimizer=gw.SGD(1), initial_range=0, seed=0, admit_at=1, max_age=0, max_shard_bytes=0
    )
    table: gw.SparseTable = client.sparse("sparse", options)
    keys, ones, row = [world.rank], floats(1), floats(0)
    table.push(keys, ones)
    table.push_async(keys, ones).wait()
    table.push_pull(keys, ones, row)
    table.push_pull_async(keys, ones, row).wait()
    table.stage(keys, ones)
    table.stage_async(keys, ones).wait()
    table.commit(lr=2)
    table.pull(keys, row)
    table.pull_async(keys, row).wait()
    counts: gw.SparseCounts = table.counts()
    assert (row, table.steps, counts.rows, counts.candidates, counts.bytes > 0) == (-8, 5, 2, 0, True)
    table.save("table")

    loaded = client.sparse("loaded", table.options)
    loaded.load("table")
    bag = gw.EmbeddingBag(options, "sum")
    bag.use(loaded)
    assert (bag([[0, 1, -1]]).item(), bag([[0]], [[2.0]]).item(), bag.counts().rows) == (-16, -16, 2)


def unhurried_step(world):
    model = gw.Module()
    model.w = gw.Parameter([0.0])
    options = {"strategy": "ps", "staleness": "unbounded", "threads": 1}
    with gw.Trainer(world, model, lambda batch: model.w.sum(), gw.SGD(1), **options) as trainer:
        trainer.step({"x": floats(0)})
        trainer.synchronize()
        assert (model.w.item() < 0, trainer.pushed_bytes > 0) == (True, True)


def work():
    with gw.init(peer_timeout=60) as world:
        assert isinstance(world, gw.Communicator)
        assert (world.role, world.size, world.servers) == ("worker", 2, 1)
        assert world.describe(1) != world.describe(0)
        assert world.transport == world.transport_of("cpu") != "none"
        blocking_calls(world)
        asynchronous_calls(world)
        traffic: gw.TrafficStats = world.traffic()
        assert min(traffic.sent_bytes, traffic.received_bytes) > 0 <= traffic.staged_bytes
        assert (world.duplicate().size, world.split(0, key=-world.rank).rank) == (2, 1 - world.rank)

        client = gw.ParameterClient(world)
        dense_table(world, client)
        sparse_table(world, client)
        assert client.traffic().sent_bytes > 0
        client.close()
        unhurried_step(world)
        return world.rank


assert gw.spawn(work, 2, args=(), servers=1, replicas=1) == [0, 1]

alone = gw.init(elastic=True).shrink().grow()
assert (alone.era, alone.newcomers, alone.is_newcomer) == (2, 0, False)
assert raises(gw.InvalidArgument, alone.allreduce, "no array")
alone.abort("enough")
assert raises(gw.Cancelled, alone.barrier)
alone.close()
assert gw.PeerLost("lost", 3).rank == 3
kinds = gw.IoError, gw.Mismatch, gw.OutOfMemory, gw.PeerError, gw.Regrouped, gw.Timeout
assert all(issubclass(kind, gw.Error) for kind in kinds)

rdma = gw.RdmaOptions(
    hca="mlx5_0:1",
    gid_index=3,
    traffic_class=106,
    service_level=3,
    partition_key=0x8001,
    retry_timeout=15,
    near_pci_device="0000:3b:00.0",
)
gpu = gw.GpuOptions(backend="auto", nccl_algorithm="auto", direct="off")
assert gw.init(size=1, rdma=rdma, gpu=gpu).transport == "none"
assert "." in gw.__version__
