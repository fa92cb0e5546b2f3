"""What describes a built-in model. docs/model-folders.md has the files that it is read from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from gradwire import _native
from gradwire._csv import Columns
from gradwire._data import Preprocessing
from gradwire._pictures import PictureSettings
from gradwire._types import Path


@dataclass(frozen=True, kw_only=True)
class GptOptions:
    """The size of a transformer of GPT-2's shape. The default is one that a few cores can train, on bytes."""

    vocabulary: int = 256
    """The number of distinct tokens."""
    length: int = 128
    """The most tokens in a sample."""
    width: int = 256
    """Of a token's vector."""
    heads: int = 4
    """Of attention. They divide the width."""
    layers: int = 4
    """The number of blocks."""
    hidden: int = 0
    """The width inside a block's MLP. Zero means four times `width`."""
    gelu: Literal["exact", "tanh"] = "tanh"
    """The `form` of the activation."""
    eps: float = 1e-5
    """Of the layer norms."""
    embedding_dropout: float = 0
    """The probability for the embeddings."""
    attention_dropout: float = 0
    """That for the attention weights."""
    residual_dropout: float = 0
    """That for what a block adds to the residual stream."""


@dataclass(frozen=True, kw_only=True)
class TabularOptions:
    """The size of the model of CSV files."""

    hidden: Sequence[int] = (256, 128)
    """The widths of the hidden layers."""
    dropout: float = 0
    """The probability for the outputs of each."""


@dataclass(frozen=True)
class ModelConfig:
    """A built-in model, and all but its weights that is needed to use it. See `dataclasses.replace`."""

    name: str
    """One that `make_model` knows; "tabular"; "gpt"; or "gpt2", which has Transformers' tensor names."""
    _: KW_ONLY
    classes: int = 0
    """How many logits a classifier has."""
    labels: Sequence[str] = ()
    """A name for each of them, or none at all."""
    pictures: PictureSettings | None = None
    """Set for a classifier of pictures."""
    input: Sequence[int] = ()
    """For a classifier of arrays: the shape of a sample."""
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    """What is done to such a sample's stored values."""
    gpt: GptOptions = field(default_factory=GptOptions)
    """The size of "gpt" and "gpt2"."""
    recompute: bool = False
    """A ResNet or GPT runs each block through `recompute`. It is not saved."""
    source: str = field(default="", repr=False)
    """The config.json that this was read from. What gradwire has no field for is saved again from here."""
    companions: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """The tokenizer's files, and the others that belong beside the weights."""
    columns: Columns | None = field(default=None, repr=False)
    """For "tabular", whose classes are the label's categories."""
    tabular: TabularOptions = field(default_factory=TabularOptions)
    """The size of "tabular"."""

    def to_dict(self) -> dict[str, Any]:
        """What config.json holds, as a Trainer's `config` takes it."""
        content: dict[str, Any] = json.loads(_native.config_json(self))
        return content


def read_model_config(folder: Path) -> ModelConfig:
    """Reads a folder of timm's ResNets, of Transformers' GPT-2 or of gradwire's, without its weights.

    Raises IoError, also for any setting with which its own library would compute something else.
    """
    return _native.read_model_config(folder)
