"""Running sums."""

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active

from . import _checks, _ops
from ._reductions import is_sharded, register_dtensor_rules


def cumsum(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """The running sum of `x` along `dim`, as `torch.cumsum`: each true prefix sum, rounded once.

    `x` and `dtype` are as for `vsum.sum`, so each output has the bits of `vsum.sum` of its prefix.
    The result is contiguous.
    """
    if is_sharded(x, None) or _are_functorch_transforms_active():
        register_dtensor_rules()
    if type(dim) is not int or not -64 <= dim < 64:
        dim = _checks.one_dim(dim, x)
    return _ops.cumsum(x, dim, 0 if dtype is None else _ops.result_code(dtype), False)
