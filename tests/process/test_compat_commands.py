"""The commands, variables, C++ programs and files of earlier releases still work. See tests/compat."""

import pytest
from command_surface import entries_of
from transcripts import RELEASES, cases, check


@pytest.fixture(scope="module")
def entries(build):
    return [entry for name in ("gradwire", "gradwire-bench") for entry in entries_of(build / "bin" / name)]


def stored(name):
    return {line for release in RELEASES for line in (release / "names" / name).read_text().splitlines()}


@pytest.mark.parametrize("case", list(cases(of_python=False)))
def test_transcript(case, build, processes, tmp_path):
    check(case, build, processes, tmp_path)


def test_every_command_flag_and_choice_is_still_there(entries):
    assert stored("commands.txt") - {entry.line for entry in entries} == set()


def test_every_command_and_flag_has_a_help_text(entries):
    assert [entry.line for entry in entries if not entry.help or entry.help.startswith(("[", ";"))] == []


def test_every_variable_is_still_known(build, processes):
    variables = dict.fromkeys([*stored("variables.txt"), "GRADWIRE_NONSENSE"], "")
    result = processes.run([build / "bin/gradwire-bench", "barrier", "-n", 1], variables)
    warnings = [line for line in result.stderr.splitlines() if "is not a setting" in line]
    assert len(warnings) == 1, result
    assert "GRADWIRE_NONSENSE" in warnings[0]
