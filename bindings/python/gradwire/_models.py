"""The classifiers of `gradwire train`."""

from collections.abc import Sequence
from typing import Any, Literal

from gradwire import _native
from gradwire._module import Module
from gradwire._tensor import Parameter, Tensor, TensorLike, handle_of


class _Classifier(Module):
    def __init__(self, name: str, shape: Sequence[int], classes: int) -> None:
        self._recipe = name, shape, classes
        self._handle = _native.make_model(name, shape, classes)

    def forward(self, x: TensorLike) -> Tensor:
        return Tensor._of(self._handle.forward(handle_of(x)))

    def __getstate__(self) -> tuple[Any, dict[str, Parameter]]:
        return self._recipe, self.parameters()

    def __setstate__(self, state: tuple[Any, dict[str, Parameter]]) -> None:
        self._recipe, saved = state
        self._handle = _native.make_model(*self._recipe)
        self.move_to("cpu")
        for name, parameter in self.parameters().items():
            parameter.detach().numpy()[...] = saved[name].detach().to("cpu")
            parameter.requires_grad = saved[name].requires_grad
        self.move_to(next(iter(saved.values())).device)


def make_model(
    name: Literal["mlp", "cnn"],
    input: Sequence[int] = (1, 28, 28),  # noqa: A002 (as in DataSplits)
    classes: int = 10,
) -> Module:
    """A built-in classifier with fresh weights, for samples of the shape `input`. It runs wholly in C++."""
    return _Classifier(name, tuple(input), classes)
