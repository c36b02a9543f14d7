"""Checks of what the binding cannot see: Python objects and tensor subclasses."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from . import _ops


def dtensors_exist() -> bool:
    # That module is slow to import, and nothing is a DTensor until someone has.
    return "torch.distributed.tensor" in sys.modules


def is_dtensor(tensor: Tensor) -> bool:
    return dtensors_exist() and isinstance(tensor, sys.modules["torch.distributed.tensor"].DTensor)


def local_part(tensor: Tensor) -> Tensor:
    return tensor.to_local() if is_dtensor(tensor) else tensor  # type: ignore[attr-defined]


def _not_a_tensor(value: object, name: str) -> TypeError:
    members = value if isinstance(value, list | tuple) else ()
    remedy = ""
    if isinstance(value, Iterator) or any(isinstance(member, Tensor) for member in members):
        remedy = f", or add the tensors of {name} to a vsum.Accumulator"
    elif isinstance(value, list | tuple | Real) or hasattr(value, "__array__"):
        remedy = f", as torch.as_tensor({name}, dtype=torch.float32)"
    return TypeError(f"vsum: {name} is a {type(value).__name__}; pass a tensor{remedy}")


def _refuse_nested(tensor: Tensor, name: str) -> None:
    """A jagged tensor never reaches the binding, which says the same of the other nested kind."""
    if tensor.is_nested:
        raise RuntimeError(
            f"vsum: {name} is a nested tensor, whose values() may have holes; use "
            f"torch.cat([part.flatten() for part in {name}.unbind()])"
        )


def check_subclass(value: Any, name: str) -> bool:
    """Checks an argument that is not a plain tensor, and returns whether it is a DTensor."""
    if not torch.overrides.is_tensor_like(value):
        raise _not_a_tensor(value, name)
    if isinstance(value, Tensor):
        _refuse_nested(value, name)
    return is_dtensor(value)


def are_plain(tensors: Iterable[object]) -> bool:
    """A quick test that a long list needs no `check_member`, and holds no DTensor."""
    return set(map(type, tensors)) <= {Tensor, torch.nn.Parameter}


def check_member(value: object, name: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"vsum: {name} holds a {type(value).__name__}; pass only tensors")
    _refuse_nested(value, name)


def check_for_torch(tensor: Tensor, name: str) -> None:
    """The binding's checks, for a tensor that torch will read without looking at its storage."""
    try:
        _ops.reduce(local_part(tensor).detach(), _ops.ONLY_CHECK, 0, None, False, None)
    except RuntimeError as error:
        raise RuntimeError(str(error).replace("vsum: x", f"vsum: {name}")) from None


def dims(dim: Any) -> list[int]:
    members = dim if isinstance(dim, list | tuple) else [dim]
    if any(isinstance(each, bool) or not hasattr(each, "__index__") for each in members):
        keyword = ", and pass a type as dtype=" if isinstance(dim, torch.dtype) else ""
        raise TypeError(f"vsum: dim is {dim!r}; use an int, a tuple of ints or None{keyword}")
    return [operator.index(each) for each in members]


def number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"vsum: {name} is {value!r}; pass a number") from None


def check_order(order: Any, name: str, alternative: str) -> float:
    value = number(order, name)
    if value not in (2, math.inf):
        raise ValueError(f"vsum: {name} is {order!r}; use 2 or inf, or else {alternative}")
    return value


def _check_the_out_form(data: Tensor, out: Tensor) -> None:
    if is_dtensor(data):
        raise TypeError("vsum: data is a DTensor, which the out form refuses; use vsum.sum(data)")
    if is_dtensor(out):
        raise TypeError("vsum: out is a DTensor; pass a plain tensor, such as out.to_local()")
    _refuse_nested(data, "data")
    _refuse_nested(out, "out")


torch.library.impl("vsum::_check_subclasses", "cpu", _check_the_out_form)
