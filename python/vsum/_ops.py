"""The binding's private operators, and the numbers that vsum.h gives to their arguments."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _loader  # noqa: F401 (it registers the operators)

Dims = Sequence[int] | None

ONLY_CHECK, SUM, MEAN, NORM, DOT, NORM_1, VAR, STD = range(8)

# In place of a result type, these ask for exact totals, along a new last dimension of int64 words.
TOTALS = 32  # as narrow as the terms allow
WIDEST_TOTALS = {NORM_1: 34, NORM: 35}  # for terms of any type
MOMENTS, WIDEST_MOMENTS = 36, 37  # the same for VAR: a count, a sum and a sum of squares

_RESULT_CODES = {
    None: 0,
    torch.float32: 1,
    torch.float64: 2,
    torch.bfloat16: 3,
    torch.float16: 4,
    torch.int64: 18,
    torch.complex64: -1,
    torch.complex128: -2,
    torch.complex32: -4,
}

_ops = torch.ops.vsum
sum_as: Callable[..., Tensor] = _ops._sum_as.default
along: Callable[[Tensor, int, int], Tensor] = _ops._along.default
reduce: Callable[[Tensor, int, int, Dims, bool, Tensor | None], Tensor] = _ops._reduce.default
select: Callable[[Tensor, int, int, Dims, bool, Tensor | None, bool], Tensor] = _ops._select.default
variance: Callable[
    [Tensor, int, int, Dims, bool, Tensor | None, int, bool], tuple[Tensor, Tensor]
] = _ops._variance.default
list_norm: Callable[[Sequence[Tensor], int, int], Tensor] = _ops._list_norm.default
clip: Callable[[Sequence[Tensor], Tensor, float, Tensor | None], None] = _ops._clip.default
clipped: Callable[[Sequence[Tensor], Tensor, Tensor], list[Tensor]] = _ops._clipped.default
finish: Callable[[Tensor, int, int, int], Tensor] = _ops._finish.default
finish_moments: Callable[[Tensor, int, int, int, bool], Tensor] = _ops._finish_moments.default
add: Callable[[Tensor, Sequence[Tensor]], None] = _ops._add.default
add_moments: Callable[[Tensor, Tensor, Dims, Tensor | None], None] = _ops._add_moments.default
merge: Callable[[Tensor, Tensor], None] = _ops._merge.default
assign: Callable[[Tensor, Tensor], None] = _ops._assign.default
round_as: Callable[[Tensor, int], Tensor] = _ops._round_as.default
cumsum: Callable[[Tensor, int, int, bool], Tensor] = _ops._cumsum.default
index_add: Callable[[Tensor, int, Tensor, Tensor], Tensor] = _ops._index_add.default
index_add_: Callable[[Tensor, int, Tensor, Tensor], None] = _ops._index_add_.default
scatter_add: Callable[[Tensor, int, Tensor, Tensor], Tensor] = _ops._scatter_add.default
scatter_add_: Callable[[Tensor, int, Tensor, Tensor], None] = _ops._scatter_add_.default


def words_in(total: int) -> int:
    nothing = torch.empty(0, dtype=torch.float32, device="meta")
    return reduce(nothing, SUM, total, None, False, None).numel()


# A program may point torch's Python functions to vsum's. So wherever vsum needs a reduction of
# torch's own, it calls the operator, which cannot come back.
def greatest(x: Tensor, dim: Dims) -> Tensor:
    """torch's greatest magnitude, with the reduced dimensions kept."""
    result: Tensor = torch.ops.aten.linalg_vector_norm.default(x, math.inf, dim, True)
    return result


def greatest_of_each(tensors: list[Tensor]) -> list[Tensor]:
    results: list[Tensor] = torch.ops.aten._foreach_norm.Scalar(tensors, math.inf)
    return results


def ordered_bits(magnitudes: Tensor) -> Tensor:
    """Their bits as float64. As integers those keep their order, and NaN lies above all."""
    return magnitudes.double().abs().view(torch.int64)


def snapshot(state: Tensor) -> Tensor:
    """A copy in normal form. Unlike `clone`, it cannot see half of another thread's addition."""
    copy = torch.zeros_like(state)
    merge(copy, state)
    return copy


def result_code(dtype: torch.dtype | None) -> int:
    if not (dtype is None or isinstance(dtype, torch.dtype)):
        raise TypeError(f"vsum: dtype is {dtype!r}; use torch.float32 or torch.float64")
    if dtype not in _RESULT_CODES:
        name = str(dtype).removeprefix("torch.")
        raise RuntimeError(f"vsum: dtype is {name}; use float32 or float64, or bfloat16 or float16")
    return _RESULT_CODES[dtype]


def result_type(code: int) -> torch.dtype:
    return next(dtype for dtype, each in _RESULT_CODES.items() if dtype and each == code)


def is_rounded(dtype: torch.dtype) -> bool:
    """Whether vsum rounds to it."""
    return dtype in _RESULT_CODES and dtype != torch.int64


def meta(tensor: Tensor | None) -> Any:
    """A meta tensor of the same shape and type, or None for None."""
    return None if tensor is None else torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def outline(
    x: Tensor, function: int, code: int, dim: Dims, keepdim: bool, y: Tensor | None
) -> Tensor:
    """A meta tensor like the result of `reduce`, which checks all that shapes and types can."""
    return reduce(meta(x), function, code, dim, keepdim, meta(y))


def reduced_dims(dim: Dims, ndim: int) -> list[int]:
    """A `dim` that `reduce` has accepted, counted from the front."""
    return sorted(d % ndim for d in dim or range(ndim)) if ndim else []
