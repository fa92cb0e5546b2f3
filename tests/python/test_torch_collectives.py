"""torch.distributed's calls over gradwire. Importing torch is slow, so each job makes many checks."""

import importlib
import os
import signal
import socket
import sys
import time
from datetime import timedelta
from types import SimpleNamespace

import gradwire as gw
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import raised
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from torch.testing import assert_close
from torch.torch_version import TorchVersion
from torch_jobs import joined

OPS = {
    dist.ReduceOp.SUM: torch.sum,
    dist.ReduceOp.AVG: torch.mean,
    dist.ReduceOp.PRODUCT: torch.prod,
    dist.ReduceOp.MIN: torch.amin,
    dist.ReduceOp.MAX: torch.amax,
}
TERMS = torch.randint(4, (3, 6, 2), generator=torch.Generator().manual_seed(0)).double()


def strided(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


def gather_single_as_of_2_15(tensor, whole, root, async_op=False):
    return dist.group.WORLD.gather_single(whole, tensor, SimpleNamespace(rootRank=root, asyncOp=async_op))


gather_single = getattr(dist, "gather_single", gather_single_as_of_2_15)


def check_reductions(call, rank, lay_out, terms):
    ops = OPS if terms.is_floating_point() else {dist.ReduceOp.SUM: torch.sum}
    for op, reduction in ops.items():
        expected = reduction(terms, 0).to(terms.dtype)
        call(dist.all_reduce, values := lay_out(terms[rank]), op)
        assert_close(values, expected)
        call(dist.reduce, values := lay_out(terms[rank]), 1, op)
        assert_close(values, expected if rank == 1 else terms[rank])
        call(dist.reduce_scatter_single, part := lay_out(terms[0, :2]), whole := lay_out(terms[rank]), op)
        assert_close((part, whole), (expected.chunk(3)[rank], terms[rank]))
        part = lay_out(terms[0].split([1, 0, 5])[rank])
        call(dist.reduce_scatter, part, list(whole.split([1, 0, 5])), op)
        assert_close(part, expected.split([1, 0, 5])[rank])


def check_moves(call, rank, lay_out, terms):
    def blank(tensor):
        return lay_out(torch.zeros_like(tensor))

    own = lay_out(terms[rank])
    call(dist.broadcast, values := lay_out(own), 2)
    assert_close(values, terms[2])
    call(dist.all_gather_single, whole := blank(terms), own)
    assert_close(whole, terms)
    uneven = [terms[each, :each] for each in range(3)]
    call(dist.all_gather, parts := [*map(blank, uneven)], own[:rank])
    assert_close(parts, uneven)
    call(dist.gather, own, parts := [*map(blank, terms)] if rank == 1 else None, 1)
    assert_close(parts, list(terms) if rank == 1 else None)
    call(gather_single, own, whole := blank(terms), 1)
    assert_close(whole, terms if rank == 1 else torch.zeros_like(terms))
    call(dist.scatter, part := blank(own), parts, 1)
    assert_close(part, own)
    expected = [each.split([1, 2, 3])[rank] for each in terms]
    call(dist.all_to_all, parts := [*map(blank, expected)], list(own.split([1, 2, 3])))
    assert_close(parts, expected)
    call(dist.all_to_all_single, whole := blank(torch.cat(expected)), own, [rank + 1] * 3, [1, 2, 3])
    assert_close(whole, torch.cat(expected))
    ring = [
        dist.P2POp(dist.isend, own, (rank + 1) % 3, tag=5),
        dist.P2POp(dist.irecv, part, (rank - 1) % 3, tag=5),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    assert_close(part, terms[rank - 1])
    call(dist.all_to_all_single, own, own)
    assert_close(own, torch.cat([each.chunk(3)[rank] for each in terms]))


WAYS = [
    lambda function, *arguments: function(*arguments),
    lambda function, *arguments: function(*arguments, async_op=True).wait(),
    lambda function, *arguments: function(*arguments, async_op=True).get_future().wait(),
    lambda function, *arguments: (function(*arguments, async_op=True), dist.barrier()),
]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_every_call_in_every_way(ranks, tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")

    def work():
        with joined("gradwire", tmp_path, device_id=0 if device == "cuda" else None) as rank:
            for dtype in torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64:
                terms = TERMS.to(device, dtype)
                for call in WAYS:
                    for lay_out in torch.clone, strided:
                        check_reductions(call, rank, lay_out, terms)
                        check_moves(call, rank, lay_out, terms)

            dist.all_gather_object(objects := [None] * 3, {"rank": "!" * rank})
            dist.broadcast_object_list(names := [f"of {rank}"], 1)
            if rank < 2:
                [dist.send_object_list, dist.recv_object_list][rank](letters := [rank, "x"], 1 - rank)
                assert letters == [0, "x"]
            assert_close(functional.all_reduce(TERMS[rank], "sum", dist.group.WORLD) + 0, TERMS.sum(0))
            assert_close(
                functional.all_gather_single(TERMS[rank], 0, dist.group.WORLD) + 0, TERMS.flatten(0, 1)
            )

            outer, alone = dist.new_group([0, 2]), dist.new_group([1])
            dist.all_reduce(total := torch.tensor(10 + rank), group=alone if rank == 1 else outer)
            return objects, names, total.item(), dist.get_backend()

    objects = [{"rank": ""}, {"rank": "!"}, {"rank": "!!"}]
    results = ranks.run(work, 3, {"CUDA_VISIBLE_DEVICES": "0"} if device == "cuda" else {})
    assert results == [(objects, ["of 1"], total, "gradwire") for total in (22, 11, 22)]


def test_wrapped_and_bare_tensors(ranks, tmp_path):
    def work():
        with joined("gradwire", tmp_path) as rank:
            group, total = dist.group.WORLD, TERMS[:2].sum(0)

            def on_its_way():
                return functional.all_reduce(TERMS[rank], "sum", group)

            for call in WAYS:
                call(dist.all_reduce, row := on_its_way()[1])
                assert_close(row + 0, 2 * total[1])
                call(dist.all_gather_single, whole := torch.zeros_like(TERMS[:2]), on_its_way())
                assert_close(whole, torch.stack([total, total]))
                call(dist.all_to_all_single, whole[0], on_its_way())
                assert_close(whole[0], total.chunk(2)[rank].repeat(2, 1))
                call(dist.all_gather, parts := [on_its_way(), on_its_way()], TERMS[rank])
                assert_close(torch.stack(parts), TERMS[:2])
                call(dist.all_to_all, parts, [on_its_way(), on_its_way()])
                assert_close(torch.stack(parts), torch.stack([total, total]))
            with pytest.raises(gw.InvalidArgument, match="DTensor has no memory"):
                dist.all_reduce(DTensor.from_local(total, init_device_mesh("cpu", (2,))))

            squares = list(TERMS[:2, :2])
            group.allgather(parts := [torch.zeros_like(each) for each in squares], squares[rank]).wait()
            assert_close(parts, squares)
            group.reduce_scatter(parts[0], squares).wait()
            assert_close(parts[0], 2 * squares[rank])
            group.reduce(values := TERMS[rank].clone(), 1, dist.ReduceOp.MAX).wait()
            assert_close(values, TERMS[: rank + 1].amax(0))
            group.broadcast(scalar := torch.tensor(rank), 1).wait()
            return scalar.item()

    assert ranks.run(work) == [1, 1]


def test_a_group_has_no_devices_until_torch_has_completed_it(ranks, tmp_path):
    """PyTorch 2.15 cannot make one that has."""

    def work():
        from gradwire.torch import ProcessGroup

        early = []
        ProcessGroup._set_group_desc = lambda group, _: early.append(group._device_types)
        with joined("gradwire", tmp_path):
            return early, [device.type for device in dist.group.WORLD._device_types]

    assert ranks.run(work, 1) == [([[]], ["cpu", "cuda"])]


def test_a_torch_that_would_hang_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.6.0+cu124"))
    with pytest.raises(ImportError, match=r"needs PyTorch 2\.7 or later, and this is 2\.6\.0"):
        importlib.reload(gw.torch)


def test_calls_on_one_tensor_take_effect_in_order_without_waits(ranks, tmp_path):
    def work():
        with joined("gradwire", tmp_path) as rank:
            for lay_out in torch.clone, strided:
                time.sleep(0.1 * rank)  # so that the first call of rank 0 is still open at its second
                values, part, whole = lay_out(TERMS[rank]), TERMS[0, :3] * 0, TERMS[0] * 0
                dist.all_reduce(values, async_op=True)
                dist.reduce_scatter_single(part, values, async_op=True)
                dist.all_reduce(part[1:], async_op=True)
                dist.all_gather_single(whole, part)
                first, second = (2 * TERMS[:2].sum(0)).chunk(2)
                rest = first[1:] + second[1:]
                assert_close(whole, torch.cat([first[:1], rest, second[:1], rest]))

            # Neighbours in one buffer do not wait for each other, or rank 0 would never send.
            if rank == 1:
                dist.recv(torch.ones(1), 0)
            pending = [dist.all_reduce(half, async_op=True) for half in torch.ones(4).chunk(2)]
            # Nor does a tensor that the allocator could put in the place of an earlier input.
            outputs = [list(torch.zeros(2, 1 << 16)) for _ in range(20)]
            for parts in outputs:
                dist.all_gather(parts, torch.ones(1 << 16), async_op=True)
            if rank == 0:
                dist.send(torch.ones(1), 1)
            dist.barrier()
            return [each.result()[0].tolist() for each in pending]

    assert ranks.run(work) == [[[2, 2], [2, 2]]] * 2


def test_differences_and_misuse_raise(ranks, tmp_path):
    def ones(dtype=torch.float32, count=4):
        return torch.ones(count, dtype=dtype)

    def send_or_receive(rank, group):
        [dist.send, dist.recv][rank](ones(), 1 - rank, group, tag=rank + 1)
        dist.barrier(group)

    differences = {
        "4 int32": lambda rank, group: dist.all_reduce(ones([torch.float32, torch.int32][rank]), group=group),
        "max of": lambda rank, group: dist.all_reduce(
            ones(), [dist.ReduceOp.SUM, dist.ReduceOp.MAX][rank], group
        ),
        "such as bool": lambda rank, group: dist.broadcast(ones([torch.uint8, torch.bool][rank]), 0, group),
        "float8_e5m2": lambda rank, group: dist.all_to_all_single(
            *(ones([torch.bool, torch.float8_e5m2][rank]) for _ in range(2)), group=group
        ),
    }
    refusals = {
        "BXOR": lambda: dist.all_reduce(ones(torch.int32), dist.ReduceOp.BXOR),
        "int16": lambda: dist.all_reduce(ones(torch.int16)),
        "to_dense": lambda: dist.broadcast(ones().to_sparse(), 0),
        "not 2 blocks of 4": lambda: dist.all_gather_single(ones(), ones()),
        "3 rows": lambda: dist.all_to_all_single(ones(count=3), ones(count=3)),
        "Pass src": lambda: dist.recv(ones()),
        "leave out its device": lambda: dist._coalescing_manager(device=torch.device("cpu")).__enter__(),
    }

    def work():
        with joined("gradwire", tmp_path) as rank:
            for words, difference in differences.items():
                with pytest.raises(gw.Mismatch, match=words):
                    difference(rank, dist.new_group())
            with pytest.raises(gw.Error, match="has tag 2, but rank 0 has tag 1"):
                send_or_receive(rank, dist.new_group())
            for words, refusal in refusals.items():
                with pytest.raises(gw.InvalidArgument, match=words):
                    refusal()
            dist.all_reduce(after_refusals := ones())
            assert after_refusals.tolist() == [2] * 4

            late = dist.new_group(timeout=timedelta(seconds=3), pg_options={"transport": "tcp"})
            with pytest.warns(UserWarning, match="keeps the timeout"):
                late.set_timeout(timedelta(hours=1))
            if rank == 0:
                pending = dist.all_reduce(ones(), group=late, async_op=True)
                assert type(raised(pending.wait, timedelta(seconds=0.1))) is gw.Timeout
                assert not pending.is_completed()
                assert "rank 1" in str(raised(pending.get_future().wait))
                assert type(pending.exception()) is gw.Timeout
            dist.barrier()
            return late.communicator.transport

    assert ranks.run(work) == ["tcp", "tcp"]


def test_a_subgroups_tags_timeout_and_port(ranks, tmp_path):
    def with_own_tag(rank, pair):
        [dist.send, dist.recv][rank - 1](torch.ones(1), 3 - rank, pair, tag=rank)
        dist.barrier(pair)

    def work():
        with joined("gradwire", tmp_path) as rank:
            with socket.socket() as reservation:
                reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                reservation.bind(("127.0.0.1", 0))
                dist.broadcast(port := torch.tensor(reservation.getsockname()[1]), 1)
                pair = dist.new_group([1, 2], pg_options={"rendezvous": f"127.0.0.1:{port}"})
            if rank > 0:
                assert "rank 2 has tag 2, but rank 1 has tag 1" in str(raised(with_own_tag, rank, pair))
            if rank == 0:
                with pytest.raises(gw.Timeout, match=r"waited 0\.2 s for rank 1, rank 2"):
                    dist.new_group(pg_options={"join_timeout": 0.2})
            dist.barrier()

    ranks.run(work, 3)


def test_on_one_host_a_group_keeps_to_loopback_and_always_has_a_secret(ranks, tmp_path):
    def work():
        init, notes, secrets = gw.init, [], []

        def watched_init(allgather=None, **options):
            secrets.append(options.get("secret"))
            watched = allgather and (lambda text: notes.append(text) or allgather(text))
            return init(allgather=watched, **options)

        gw.init = watched_init
        with joined("gradwire", tmp_path):
            dist.barrier(dist.new_group(pg_options={"rendezvous": str(tmp_path), "network_interface": "lo"}))
        return notes[0], secrets[1]

    (note, secret), (_, same) = ranks.run(work)
    assert note.split()[4] == "127.0.0.1"
    assert (len(note.split()[2]), len(secret), same) == (64, 64, secret)


def test_a_rank_that_is_killed_in_a_subgroup_is_named_in_the_jobs_numbers_by_all(ranks, tmp_path):
    def work():
        with joined("gradwire", tmp_path) as rank:
            high, low = dist.new_group([1, 2]), dist.new_group([0, 1])
            dist.barrier()
            if rank == 2:
                time.sleep(0.5)
                os.kill(os.getpid(), signal.SIGKILL)
            return raised(dist.barrier, high if rank == 1 else low)

    for survivor in ranks.start(work, 3)[:2]:
        assert (type(error := survivor.result()), error.rank) == (gw.PeerLost, 2)
        assert "lost rank 2" in str(error)


def test_ranks_meet_again_through_a_tcp_store_that_has_outlived_them(processes):
    script = """
import os, time, torch, torch.distributed as dist, gradwire.torch
store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]))
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
time.sleep(0.5 * (rank == 0))  # the others first see what the last job has left
dist.init_process_group("gradwire", store=store, rank=rank, world_size=size)
dist.all_reduce(one := torch.ones(()))
print(one.item())
"""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    _store = dist.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    for size in 2, 3:
        job = processes.run_ranks([sys.executable, "-c", script], size, {"MASTER_PORT": port})
        assert [rank.stdout for rank in job] == [f"{size}.0\n"] * size, job
