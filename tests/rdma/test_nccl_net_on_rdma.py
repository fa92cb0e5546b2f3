"""NCCL's network plugin between rxe0 and rxe1. A processor that touches the stand-in GPU's memory crashes."""

import re

import pytest
from fabric import apart
from nccl_net import REMOTE_ERROR, Ends

# What the nvidia-peermem module shows in sysfs, in a mount namespace of the driver's own.
WITH_PEER_MEMORY = [
    *["unshare", "--mount", "sh", "-c"],
    "mount -t tmpfs none /sys/kernel/mm && cd /sys/kernel/mm && mkdir -p memory_peers/nv_mem"
    ' && touch memory_peers/nv_mem/version && exec "$@"',
    "sh",
]


@pytest.fixture
def over(build, processes, tmp_path):
    return lambda transport, prefix=(), **env: Ends(
        build, processes, tmp_path, apart(transport, **env), prefix
    )


@pytest.mark.parametrize("transport", ["auto", "ucx"])
def test_host_memory(over, fabric, transport):
    before = fabric.sent_bytes("veth1")
    receiver, _ = over(transport).assert_moves()
    assert "pointers 1\n" in receiver.stdout
    assert fabric.sent_bytes("veth1") - before > 2e6


@pytest.mark.parametrize(
    "memories", [("cuda", "cuda"), ("dmabuf", "dmabuf"), ("dmabuf", "host"), ("host", "cuda")], ids="-".join
)
def test_gpu_memory_moves_in_place_and_is_flushed(over, memories):
    receiver, _ = over("verbs", WITH_PEER_MEMORY).assert_moves(*memories)
    if memories[0] != "host":
        assert "device 0: rxe0:1, port 1, 10000 Mbit/s, pointers 7\n" in receiver.stdout
        assert "with 91 flushes" in receiver.stdout  # nine of the messages are empty


def test_a_pool_that_is_registered_many_times_is_locked_once(over):
    for end in over("verbs").assert_moves():
        assert 3000 < int(re.search(r"VmPin:\s*(\d+) kB", end.stdout)[1]) < 4000  # the pool and the link


@pytest.mark.parametrize(
    ("variables", "interface"),
    [
        ({"NCCL_SOCKET_IFNAME": "ib,veth1"}, "veth1"),
        ({"NCCL_SOCKET_IFNAME": "^=veth1"}, "veth0"),
        ({"NCCL_SOCKET_IFNAME": "veth1", "GRADWIRE_INTERFACE": "veth0"}, "veth0"),
        ({"NCCL_SOCKET_IFNAME": "", "MASTER_ADDR": "198.51.100.2"}, "veth1"),
        ({"NCCL_SOCKET_IFNAME": "", "MASTER_ADDR": "localhost"}, "veth"),
    ],
)
def test_the_address_follows_the_variables(over, variables, interface):
    over("tcp", **variables).start("receive").wait_for_output(f"using tcp on {interface}")


def test_each_live_port_is_a_device(over):
    receiver, _ = over("rdma", GRADWIRE_HCA="").assert_moves()
    assert re.findall(r"device \d: (\w+)", receiver.stdout) == ["rxe0", "rxe1"]


@pytest.mark.parametrize("roles", [("send", "receive"), ("receive", "send")])
def test_a_peer_that_dies_is_named(over, roles):
    over("verbs").assert_names_the_dead(*roles)


def test_a_send_longer_than_its_receive_is_an_error(over):
    over("verbs").assert_refuses_a_long_message()


def test_a_fabric_that_drops_packets_is_explained(over, fabric):
    fabric.drop_packets()
    ends = over("verbs")
    ends.start("receive")
    sender = ends.start("send").wait()
    assert sender.returncode == REMOTE_ERROR, sender
    assert re.search("rxe1:1, GID 1 .* rxe0:1, GID 1 .*RDMA packets do not pass", sender.stdout)
