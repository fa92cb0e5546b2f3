"""The public names of gradwire.spark are documented, and those of earlier releases still work."""

import gradwire.spark
from python_surface import broken_promises, leaked, undocumented


def test_every_name_still_takes_the_same_calls():
    assert broken_promises(gradwire.spark) == []


def test_every_name_is_documented():
    assert undocumented(gradwire.spark) == []


def test_no_other_name_is_public():
    assert leaked(gradwire.spark) == []
