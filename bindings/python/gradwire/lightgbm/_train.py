"""`train`, and the network that it lends to LightGBM."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import lightgbm
from lightgbm.basic import _LIB, _safe_call

from gradwire import Communicator, _native
from gradwire.lightgbm import _parameters, _rounds, _shards
from gradwire.lightgbm._model_text import digest, trees_of
from gradwire.lightgbm._team import NAME, Team


def train(
    world: Communicator,
    params: Mapping[str, Any],
    train_set: lightgbm.Dataset,
    num_boost_round: int = 100,
    *,
    valid_sets: Sequence[lightgbm.Dataset] = (),
    valid_names: Sequence[str] | None = None,
    feval: _rounds.Judge | Sequence[_rounds.Judge] = (),
    init_model: str | Path | lightgbm.Booster | None = None,
    callbacks: Sequence[_rounds.Callback] = (),
) -> lightgbm.Booster:
    """`lightgbm.train` on the rows of all ranks. All call it together, and get the same model.

    `train_set` and each of `valid_sets` hold this rank's share of the rows, and are not yet constructed.
    Callbacks see metrics that are combined over the ranks, and one that stops on any rank stops all.

    Raises:
        Mismatch: on all ranks, if they differ in parameters, columns or categories.
        PeerError: if another rank's arguments are refused, or its callback, metric or objective raises.
            `world` remains usable.
        PeerLost: if another rank is lost or interrupted, or LightGBM itself fails there.
    """
    team = Team(world.duplicate())
    with closing(team.world), _aborting_unless_settled(team):
        with team.holding("its arguments"):
            valid_sets = [valid_sets] if isinstance(valid_sets, lightgbm.Dataset) else list(valid_sets or ())
            metrics = [feval] if callable(feval) else feval or ()
            hooks = _rounds.shared_callbacks(team, callbacks or ())
            facts = _shards.facts_before_binning(train_set, valid_sets)
            facts["the number of validation sets"] = str(len(valid_sets))
            given = {"num_iterations": num_boost_round} | _parameters.without_aliases(params)
            chosen = _parameters.for_ranks(given, world.size)
            of_dataset = _parameters.without_aliases(train_set.params)
            facts |= _parameters.facts_of(_parameters.for_ranks(of_dataset | chosen, world.size))
        team.share()
        team.agree(facts, "All ranks need the same parameters and columns")
        chosen = _parameters.share_of_cores(team) | chosen
        if callable(chosen.get("objective")):
            chosen["objective"] = _rounds.shared_objective(team, chosen["objective"])

        with _network(team.world):
            booster = lightgbm.train(
                chosen,
                train_set,
                valid_sets=valid_sets or None,
                valid_names=valid_names,
                feval=[_rounds.held_metric(team, metric) for metric in metrics],
                init_model=init_model,
                callbacks=hooks,
            )
        text = booster.model_to_string()
        team.agree(
            {"the digest of the trees": digest(trees_of(text))},
            "Did a callback change the model or its parameters on some ranks only?",
        )
        booster.model_from_string(team.share(text if world.rank == 0 else None)[0])
    return booster


@contextmanager
def _aborting_unless_settled(team: Team) -> Iterator[None]:
    """The other ranks may be inside LightGBM, where only a failed collective reaches them."""
    try:
        yield
    except BaseException as error:
        if error is not team.settled and team.world.size > 1:
            team.world.abort(f"{NAME} raised {type(error).__name__}: {error}".removesuffix(": "))
        raise


@contextmanager
def _network(world: Communicator) -> Iterator[None]:
    """Lends `world` to LightGBM, which keeps one network for each thread."""
    network = _native.LightGbmNetwork(world)
    try:
        functions = map(ctypes.c_void_p, network.functions())
        _safe_call(_LIB.LGBM_NetworkInitWithFunctions(world.size, world.rank, *functions))
        yield
    finally:
        _safe_call(_LIB.LGBM_NetworkFree())
        network.close()
