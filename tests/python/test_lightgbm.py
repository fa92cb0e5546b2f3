"""gradwire.lightgbm, against LightGBM's own sockets."""

import os
import signal
import socket
import warnings

import gradwire as gw
import gradwire.lightgbm
import lightgbm
import numpy as np
import pytest
from boosting import CASES, REPEATABLE, classes, regression, rows_of, trees
from ranks import raised
from sklearn.metrics import log_loss

train = gradwire.lightgbm.train


def free_ports(count):
    holders = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [holder.getsockname()[1] for holder in holders]
    for holder in holders:
        holder.close()
    return ports


@pytest.mark.parametrize(
    ("size", "names"),
    [
        (2, [name for name in CASES if name != "wide"]),
        (3, ["regression", "one column", "wide"]),
        pytest.param(4, list(CASES), marks=pytest.mark.long),
        pytest.param(6, list(CASES), marks=pytest.mark.long),
    ],
)
def test_the_trees_are_those_of_lightgbms_sockets(ranks, size, names):
    def work():
        world, models = gw.init(), {}
        for name in names:
            make_dataset, params = CASES[name]
            params = REPEATABLE | {"tree_learner": "data", "num_leaves": 8, "num_iterations": 5} | params
            ours = train(world, params, make_dataset(world.rank))
            world.broadcast(ports := np.array(free_ports(size)))
            sockets = {
                "machines": [f"127.0.0.1:{port}" for port in ports],
                "local_listen_port": ports[world.rank],
            }
            theirs = lightgbm.train(params | sockets | {"pre_partition": True}, make_dataset(world.rank))
            theirs.free_network()
            models[name] = trees(ours), trees(theirs), trees(lightgbm.train(params, make_dataset(world.rank)))
        return models

    results = ranks.run(work, size)
    for name in names:
        _, theirs, of_one_shard = results[0][name]
        assert all(models[name][0] == theirs != of_one_shard for models in results), name


def test_all_stop_early_in_one_round_by_the_metric_of_all_rows(ranks):
    def work():
        world = gw.init()
        params = REPEATABLE | {"objective": "binary", "learning_rate": 0.5}
        # Only one rank even has the callback.
        stop = [lightgbm.early_stopping(3)] * world.rank
        return train(
            world, params, classes(world.rank), 500, valid_sets=[classes(world.rank, 200)], callbacks=stop
        )

    first, second = ranks.run(work)
    assert trees(first) == trees(second)
    assert 1 < first.best_iteration == second.best_iteration < 100
    held_out = [classes(rank, 200) for rank in range(2)]
    x, y, weights = (
        np.concatenate([getattr(each, part) for each in held_out]) for part in ("data", "label", "weight")
    )
    expected = log_loss(y, first.predict(x), sample_weight=weights)
    assert first.best_score["valid_0"]["binary_logloss"] == pytest.approx(expected, rel=1e-6)


def test_a_metric_of_ones_own_may_have_a_ranking_metrics_name(ranks):
    def work():
        world = gw.init()
        options = {"valid_sets": [classes(world.rank, 200)], "feval": lambda *_: ("map@12", 0.25, True)}
        booster = train(world, REPEATABLE | {"objective": "binary"}, classes(world.rank), 2, **options)
        return booster.best_score["valid_0"]["map@12"]

    assert ranks.run(work) == pytest.approx([0.25, 0.25])


def test_metrics_may_be_a_set(ranks):
    def work():
        world = gw.init()
        params = REPEATABLE | {"metric": {"l1", "l2", "huber", "fair", "mape", "quantile"}}
        model = train(world, params, regression(world.rank), 2, valid_sets=[regression(world.rank)])
        return list(model.best_score["valid_0"].items())

    first, second = ranks.run(work, env={"PYTHONHASHSEED": "random"})
    assert first == second
    assert len(first) == 6


def test_traps_raise_on_all_ranks_and_leave_the_job_usable(ranks):
    def work():
        world = gw.init()
        rank, (x, y) = world.rank, rows_of(world.rank)

        def broken(env):
            if rank == 1 and env.iteration == 2:
                raise KeyError("lost my notes")

        cases = [
            ({"tree_learner": "serial"}, regression(rank), {}),
            ({"num_leaves": 7 + rank}, regression(rank), {}),
            ({}, lightgbm.Dataset(x[:, rank:], y), {}),
            ({}, regression(rank, params=REPEATABLE).construct(), {}),
            ({}, regression(rank), {"callbacks": [broken]}),
            ({}, lightgbm.Dataset(x[: 100 * rank], y[: 100 * rank]), {}),
        ]
        errors = [raised(train, world, REPEATABLE | params, data, 5, **more) for params, data, more in cases]
        with warnings.catch_warnings(record=True) as caught:
            assert train(world, REPEATABLE, lightgbm.Dataset(x, y + 100 * rank), 2).num_trees() == 2
        return [f"{type(error).__name__}: {error}" for error in errors] + [str(caught[-1].message)]

    expected = [
        "model of its own",
        "num_leaves is 7",
        "columns is 12",
        "already constructed",
        "lost my notes",
    ]
    for messages in ranks.run(work):
        for message, words in zip(messages, [*expected, "no rows", "sorted by label"], strict=True):
            assert words in message


def test_a_lost_rank_raises_from_inside_a_round(ranks):
    def work():
        world = gw.init()

        class Doomed(np.ndarray):
            """LightGBM looks at its gradients after the ranks have met, and before it sums histograms."""

            def __len__(self):
                os.kill(os.getpid(), signal.SIGKILL)

        def objective(predictions, dataset):
            gradients = np.float32(predictions - dataset.get_label())
            return gradients.view(Doomed) if world.rank == 1 else gradients, np.ones_like(gradients)

        return raised(train, world, REPEATABLE | {"objective": objective}, regression(world.rank))

    first, doomed, last = ranks.start(work, 3)
    assert doomed.wait().returncode == -signal.SIGKILL
    for error in first.result(), last.result():
        assert (type(error), error.rank) == (gw.PeerLost, 1)
