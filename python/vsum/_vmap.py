"""Rules for torch.vmap: one exact sum for each member of the batch."""

from typing import Any

import torch
from torch import Tensor

from . import _ops


def _totals(x: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    if x.shape[dim] == 0:
        return _ops.total(x, dtype).expand(0)
    return torch.stack([_ops.total(member, dtype) for member in x.unbind(dim)])


def _total_rule(
    _: Any, dims: tuple[int, ...], x: Tensor, dtype: torch.dtype = torch.float32
) -> tuple[Tensor, int]:
    return _totals(x, dims[0], dtype), 0


def _sum_rule(
    _: Any, dims: tuple[int | None, int | None], data: Tensor, out: Tensor
) -> tuple[Tensor, int]:
    data_dim, out_dim = dims
    if out_dim is None:
        raise RuntimeError("vsum: vmap maps data but not out; map out too, or use vsum.sum(x)")
    for i in range(out.shape[out_dim]):
        member = data if data_dim is None else data.select(data_dim, i)
        torch.ops.vsum.sum(member, out.select(out_dim, i))
    return out.view(out.shape[out_dim]), 0


torch.library.register_vmap("vsum::_total", _total_rule)
torch.library.register_vmap("vsum::sum", _sum_rule)
