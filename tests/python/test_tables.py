"""The parameter server's client, and torch's EmbeddingBag over it, against PyTorch."""

import os
import signal

import gradwire as gw
import gradwire.torch
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from processes import wait_until


def rows_of(table, keys):
    rows = np.empty((len(keys), table.options.width), np.float32)
    table.pull(keys, rows)
    return rows


def test_workers_share_dense_and_sparse_tables(ranks, tmp_path):
    def work():
        world = gw.init()
        with gw.ParameterClient(world) as client:
            weights = np.full((100, 100), 1 + world.rank, np.float32)
            dense = client.dense("weights", weights, gw.SGD(lr=0.5))
            dense.stage(weights)
            dense.commit(scale=2)
            dense.pull_async(weights).wait()
            assert (dense.size, set(weights.flat)) == (10_000, {1 - 0.5 * 2 * 3})
            world.barrier()
            if world.rank == 0:
                dense.push_async(np.ones(10_000, np.float32), lr=1)
                dense.push_pull(weights, weights)
                assert set(weights.flat) == {-3 + 0.5 * 2}

            options = gw.SparseOptions(width=2, optimizer=gw.SGD(lr=1), initial_range=0)
            sparse, keys = client.sparse("items", options), [2**64 - 1, 7, 7]
            sparse.stage_async(np.uint64(keys), np.ones((3, 2), np.float32))
            sparse.commit()
            sparse.save(tmp_path / "items")
            loaded = client.sparse("loaded", options)
            loaded.load(tmp_path / "items")
            return rows_of(loaded, [-1, 7, 8])[:, 0].tolist(), loaded.counts().rows, loaded.steps

    assert ranks.run(work, servers=2) == [([-2, -4, 0], 2, 1)] * 2


def test_a_bad_request_fails_alone(alone):
    with gw.ParameterClient(alone) as client:
        table = client.sparse("items", gw.SparseOptions(width=2))
        rows = np.zeros((1, 2), np.float32)
        for misuse, words in [
            (lambda: table.pull([0.5], rows), "keys must be integers"),
            (lambda: table.pull([1, 2], rows), "must have 4"),
            (lambda: table.push([1], rows.astype(float)), "float32"),
            (lambda: table.push([1], None), "not an array"),
            (lambda: table.push([1], rows, lr=-1), "lr"),
            (lambda: client.sparse("bad", gw.SparseOptions(optimizer=gw.AdamW())), "Adagrad"),
            (lambda: client.sparse("bad", {"width": 2}), "SparseOptions"),
        ]:
            with pytest.raises(gw.InvalidArgument, match=words):
                misuse()
        table.pull([], rows[:0])
        table.push_pull(np.int32([1]), rows + 1, rows)
        assert_array_equal(rows, rows_of(table, [1]))
    with pytest.raises(gw.Cancelled, match="closed"):
        table.pull([1], rows)


def test_a_list_may_mix_small_negative_and_huge_keys(alone):
    with gw.ParameterClient(alone) as client:
        table = client.sparse("t", gw.SparseOptions(width=1, optimizer=gw.SGD(lr=1)))
        keys = np.array([1, 2**63 + 1, 2**64 - 1], np.uint64)
        before = rows_of(table, keys)
        table.push([1, 2**63 + 1, -1], np.float32([1, 2, 3]))
        assert_allclose(before - rows_of(table, keys), [[1], [2], [3]], rtol=1e-5)


def test_ftrl_and_admission_reach_the_table(alone):
    options = gw.SparseOptions(
        width=1, optimizer=gw.FTRL(lr=0.5, beta=2, l1=1, l2=3), initial_range=0, admit_at=2
    )
    table = gw.ParameterClient(alone).sparse("items", options)
    table.push([1, 2], np.float32([4, 4]))
    table.push([1], np.float32([4]))
    assert rows_of(table, [1, 2])[:, 0] == pytest.approx([-(4 - 1) / ((2 + 4) / 0.5 + 3), 0])
    assert (table.counts().rows, table.counts().candidates) == (1, 1)


def test_ctrl_c_ends_a_server(ranks):
    def work():
        client = gw.ParameterClient(gw.init())
        print(client.traffic(), flush=True)
        signal.pause()

    worker, server = ranks.start(work, 1, servers=1)
    worker.wait_for_output("sent_bytes")
    os.kill(server.pid, signal.SIGINT)
    wait_until(lambda: server.returncode is not None, "the server's end")
    assert "KeyboardInterrupt" in server.stderr


RULES = {
    "sgd": (gw.SGD(0.1), lambda weights: torch.optim.SGD(weights, 0.1)),
    "adagrad": (
        gw.Adagrad(0.1, initial_accumulator=0.5, eps=1e-3),
        lambda weights: torch.optim.Adagrad(weights, 0.1, 0, 0, 0.5, 1e-3),
    ),
    "adam": (
        gw.Adam(0.1, beta1=0.8, beta2=0.9, eps=1e-3),
        lambda weights: torch.optim.SparseAdam(weights, 0.1, (0.8, 0.9), 1e-3),
    ),
}
KEYS = torch.randint(30, (4, 6, 3), generator=torch.Generator().manual_seed(0))


def twin_of(table, **options):
    rows = torch.from_numpy(rows_of(table, np.arange(30)))
    return torch.nn.EmbeddingBag.from_pretrained(rows, freeze=False, sparse=True, **options)


@pytest.mark.parametrize("synchronous", [True, False])
@pytest.mark.parametrize("rule", RULES)
def test_torchs_bag_trains_as_its_namesake(alone, rule, synchronous):
    table = gw.ParameterClient(alone).sparse(
        "items", gw.SparseOptions(width=4, optimizer=RULES[rule][0], initial_range=1)
    )
    options = {"mode": "sum", "padding_idx": int(KEYS[0, 0, 0]), "include_last_offset": True}
    ours, theirs = (
        gradwire.torch.EmbeddingBag(table, synchronous=synchronous, **options),
        twin_of(table, **options),
    )
    optimizer = RULES[rule][1](theirs.parameters())
    for keys in KEYS:
        scales = [torch.linspace(-1, 2, 18, requires_grad=True) for _ in range(2)]
        optimizer.zero_grad()
        for bag, weights in zip((ours, theirs), scales, strict=True):
            bag(keys.flatten(), torch.tensor([0, 5, 5, 18]), weights).sin().sum().backward()
        ours.step()
        optimizer.step()
        assert_allclose(scales[0].grad, scales[1].grad, atol=1e-5)
    assert_allclose(rows_of(table, np.arange(30)), theirs.weight.detach(), atol=1e-5)
    assert table.counts().rows == len(KEYS.unique()) - 1


def test_torchs_bag_on_two_workers_takes_the_mean_gradient(ranks):
    def work():
        world = gw.init()
        table = gw.ParameterClient(world).sparse(
            "items", gw.SparseOptions(width=4, optimizer=gw.SGD(0.1), initial_range=1)
        )
        ours, theirs = gradwire.torch.EmbeddingBag(table), twin_of(table)
        optimizer = torch.optim.SGD(theirs.parameters(), 0.1)
        for keys in KEYS:
            optimizer.zero_grad()
            ours(keys.chunk(2)[world.rank]).sin().mean().backward()
            theirs(keys).sin().mean().backward()
            ours.step()
            optimizer.step()
        return rows_of(table, np.arange(30)), theirs.weight.detach().numpy()

    for rows, expected in ranks.run(work, servers=1):
        assert_allclose(rows, expected, atol=1e-6)
