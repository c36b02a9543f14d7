"""The functional sum."""

import torch
from torch import Tensor

from . import _ops


def sum(x: Tensor, *, dtype: torch.dtype = torch.float32) -> Tensor:
    """The true sum of `x`'s elements, rounded once to `dtype`, as a differentiable 0-d tensor.

    `x` is float32, bfloat16 or float16, of any shape and strides, on the CPU or CUDA. `dtype` is
    float32 or float64. The bits of the result depend on the values alone. The sum of a DTensor is
    that of the whole tensor, replicated.
    """
    if type(x) is not Tensor:
        if not torch.overrides.is_tensor_like(x):
            raise TypeError(
                f"vsum: x is a {type(x).__name__}; pass a tensor, as torch.as_tensor(x)"
            )
        if _ops.is_dtensor_type(type(x)):
            from ._dtensor import mesh_sum

            _ops.check_dtype(dtype)
            return mesh_sum(x, dtype)  # type: ignore[arg-type]
        if isinstance(x, Tensor) and x.is_nested:
            raise RuntimeError("vsum: x is a nested tensor; use its values()")
    if dtype is torch.float32:
        return _ops.total(x)  # passing the default would cost a microsecond
    _ops.check_dtype(dtype)
    return _ops.total(x, dtype)
