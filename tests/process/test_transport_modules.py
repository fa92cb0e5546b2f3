"""Users' transports, played by tests/transport/flawed_module.cpp. test_package.py has the example."""

import json
import shutil

import pytest
from nccl_net import Ends

NAME = "carrier-pigeon"


@pytest.fixture
def module(build):
    return build / "tests/libflawed_module.so"


@pytest.fixture
def worker(build):
    return [build / "tests/network_worker", "allreduce:100", "allreduce:300000:registered"]


def on_two_hosts(module, **variables):
    return lambda rank: {"GRADWIRE_TRANSPORT": module, "GRADWIRE_HOST_ID": rank} | variables


def assert_all_say(ranks, *texts):
    for rank in ranks:
        assert all(text in rank.stdout for text in texts), rank


def test_hosts_may_keep_a_module_in_different_places(build, processes, module, tmp_path):
    shutil.copy(module, tmp_path / "copy.so")
    command = [build / "bin/gradwire-bench", "allreduce", "-b", "1M", "-e", "1M", "-n", 2, "-w", 0, "--json"]
    job = processes.job(2)
    ranks = [
        job.start(rank, command, on_two_hosts(path)(rank), cwd=tmp_path)
        for rank, path in enumerate([module, "./copy.so"])
    ]
    assert [rank.wait().returncode for rank in ranks] == [0, 0], ranks
    row = json.loads(ranks[0].stdout)
    assert (row["transport"], row["wrong"]) == (NAME, 0)


def test_sums_are_right_over_an_adapter_that_shows_bytes_in_place(processes, module, worker):
    variables = {"GRADWIRE_TRANSPORT": module, "GW_TEST_INNER": "shm", "GW_TEST_FLAW": "claims an adapter"}
    assert_all_say(processes.run_ranks(worker, 2, variables), ": ok")


@pytest.mark.parametrize(
    ("path", "flaw", "cause"),
    [
        ("tests/libmissing.so", "", "No such file or directory"),
        ("CMakeCache.txt", "", "invalid ELF header"),
        ("lib/libgradwire_comm.so", "", "undefined symbol: gradwire_transport_entry"),
        ("tests/libflawed_module.so", "later version", "for version 2 of the interface"),
        ("tests/libflawed_module.so", "other library", "another C++ standard library"),
        ("tests/libflawed_module.so", "no open", "no `open`"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_even_by_one_rank(build, processes, worker, path, flaw, cause):
    result = processes.run(worker, {"GRADWIRE_TRANSPORT": build / path, "GW_TEST_FLAW": flaw})
    assert_all_say([result], "InvalidArgument", f"the transport {build / path}", cause)


def test_a_file_name_without_a_slash_is_not_searched_for(processes, module, worker):
    result = processes.run(worker, {"GRADWIRE_TRANSPORT": module.name}, cwd=module.parent)
    assert_all_say([result], "InvalidArgument", "with a / in it")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"GW_TEST_FLAW": "opens nothing"}, "has opened no transport"),
        ({"GW_TEST_FLAW": "cannot listen"}, "bind: Permission denied"),
        ({"GW_TEST_FLAW": "no listener"}, "returned no listener"),
        ({"GW_TEST_FLAW": "long handle"}, "129 bytes; the limit is 128"),
        ({"GW_TEST_FLAW": "too eager"}, "the limit is 131072"),
        ({"GW_TEST_NAME": "tcp"}, "is one of gradwire's"),
        ({"GW_TEST_NAME": "../x.so"}, "must be 1 to 32 of"),
    ],
)
def test_all_ranks_hear_why_it_does_not_work_on_one(processes, module, worker, variables, cause):
    ranks = processes.run_ranks(
        worker, 2, lambda r: {"GRADWIRE_TRANSPORT": module} | (variables if r else {})
    )
    assert_all_say(ranks, "on rank 1", str(module), cause)


@pytest.mark.parametrize(
    ("variables", "offer"),
    [({"GW_TEST_NAME": "owl"}, "offers owl"), ({"GRADWIRE_TRANSPORT": "tcp"}, "offers tcp")],
)
def test_ranks_that_disagree_are_named(processes, module, worker, variables, offer):
    ranks = processes.run_ranks(
        worker, 2, lambda r: {"GRADWIRE_TRANSPORT": module} | (variables if r else {})
    )
    assert_all_say(ranks, "no transport joins rank 0", f"offers {NAME}", offer)


def test_p2p_measures_it(build, processes, module):
    command = [build / "bin/gradwire-bench", "p2p", "-b", "1K", "-e", "1K", "-n", 5, "--json"]
    row = json.loads(processes.run_ranks(command, 2, on_two_hosts(module))[0].stdout)
    assert (row["transport"], row["wrong"]) == (NAME, 0)


def examine(build, processes, variables):
    """Doctor's links and faults. Hosts that share a few busy cores may well differ in speed."""
    report = json.loads(
        processes.run_ranks([build / "bin/gradwire", "doctor", "--json"], 2, variables)[0].stdout
    )
    links = {link["transport"]: link["gigabytes_per_s"] is not None for link in report["links"]}
    faults = [
        each for each in report["findings"] if each["severity"] == "fault" and each["kind"] != "slow_link"
    ]
    return links, [f"{fault['message']}: {fault['detail']}" for fault in faults]


def test_doctor_measures_it_where_it_reaches(build, processes, module):
    assert examine(build, processes, on_two_hosts(module)) == ({NAME: True, "tcp": True}, [])
    within_a_host = {"GRADWIRE_TRANSPORT": module, "GW_TEST_INNER": "shm"}
    assert examine(build, processes, within_a_host) == ({NAME: True}, [])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"GW_TEST_INNER": "shm"}, "does not reach other hosts"),
        ({"GW_TEST_FLAW": "later version"}, "for version 2 of the interface"),
        ({"GW_TEST_FLAW": "cannot listen"}, "although GRADWIRE_TRANSPORT asks for it: bind"),
        ({"GW_TEST_FLAW": "cannot connect"}, f"{NAME} does not connect between"),
        ({"GW_TEST_FLAW": "no link"}, "returned no link"),
    ],
)
def test_doctor_finds_what_would_stop_a_job(build, processes, module, variables, message):
    links, (fault,) = examine(build, processes, on_two_hosts(module, **variables))
    assert message in fault
    assert links["tcp"]


def test_the_nccl_plugin_runs_over_it(build, processes, module, tmp_path):
    for end in Ends(build, processes, tmp_path, on_two_hosts(module)).assert_moves():
        assert f"using {NAME} on lo" in end.stdout


def test_the_nccl_plugin_refuses_a_handle_that_it_would_cut_short(build, processes, module, tmp_path):
    ends = Ends(build, processes, tmp_path, on_two_hosts(module, GW_TEST_FLAW="binary handle"))
    assert_all_say([ends.start("receive").wait()], "has a zero byte")
