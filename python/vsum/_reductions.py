"""Sums, means, norms and dots, whole or along dimensions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active

from . import _checks, _ops

Dim = int | Sequence[int] | None


def _dims(dim: Dim, keepdim: bool, x: Tensor, y: Tensor | None) -> _ops.Dims:
    if type(keepdim) is not bool:
        raise TypeError(f"vsum: keepdim is {keepdim!r}; use True or False")
    if dim is None:
        return None
    return (dim,) if type(dim) is int and -64 <= dim < 64 else _checks.dims(dim, x, y)


def _reduce(
    function: int, x: Tensor, y: Tensor | None, dim: Dim, keepdim: bool, dtype: torch.dtype | None
) -> Tensor:
    is_bare = keepdim is False and dtype is None and function != _ops.DOT and type(x) is Tensor
    if is_bare and type(dim) is int and -64 <= dim < 64 and not _are_functorch_transforms_active():
        return _ops.along(x, function, dim)
    sharded = type(x) is not Tensor and _checks.check_subclass(x, "x")
    if function == _ops.DOT and type(y) is not Tensor:
        sharded |= _checks.check_subclass(y, "y")
    dims = _dims(dim, keepdim, x, y)
    code = 0 if dtype is None else _ops.result_code(dtype)
    if sharded:
        from ._dtensor import mesh_reduce

        return mesh_reduce(x, function, code, dims, keepdim, y)
    if _are_functorch_transforms_active() and _checks.dtensors_exist():
        from . import _dtensor  # noqa: F401 (x may wrap a DTensor, and this registers its rule)
    if function == _ops.SUM and dims is None and not keepdim:
        return _ops.sum_as(x, code)
    return _ops.reduce(x, function, code, dims, keepdim, y)


def sum(
    x: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """The true sum of `x` along `dim`, or of all of it, rounded once to `dtype`.

    `x` has any type, shape and strides, on the CPU or CUDA, and may be a DTensor. `dim` and
    `keepdim` are as in `torch.sum`. `dtype` is float64, float32, bfloat16 or float16; by default
    float64 for float64 input, int64 for integers and bool, and otherwise float32. The bits of each
    output depend on its values alone.
    """
    is_bare = dim is None and keepdim is False and dtype is None
    if is_bare and type(x) is Tensor and not _are_functorch_transforms_active():
        return _ops.sum_as(x)
    return _reduce(_ops.SUM, x, None, dim, keepdim, dtype)


def mean(
    x: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """The true mean, rounded once: not a rounded sum divided by the count.

    The arguments are those of `vsum.sum`, but integers give float32. The mean of nothing is NaN.
    """
    return _reduce(_ops.MEAN, x, None, dim, keepdim, dtype)


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The true root of the sum of squares, rounded once. No square overflows or underflows.

    `ord` is 2, or inf for torch's greatest magnitude. The other arguments are those of `vsum.mean`.
    """
    is_default = type(ord) is int and ord == 2
    if is_default or _checks.check_order(ord, "ord", "torch.linalg.vector_norm") == 2:
        return _reduce(_ops.NORM, x, None, dim, keepdim, dtype)
    sharded = _checks.check_subclass(x, "x")
    dims = _dims(dim, keepdim, x, None)
    if isinstance(x, Tensor):  # and not torch.fx's proxy, of which nothing is known
        _checks.check_for_greatest(x, "x")
        _ops.outline(x, _ops.NORM, _ops.result_code(dtype), dims, keepdim, None)
    if sharded:
        from ._dtensor import mesh_greatest

        greatest = mesh_greatest(x, dims)
    else:
        greatest = _ops.greatest(x, dims)
    # Each sum has one term. `to` would round float64 twice.
    return _reduce(_ops.SUM, greatest, None, dims, keepdim, dtype)


def dot(
    x: Tensor,
    y: Tensor,
    *,
    dim: Dim = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The true sum of `x * y`, rounded once. No product is rounded, overflows or underflows.

    `x` and `y` are real, may differ in type, and broadcast: `dot(loss, mask)` is a masked sum that
    makes no temporary. The other arguments are those of `vsum.mean`.
    """
    return _reduce(_ops.DOT, x, y, dim, keepdim, dtype)
