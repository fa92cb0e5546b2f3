"""The package's public names are documented, and those of earlier releases still work. See tests/compat."""

import pytest
from python_surface import accepts_all_calls, broken_promises, leaked, parse, undocumented
from transcripts import cases, check


# tests/spark does the same for gradwire.spark.
@pytest.fixture(params=["gradwire", "gradwire.torch", "gradwire.lightgbm"])
def module(request):
    return __import__(request.param, fromlist=["__all__"])


@pytest.mark.parametrize("case", list(cases(of_python=True)))
def test_transcript(case, build, processes, tmp_path):
    check(case, build, processes, tmp_path)


def test_every_name_still_takes_the_same_calls(module):
    assert broken_promises(module) == []


def test_every_name_is_documented(module):
    assert undocumented(module) == []


def test_no_other_name_is_public(module):
    assert leaked(module) == []


def test_only_additions_to_a_signature_pass():
    def passes(parameters):
        return accepts_all_calls(parse(parameters), parse("a, /, b, c=1, *, d=2"))

    assert all(map(passes, ["x, b, c=1, d=2", "a, /, b=0, c=1, e=3, *, f=4, d=2, **more"]))
    for broken in (
        "a, /, x, c=1, *, d=2",
        "a, b, /, c=1, *, d=2",
        "a, /, b, e=0, c=1, *, d=2",
        "a, /, b, *, c=1, d=2",
        "a, /, b, c=0, *, d=2",
        "a, /, b, c, *, d=2",
        "a, /, b, c=1",
        "a, /, b, c=1, *, d=2, e",
    ):
        assert not passes(broken), broken
