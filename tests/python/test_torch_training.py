"""DDP, FSDP2 and distributed checkpoints over gradwire, and their failures."""

import os
import signal
import sys
import time
from pathlib import Path

import gradwire as gw
import pytest
import torch
import torch.distributed as dist
import torch_jobs
from ranks import raised
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch_jobs import joined


@pytest.mark.parametrize(("transport", "size"), [("shm", 3), ("tcp", 2)])
def test_the_weights_are_gloos(processes, tmp_path, transport, size):
    command = [sys.executable, torch_jobs.__file__, tmp_path]
    for rank in processes.run_ranks(command, size, {"GRADWIRE_TRANSPORT": transport}):
        assert rank.returncode == 0, rank
        assert rank.stdout.startswith(transport)
        assert "the weights are Gloo's" in rank.stdout


def test_other_ways_to_train_give_gloos_results(processes, tmp_path):
    command = [sys.executable, Path(__file__).with_name("torch_recipes.py"), tmp_path]
    for rank in processes.run_ranks(command, 4):
        assert (rank.returncode, rank.stdout) == (0, "all are as with Gloo\n"), rank


def loss_under_ddp(hook=None, group=None):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 2), process_group=group)
    if hook:
        model.register_comm_hook(group, hook)
    return model, model(torch.ones(3)).sum()


def maximum_hook(group, bucket):
    work = dist.all_reduce(bucket.buffer(), dist.ReduceOp.MAX, group, async_op=True)
    return work.get_future().then(lambda future: future.value()[0])


def with_equal_buckets(hook):
    """Each of four weights is 1, has a bucket of its own, and a gradient of (its place + 1) * the input."""
    layers = torch.nn.Sequential(*(torch.nn.Linear(1, 1, bias=False) for _ in range(4)))
    for place, weight in enumerate(layers.parameters()):
        torch.nn.init.ones_(weight)
        weight.register_hook(lambda gradient, factor=place + 1: gradient * factor)
    model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=1e-6)
    if hook:
        model.register_comm_hook(None, hook)
    for _ in range(2):  # DDP forms its buckets after the first step
        model(torch.ones(1)).backward()
    model.zero_grad()
    return model


def test_a_hooks_callback_may_start_a_collective(ranks, tmp_path):
    def summed(tensor):
        return dist.all_reduce(tensor, async_op=True).get_future()

    def gradients_after(first):
        def hook(_, bucket):
            time.sleep(0.02 * dist.get_rank())  # so that only on rank 0 is a call open at the next bucket
            return first(bucket).then(lambda _: summed(bucket.buffer()).wait()[0])

        model = with_equal_buckets(hook)
        model(torch.ones(1)).backward()
        return [weight.grad.item() for weight in model.parameters()]

    def work():
        with joined("gradwire", tmp_path):
            return (
                gradients_after(lambda bucket: summed(bucket.buffer())),
                gradients_after(lambda bucket: default_hooks.allreduce_hook(None, bucket)),
            )

    assert ranks.run(work) == [([4, 8, 12, 16], [2, 4, 6, 8])] * 2


@pytest.mark.parametrize("hook", [None, default_hooks.fp16_compress_hook])
def test_backward_goes_on_while_buckets_are_open(ranks, tmp_path, hook):
    def work():
        with joined("gradwire", tmp_path) as rank:
            model = with_equal_buckets(hook)
            loss = model(torch.ones(1))
            if rank == 0:
                model.module[0].weight.register_hook(lambda _: dist.send(torch.ones(1), 1))
            else:
                dist.recv(torch.ones(1), 0)
            loss.backward()
            return [weight.grad.item() for weight in model.parameters()]

    assert ranks.run(work) == [[1, 2, 3, 4]] * 2


def test_backward_raises_if_ranks_differ_in_dtype_or_op(ranks, tmp_path):
    def work():
        errors = []
        with joined("gradwire", tmp_path) as rank:
            for hook in default_hooks.fp16_compress_hook, maximum_hook:
                _model, loss = loss_under_ddp(hook if rank == 1 else None, dist.new_group())
                errors.append(raised(loss.backward))
        return errors

    for dtypes, ops in ranks.run(work):
        assert type(dtypes) is type(ops) is gw.Mismatch
        assert "sum of 8 float16" in str(dtypes)
        assert "max of 8 float32" in str(ops)


def test_backward_names_a_killed_rank_on_all_others(ranks, tmp_path):
    def work():
        with joined("gradwire", tmp_path) as rank:
            _model, loss = loss_under_ddp()
            dist.barrier()
            if rank == 1:
                time.sleep(0.5)
                os.kill(os.getpid(), signal.SIGKILL)
            return raised(loss.backward)

    first, _, last = ranks.start(work, 3)
    for error in first.result(), last.result():
        assert (type(error), error.rank) == (gw.PeerLost, 1)
        assert "lost rank 1" in str(error)


def test_ctrl_c_ends_backward_and_the_interpreter_exits_with_a_future_pending(ranks, tmp_path):
    def work():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        context = joined("gradwire", tmp_path)
        rank, other = context.__enter__(), dist.new_group()
        _model, loss = loss_under_ddp()
        if rank == 1:
            time.sleep(1000)
        dist.all_reduce(torch.ones(3), group=other, async_op=True).get_future()
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        return type(raised(loss.backward))

    assert ranks.start(work)[0].result() is KeyboardInterrupt
