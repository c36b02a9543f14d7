"""Checks of what the binding cannot see: Python objects and tensor subclasses."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator
from numbers import Number, Real
from typing import Any

import torch
from torch import Tensor
from torch.masked import MaskedTensor

from . import _ops

# What errors call one of a list's tensors, and what the code in their remedies does.
MEMBER = "a member of tensors"
PARAMETER = "a member of parameters"
GRADIENT = "a gradient of parameters"
_VARIABLES = {MEMBER: "member", PARAMETER: "p", GRADIENT: "p.grad"}


def dtensors_exist() -> bool:
    # That module is slow to import, and nothing is a DTensor until someone has.
    return "torch.distributed.tensor" in sys.modules


def is_dtensor(tensor: Tensor) -> bool:
    return dtensors_exist() and isinstance(tensor, sys.modules["torch.distributed.tensor"].DTensor)


def local_part(tensor: Tensor) -> Tensor:
    return tensor.to_local() if is_dtensor(tensor) else tensor  # type: ignore[attr-defined]


def _python_types(value: object) -> set[type]:
    if isinstance(value, list | tuple):
        return set().union(*map(_python_types, value))
    return {type(value)}


def _conversion(value: Any, name: str) -> str:
    """Code that makes a tensor of some numbers, and rounds none of them."""
    if any(stride < 0 for stride in getattr(value, "strides", None) or ()):
        return f"torch.as_tensor({name}.copy())"
    # An array keeps its type, but torch would narrow Python's own numbers to 32 bits.
    for kind, dtype in (complex, torch.complex128), (float, torch.float64):
        if any(issubclass(each, kind) for each in _python_types(value)):
            return f"torch.as_tensor({name}, dtype={dtype})"
    return f"torch.as_tensor({name})"


def _not_a_tensor(value: object, name: str) -> TypeError:
    members = value if isinstance(value, list | tuple) else ()
    remedy = ""
    if isinstance(value, Iterator) or any(isinstance(member, Tensor) for member in members):
        remedy = f", or add the tensors of {name} to a vsum.Accumulator"
    elif isinstance(value, list | tuple | Number) or hasattr(value, "__array__"):
        remedy = f", as {_conversion(value, name)}"
    return TypeError(f"vsum: {name} is a {type(value).__name__}; pass a tensor{remedy}")


def _refuse_ragged(tensor: Tensor, name: str) -> None:
    """Refuses the subclasses with gaps, which never reach the binding."""
    variable = _VARIABLES.get(name, name)
    if tensor.is_nested:  # the binding says the same of the nested kind that is not jagged
        raise RuntimeError(
            f"vsum: {name} is a nested tensor, whose values() may have holes; use "
            f"torch.cat([part.flatten() for part in {variable}.unbind()])"
        )
    if isinstance(tensor, MaskedTensor):
        raise TypeError(
            f"vsum: {name} is a MaskedTensor; use {variable}.get_data()[{variable}.get_mask()] for "
            f"its valid elements, or {variable}.to_tensor(0) to count the others as zeros"
        )


def check_subclass(value: Any, name: str) -> bool:
    """Checks an argument that is not a plain tensor, and returns whether it is a DTensor."""
    if not torch.overrides.is_tensor_like(value):
        raise _not_a_tensor(value, name)
    if isinstance(value, Tensor):
        _refuse_ragged(value, name)
    return is_dtensor(value)


def are_plain(tensors: Iterable[object]) -> bool:
    """A quick test that a long list needs no `check_member`, and holds no DTensor."""
    return set(map(type, tensors)) <= {Tensor, torch.nn.Parameter}


def check_member(value: object, name: str, member: str) -> None:
    """`name` is what errors call the list, and `member` one of its tensors."""
    if not isinstance(value, Tensor):
        raise TypeError(f"vsum: {name} holds a {type(value).__name__}; pass only tensors")
    _refuse_ragged(value, member)


def check_members(values: list[Any], name: str, member: str) -> None:
    # One of each type will do: what differs within a type, the binding checks.
    for value in {type(each): each for each in values}.values():
        check_member(value, name, member)


def check_gradients(parameters: list[Any], gradients: list[Any]) -> None:
    check_members(parameters, "parameters", PARAMETER)
    check_members(gradients, "parameters", GRADIENT)


def rename(error: RuntimeError, old: str, new: str) -> None:
    """Gives the binding's error the name that the user's call has for the tensor.

    The code in its remedy gets a variable, where the binding has only a phrase.
    """
    text = str(error).replace(f"vsum: {old} ", f"vsum: {new} ")
    for variable in (old, _VARIABLES.get(old, old)):
        text = text.replace(f" {variable}.unbind", f" {_VARIABLES.get(new, new)}.unbind")
    error.args = (text,)


def check_for_greatest(tensor: Tensor, name: str) -> None:
    """Checks for an infinity norm. torch takes it, without a look at the tensor's storage."""
    try:
        _ops.reduce(local_part(tensor).detach(), _ops.ONLY_CHECK, 0, None, False, None)
    except RuntimeError as error:
        rename(error, "x", name)
        raise
    if not (tensor.is_floating_point() or tensor.is_complex()) or tensor.itemsize == 1:
        raise RuntimeError(
            f"vsum: {name} has dtype {str(tensor.dtype).removeprefix('torch.')}, which torch's "
            "infinity norm refuses; convert it with .double()"
        )


def check_mask(where: Tensor, x: Tensor) -> None:
    """Checks `where` as the binding does, for a call that torch is to take."""
    if not (is_dtensor(x) or is_dtensor(where)):
        _ops.select(x.detach(), _ops.ONLY_CHECK, 0, None, False, where, False)


def _index(value: Any) -> int | None:
    try:
        return None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        return None


def dims(dim: Any, *tensors: Tensor | None) -> list[int]:
    """`dim` as integers that an operator can be given."""
    indices = []
    for each in dim if isinstance(dim, list | tuple) else [dim]:
        index = _index(each)
        if index is None:
            more = ", and pass a type as dtype=" if isinstance(dim, torch.dtype) else ""
            more = ", such as dim.tolist()" if hasattr(dim, "tolist") else more
            raise TypeError(f"vsum: dim is {dim!r}; use an int, a tuple of ints or None{more}")
        if not -(2**63) <= index < 2**63:  # the binding says the same of those that reach it
            ndim = max(1, *(tensor.ndim for tensor in tensors if tensor is not None))
            raise IndexError(f"vsum: dim {index} is out of range; use one in [{-ndim}, {ndim - 1}]")
        indices.append(index)
    return indices


def one_dim(dim: Any, x: Tensor) -> int:
    if _index(dim) is None:
        raise TypeError(f"vsum: dim is {dim!r}; use an int")
    return dims(dim, x)[0]


def sizes(shape: Any) -> list[int]:
    """The shape of a Statistics."""
    given = shape if isinstance(shape, list | tuple) else [shape]
    found = [size for size in map(_index, given) if size is not None]
    if len(found) < len(given):
        raise TypeError(
            f"vsum: shape is {shape!r}; use an int or a tuple of ints, and pass a device as "
            "device= and a type as dtype="
        )
    if not all(0 <= size <= 2**40 for size in found):
        raise ValueError(f"vsum: shape is {shape!r}; use sizes from 0 to 2^40")
    return found


def device(value: Any, owner: str) -> torch.device:
    """The device of an Accumulator or a Statistics."""
    if isinstance(value, torch.dtype):
        dtype = value if value is torch.float64 else torch.float32
        raise TypeError(f"vsum: device is {value}; use vsum.{owner}(dtype={dtype})")
    try:
        found = torch.empty(0).device if value is None else torch.device(value)
    except (RuntimeError, TypeError) as error:
        raise type(error)(f"vsum: device is {value!r}; use 'cpu' or a CUDA device") from error
    if found.type not in ("cpu", "cuda"):
        raise ValueError(f"vsum: device is {found}; use the CPU or a CUDA device")
    return found


def number(value: Any, name: str) -> float:
    try:
        return float(value)
    except OverflowError:
        raise OverflowError(f"vsum: {name} is too great for a float; pass math.inf") from None
    except (RuntimeError, TypeError, ValueError):
        raise TypeError(f"vsum: {name} is {value!r}; pass a number") from None


def check_order(order: Any, name: str, alternative: str) -> float:
    value = number(order, name)
    if value not in (1, 2, math.inf):
        raise ValueError(f"vsum: {name} is {order!r}; use 1, 2 or inf, or else {alternative}")
    return value


def correction(value: Any, unbiased: Any = None) -> int:
    """A variance's correction, from either of its spellings."""
    if unbiased is not None:
        if type(unbiased) is not bool:
            raise TypeError(f"vsum: unbiased is {unbiased!r}; use True or False, or correction=")
        if value is not None:
            raise TypeError("vsum: unbiased and correction are both given; pass only correction")
        return int(unbiased)
    if value is None:
        return 1
    whole = value if type(value) is int else _index(value)
    if whole is None and isinstance(value, Real) and float(value).is_integer():
        whole = int(math.floor(value))  # noqa: RUF046
    if whole is None or not -(2**61) <= whole <= 2**61:
        error = ValueError if type(value) is not bool and isinstance(value, Real) else TypeError
        raise error(
            f"vsum: correction is {value!r}; use a whole number no further than 2^61 from zero, "
            "such as 1 for a sample or 0 for a population"
        )
    return whole


def _check_the_out_form(data: Tensor, out: Tensor) -> None:
    if is_dtensor(data):
        raise TypeError("vsum: data is a DTensor, which the out form refuses; use vsum.sum(data)")
    if is_dtensor(out):
        raise TypeError("vsum: out is a DTensor; pass a plain tensor, such as out.to_local()")
    _refuse_ragged(data, "data")
    _refuse_ragged(out, "out")


torch.library.impl("vsum::_check_subclasses", "cpu", _check_the_out_form)
