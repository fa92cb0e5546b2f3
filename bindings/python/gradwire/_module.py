"""Module, and its weights files."""

from collections.abc import Iterable, Iterator
from types import MemberDescriptorType
from typing import Any, ParamSpec, Protocol, TypeVar

from gradwire import _native
from gradwire._errors import InvalidArgument
from gradwire._native import ModuleHandle, TensorHandle
from gradwire._tensor import Buffer, Parameter, Tensor
from gradwire._types import Device, Path

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", covariant=True)


class _Computes(Protocol[Arguments, Result]):
    """Gives a module's call the signature of its `forward`."""

    def forward(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result: ...


class Module:
    """A model, or part of one. A subclass keeps its parts in attributes, and defines `forward`.

    Its parameters are all that can be reached through attributes that are a Parameter, a Module, or a list,
    tuple or dict of those. They are named as in PyTorch, such as "blocks.0.weight". One that is reached twice
    counts once, under its first name, so assigning one to two layers ties them. The same goes for a Buffer.
    """

    def forward(self, *args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
        """What calling the module computes."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(
        self: "_Computes[Arguments, Result]", *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: object) -> None:
        old = vars(self).get(name)
        if isinstance(old, Parameter | Buffer) and type(value) is Tensor:
            kind = type(old).__name__
            raise InvalidArgument(
                f"{name} is a {kind}, and a plain Tensor in its place would be neither trained nor saved. "
                f"Write to {name}.detach().numpy(), or assign a {kind}"
            )
        super().__setattr__(name, value)

    def parameters(self) -> dict[str, Parameter]:
        """All parameters by name, frozen ones too. An EmbeddingBag's table is not among them."""
        return {name: Parameter._of(handle) for name, handle in assemble(self).parameters()}

    def buffers(self) -> dict[str, Buffer]:
        """All buffers by name."""
        return {name: Buffer._of(handle) for name, handle in assemble(self).buffers()}

    def freeze(self, pattern: str = "*") -> None:
        """Stops training what matches a shell pattern such as "encoder.*". All ranks must do the same."""
        assemble(self).freeze(pattern)

    def unfreeze(self, pattern: str = "*") -> None:
        """Undoes `freeze`."""
        assemble(self).unfreeze(pattern)

    def move_to(self, device: Device) -> None:
        """Moves the parameters and buffers to a device, and drops the gradients."""
        assemble(self).move_to(device)

    def _members(self) -> Iterable[tuple[object, object]]:
        members = dict(vars(self))
        for kind in type(self).__mro__:
            for name, member in vars(kind).items():
                if not name.startswith("__"):
                    is_slot = isinstance(member, MemberDescriptorType)
                    members.setdefault(name, getattr(self, name, None) if is_slot else member)
        return members.items()


def save_weights(model: Module, file: Path) -> None:
    """Writes parameters and buffers as a safetensors file for PyTorch. It appears whole or not at all."""
    assemble(model).save(file)


def load_weights(model: Module, file: Path) -> None:
    """Reads a safetensors file. A missing, surplus or misshapen tensor raises, and changes nothing."""
    assemble(model).load(file)


def assemble(model: Module) -> ModuleHandle:
    """A C++ module that shares the parts which `model` has now."""
    if not isinstance(model, Module):
        kind = type(model)
        raise InvalidArgument(f"a model must be a gradwire.Module, not {kind.__module__}.{kind.__qualname__}")
    return _native.assemble(list(_parts(model, (), set())))


def _parts(
    value: object, path: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[str, TensorHandle | ModuleHandle, bool]]:
    """Each with its path, and whether it is a buffer."""
    members: Iterable[tuple[object, object]]
    if isinstance(value, Module):
        members = value._members()
    elif isinstance(value, dict):
        members = value.items()
    elif isinstance(value, list | tuple):
        members = enumerate(value)
    else:
        return
    if id(value) in seen:
        return
    seen.add(id(value))

    members = list(members)
    for name, member in members:  # a module's own parameters come first, as in PyTorch
        if isinstance(member, Parameter | Buffer):
            yield ".".join((*path, str(name))), member._handle, isinstance(member, Buffer)
        elif isinstance(member, ModuleHandle):
            yield ".".join(path), member, False
    for name, member in members:
        yield from _parts(member, (*path, str(name)), seen)
