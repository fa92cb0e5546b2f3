"""The Predictor."""

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Literal, overload

from gradwire import _native
from gradwire._data import Batch, Fields, batch_of, handles_of
from gradwire._errors import InvalidArgument
from gradwire._module import Module, assemble
from gradwire._native import TensorHandle
from gradwire._tensor import Tensor, TensorLike, handle_of
from gradwire._trainer import Trainer
from gradwire._types import Device


class Predictor:
    """Runs a model without history, dropout or a communicator. Any number of threads may call it at once."""

    def __init__(
        self,
        model: Module,
        *,
        device: Device | None = None,
        precision: Literal["fp32", "bf16"] = "fp32",
        micro_batch: int = 64,
        threads: int = 0,
        tf32: bool | None = None,
    ) -> None:
        """docs/predictor.md has the details.

        Args:
            model: Nothing else may change it meanwhile. So it is not the one that a Trainer is training, but
                a second one, which `update_from` keeps up to date.
            device: Where to compute. The model moves there. By default it is where the model is.
            precision: Of the products.
            micro_batch: The most samples that run at once, which bounds a call's memory. Zero is no limit.
            threads: For the ops of each call. Zero leaves it to the calling thread's `set_threads`.
            tf32: See `set_tf32`. By default the calling thread's setting counts.
        """
        options = SimpleNamespace(
            device=device, precision=precision, micro_batch=micro_batch, threads=threads, tf32=tf32
        )
        self._model = model
        self._handle = _native.make_predictor(assemble(model), options)

    @overload
    def predict(self, inputs: TensorLike, /) -> Tensor: ...
    @overload
    def predict(
        self, inputs: "Fields", function: Callable[[Batch], Mapping[str, TensorLike]], /
    ) -> Batch: ...
    def predict(
        self, inputs: "Fields", function: Callable[[Batch], Mapping[str, TensorLike]] | None = None, /
    ) -> Tensor | Batch:
        """The model's result for any number of samples, on the device of the inputs.

        Args:
            inputs: An array with the samples along its first axis. With a function, also a dict of them.
            function: Runs the model on some samples, never none, and returns a dict of results with a row for
                each. It is for several inputs or outputs, or to keep only a part of each result.
        """
        if function is None:
            if isinstance(inputs, Mapping):
                raise InvalidArgument("predict: a dict of inputs needs a function that runs the model on it")
            return Tensor._of(self._handle.predict({"x": handle_of(inputs)}, self._forward)["result"])
        if not callable(function):
            raise InvalidArgument(f"predict: the function must be callable, and is {type(function).__name__}")
        return batch_of(self._handle.predict(handles_of(inputs), partial(_run, function)))

    def update_from(self, trainer: Trainer) -> int:
        """Copies the weights and buffers of the Trainer's latest whole step, and returns that step's number.

        Calls of `predict` that start afterwards use them, and those under way end with the old ones. Any
        thread of any one rank may call it, during a step too.
        """
        if not isinstance(trainer, Trainer):
            raise InvalidArgument(f"update_from: it takes a gradwire.Trainer, not {type(trainer).__name__}")
        return trainer._handle.update(self._handle)

    @property
    def device(self) -> str:
        """Where it computes."""
        return self._handle.device()

    def _forward(self, fields: dict[str, TensorHandle]) -> dict[str, TensorHandle]:
        result = self._model(Tensor._of(fields["x"]))
        if not isinstance(result, Tensor):
            raise InvalidArgument(
                f"predict: the model returned {type(result).__name__}. Pass a function that returns a dict"
            )
        return {"result": result._handle}


def _run(
    function: Callable[[Batch], Mapping[str, TensorLike]], fields: dict[str, TensorHandle]
) -> dict[str, TensorHandle]:
    results = function(batch_of(fields))
    if not isinstance(results, Mapping):
        raise InvalidArgument(f"predict: the function must return a dict, not {type(results).__name__}")
    return handles_of(results)
