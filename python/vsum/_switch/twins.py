"""Twins: operators that stand for the switch's in compiled graphs, and that no compiler sees into.

A twin's kernel, in csrc/torch/switch/twins.cpp, calls aten's. Its last arguments give the form that
its results were traced with, which its fake kernel and its real one both return. The twin of a
scatter sum in place has neither those nor results.
"""

import functools
import re
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from .. import _ops

_FORM = "int[] types, SymInt[] sizes, int[] order"

# Twins outlast the switch, because a backward pass may still be waiting to call them.
_library = torch.library.Library("vsum_twins", "FRAGMENT")


def is_in_place(op: OpOverload) -> bool:
    return bool(op._schema.arguments[0].is_write)


def scatters(op: OpOverload) -> bool:
    return any(each.name in ("index", "indices") for each in op._schema.arguments)


def as_returned(op: OpOverload, results: list[Tensor]) -> Any:
    if isinstance(op._schema.returns[0].type, torch.ListType):
        return results
    return results[0] if len(results) == 1 else tuple(results)


def _fake(op: OpOverload, *arguments: Any) -> Any:
    if is_in_place(op):
        return None
    *inputs, types, sizes, order = arguments
    devices = [
        each.device for each in tree_leaves(inputs[0])
    ]  # a list has a result for each member
    return as_returned(
        op,
        [
            torch.empty_permuted(
                sizes, order, dtype=_ops.result_type(code), device=devices[i % len(devices)]
            )
            for i, code in enumerate(types)
        ],
    )


def _schema(op: OpOverload) -> str:
    """Arguments go by position, and no list is optional, which `cpp_wrapper` could not pass."""
    head, returns = str(op._schema).removeprefix("aten::").split(") -> ")
    head = re.sub(r"\*, |=[^,]*", "", re.sub(r"\[\d\]\??", "[]", head))
    return f"{head}) -> ()" if is_in_place(op) else f"{head}, {_FORM}) -> {returns}"


@functools.cache
def of(op: OpOverload) -> OpOverload:
    _library.define(_schema(op), tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout))
    torch.ops.vsum._implement_twin(op._opname, op._schema.overload_name)
    twin: OpOverload = getattr(getattr(torch.ops.vsum_twins, op._opname), op._overloadname)
    torch.library.register_fake(twin, functools.partial(_fake, op), lib=_library)
    return twin


def call(op: OpOverload, inputs: dict[str, Any], likes: list[Tensor]) -> list[Tensor]:
    """Its results have the types of `likes`, and the sizes and order of dimensions of the first."""
    values: list[Any] = [
        [] if name == "dim" and value is None else value for name, value in inputs.items()
    ]
    if is_in_place(op):
        of(op)(*values)
        return []
    types = [_ops.result_code(each.dtype) for each in likes]
    return tree_leaves(of(op)(*values, types, likes[0].shape, likes[0].dim_order()))
