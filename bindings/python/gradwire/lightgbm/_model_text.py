"""The parts of `Booster.model_to_string()` that ranks compare."""

import hashlib
import re


def header_of(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+)=(.*)$", text.partition("\n\n")[0], re.MULTILINE))


def trees_of(text: str) -> str:
    """Without the statistics that may be the rank's own: a lone leaf's rows, and a voted root's value."""
    trees = text.partition("\n\n")[2].partition("end of trees")[0]
    return re.sub(r"^(leaf_count|internal_value)=.*$", "", trees, flags=re.MULTILINE)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
