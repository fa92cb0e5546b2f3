"""Checks that the ranks' Datasets are parts of one table."""

import uuid
import warnings
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from lightgbm import Booster, Dataset

from gradwire import InvalidArgument
from gradwire.lightgbm._model_text import digest, header_of, trees_of
from gradwire.lightgbm._team import NAME, Team

# For each Dataset whose bins the ranks found together: its handle then, and a name that they gave the bins.
_shared_bins: WeakKeyDictionary[Dataset, tuple[object, str]] = WeakKeyDictionary()


def facts_before_binning(train_set: Dataset, valid_sets: Sequence[Dataset]) -> dict[str, str]:
    """Refuses what LightGBM would take silently, or with a message that names no cause."""
    for dataset in (train_set, *valid_sets):
        if not isinstance(dataset, Dataset):
            raise InvalidArgument(f"{NAME}: data must be a lightgbm.Dataset, not {type(dataset).__name__}")
        if getattr(dataset.data, "shape", [None])[0] == 0:
            role = "train_set" if dataset is train_set else "a validation set"
            raise InvalidArgument(f"{NAME}: {role} has no rows. Every rank needs some")
    source = _source_of_bins(train_set)
    if source._handle is None:
        shape: Sequence[int] = getattr(source.data, "shape", ())
        columns = str(shape[1]) if len(shape) == 2 else "unknown"
        return {"train_set": "new", "the number of columns": columns}
    handle, name = _shared_bins.get(source, (None, ""))
    if handle is not source._handle:
        raise InvalidArgument(
            f"{NAME}: train_set is already constructed, so its bins are not those of the other ranks. Pass a "
            "new Dataset, and call neither construct() nor plain LightGBM on it first"
        )
    return {"train_set": f"from the earlier call {name}"}


def check_binned(team: Team, booster: Booster) -> None:
    """For a booster that has not grown a tree yet."""
    train_set = booster.train_set
    text = booster.model_to_string()
    header = header_of(text)
    facts = {"the number of columns": str(train_set.num_feature())}
    facts |= {f"column {place}": name for place, name in enumerate(train_set.get_feature_name())}
    for place, categories in enumerate(train_set.pandas_categorical or []):
        shown = ", ".join(map(str, categories[:5])) + (", ..." if len(categories) > 5 else "")
        facts[f"the list of categories #{place}"] = f"[{shown}] (digest {digest(repr(categories))})"
    facts["the list of categorical columns"] = str(train_set.params.get("categorical_column", []))
    facts["the digest of the bins' ranges"] = digest(header["feature_infos"])
    facts["the digest of init_model"] = digest(trees_of(text))
    # It would decide whether a rank takes part in finding the first score.
    facts["init_score"] = "absent" if train_set.get_init_score() is None else "given"
    team.agree(facts, "All ranks need the same columns, categories and starting point")

    source = _source_of_bins(train_set)
    _shared_bins[source] = (source._handle, team.share(uuid.uuid4().hex[:8])[0])
    _warn_if_sorted(team, np.asarray(train_set.get_label(), np.float64))


def _source_of_bins(dataset: Dataset) -> Dataset:
    return dataset if dataset.reference is None else _source_of_bins(dataset.reference)


def _warn_if_sorted(team: Team, labels: np.ndarray) -> None:
    shards = team.share([labels.min(), labels.max(), labels.mean(), labels.var()])
    lowest, highest, means, variances = np.array(shards).T
    low, high = int(means.argmin()), int(means.argmax())
    apart = highest[low] <= lowest[high] and means[low] < means[high]
    if apart or means[high] - means[low] > np.sqrt(variances.mean()):
        warnings.warn(
            f"{NAME}: the shards seem to be sorted by label, whose mean is {means[low]:.4g} on rank {low} "
            f"and {means[high]:.4g} on rank {high}. LightGBM takes each column's bins from one rank's rows, "
            "so the model may be much worse. Shuffle the rows before you divide them",
            stacklevel=2,
        )
