"""Other libraries' arrays are used in place, or refused."""

import array
import gc
import weakref

import gradwire as gw
import numpy as np
import pytest
import torch
from ranks import raised


def read_only():
    values = np.ones(3)
    values.flags.writeable = False
    return values


def freed():
    tensor = torch.ones(3)
    tensor.untyped_storage().resize_(0)
    return tensor


REFUSED = {
    "every other": (lambda: np.ones(8)[::2], "not C-contiguous"),
    "reversed": (lambda: np.ones(8)[::-1], "not C-contiguous"),
    "column-major": (lambda: np.ones((2, 3), order="F"), "not C-contiguous"),
    "transposed tensor": (lambda: torch.ones(2, 3).T, "not C-contiguous"),
    "expanded tensor": (lambda: torch.ones(1).expand(3), "not C-contiguous"),
    "read-only": (read_only, "read-only"),
    "bytes": (lambda: b"abc", "read-only"),
    "big-endian": (lambda: np.ones(3, ">f4"), "big-endian"),
    "misaligned": (lambda: np.frombuffer(bytearray(13), np.float32, offset=1), "not aligned"),
    "masked": (lambda: np.ma.ones(3), "mask"),
    "bool": (lambda: np.ones(3, bool), "bool"),
    "int16": (lambda: torch.ones(3, dtype=torch.int16), "int16"),
    "complex": (lambda: np.ones(3, np.complex64), "complex64"),
    "long double": (lambda: np.ones(3, np.longdouble), "dtype"),
    "objects": (lambda: np.array([1, None]), "dtype"),
    "records": (lambda: np.zeros(3, "f4,f4"), "dtype"),
    "dates": (lambda: np.zeros(3, "datetime64[s]"), "cannot be used in place"),
    "list": (lambda: [1.0], "list is not an array"),
    "requires grad": (lambda: torch.ones(3, requires_grad=True), "detach"),
    "negated view": (lambda: torch.tensor([1j]).conj().imag, "resolve_neg"),
    "sparse": (lambda: torch.ones(3).to_sparse(), "cannot be used in place"),
    "meta": (lambda: torch.ones(3, device="meta"), "cannot be used in place"),
    "freed": (freed, "freed"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_would_be_misread_is_refused(alone, case):
    make, words = REFUSED[case]
    with pytest.raises(gw.InvalidArgument, match=f"allreduce: .*{words}"):
        alone.allreduce(make())
    alone.barrier()


class OnlyOldDlpack:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__()

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def test_each_kind_is_written_in_place(alone):
    def filled(target, source):
        alone.alltoall(source, target)
        return target

    source = np.float32([1, 2, 3])
    assert list(filled(array.array("f", [0] * 3), source)) == [1, 2, 3]
    assert filled(OnlyOldDlpack(torch.zeros(3)), source).tensor.tolist() == [1, 2, 3]
    assert filled(gw.zeros(3), torch.tensor([1.0, 2, 3], requires_grad=True)).tolist() == [1, 2, 3]
    assert filled(np.zeros((), np.float32), source[2:]) == 3
    assert filled(np.zeros((0, 4), np.float32), torch.zeros(0)).size == 0
    whole = torch.zeros(3, 3, dtype=torch.bfloat16)
    filled(whole[1], torch.tensor([1, 2, 3], dtype=torch.bfloat16))
    assert whole.tolist() == [[0, 0, 0], [1, 2, 3], [0, 0, 0]]
    whole = np.zeros((3, 2), np.float32)
    filled(whole[1:2, 1:], source[:1])  # one element has any strides
    assert whole.tolist() == [[0, 0], [0, 1], [0, 0]]


def test_registered_memory_is_shared_with_both_libraries(alone):
    memory = alone.allocate((2, 3), torch.float32)
    tensor, values = torch.from_dlpack(memory), np.asarray(memory)
    del memory
    tensor[1, 2] = 5
    assert (values[1, 2], values.ctypes.data) == (5, tensor.data_ptr())
    assert torch.from_dlpack(alone.allocate(4, "bfloat16")).dtype == torch.bfloat16
    with pytest.raises(gw.InvalidArgument, match="does not fit"):
        alone.allocate((2**40, 2**40))


def test_a_call_in_flight_keeps_its_array_alive_and_in_place(ranks):
    def work():
        world = gw.init()
        values = np.ones(1 << 20)
        if world.rank == 1:
            world.receive(bytearray(1), 0)
            world.allreduce(values)
            world.barrier()
            return set(values)
        world.allreduce_async(values)
        assert type(raised(values.resize, 5, refcheck=False)) is ValueError
        watch = weakref.ref(values)
        del values
        gc.collect()
        assert watch() is not None
        world.send(b"!", 1)
        world.barrier()
        world.close()
        return watch()

    assert ranks.run(work) == [None, {2}]


def test_a_gpus_memory_passes_through_dlpack(ranks, gpus):
    def work():
        world = gw.init(gpu={"backend": "engine"})
        tensor = gw.Tensor([1, 2 + world.rank], "float32", device="cuda:0")
        world.allreduce(tensor)
        registered = gw.from_dlpack(memory := world.allocate(2, device="cuda:0"))
        world.gather_async(tensor[world.rank :][:1], memory, stream=0).wait()
        assert "cuda:0" in str(raised(np.asarray, memory))
        return tensor.tolist(), registered.device, registered.tolist()

    assert ranks.run(work, env=gpus("0")) == [([2, 5], "cuda:0", [2, 5]), ([2, 5], "cuda:0", [0, 0])]
