"""The stubs describe the native module as it is."""

import ast
from pathlib import Path

import gradwire as gw
from gradwire import _native

STUBS = Path(__file__).parents[2] / "bindings/python/gradwire/_native"


def definitions(body):
    named = {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return named | {node.target.id: node for node in body if isinstance(node, ast.AnnAssign)}


def public(names):
    return {name for name in names if not name.startswith("_")}


def parameters(function):
    """Without their types."""
    for parameter in ast.walk(function.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return ast.unparse(function.args)


STUBBED = definitions([node for file in STUBS.glob("*.pyi") for node in ast.parse(file.read_text()).body])


def test_the_stubs_have_the_modules_names():
    assert public(STUBBED) == public(vars(_native))
    for name, node in STUBBED.items():
        if isinstance(node, ast.ClassDef):
            assert public(definitions(node.body)) == public(vars(getattr(_native, name))), name


def test_the_communicators_parameters_and_defaults_agree():
    stubs = definitions(STUBBED["Communicator"].body)
    methods = [name for name in public(stubs) if not stubs[name].decorator_list]
    assert "allreduce_async" in methods
    for name in methods:
        signature = getattr(gw.Communicator, name).__doc__.splitlines()[0]
        assert parameters(ast.parse(f"def {signature}: ...").body[0]) == parameters(stubs[name])
