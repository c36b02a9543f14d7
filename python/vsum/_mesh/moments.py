"""Variances, masked means and Statistics of DTensors: what needs each output's moments."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.distributed.tensor import DTensor

from .. import _ops
from . import layouts
from .reductions import (
    Sum,
    cuts_of,
    finished,
    local,
    mesh_mask,
    refuse_partial,
    register,
    result_of,
    result_spec,
    spread,
)


class _Moments:
    """The moments of each output of a reduction, over all the ranks. That is one all-reduce."""

    def __init__(
        self, x: DTensor, dim: _ops.Dims, keepdim: bool, where: Any, skip_nan: bool
    ) -> None:
        self.x, self.dims, self.keepdim = x, _ops.reduced_dims(dim, x.ndim), keepdim
        own = _ops.select(
            x.to_local(), _ops.VAR, _ops.MOMENTS, dim, keepdim, local(where), skip_nan
        )
        self.words = layouts.all_reduced(own, "sum", x.device_mesh, cuts_of(x, self.dims))

    def _outline(self, function: int, code: int) -> Tensor:
        return _ops.outline(self.x, function, code, self.dims, self.keepdim, None)

    def _result(self, shard: Tensor, whole: Tensor) -> DTensor:
        return result_of(self.x, self.dims, self.keepdim, shard, whole)

    def count(self) -> DTensor:
        counts = self.words[..., 0, -1] if self.x.is_complex() else self.words[..., -1]
        return self._result(counts.contiguous(), self._outline(_ops.NORM, 0).long())

    def mean(self, code: int) -> DTensor:
        whole = self._outline(_ops.MEAN, code)
        return self._result(finished(self.words, _ops.MEAN, whole, None), whole)

    def variance(self, function: int, code: int, correction: int) -> DTensor:
        whole = self._outline(_ops.NORM, abs(code))  # a norm is real too, and of the same type
        code, of_parts = _ops.result_code(whole.dtype), self.x.is_complex()
        shard = _ops.finish_moments(self.words, function, code, correction, of_parts)
        return self._result(shard, whole)


def _is_cut(x: DTensor, dim: _ops.Dims) -> bool:
    """Whether this rank shares its outputs with others."""
    is_member = x.device_mesh.get_coordinate() is not None
    return is_member and bool(cuts_of(x, _ops.reduced_dims(dim, x.ndim)))


def _variance_of_shards(
    x: DTensor,
    function: int,
    code: int,
    dim: _ops.Dims,
    keepdim: bool,
    where: Any,
    correction: int,
    with_mean: bool,
) -> tuple[DTensor, DTensor]:
    """`_ops.variance` of DTensors."""
    shaping, options = (function, code, dim, keepdim), (correction, with_mean)
    wholes = _ops.variance(_ops.meta(x), *shaping, _ops.meta(where), *options)
    where, own = _checked_mask(where, x), x.to_local()
    nothing = [own.new_zeros(0, dtype=whole.dtype) for whole in wholes]
    if _is_cut(x, dim):
        moments = _Moments(x, dim, keepdim, where, False)
        result = moments.variance(function, code, correction)
        mean = moments.mean(code) if with_mean else None
    else:
        is_member = x.device_mesh.get_coordinate() is not None
        shards = _ops.variance(own, *shaping, local(where), *options) if is_member else nothing
        dims = _ops.reduced_dims(dim, x.ndim)
        result = result_of(x, dims, keepdim, shards[0], wholes[0])
        mean = result_of(x, dims, keepdim, shards[1], wholes[1]) if with_mean else None
    return result, layouts.replicated(nothing[1], x._spec) if mean is None else mean


register("vsum::_variance", _variance_of_shards)


def _checked_mask(where: Any, x: Any) -> Any:
    if where is not None:
        return mesh_mask(where, x)
    refuse_partial(x, "x")
    return None


class _Call(NamedTuple):
    function: int  # MEAN, VAR or STD
    code: int
    dim: _ops.Dims
    keepdim: bool
    skip_nan: bool
    correction: int


class _FromMoments(torch.autograd.Function):
    """A mean, and perhaps a variance, whose backward pass does not communicate.

    The operators' own backward finds each count, mean and root anew. torch.compile may move such an
    all-reduce to the forward pass on some ranks only, if their shards differ in size.

    The outputs are the mean and then, for a variance: its result, and the mean and root in the
    default type, since the call's own may have 16 bits. As outputs, those have derivatives too.
    """

    @staticmethod
    def forward(ctx: Any, x: DTensor, where: Any, call: _Call) -> tuple[DTensor, ...]:
        moments = _Moments(x, call.dim, call.keepdim, where, call.skip_nan)
        outputs = [moments.mean(call.code)]
        if call.function != _ops.MEAN:
            outputs += [moments.variance(call.function, call.code, call.correction)]
            outputs += [moments.mean(0), moments.variance(_ops.STD, 0, call.correction)]
        working = _ops.meta(x).to(_ops.outline(x, _ops.MEAN, 0, None, False, None).dtype)
        dense = layouts.spec_like(x._spec, x.placements, working)
        shard_shape = x.to_local().shape
        ctx.sum = Sum(_ops.SUM, moments.dims, call.keepdim, shard_shape, dense, outputs[0]._spec)
        ctx.call, ctx.working_type = call, working.dtype
        ctx.set_materialize_grads(False)
        needs_x = call.skip_nan or call.function != _ops.MEAN
        ctx.save_for_backward(x if needs_x else None, where, moments.count(), *outputs[2:])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, None, None]:
        (x, kept, count, *centre_and_root), of, call = ctx.saved_tensors, ctx.sum, ctx.call
        x = None if x is None else x.to(ctx.working_type)
        kept = torch.eq(x, x) if call.skip_nan and x is not None else kept

        def masked(values: Any) -> Any:
            return values if kept is None else torch.where(kept, values, 0)

        parts = []
        for i, grad in enumerate(grads):
            if grad is None:
                continue
            grad = layouts.placed(grad, of.result, of.result.placements)
            grad = grad.to(torch.promote_types(grad.dtype, torch.float32))
            if i % 2 == 0:  # of a mean
                parts.append(spread(grad / count.clamp_min(1), of))
                continue
            # An output with no elements gets finite stand-ins, or NaNs would reach the second
            # derivative. As in torch, a root of zero has slopes of zero.
            (centre, root), is_empty = centre_and_root, count == 0
            scale = grad / (count - call.correction).clamp_min(0).masked_fill(is_empty, 1)
            if i == 1 and call.function == _ops.VAR:
                scale = 2 * scale
            else:
                scale = scale / root.masked_fill(is_empty | (root == 0), torch.inf)
            deviations = masked(x) - spread(centre.masked_fill(is_empty, 0), of)
            parts.append(deviations * spread(scale, of))
        return masked(sum(parts[1:], parts[0])) if parts else None, None, None


def _records_across_ranks(x: DTensor, dim: _ops.Dims) -> bool:
    """Whether the operator would record a backward pass that may communicate."""
    # torch.func would not take _FromMoments.
    records = x.requires_grad and torch.is_grad_enabled() and not _are_functorch_transforms_active()
    return records and _is_cut(x, dim)


def mesh_select(
    x: Any, function: int, code: int, dim: _ops.Dims, keepdim: bool, where: Any, skip_nan: bool
) -> Tensor:
    where = _checked_mask(where, x)
    _ops.outline(x, function, code, dim, keepdim, None)  # for its checks
    if function == _ops.MEAN and _records_across_ranks(x, dim):
        call = _Call(function, code, dim, keepdim, skip_nan, 0)
        mean: Tensor = _FromMoments.apply(x, where, call)[0]  # type: ignore[no-untyped-call]
        return mean
    if function == _ops.NORM and _records_across_ranks(x, dim):  # a plain norm keeps its result
        cleared = torch.where(where, x.float() if x.itemsize == 1 else x, 0)
        return _ops.reduce(cleared, function, code, dim, keepdim, None)
    return _ops.select(x, function, code, dim, keepdim, where, skip_nan)


def mesh_variance(
    x: Any,
    function: int,
    code: int,
    dim: _ops.Dims,
    keepdim: bool,
    where: Any,
    correction: int,
    with_mean: bool,
) -> tuple[Tensor, Tensor]:
    where = _checked_mask(where, x)
    _ops.variance(_ops.meta(x), function, code, dim, keepdim, None, correction, with_mean)
    if not _records_across_ranks(x, dim):
        return _ops.variance(x, function, code, dim, keepdim, where, correction, with_mean)
    call = _Call(function, code, dim, keepdim, False, correction)
    mean, result, _, _ = _FromMoments.apply(x, where, call)  # type: ignore[no-untyped-call]
    return result, mean


def add_own_moments(state: Tensor, x: Any, dim: _ops.Dims, where: Any) -> None:
    """`_ops.add_moments` of the elements that this rank counts."""
    mask = local(_checked_mask(where, x))
    # Every rank refuses alike, even one that has nothing to add.
    outline = _ops.meta(x).requires_grad_(x.requires_grad)
    _ops.add_moments(_ops.meta(state), outline, dim, None)
    if not layouts.is_first_replica(x.device_mesh, x.placements):
        return
    leading = list(range(x.ndim - state.ndim + 1))
    dims = leading if dim is None else _ops.reduced_dims(dim, x.ndim)
    own, shape = x.to_local(), state.shape[:-1]
    if cuts_of(x, dims) == cuts_of(x, range(x.ndim)):
        _ops.add_moments(state, own, dim, mask)
        return
    # This rank holds only some of the places. Their numbers are sharded likewise, to find which.
    numbers = torch.arange(shape.numel(), device=own.device).view(shape)
    spec = result_spec(x, dims, False, numbers)
    places = layouts.placed(layouts.replicated(numbers, x._spec), spec, spec.placements).to_local()
    part = places.new_zeros(*places.shape, state.shape[-1])
    _ops.add_moments(part, own, dim, mask)
    moments = places.new_zeros(state.shape)
    moments.flatten(0, -2).index_copy_(0, places.flatten(), part.flatten(0, -2))
    _ops.merge(state, moments)


# Dynamo cannot follow a spec, but the tracers after it can.
torch.compiler.allow_in_graph([mesh_select, mesh_variance, add_own_moments])
