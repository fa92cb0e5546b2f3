"""Reads the public names of the Python package. As a program, it lists those of the module that it is given.

A line is a name, a name with its parameters, or "CLASS < BASE". A default that is no literal reads "...".
"""

import ast
import importlib
import inspect
import itertools
import math
import sys
from inspect import Parameter
from pathlib import Path

# Only gradwire makes these, so their constructors may change.
RESULTS = (
    "ClickLog", "CsvRows", "CsvSplits", "DataSplits", "Dataset", "DenseTable", "EpochResult", "Evaluation",
    "FitResult", "MLPClassificationModel", "PictureSplits", "ProcessGroup", "SparseCounts", "SparseTable",
    "StepResult", "StoredDataset", "TrafficStats", "TrainingSummary", "Usage", "WorkerUsage",
)  # fmt: skip
PROTOCOLS = ("__array__", "__call__", "__dlpack__", "__enter__", "__getitem__", "__iter__", "__len__")
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def own_bases(cls):
    return [base for base in cls.__mro__ if base.__module__.startswith("gradwire")]


def members_of(cls):
    if cls.__name__ == "ProcessGroup":  # the rest is torch's, and follows it
        return ["communicator"]
    names = {name for base in own_bases(cls) for name in [*vars(base), *inspect.get_annotations(base)]}
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def parse(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None", {"inf": math.inf}))


def signature_of(function):
    """Without types, and None for what has none."""
    if inspect.isclass(function):
        if function.__name__ in RESULTS or not inspect.isfunction(function.__init__):
            return None
    elif not inspect.isroutine(function) or function.__name__ in PROTOCOLS:
        return None
    elif not inspect.isfunction(function) and not inspect.ismethod(function):  # pybind11's
        arguments = ast.parse(f"def {function.__doc__.splitlines()[0]}: ...").body[0].args
        for argument in arguments.args + arguments.kwonlyargs:
            argument.annotation = None
        return parse(ast.unparse(arguments))

    def plain(parameter):
        is_literal = isinstance(parameter.default, str | int | float | tuple | type | None)
        return parameter.replace(annotation=Parameter.empty, default=parameter.default if is_literal else ...)

    return inspect.Signature(map(plain, inspect.signature(function).parameters.values()))


def surface_of(module):
    """Each line's name, and its signature or None."""
    surface = {}
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        is_class = inspect.isclass(value) and name != "Batch"
        surface[path] = signature_of(value) if is_class or inspect.isfunction(value) else None
        for base in value.__mro__[1:] if is_class else ():
            if getattr(module, base.__name__, None) is base or base in (RuntimeError, ValueError):
                surface[f"{path} < {base.__name__}"] = None
        for member in members_of(value) if is_class else ():
            surface[f"{path}.{member}"] = signature_of(getattr(value, member, None))
    return surface


def accepts_all_calls(new, old):
    """Whether each call that `old` takes means the same to `new`."""
    places = [parameter for parameter in new.parameters.values() if parameter.kind in POSITIONAL]
    unmatched = dict(new.parameters)
    for place, was in enumerate(old.parameters.values()):
        if was.kind in POSITIONAL:
            now = places[place] if place < len(places) else None
            fits = now and (
                was.kind == Parameter.POSITIONAL_ONLY or (now.name, now.kind) == (was.name, was.kind)
            )
        elif was.kind == Parameter.KEYWORD_ONLY:
            now = new.parameters.get(was.name)
            fits = now and now.kind in (Parameter.KEYWORD_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        else:
            fits = now = next((each for each in new.parameters.values() if each.kind == was.kind), None)
        if not fits or was.default not in (Parameter.empty, now.default):
            return False
        unmatched.pop(now.name, None)
    gathering = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return all(each.default is not Parameter.empty or each.kind in gathering for each in unmatched.values())


def broken_promises(module):
    """The lines of all releases' lists that no longer hold."""
    surface, broken = surface_of(module), []
    lists = list(Path(__file__).parent.glob(f"*/names/{module.__name__}.txt"))
    assert lists
    for line in (line for file in lists for line in file.read_text().splitlines()):
        name, is_called, parameters = line.removesuffix(")").partition("(")
        now = surface.get(name)
        if name not in surface or (is_called and not (now and accepts_all_calls(now, parse(parameters)))):
            broken.append(line)
    return broken


def documented_fields(cls):
    """Those that a string follows."""
    body = ast.parse(inspect.getsource(sys.modules[cls.__module__])).body
    statements = next(node.body for node in body if getattr(node, "name", "") == cls.__name__)
    return [
        field.target.id
        for field, text in itertools.pairwise(statements)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    ]


def has_docstring(value):
    """A signature, which dataclasses and pybind11 put there, is none."""
    lines = (inspect.getdoc(value) if not inspect.isclass(value) else value.__doc__) or ""
    return any(
        line and not line.startswith(f"{getattr(value, '__name__', '')}(") for line in lines.splitlines()
    )


def undocumented(module):
    missing = []
    for name in set(module.__all__) - {"Batch", "__version__"}:
        value = getattr(module, name)
        if not has_docstring(value):
            missing.append(name)
        for member in set(members_of(value)) - set(PROTOCOLS) if inspect.isclass(value) else ():
            owner = next((base for base in own_bases(value) if member in inspect.get_annotations(base)), None)
            if owner:
                is_documented = f"`{member}`" in owner.__doc__ or member in documented_fields(owner)
            else:
                is_documented = has_docstring(getattr(value, member))
            if not is_documented:
                missing.append(f"{name}.{member}")
    return sorted(missing)


def leaked(module):
    """Names without an underscore that are neither public nor one of the package's public modules."""
    allowed = {*module.__all__, *(("lightgbm", "spark", "torch") if module.__name__ == "gradwire" else ())}
    return [name for name in vars(module) if not name.startswith("_") and name not in allowed]


if __name__ == "__main__":
    for path, signature in surface_of(importlib.import_module(sys.argv[1])).items():
        print(f"{path}{signature or ''}".replace("=Ellipsis", "=..."))
