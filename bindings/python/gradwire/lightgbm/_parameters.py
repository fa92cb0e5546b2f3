"""The parameters with which all ranks grow one model."""

import os
import socket
from collections.abc import Mapping
from typing import Any

from lightgbm.basic import _choose_param_value, _ConfigAliases, _param_dict_to_str

from gradwire import InvalidArgument
from gradwire.lightgbm._team import NAME, Team

_LEARNERS = ("data", "data_parallel", "voting", "voting_parallel")
_OF_SOCKETS = ("machines", "machine_list_filename", "local_listen_port", "time_out")
# These change how a rank does its share, and not what the others expect of it.
_LOCAL = (
    "bagging_seed",
    "force_col_wise",
    "force_row_wise",
    "gpu_device_id",
    "gpu_platform_id",
    "num_threads",
    "verbosity",
)


def without_aliases(params: Mapping[str, Any] | None) -> dict[str, Any]:
    """Each parameter under its main name, where LightGBM's own rule picks among several."""
    plain = {
        name: sorted(value) if isinstance(value, set) else value  # a set's order differs between processes
        for name, value in (params or {}).items()
        if value is not None
    }
    for name in list(plain):
        for known in _ConfigAliases.get_by_alias(name):
            if len(_ConfigAliases.get_sorted(known)) > 1:
                plain = _choose_param_value(known, plain, None)
    return plain


def for_ranks(params: Mapping[str, Any], ranks: int) -> dict[str, Any]:
    """Adds what LightGBM needs to use the network, and refuses what would make it train alone."""
    chosen = {"tree_learner": "data", "num_machines": ranks, "pre_partition": True} | dict(params)
    learner = str(chosen["tree_learner"]).lower()
    if learner not in _LEARNERS:
        reason = {
            "serial": "every rank would train a model of its own",
            "feature": "LightGBM offers it only in its own program, where every rank needs all rows",
        }.get(learner.removesuffix("_parallel"), "there is no such learner")
        raise InvalidArgument(f"{NAME}: tree_learner={learner} is refused: {reason}. Use data or voting")
    if str(chosen["num_machines"]) != str(ranks):
        raise InvalidArgument(
            f"{NAME}: num_machines is {chosen['num_machines']}, and there are {ranks} ranks"
        )
    if str(chosen.get("linear_tree")).lower() in ("true", "+"):
        raise InvalidArgument(f"{NAME}: linear_tree is refused: every rank would train a model of its own")
    for name in _OF_SOCKETS:
        if name in chosen:
            raise InvalidArgument(f"{NAME}: {name} belongs to LightGBM's own sockets. Leave it out")
    return chosen


def facts_of(params: Mapping[str, Any]) -> dict[str, str]:
    """What must be the same on all ranks, as LightGBM is told it."""
    return {
        name: "a function" if callable(value) else _param_dict_to_str({name: value}).partition("=")[2]
        for name, value in params.items()
        if name not in _LOCAL
    }


def share_of_cores(team: Team) -> dict[str, int]:
    """LightGBM would take all cores on each rank, and its threads spin while they wait for one another."""
    cores = sorted(os.sched_getaffinity(0))
    place = [socket.gethostname(), cores]
    neighbours = team.share(place).count(place)
    if neighbours == 1 or "OMP_NUM_THREADS" in os.environ:
        return {}
    return {"num_threads": max(1, len(cores) // neighbours)}
