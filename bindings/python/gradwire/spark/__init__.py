"""Training on the executors of Apache Spark. They and the driver need `pip install gradwire[spark]`."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from gradwire.spark._estimator import MLPClassifier
    from gradwire.spark._model import MLPClassificationModel
    from gradwire.spark._run import run
    from gradwire.spark._training import TrainingSummary

__all__ = ["MLPClassificationModel", "MLPClassifier", "TrainingSummary", "run"]

# Every worker imports this package, and would take longer over pyspark than over all else.
_MODULES = {
    "MLPClassificationModel": "_model",
    "MLPClassifier": "_estimator",
    "TrainingSummary": "_training",
    "run": "_run",
}

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
