"""Sums, means, variances, norms and dots, whole or along dimensions."""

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
        from ._mesh.reductions import mesh_reduce

        return mesh_reduce(x, function, code, dims, keepdim, y)
    if _are_functorch_transforms_active():
        register_dtensor_rules()
    if function == _ops.SUM and dims is None and not keepdim:
        return _ops.sum_as(x, code)
    return _ops.reduce(x, function, code, dims, keepdim, y)


def is_sharded(x: Tensor, where: Tensor | None) -> bool:
    """Checks what the binding cannot, and returns whether either is a DTensor."""
    sharded = type(x) is not Tensor and _checks.check_subclass(x, "x")
    if where is not None and type(where) is not Tensor:
        sharded |= _checks.check_subclass(where, "where")
    return sharded


def register_dtensor_rules() -> None:
    """Under torch.func a tensor may wrap a DTensor. Importing this registers every rule for one."""
    if _checks.dtensors_exist():
        from ._mesh import moments  # noqa: F401


def _select(
    function: int,
    x: Tensor,
    dim: Dim,
    keepdim: bool,
    dtype: torch.dtype | None,
    where: Tensor | None,
    skip_nan: bool,
) -> Tensor:
    sharded = is_sharded(x, where)
    dims = _dims(dim, keepdim, x, None)
    code = 0 if dtype is None else _ops.result_code(dtype)
    if sharded:
        from ._mesh.moments import mesh_select

        return mesh_select(x, function, code, dims, keepdim, where, skip_nan)
    if _are_functorch_transforms_active():
        register_dtensor_rules()
    return _ops.select(x, function, code, dims, keepdim, where, skip_nan)


def _variance(
    function: int,
    x: Tensor,
    dim: Dim,
    unbiased: bool | None,
    keepdim: bool,
    correction: int | None,
    dtype: torch.dtype | None,
    where: Tensor | None,
    with_mean: bool,
) -> tuple[Tensor, Tensor]:
    sharded = is_sharded(x, where)
    if type(dim) is bool:  # torch takes `unbiased` in this place too
        raise TypeError(f"vsum: dim is {dim}; pass it by name, as unbiased={dim}")
    dims = _dims(dim, keepdim, x, None)
    code = 0 if dtype is None else _ops.result_code(dtype)
    correction = _checks.correction(correction, unbiased)
    if sharded:
        from ._mesh.moments import mesh_variance

        return mesh_variance(x, function, code, dims, keepdim, where, correction, with_mean)
    if _are_functorch_transforms_active():
        register_dtensor_rules()
    return _ops.variance(x, function, code, dims, keepdim, where, correction, with_mean)


def sum(
    x: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    where: Tensor | None = None,
) -> Tensor:
    """The true sum of `x` along `dim`, or of all of it, rounded once to `dtype`.

    `x` has any type, shape and strides, on the CPU or CUDA, and may be a DTensor. `dim` and
    `keepdim` are as in `torch.sum`. `dtype` is float64, float32, bfloat16 or float16; by default
    float64 for float64 input, int64 for integers and bool, and otherwise float32. `where` is a bool
    tensor that broadcasts to `x`, and leaves out each element for which it is false. The bits of
    each output depend on its values alone.
    """
    if where is not None:
        return _select(_ops.SUM, x, dim, keepdim, dtype, where, False)
    is_bare = dim is None and keepdim is False and dtype is None
    if is_bare and type(x) is Tensor and not _are_functorch_transforms_active():
        return _ops.sum_as(x)
    return _reduce(_ops.SUM, x, None, dim, keepdim, dtype)


def mean(
    x: Tensor,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    where: Tensor | None = None,
) -> Tensor:
    """The true mean, rounded once: not a rounded sum divided by the count.

    The arguments are those of `vsum.sum`, but integers give float32. The mean of nothing is NaN.
    """
    if where is not None:
        return _select(_ops.MEAN, x, dim, keepdim, dtype, where, False)
    return _reduce(_ops.MEAN, x, None, dim, keepdim, dtype)


def nansum(
    x: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """`vsum.sum` of the elements that are not NaN. A complex one is NaN if either part is."""
    return _select(_ops.SUM, x, dim, keepdim, dtype, None, True)


def nanmean(
    x: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """`vsum.mean` of the elements that are not NaN. A complex one is NaN if either part is."""
    return _select(_ops.MEAN, x, dim, keepdim, dtype, None, True)


def var(
    x: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: int | None = None,
    dtype: torch.dtype | None = None,
    where: Tensor | None = None,
) -> Tensor:
    """The true variance, rounded once. The mean is not rounded first, and nothing overflows.

    The squared deviations' sum is divided by their number less `correction`, a whole number that
    is 1 by default. `unbiased` is torch's older spelling of it. The other arguments are those of
    `vsum.mean`. The variance of complex input is real.
    """
    return _variance(_ops.VAR, x, dim, unbiased, keepdim, correction, dtype, where, False)[0]


def std(
    x: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: int | None = None,
    dtype: torch.dtype | None = None,
    where: Tensor | None = None,
) -> Tensor:
    """The root of the true variance, rounded once. The arguments are those of `vsum.var`."""
    return _variance(_ops.STD, x, dim, unbiased, keepdim, correction, dtype, where, False)[0]


def var_mean(
    x: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: int | None = None,
    dtype: torch.dtype | None = None,
    where: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`vsum.var` and `vsum.mean`, from one reading of real input."""
    return _variance(_ops.VAR, x, dim, unbiased, keepdim, correction, dtype, where, True)


def std_mean(
    x: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: int | None = None,
    dtype: torch.dtype | None = None,
    where: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`vsum.std` and `vsum.mean`, from one reading of real input."""
    return _variance(_ops.STD, x, dim, unbiased, keepdim, correction, dtype, where, True)


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    where: Tensor | None = None,
) -> Tensor:
    """The true root of the sum of squares, rounded once. No square overflows or underflows.

    `ord` is 2; or 1 for the sum of real input's magnitudes; or inf for torch's greatest magnitude.
    The other arguments are those of `vsum.mean`.
    """
    if type(ord) is not int or ord != 2:
        ord = _checks.check_order(ord, "ord", "torch.linalg.vector_norm")
        if ord > 2:
            return _greatest(x, dim, keepdim, dtype, where)
    function = _ops.NORM if ord == 2 else _ops.NORM_1
    if where is not None:
        return _select(function, x, dim, keepdim, dtype, where, False)
    return _reduce(function, x, None, dim, keepdim, dtype)


def _greatest(
    x: Tensor, dim: Dim, keepdim: bool, dtype: torch.dtype | None, where: Tensor | None
) -> Tensor:
    sharded = is_sharded(x, where)
    if sharded and where is not None:
        from ._mesh.reductions import mesh_mask

        where = mesh_mask(where, x)
    dims = _dims(dim, keepdim, x, None)
    if isinstance(x, Tensor):  # and not torch.fx's proxy, of which nothing is known
        _checks.check_for_greatest(x, "x")
        _ops.outline(x, _ops.NORM, _ops.result_code(dtype), dims, keepdim, None)
        if where is not None:
            _checks.check_mask(where, x)
    if where is not None:
        x = torch.where(where, x, 0)
    if sharded:
        from ._mesh.reductions import mesh_greatest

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

    `x` and `y` are real, may differ in type, and broadcast with no temporary. `dim`, `keepdim` and
    `dtype` are those of `vsum.mean`.
    """
    return _reduce(_ops.DOT, x, y, dim, keepdim, dtype)
