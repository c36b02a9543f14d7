"""Puts the switch's kernels in torch's dispatcher, and keeps them on top of other libraries'.

A library that registers a kernel from Python, as torch's own `python_native` does, may keep the
one that it finds as its fallback, and may remove its own at any time. torch raises for a call of a
kernel that has been removed. So no library is shown vsum's kernel, and after each change vsum looks
again at what lies beneath its own.
"""

import contextlib
from typing import Any

import torch

from .. import _loader

_layer_names: set[str] = set()  # while they are registered


def _listed(operator: str) -> list[str]:
    _loader.load_switch()
    names: list[str] = getattr(torch.ops.vsum, operator)()
    return names


def operators() -> list[str]:
    """The overloads that are rounded once, such as "aten::sum.dim_IntList"."""
    return _listed("_switched_operators")


def weighted_operators() -> list[str]:
    """The same, for sums of weighted terms."""
    return _listed("_weighted_operators")


def sparse_operators() -> list[str]:
    """The same, where an operand is sparse."""
    return _listed("_sparse_operators")


def composed_operators() -> list[str]:
    """The overloads whose kernels call those among other steps."""
    return _listed("_composed_operators")


def composite_operators() -> list[str]:
    """The same, for those that autograd and compiled code see as their steps."""
    return _listed("_composite_operators")


def whole_operators() -> list[str]:
    """All but the composite and the sparse ones."""
    return [*operators(), *weighted_operators(), *composed_operators()]


def layer_operators() -> list[str]:
    """The overloads that `layers` makes exact: products, softmax, norm layers and attention."""
    _loader.load_layers()
    return _listed("_layer_operators")


def even_operators() -> list[str]:
    """The elementwise ones that `layers` makes independent of position, on the CPU."""
    _loader.load_layers()
    return _listed("_even_operators")


def replace(owner: Any, name: str, function: Any, undo: contextlib.ExitStack) -> None:
    undo.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, function)


def register_layers(undo: contextlib.ExitStack) -> None:
    undo.callback(_layer_names.clear)
    _layer_names.update(layer_operators(), even_operators())
    undo.callback(torch.ops.vsum._set_layers, False)
    torch.ops.vsum._set_layers(True)


def register(on_cuda: bool, undo: contextlib.ExitStack) -> None:
    ops, names = torch.ops.vsum, {*whole_operators(), *sparse_operators()}
    bindings: Any = torch._C
    library = bindings._DispatchModule
    impl, reset = library.impl, library.reset
    find = bindings._dispatch_get_computed_kernel_for_dispatch_key

    def impl_beneath(self: Any, name: str, *arguments: Any, **options: Any) -> Any:
        result = impl(self, name, *arguments, **options)
        full_name = f"aten::{name.removeprefix('aten::')}"
        if full_name in names or full_name in _layer_names:
            ops._keep_on_top()
        return result

    def reset_beneath(self: Any) -> None:
        reset(self)
        ops._keep_on_top()

    def find_beneath(name: str, key: Any) -> Any:
        ops._lift(name)
        try:
            return find(name, key)
        finally:
            ops._keep_on_top()

    undo.callback(ops._set_switch, False, False)
    ops._set_switch(True, on_cuda)
    replace(library, "impl", impl_beneath, undo)
    replace(library, "reset", reset_beneath, undo)
    replace(bindings, "_dispatch_get_computed_kernel_for_dispatch_key", find_beneath, undo)
