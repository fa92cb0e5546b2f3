"""The models of `gradwire train`, and their folders."""

from collections.abc import Mapping, Sequence
from typing import Literal

from gradwire import _native
from gradwire._csv import Columns
from gradwire._data import handles_of
from gradwire._errors import InvalidArgument
from gradwire._model_config import GptOptions, ModelConfig, TabularOptions, read_model_config
from gradwire._module import Module, assemble
from gradwire._native import ModuleHandle
from gradwire._tensor import Parameter, Tensor, TensorLike, handle_of
from gradwire._types import Path


class _BuiltIn(Module):
    def __init__(self, config: ModelConfig, handle: ModuleHandle | None = None) -> None:
        self._config = config
        self._handle = _native.make_model(config) if handle is None else handle

    def forward(self, x: "TensorLike | Mapping[str, TensorLike]") -> Tensor:
        if self._config.name == "tabular":
            return Tensor._of(_native.tabular_outputs(self._handle, handles_of(x)))
        if isinstance(x, Mapping):
            raise InvalidArgument(f"{self._config.name} takes one tensor, such as batch['x'], and not a dict")
        return Tensor._of(self._handle.forward(handle_of(x)))

    def _tensors(self) -> Mapping[str, Tensor]:
        return {**self.parameters(), **self.buffers()}

    def __getstate__(self) -> tuple[ModelConfig, Mapping[str, Tensor]]:
        return self._config, self._tensors()

    def __setstate__(self, state: tuple[ModelConfig, Mapping[str, Tensor]]) -> None:
        self._config, saved = state
        self._handle = _native.make_model(self._config)
        self.move_to("cpu")
        for name, tensor in self._tensors().items():
            tensor.detach().numpy()[...] = saved[name].detach().to("cpu")
            if isinstance(tensor, Parameter):
                tensor.requires_grad = saved[name].requires_grad
        self.move_to(next(iter(saved.values())).device)


def make_model(
    name: Literal["mlp", "cnn", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152"] | ModelConfig,
    input: Sequence[int] = (1, 28, 28),  # noqa: A002 (as in DataSplits)
    classes: int = 10,
    *,
    recompute: bool = False,
) -> Module:
    """A built-in classifier with fresh weights, for samples of the shape `input`. It runs wholly in C++.

    The ResNets have the tensor names of torchvision and timm, and with `recompute` trade time for memory. A
    ModelConfig describes any built-in model in full, so that the other arguments do not count.
    """
    if isinstance(name, ModelConfig):
        return _BuiltIn(name)
    if name in ("gpt", "gpt2"):
        raise InvalidArgument(f"make_model: {name} is no classifier; see make_gpt")
    if str(name) == "tabular":
        raise InvalidArgument("make_model: tabular needs a CSV file's columns; see make_tabular_model")
    return _BuiltIn(ModelConfig(name, classes=classes, input=tuple(input), recompute=recompute))


def make_gpt(
    options: GptOptions | None = None,
    *,
    names: Literal["plain", "transformers"] = "plain",
    recompute: bool = False,
) -> Module:
    """From tokens [batch, length] to the next token's logits [batch, length, vocabulary], with fresh weights.

    With the names "transformers", the tensors are those of GPT2LMHeadModel, whose projections are [in, out].
    """
    if names not in ("plain", "transformers"):
        raise InvalidArgument(f"make_gpt: names is {names!r}, and must be 'plain' or 'transformers'")
    return _BuiltIn(
        ModelConfig("gpt" if names == "plain" else "gpt2", gpt=options or GptOptions(), recompute=recompute)
    )


def make_tabular_model(columns: Columns, options: TabularOptions | None = None) -> Module:
    """An MLP with fresh weights, over a CSV file's numbers and an embedding of each text column.

    It takes a whole batch, and gives logits [rows, classes], or a quantity's standardised value [rows].
    """
    return _BuiltIn(ModelConfig("tabular", columns=columns, tabular=options or TabularOptions()))


def load_model(folder: Path, config: ModelConfig | None = None) -> Module:
    """A folder's model with its weights. A missing, surplus or misshapen tensor raises IoError.

    `config` is the folder's, changed as you like. With other classes, the last layer gets fresh weights.
    """
    config = config or read_model_config(folder)
    return _BuiltIn(config, _native.load_model(folder, config))


def save_model(model: Module, config: ModelConfig, folder: Path) -> None:
    """Writes a model folder: for a ResNet one that timm loads, and for "gpt2" one that Transformers does."""
    _native.save_model(assemble(model), config, folder)
