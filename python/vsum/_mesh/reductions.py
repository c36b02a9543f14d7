"""Reductions of DTensors: each rank reduces its shard, and only integers travel."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.distributed.tensor import DTensor, Placement, Replicate
from torch.distributed.tensor._dtensor_spec import DTensorSpec

from .. import _ops
from . import layouts


def local(x: Any) -> Any:
    return None if x is None else x.to_local()


def cuts_of(x: DTensor, dims: Sequence[int]) -> list[int]:
    """The dimensions of the mesh that shard one of these of `x`."""
    return [i for i, placement in enumerate(x.placements) if layouts.cut_dim(placement) in dims]


def result_spec(x: DTensor, dims: list[int], keepdim: bool, whole: Tensor) -> DTensorSpec:
    """For a reduction of `x`, of the shape of `whole`. It is sharded where a kept dimension was."""
    placements: list[Placement] = []
    for placement in x.placements:
        d = layouts.cut_dim(placement)
        if d is None or d in dims:
            placements.append(Replicate())
        else:
            placements.append(layouts.moved(placement, d - sum(r < d for r in dims if not keepdim)))
    return layouts.spec_like(x._spec, placements, whole)


def result_of(x: DTensor, dims: list[int], keepdim: bool, shard: Tensor, whole: Tensor) -> DTensor:
    return layouts.assembled(shard, result_spec(x, dims, keepdim, whole))


def refuse_partial(x: DTensor, name: str) -> None:
    if any(placement.is_partial() for placement in x.placements):
        raise RuntimeError(
            f"vsum: {name} has a Partial placement, so its elements are not yet known; "
            "redistribute() it to Shard or Replicate first"
        )


def own_elements(x: DTensor, name: str) -> Tensor:
    """The elements that this rank counts, so that over all ranks each is counted once."""
    refuse_partial(x, name)
    shard = x.to_local()
    # An empty view keeps the type and the need for a gradient, so every rank refuses alike.
    return shard if layouts.is_first_replica(x.device_mesh, x.placements) else shard[None][:0]


def _broadcast(x: DTensor, shape: torch.Size) -> Any:
    if x.shape == shape:
        return x
    # torch cannot expand a dimension that is cut, nor in every version a strided shard.
    ones = [d for d, size in enumerate(x.shape) if size == 1]
    if cuts_of(x, ones) or layouts.is_strided(x.placements):
        x = layouts.placed(x, x._spec, [Replicate()] * x.device_mesh.ndim)
    return x.expand(shape)


def _check_pair(x: Any, y: Any, second: str) -> None:
    for name, tensor, other in (("x", x, second), (second, y, "x")):
        if not isinstance(tensor, DTensor):
            raise TypeError(
                f"vsum: {name} is a plain tensor and {other} a DTensor; use "
                f"distribute_tensor({name}, {other}.device_mesh)"
            )
        refuse_partial(tensor, name)
    if x.device_mesh != y.device_mesh:
        raise RuntimeError(
            f"vsum: x and {second} are on different meshes; distribute both over one"
        )


def _aligned(x: Any, y: Any) -> tuple[DTensor, DTensor]:
    """A dot's factors, broadcast and sharded alike: as `x` is, or where it is whole, as `y`."""
    _check_pair(x, y, "y")
    shape = torch.broadcast_shapes(x.shape, y.shape)
    x, y = _broadcast(x, shape), _broadcast(y, shape)
    model = y if all(each.is_replicate() for each in x.placements) else x
    placements = model.placements
    # What a strided shard means depends on the other placements, so those cannot be mixed.
    if not layouts.is_strided(x.placements + y.placements):
        pairs = zip(x.placements, y.placements, strict=True)
        placements = [theirs if ours.is_replicate() else ours for ours, theirs in pairs]
    return layouts.placed(x, model._spec, placements), layouts.placed(y, model._spec, placements)


def mesh_mask(where: Any, x: Any) -> Tensor:
    """`where` with the shape and placements of `x`. Only its own elements move or take memory."""
    _check_pair(x, where, "where")
    _ops.select(_ops.meta(x), _ops.SUM, 0, None, False, _ops.meta(where), False)  # for its checks
    lead = x.ndim - where.ndim
    placements: list[Placement] = []
    for placement in x.placements:
        d = layouts.cut_dim(placement)
        if d is None or d < lead or where.shape[d - lead] != x.shape[d]:
            placements.append(Replicate())
        else:
            placements.append(layouts.moved(placement, d - lead))
    shard = layouts.placed(where, x._spec, placements).to_local()
    if x.device_mesh.get_coordinate() is not None:
        shard = shard.expand(x._local_tensor.shape)
    whole = torch.empty(x.shape, dtype=torch.bool, device="meta")
    return layouts.assembled(shard, layouts.spec_like(x._spec, x.placements, whole))


def finished(words: Tensor, function: int, whole: Tensor, count: int | None) -> Tensor:
    """A sum, mean, norm or dot of the type of `whole`, from totals, or with no count moments."""
    code = abs(_ops.result_code(whole.dtype))
    if count is None:
        shard = _ops.finish_moments(words, function, code, 0, False)
    else:
        shard = _ops.finish(words, function, code, count)
    return torch.view_as_complex(shard) if whole.is_complex() else shard


def _reduce_shards(
    op: Callable[..., Tensor],
    x: DTensor,
    function: int,
    code: int,
    dim: _ops.Dims,
    keepdim: bool,
    other: Any,
    *options: Any,
) -> DTensor:
    """`_ops.reduce`, whose other tensor is y, or `_ops.select`, whose is `where`."""
    whole = op(_ops.meta(x), function, code, dim, keepdim, _ops.meta(other), *options)
    if other is not None:
        x, other = _aligned(x, other) if op is _ops.reduce else (x, mesh_mask(other, x))
    refuse_partial(x, "x")
    mesh, dims = x.device_mesh, _ops.reduced_dims(dim, x.ndim)
    cuts = cuts_of(x, dims)

    def joined(function: int, code: int) -> Tensor:
        own = op(x.to_local(), function, code, dim, keepdim, local(other), *options)
        return layouts.all_reduced(own, "sum", mesh, cuts)

    if mesh.get_coordinate() is None:  # as in torch, a rank outside the mesh takes no part
        shard = x.to_local().new_zeros(0, dtype=whole.dtype)
    elif not cuts or whole.dtype == torch.int64:
        shard = joined(function, code)
    elif op is _ops.select and function == _ops.MEAN:  # only moments count what was kept
        shard = finished(joined(_ops.VAR, _ops.MOMENTS), function, whole, None)
    else:
        count = math.prod([x.shape[d] for d in dims])
        shard = finished(joined(function, _ops.TOTALS), function, whole, count)
    return result_of(x, dims, keepdim, shard, whole)


class Sum(NamedTuple):
    """What the derivatives of a sum or mean need to know of it."""

    function: int
    dims: list[int]
    keepdim: bool
    shard_shape: torch.Size
    input: DTensorSpec
    result: DTensorSpec


class _MeshSum(torch.autograd.Function):
    """A sum or mean whose gradient is sharded as `x` is. The operator's own would be replicated."""

    @staticmethod
    def forward(
        ctx: Any, x: DTensor, function: int, code: int, dim: _ops.Dims, keepdim: bool
    ) -> Any:
        result: Any = _ops.reduce(x, function, code, dim, keepdim, None)
        dims = _ops.reduced_dims(dim, x.ndim)
        dense = layouts.spec_like(x._spec, x.placements, x)
        ctx.sum = Sum(function, dims, keepdim, x.to_local().shape, dense, result._spec)
        return result

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[DTensor, None, None, None, None]:
        return spread(grad, ctx.sum), None, None, None, None


class _Spread(torch.autograd.Function):
    """Gives each term of a sum or mean its output's gradient. Its own gradient is that sum."""

    @staticmethod
    def forward(ctx: Any, grad: DTensor, of: Sum) -> DTensor:
        ctx.sum, ctx.code = of, _ops.result_code(grad.dtype)
        assert of.input.tensor_meta is not None
        shape, _, dtype = of.input.tensor_meta
        shard = grad.to_local()
        if of.function == _ops.MEAN:
            shard = shard / math.prod([shape[d] for d in of.dims])
        if of.input.mesh.get_coordinate() is not None:
            sizes = [1 if d in of.dims else size for d, size in enumerate(of.shard_shape)]
            shard = shard.reshape(sizes).expand(of.shard_shape)
        # Dense, or autograd would replicate an uneven gradient to change its strides.
        dense = shard.to(dtype, memory_format=torch.contiguous_format, copy=True)
        return layouts.assembled(dense, of.input)

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[Tensor, None]:
        of = ctx.sum
        return mesh_reduce(layouts.settled(grad), of.function, ctx.code, of.dims, of.keepdim), None


def spread(grad: Any, of: Sum) -> Any:
    return _Spread.apply(layouts.placed(grad, of.result, of.result.placements), of)  # type: ignore[no-untyped-call]


def mesh_reduce(
    x: Any, function: int, code: int, dim: _ops.Dims, keepdim: bool, y: Any = None
) -> Tensor:
    # torch.func would take neither _MeshSum nor a redistribution that records a gradient.
    if not _are_functorch_transforms_active():
        if function in (_ops.SUM, _ops.MEAN):
            result: Tensor = _MeshSum.apply(x, function, code, dim, keepdim)  # type: ignore[no-untyped-call]
            return result
        if y is not None:  # above autograd, so each gradient returns to its factor's placements
            _ops.outline(x, function, code, dim, keepdim, y)
            x, y = _aligned(x, y)
    return _ops.reduce(x, function, code, dim, keepdim, y)


def register(name: str, of_shards: Callable[..., Any]) -> None:
    """Says what an operator does with DTensors, below autograd."""

    def rule(_kind: type, _op: Any, _types: Any, args: tuple[Any, ...], _kwargs: Any) -> Any:
        return of_shards(*(each.detach() if isinstance(each, Tensor) else each for each in args))

    torch.library.register_torch_dispatch(name, DTensor, rule)


def _cumsum_of_shards(x: DTensor, dim: int, code: int, reverse: bool) -> DTensor:
    """Shards along `dim` are gathered, and cut again afterwards."""
    whole = _ops.cumsum(_ops.meta(x), dim, code, reverse)
    if reverse:  # a gradient, whose placements the caller did not choose
        x = layouts.settled(x)
    refuse_partial(x, "x")
    cuts = cuts_of(x, _ops.reduced_dims([dim], x.ndim))
    # What a strided shard means depends on the other placements, so those go with it.
    if cuts and layouts.is_strided(x.placements):
        cuts = list(range(x.device_mesh.ndim))
    placements = [Replicate() if i in cuts else each for i, each in enumerate(x.placements)]
    lines = layouts.placed(x, x._spec, placements).to_local()
    if x.device_mesh.get_coordinate() is None:
        shard = lines.new_zeros(0, dtype=whole.dtype)
    else:
        shard = _ops.cumsum(lines, dim, code, reverse)
    result = layouts.assembled(shard, layouts.spec_like(x._spec, placements, whole))
    return layouts.placed(result, x._spec, x.placements)


register("vsum::_cumsum", _cumsum_of_shards)
register("vsum::_reduce", partial(_reduce_shards, _ops.reduce))
register("vsum::_select", partial(_reduce_shards, _ops.select))


class _MeshGreatest(torch.autograd.Function):
    """`_ops.greatest` of a DTensor. torch's fails on an empty shard, and may lose a NaN."""

    @staticmethod
    def forward(ctx: Any, x: DTensor, dim: _ops.Dims) -> DTensor:
        whole = _ops.greatest(torch.empty(x.shape, dtype=x.dtype, device="meta"), dim)
        own, mesh, dims = x.to_local(), x.device_mesh, _ops.reduced_dims(dim, x.ndim)
        if mesh.get_coordinate() is None:
            shard = own.new_zeros(0, dtype=whole.dtype)
        else:
            sizes = [1 if d in dims else size for d, size in enumerate(own.shape)]
            bits = _ops.ordered_bits(
                _ops.greatest(own if own.numel() else own.new_zeros(sizes), dim)
            )
            bits = layouts.all_reduced(bits, "max", mesh, cuts_of(x, dims))
            shard = bits.view(torch.float64).to(whole.dtype)
        result = result_of(x, dims, True, shard, whole)
        magnitudes = torch.empty(x.shape, dtype=whole.dtype, device="meta")
        spec = layouts.spec_like(x._spec, x.placements, magnitudes)
        ctx.sum = Sum(_ops.SUM, dims, True, own.shape, spec, result._spec)
        ctx.save_for_backward(x, result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[Tensor, None]:
        """As in torch, the elements that tie for the greatest share its gradient."""
        x, result = (each.detach() for each in ctx.saved_tensors)
        ties = (x.abs() == spread(result, ctx.sum)) | x.isnan()
        count = mesh_reduce(ties, _ops.SUM, 0, ctx.sum.dims, True)
        grad = layouts.placed(grad, ctx.sum.result, ctx.sum.result.placements)
        return spread(grad / count, ctx.sum) * (x.sgn() * ties), None


def mesh_greatest(x: Any, dim: _ops.Dims) -> Tensor:
    result: Tensor = _MeshGreatest.apply(layouts.settled(x), dim)  # type: ignore[no-untyped-call]
    return result


# Dynamo cannot follow a spec, but the tracers after it can.
torch.compiler.allow_in_graph([mesh_reduce, mesh_greatest, mesh_mask])
