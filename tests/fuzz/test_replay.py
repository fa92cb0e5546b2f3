"""The fuzzer's targets, on their seeds and on all that once broke them. It needs no libFuzzer."""

import pytest
from seeds import HERE, TARGETS, findings_of, write_seeds


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_are_accepted_and_findings_stay_fixed(replay, tmp_path, target):
    seeds = write_seeds(target, tmp_path)
    assert replay(target, [*seeds, *findings_of(target)]).startswith("accepted\n" * len(seeds))


def test_every_finding_has_a_target():
    assert set(HERE.glob("findings/*")) == {file for target in TARGETS for file in findings_of(target)}
