"""The C++ suites that hold for every transport, between rxe0 and rxe1."""

import os

import pytest
from fabric import UCX_ON_SOFT_ROCE


@pytest.mark.parametrize(
    ("transport", "adapters"),
    [("verbs", "rxe0 rxe1"), ("verbs", "rxe0,rxe1 rxe1,rxe0"), ("ucx", "rxe0 rxe1")],
    ids=["verbs", "verbs-striped", "ucx"],
)
def test_conformance(build, processes, fabric, transport, adapters):
    before = fabric.sent_bytes("veth0")
    variables = UCX_ON_SOFT_ROCE | {"GW_TEST_TRANSPORT": transport, "GW_TEST_HCAS": adapters}
    # That case makes dozens of links, which takes long here.
    cases = [] if os.environ.get("GW_TEST_LONG") == "1" else ["~either end may go*"]
    result = processes.run([build / "tests/test_conformance", *cases], variables, timeout=600)
    assert result.returncode == 0, result
    assert fabric.sent_bytes("veth0") - before > 20e6


# A UCX link takes long to make here, and one of the cases makes hundreds.
@pytest.mark.parametrize(
    ("transport", "left_out"),
    [("verbs", ""), pytest.param("ucx", "~ranks that leave*", marks=pytest.mark.long)],
    ids=["verbs", "ucx"],
)
def test_collectives(build, processes, fabric, transport, left_out):
    before = fabric.sent_bytes("veth0")
    variables = UCX_ON_SOFT_ROCE | {"GW_TEST_TRANSPORT": transport, "GW_TEST_HCAS": "rxe0 rxe1"}
    result = processes.run(
        [build / "tests/test_collectives", "[each transport]" + left_out], variables, timeout=900
    )
    assert result.returncode == 0, result
    assert fabric.sent_bytes("veth0") - before > 20e6


@pytest.mark.parametrize(
    ("transport", "cases"), [("verbs", ""), ("ucx", "registered*")], ids=["verbs", "ucx"]
)
def test_parameter_server(build, processes, fabric, transport, cases):
    before = fabric.sent_bytes("veth0")
    variables = UCX_ON_SOFT_ROCE | {"GW_TEST_TRANSPORT": transport, "GW_TEST_HCAS": "rxe0 rxe1"}
    result = processes.run([build / "tests/test_ps", "[each transport]" + cases], variables, timeout=900)
    assert result.returncode == 0, result
    assert fabric.sent_bytes("veth0") - before > 4e6


def test_the_parts_of_verbs(build, processes):
    result = processes.run([build / "tests/test_verbs", "[.adapters]"], {"GW_TEST_HCAS": "rxe0 rxe1"})
    assert result.returncode == 0, result
    assert "6 test cases" in result.stdout


@pytest.mark.tsan
@pytest.mark.parametrize(
    ("suite", "case"), [("conformance", "two threads*"), ("collectives", "blocking and*")]
)
def test_threads_over_verbs(build, processes, suite, case):
    variables = {"GW_TEST_TRANSPORT": "verbs", "GW_TEST_HCAS": "rxe0 rxe1"}
    result = processes.run([build / f"tests/test_{suite}", case], variables, timeout=900)
    assert result.returncode == 0, result
    assert "1 test case" in result.stdout
