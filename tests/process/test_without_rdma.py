"""The build that speaks RDMA on a cluster also runs where there is no adapter, or no library for one."""

import re
from pathlib import Path

import pytest
from networking import assert_all_succeed, failure_of, worker


@pytest.fixture
def no_libraries(tmp_path):
    """Variables under which neither libibverbs nor UCX can be loaded."""
    for name in ("libibverbs.so.1", "librdmacm.so.1", "libucp.so.0", "libucs.so.0"):
        (tmp_path / name).touch()
    return {"LD_LIBRARY_PATH": tmp_path}


def two_hosts(env):
    return lambda rank: env | {"GRADWIRE_HOST_ID": rank}


def test_only_the_modules_need_the_libraries(build, processes):
    for program in ("gradwire", "gradwire-bench"):
        libraries = processes.run(["ldd", build / "bin" / program]).stdout
        assert "libgradwire_comm" in libraries
        assert not re.search("ibverbs|rdmacm|libuc[pst]", libraries)


def test_auto_takes_tcp_without_a_word(build, processes, no_libraries):
    ranks = processes.start_ranks(worker(build, "allreduce:100000", "stats"), 2, two_hosts(no_libraries))
    assert_all_succeed(ranks)
    for rank in ranks:
        assert "over tcp," in rank.stdout
        assert rank.stderr == ""


@pytest.mark.parametrize(
    ("transport", "library"), [("verbs", "ibverbs"), ("rdma", "ibverbs"), ("ucx", "libuc")]
)
def test_a_named_transport_says_what_is_missing(build, processes, no_libraries, transport, library):
    env = two_hosts(no_libraries | {"GRADWIRE_TRANSPORT": transport})
    for rank in processes.start_ranks(worker(build), 2, env):
        assert re.search(f"does not load: .*({library}|libgradwire_)", failure_of(rank).message), rank


def test_rdma_needs_no_adapter_on_one_host(build, processes, no_libraries):
    env = no_libraries | {"GRADWIRE_TRANSPORT": "rdma"}
    ranks = processes.start_ranks(worker(build, "barrier", "stats"), 2, env)
    assert_all_succeed(ranks)
    assert "over shm," in ranks[0].stdout


def test_naming_an_adapter_where_there_is_none_is_an_error(build, processes):
    if any(Path("/sys/class/infiniband").glob("*")) or not (build / "lib/libgradwire_verbs.so").exists():
        pytest.skip("needs the verbs module, and a machine without RDMA adapters")
    for rank in processes.start_ranks(worker(build), 2, {"GRADWIRE_HCA": "mlx5_0"}):
        assert re.search("names mlx5_0.*Live ports: none", failure_of(rank).message), rank
