"""Rules for torch.vmap. The batch becomes a kept dimension, so a reduction stays one call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _ops


def _batch_first(tensor: Tensor, batch_dim: int | None) -> Tensor:
    return tensor[None] if batch_dim is None else tensor.movedim(batch_dim, 0)


def _member(batch: Tensor) -> Tensor:
    return torch.empty(batch.shape[1:], dtype=batch.dtype, device="meta")


def _reduce_rule(
    op: Callable[..., Any],
    info: Any,
    batch_dims: tuple[Any, ...],
    x: Tensor,
    function: int,
    code: int,
    dim: _ops.Dims,
    keepdim: bool,
    other: Tensor | None,
    *options: Any,
) -> tuple[Any, Any]:
    """For `reduce`, whose other tensor is y, and `select` and `variance`, whose is `where`."""
    x = _batch_first(x, batch_dims[0])
    other = None if other is None else _batch_first(other, batch_dims[5])
    member = None if other is None else _member(other)
    one = op(_member(x), function, code, dim, keepdim, member, *options)
    ndim = max(x.ndim, 0 if other is None else other.ndim) - 1

    def aligned(batch: Tensor) -> Tensor:
        # Dimension 1 is new and is always reduced, since no dimensions at all would mean every one.
        return batch[(slice(None), *[None] * (ndim + 2 - batch.ndim))]

    x = aligned(x.expand(info.batch_size, *x.shape[1:]))
    other = None if other is None else aligned(other)
    dims = [1, *(d + 2 for d in _ops.reduced_dims(dim, ndim))]
    result = op(x, function, code, dims, False, other, *options)
    if op is not _ops.variance:
        return result.view(info.batch_size, *one.shape), 0
    (spread, mean), with_mean = result, options[1]
    spread = spread.view(info.batch_size, *one[0].shape)
    return ((spread, mean.view(spread.shape)), (0, 0)) if with_mean else ((spread, mean), (0, None))


def _finish_rule(
    op: Callable[..., Tensor], _: Any, batch_dims: tuple[Any, ...], totals: Tensor, *options: Any
) -> tuple[Tensor, int]:
    return op(_batch_first(totals, batch_dims[0]).contiguous(), *options), 0


def _list_norm_rule(
    info: Any, batch_dims: tuple[Any, ...], tensors: list[Tensor], function: int, code: int
) -> tuple[Tensor, int]:
    """One call for each tensor, as a list cannot keep a dimension."""
    one = _ops.list_norm([_member(tensor[None]) for tensor in tensors], function, code)
    total, home = _ops.WIDEST_TOTALS[function], tensors[0].device
    terms = torch.zeros((info.batch_size, _ops.words_in(total)), dtype=torch.int64, device=home)
    for tensor, batch_dim in zip(tensors, batch_dims[0], strict=True):
        batch = _batch_first(tensor.detach(), batch_dim)[:, None]
        dims = list(range(1, batch.ndim))
        terms = terms + _ops.reduce(batch, function, total, dims, False, None).to(home)
    if code == total:
        return terms, 0
    return _ops.finish(terms, function, _ops.result_code(one.dtype), 1), 0


def _sum_rule(
    _: Any, dims: tuple[int | None, int | None], data: Tensor, out: Tensor
) -> tuple[Tensor, int]:
    data_dim, out_dim = dims
    if out_dim is None:
        raise RuntimeError("vsum: vmap maps data but not out; map out too, or use vsum.sum(data)")
    for i in range(out.shape[out_dim]):
        member = data if data_dim is None else data.select(data_dim, i)
        torch.ops.vsum.sum(member, out.select(out_dim, i))
    return out.view(out.shape[out_dim]), 0


def _scatter_rule(
    of_slices: bool,
    info: Any,
    batch_dims: tuple[Any, ...],
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
) -> tuple[Tensor, int]:
    """An index_add whose index is mapped becomes a scatter_add whose index is expanded."""
    x_dim, _, index_dim, source_dim = batch_dims
    batches = [
        _batch_first(*each) for each in ((x, x_dim), (index, index_dim), (source, source_dim))
    ]
    scatter = _ops.index_add if of_slices else _ops.scatter_add
    one = scatter(_member(batches[0]), dim, _member(batches[1]), _member(batches[2]))
    vectors = [each[:, None] if each.ndim == 1 else each for each in batches]
    x, indices, source = (each.expand(info.batch_size, *each.shape[1:]) for each in vectors)
    dim = dim % (x.ndim - 1) + 1
    if of_slices and index_dim is None:
        result = _ops.index_add(x, dim, index, source)
    else:
        if of_slices:
            sizes = [size if d in (0, dim) else 1 for d, size in enumerate(source.shape)]
            indices = indices.view(sizes).expand_as(source)
        result = _ops.scatter_add(x, dim, indices, source)
    return result.view(info.batch_size, *one.shape), 0


def _cumsum_rule(
    _: Any, batch_dims: tuple[Any, ...], x: Tensor, dim: int, code: int, reverse: bool
) -> tuple[Tensor, int]:
    x = _batch_first(x, batch_dims[0])
    _ops.cumsum(_member(x), dim, code, reverse)  # for its checks
    vectors = x[:, None] if x.ndim == 1 else x
    return _ops.cumsum(vectors, dim % (vectors.ndim - 1) + 1, code, reverse).view(x.shape), 0


torch.library.register_vmap("vsum::_cumsum", _cumsum_rule)
torch.library.register_vmap("vsum::_index_add", partial(_scatter_rule, True))
torch.library.register_vmap("vsum::_scatter_add", partial(_scatter_rule, False))
torch.library.register_vmap("vsum::_reduce", partial(_reduce_rule, _ops.reduce))
torch.library.register_vmap("vsum::_select", partial(_reduce_rule, _ops.select))
torch.library.register_vmap("vsum::_variance", partial(_reduce_rule, _ops.variance))
torch.library.register_vmap("vsum::_finish", partial(_finish_rule, _ops.finish))
torch.library.register_vmap("vsum::_finish_moments", partial(_finish_rule, _ops.finish_moments))
torch.library.register_vmap("vsum::_list_norm", _list_norm_rule)
torch.library.register_vmap("vsum::sum", _sum_rule)
