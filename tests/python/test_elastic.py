"""Workers that are killed, and others that join: by hand and under a Trainer."""

import contextlib
import logging
import os
import signal
import sys
import threading
import time

import cloudpickle
import gradwire as gw
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ranks import raised
from small_training import Net, Noisy, X, Y

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # so that no rank imports pytest

RULE = gw.SGD(0.3, momentum=0.5)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def first_ranks(world):
    ranks = np.zeros(world.size, np.int64)
    ranks[world.rank] = int(os.environ["RANK"])
    world.allgather(ranks)
    return ranks.tolist()


def trained(world, on_step=None, **options):
    model = Net(dropout=0.2)
    with gw.Trainer(world, model, model.loss, RULE, seed=3, **options) as trainer:
        trainer.fit(Noisy(), epochs=4, batch=16, on_step=on_step)
    return model.weights()


@pytest.mark.parametrize("victim", [0, 2])
def test_the_others_shrink(ranks, victim):
    def work():
        old = gw.init()
        if old.rank == victim:
            die()
        lost = raised(old.barrier)
        world = old.shrink()
        assert isinstance(raised(old.barrier), gw.Error)
        assert "regrouped already" in str(raised(old.shrink))
        del old
        return type(lost), lost.rank, world.era, first_ranks(world)

    started = ranks.start(work, 3)
    survivors = [rank for rank in range(3) if rank != victim]
    for rank in survivors:
        assert started[rank].result() == (gw.PeerLost, victim, 1, survivors)


def test_a_newcomer_is_taken_in(ranks, processes):
    def work():
        with gw.init(elastic=True) as world:
            before = world.is_newcomer, world.size
            print("connected", flush=True)
            waiting = np.array([world.is_newcomer], np.int64)
            while not waiting[0]:
                time.sleep(0.01)
                waiting[0] = world.newcomers
                world.broadcast(waiting)
            world = world.grow()
            after = world.is_newcomer, world.era, first_ranks(world)
        return before, after, type(raised(world.barrier))

    job = processes.job(2)
    started = [ranks.start_in(job, rank, work) for rank in range(2)]
    for founder in started:
        founder.wait_for_output("connected")
    started.append(ranks.start_in(job, 0, work))
    after = False, 1, [0, 1, 0]
    befores = [(False, 2), (False, 2), (True, 1)]
    assert [each.result() for each in started] == [(before, after, gw.Cancelled) for before in befores]


def test_an_exception_aborts_the_newest_era(ranks, tmp_path):
    regrouped = tmp_path / "regrouped"

    def work():
        with contextlib.suppress(KeyError), gw.init() as world:
            world = world.shrink()
            if world.rank == 0:
                while not regrouped.exists():  # or rank 1 might still be in shrink, and go on alone
                    time.sleep(0.01)
                raise KeyError("a typo")
            regrouped.touch()
            return str(raised(world.barrier))

    assert "KeyError: 'a typo'" in ranks.run(work)[1]


def test_wrong_options_are_refused():
    with pytest.raises(gw.InvalidArgument, match="elastic must be a bool"):
        gw.init(rank=0, size=1, elastic="no")
    for options, text in [
        ({"elastic": True}, "connected with elastic"),
        ({"min_workers": 2}, "min_workers needs elastic"),
        ({"kept_checkpoints": 0}, "kept_checkpoints"),
        ({"reproducible": True, "compression": "int8"}, "compression"),
        ({"balance": "yes"}, "balance"),
    ]:
        with gw.init(rank=0, size=1) as world, pytest.raises(gw.InvalidArgument, match=text):
            trained(world, **options)


def test_fit_ends_with_the_same_bits_after_a_kill_and_a_join(alone, ranks, processes, tmp_path):
    options = {"reproducible": True, "micro_batch": 4}

    def work():
        world, sizes = gw.init(elastic=True), {}

        def on_step(step):
            if (step.step, world.rank, world.era) == (5, 0, 0):
                die()
            sizes[step.step] = world.era > 0, world.size

        weights = trained(
            world, on_step=on_step, out=tmp_path / "run", elastic=True, min_workers=3, **options
        )
        return weights, sizes[16], first_ranks(world)

    job = processes.job(3)
    victim, *rest = [ranks.start_in(job, rank, work) for rank in range(3)]
    assert victim.wait().returncode == -signal.SIGKILL, victim
    rest.append(ranks.start_in(job, 0, work))
    expected = trained(alone, **options)
    for each in rest:
        weights, last_step, order = each.result()
        assert_array_equal(weights, expected)
        assert (last_step, order) == ((True, 3), [1, 2, 0])


def test_a_loop_of_ones_own_repeats_the_step(alone, ranks):
    def loop(world, **options):
        model, sizes = Net(), []
        with gw.Trainer(world, model, model.loss, RULE, **options) as trainer:
            while trainer.steps < 6:
                if (trainer.steps, world.rank, world.size) == (3, 1, 3):
                    die()
                try:
                    trainer.step((X[world.rank :: world.size], Y[world.rank :: world.size]))
                except gw.Regrouped:
                    sizes.append(world.size)
        return model.weights(), sizes

    def work():
        world = gw.init(elastic=True)
        return *loop(world, elastic=True), world.size

    first, _, last = ranks.start(work, 3)
    for weights, sizes, size in first.result(), last.result():
        assert_allclose(weights, loop(alone)[0], atol=1e-5)
        assert size == 2
        assert sizes in ([2], [])  # none if the death cut the end of step 3 short


def test_peer_lost_in_a_callbacks_collective_regroups(alone, ranks):
    def work():
        world = gw.init(elastic=True)

        def on_step(step):
            if step.step == 5 and world.rank == 2:
                die()
            world.barrier()

        return trained(world, on_step=on_step, elastic=True), world.size

    for each in ranks.start(work, 3)[:2]:
        weights, size = each.result()
        assert_allclose(weights, trained(alone), atol=1e-5)
        assert size == 2


def test_other_threads_may_look_on(ranks):
    def work():
        world, model, seen, done = gw.init(elastic=True), Net(), set(), threading.Event()
        trainer = gw.Trainer(world, model, model.loss, RULE, elastic=True)

        def watch():
            while not done.wait(0.0001):
                seen.add(world.size)
                world.traffic(), world.transport, repr(world), trainer.steps
                try:
                    trainer.traffic()
                except gw.InvalidArgument:
                    seen.add("refused")

        def on_step(step):
            while not {world.size, "refused"} <= seen:
                assert watcher.is_alive()
                time.sleep(0.001)
            assert trainer.traffic().sent_bytes > 0
            if world.rank == world.size - 1 > 0 and step.step == 4 * (4 - world.rank):
                die()

        (watcher := threading.Thread(target=watch)).start()
        try:
            return trainer.fit({"x": X, "y": Y}, steps=16, batch=16, on_step=on_step).steps, seen
        finally:
            done.set()
            watcher.join()

    assert ranks.start(work, 4)[0].result() == (16, {1, 2, 3, 4, "refused"})


def test_an_abort_that_meets_a_regrouping_is_not_lost(ranks, processes):
    def work():
        world = gw.init(elastic=True)
        is_founder = not world.is_newcomer

        def on_step(step):
            if (step.step, world.rank, world.era) == (2, 1, 0):
                die()

        class OnShortage(logging.Handler):
            def emit(self, record):
                if is_founder and "waiting for new workers" in record.getMessage():
                    world.abort("enough")
                    print("aborted", flush=True)

        logging.getLogger("gradwire").addHandler(OnShortage())
        return raised(trained, world, on_step=on_step, elastic=True, min_workers=2)

    def join():
        world, model = gw.init(elastic=True), Net(dropout=0.2)
        trainer = gw.Trainer(world, model, model.loss, RULE, seed=3, elastic=True, min_workers=2)
        trainer.fit(Noisy(), epochs=4, batch=16)

    job = processes.job(2)
    first, _ = [ranks.start_in(job, rank, work) for rank in range(2)]
    first.wait_for_output("aborted")
    ranks.start_in(job, 1, join)
    error = first.result()
    assert isinstance(error, gw.Cancelled)
    assert "enough" in str(error)


def test_the_launcher_replaces_a_worker(alone, launch, tmp_path):
    program = f"""if True:
        import os, numpy, gradwire as gw
        from small_training import Net, Noisy

        def on_step(step):
            if (step.step, world.rank, world.era) == (5, 0, 0):
                os.abort()

        model = Net(dropout=0.2)
        with gw.init(elastic=True) as world:
            trainer = gw.Trainer(world, model, model.loss, gw.{RULE}, seed=3, elastic=True, min_workers=2)
            trainer.fit(Noisy(), epochs=4, batch=16, on_step=on_step)
            numpy.save(str(world.rank), model.weights())
    """
    launcher = launch(2, [sys.executable, "-c", program], "--max-restarts", 1, cwd=tmp_path).wait()
    assert launcher.returncode == 0, launcher
    assert "lost and replaced" in launcher.stderr
    for rank in range(2):
        assert_allclose(np.load(tmp_path / f"{rank}.npy"), trained(alone), atol=1e-5)


def test_spawn_does_not_outlive_a_worker():
    def work():
        world = gw.init(elastic=True)
        if world.rank == 1:
            die()
        raised(world.barrier)
        return world.shrink().size

    with pytest.raises(gw.Error, match=r"rank 1 .* killed by SIGKILL"):
        gw.spawn(work, 2)
