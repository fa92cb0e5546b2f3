"""What the verbs transport puts on the wire, and what operators can change about it."""

import re
import signal
from pathlib import Path

import pytest
from fabric import apart
from networking import assert_all_succeed, failure_of, worker

MEGABYTE = 250_000  # floats


def packets_of(adapter):
    return int(Path(f"/sys/class/infiniband/{adapter}/ports/1/hw_counters/sent_pkts").read_text())


def staged_by(rank):
    return int(re.search(r"staged (\d+)", rank.stdout)[1])


@pytest.mark.parametrize("size", [2, 3])
def test_registered_memory_moves_by_rdma_writes_and_stages_nothing(build, processes, fabric, size):
    writes = fabric.count_packets("@th,64,8 6-11")  # the opcodes of RC RDMA WRITE
    before = fabric.sent_bytes("veth0")
    command = worker(build, f"allreduce:{4 * MEGABYTE + 1}:registered", "stats")
    ranks = processes.start_ranks(command, size, apart("verbs"))
    assert_all_succeed(ranks)
    assert [staged_by(rank) for rank in ranks] == [0] * size
    assert fabric.sent_bytes("veth0") - before > 4e6
    assert writes() > 2 * 4e6 / 4096


def test_plain_memory_is_staged_and_says_so(build, processes):
    ranks = processes.start_ranks(worker(build, f"allreduce:{MEGABYTE}", "stats"), 2, apart("verbs"))
    assert_all_succeed(ranks)
    # All that is sent, and the half that is received into the buffer itself.
    assert sum(staged_by(rank) for rank in ranks) == 2 * 1_500_000


def crossed(rank):
    return apart("verbs", GRADWIRE_HCA=["rxe0,rxe1", "rxe1,rxe0"][rank])(rank)


@pytest.mark.parametrize("memory", ["plain", "registered"])
def test_large_messages_are_striped_over_the_adapters(build, processes, memory):
    before = [packets_of("rxe0"), packets_of("rxe1")]
    assert_all_succeed(
        processes.start_ranks(worker(build, f"broadcast:{4 * MEGABYTE}:0:{memory}"), 2, crossed)
    )
    for adapter, start in zip(["rxe0", "rxe1"], before, strict=True):
        assert packets_of(adapter) - start > 0.45 * 4e6 / 4096


def test_a_path_that_fails_its_probe_is_left_out(build, processes, fabric):
    fabric.add_adapter_pair()
    fabric.drop_packets("iifname veth1")
    command = worker(build, "allreduce:300000:registered", "duplicate", "stats")
    ranks = processes.start_ranks(
        command, 2, lambda rank: apart("verbs", GRADWIRE_HCA=f"rxe{rank},rxe{3 + rank}")(rank)
    )
    assert_all_succeed(ranks)
    [warning] = (ranks[0].stderr + ranks[1].stderr).splitlines()
    assert re.search("fewer RDMA adapters.*rxe1:1.*rxe0:1.*do not pass", warning), warning


def test_a_lost_probe_is_tried_again(build, processes, fabric):
    fabric.drop_packets("iifname veth1 udp length gt 1500 quota until 10000 bytes")
    env = apart("verbs", GRADWIRE_RETRY_TIMEOUT="5min")
    ranks = processes.start_ranks(worker(build, "barrier"), 2, env)
    assert_all_succeed(ranks)
    assert [rank.stderr for rank in ranks] == ["", ""]


def test_rdma_means_shared_memory_within_a_host_and_verbs_between_hosts(build, processes):
    def two_hosts(rank):
        return apart("rdma")(rank // 2)

    ranks = processes.start_ranks(worker(build, "allreduce:300000:registered", "stats"), 4, two_hosts)
    assert_all_succeed(ranks)
    assert all("over shm+verbs, staged 0" in rank.stdout for rank in ranks), ranks


def test_a_job_on_one_host_pins_no_memory(build, processes):
    for rank in processes.start_ranks(worker(build, "loop:600"), 2):
        rank.wait_for_output("looping")
        assert re.search(r"VmPin:\s*0 kB", Path(f"/proc/{rank.pid}/status").read_text())


def test_the_smaller_mtu_is_used(build, processes, fabric):
    fabric.change("ip link set veth1 mtu 1500", undo="ip link set veth1 mtu 9000")
    env = apart("verbs", GRADWIRE_LOG="debug")
    ranks = processes.start_ranks(worker(build, "allreduce:100000"), 2, env)
    assert_all_succeed(ranks)
    assert all("with MTU 1024 and the route from librdmacm" in rank.stderr for rank in ranks), ranks


def test_a_port_without_an_ip_address_works_without_librdmacm(build, processes, fabric):
    fabric.readdress("veth0", [])
    fabric.readdress("veth1", [])
    ranks = processes.start_ranks(worker(build, "allreduce:100000"), 2, apart("verbs", GRADWIRE_LOG="debug"))
    assert_all_succeed(ranks)
    assert re.search(r"GID 0 \(fe80:.*GID 0 \(fe80:.* and the default route", ranks[0].stderr), ranks[0]


def test_the_operators_settings_reach_the_packets(build, processes, fabric):
    everything = fabric.count_packets("")
    marked = fabric.count_packets(
        "ip dscp 26 @th,80,16 0xffff"
    )  # the partition key is in the transport header
    settings = {"TRAFFIC_CLASS": 4 * 26, "SERVICE_LEVEL": 3, "PARTITION_KEY": "0x7fff", "GID_INDEX": 1}
    env = apart("verbs", **{f"GRADWIRE_{name}": value for name, value in settings.items()})
    assert_all_succeed(processes.start_ranks(worker(build, "allreduce:100000"), 2, env))
    assert marked() == everything() > 100


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({"GRADWIRE_GID_INDEX": 7}, r"is 7, but rxe\d:1 has only GID 0 \(fe80:.*, GID 1 \(198.51.100"),
        ({"GRADWIRE_PARTITION_KEY": "0x8001"}, r"is 0x8001, but rxe\d:1 is only in the partitions 0xffff"),
    ],
)
def test_a_setting_that_the_port_lacks_is_an_error(build, processes, setting, complaint):
    for rank in processes.start_ranks(worker(build), 2, apart("auto", **setting)):
        assert re.search(complaint, failure_of(rank).message), rank


def test_a_forked_child_cannot_harm_its_parent(build, processes):
    command = worker(build, "fork_and_destroy", "allreduce:100000")
    assert_all_succeed(processes.start_ranks(command, 2, apart("verbs")))


def test_a_lost_last_acknowledgement_fails_nobody(build, processes, fabric):
    ranks = processes.start_ranks(worker(build, "barrier", "await_signal", "allreduce:10"), 2, apart("verbs"))
    for rank in ranks:
        rank.wait_for_output("awaiting")
    fabric.drop_packets("iifname veth0 @th,64,8 17")  # the opcode of RC ACKNOWLEDGE
    for rank in ranks:
        rank.send_signal(signal.SIGUSR1)
    assert_all_succeed(ranks)


def test_a_rank_that_exits_right_after_its_last_call_fails_nobody(build, processes):
    assert_all_succeed(processes.start_ranks(worker(build, "broadcast:100000:0", "exit"), 3, apart("verbs")))


def test_the_other_tests_can_be_kept_from_a_machines_adapters(build, processes):
    command = [Path(__file__).parents[2] / "scripts/without-adapters", *worker(build, "barrier", "stats")]
    for rank in processes.run_ranks(command, 2, lambda rank: {"GRADWIRE_HOST_ID": rank}):
        assert "over tcp," in rank.stdout, rank
        assert rank.stderr == ""
