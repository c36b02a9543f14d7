"""Reductions of DTensors: each rank reduces its shard, and only integers travel."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.distributed.tensor import DTensor, Placement, Replicate
from torch.distributed.tensor._dtensor_spec import DTensorSpec

from . import _meshes, _ops


def _cuts(x: DTensor, dims: Sequence[int]) -> list[int]:
    """The dimensions of the mesh that shard one of these of `x`."""
    return [i for i, placement in enumerate(x.placements) if _meshes.cut_dim(placement) in dims]


def _result(x: DTensor, dims: list[int], keepdim: bool, shard: Tensor, whole: Tensor) -> DTensor:
    """A reduction of `x`, of the shape of `whole`. It is sharded where a kept dimension was."""
    placements: list[Placement] = []
    for placement in x.placements:
        d = _meshes.cut_dim(placement)
        if d is None or d in dims:
            placements.append(Replicate())
        else:
            placements.append(_meshes.moved(placement, d - sum(r < d for r in dims if not keepdim)))
    return _meshes.assembled(shard, _meshes.spec_like(x._spec, placements, whole))


def _refuse_partial(x: DTensor, name: str) -> None:
    if any(placement.is_partial() for placement in x.placements):
        raise RuntimeError(
            f"vsum: {name} has a Partial placement, so its elements are not yet known; "
            "redistribute() it to Shard or Replicate first"
        )


def own_elements(x: DTensor, name: str) -> Tensor:
    """The elements that this rank counts, so that over all ranks each is counted once."""
    _refuse_partial(x, name)
    shard = x.to_local()
    # An empty view keeps the type and the need for a gradient, so every rank refuses alike.
    return shard if _meshes.is_first_replica(x.device_mesh, x.placements) else shard[None][:0]


def _broadcast(x: DTensor, shape: torch.Size) -> Any:
    if x.shape == shape:
        return x
    # torch cannot expand a dimension that is cut, nor in every version a strided shard.
    ones = [d for d, size in enumerate(x.shape) if size == 1]
    if _cuts(x, ones) or _meshes.is_strided(x.placements):
        x = _meshes.placed(x, x._spec, [Replicate()] * x.device_mesh.ndim)
    return x.expand(shape)


def _aligned(x: Any, y: Any) -> tuple[DTensor, DTensor]:
    """A dot's factors, broadcast and sharded alike: as `x` is, or where it is whole, as `y`."""
    for name, factor, other in (("x", x, "y"), ("y", y, "x")):
        if not isinstance(factor, DTensor):
            raise TypeError(
                f"vsum: {name} is a plain tensor and {other} a DTensor; use "
                f"distribute_tensor({name}, {other}.device_mesh)"
            )
        _refuse_partial(factor, name)
    if x.device_mesh != y.device_mesh:
        raise RuntimeError("vsum: x and y are on different meshes; distribute both over one")
    shape = torch.broadcast_shapes(x.shape, y.shape)
    x, y = _broadcast(x, shape), _broadcast(y, shape)
    model = y if all(each.is_replicate() for each in x.placements) else x
    placements = model.placements
    # What a strided shard means depends on the other placements, so those cannot be mixed.
    if not _meshes.is_strided(x.placements + y.placements):
        pairs = zip(x.placements, y.placements, strict=True)
        placements = [theirs if ours.is_replicate() else ours for ours, theirs in pairs]
    return _meshes.placed(x, model._spec, placements), _meshes.placed(y, model._spec, placements)


def _reduce_shards(
    x: DTensor, function: int, code: int, dim: _ops.Dims, keepdim: bool, y: DTensor | None
) -> DTensor:
    """`_ops.reduce` of DTensors."""
    whole = _ops.outline(x, function, code, dim, keepdim, y)
    _refuse_partial(x, "x")
    if y is not None:
        x, y = _aligned(x, y)
    mesh, dims = x.device_mesh, _ops.reduced_dims(dim, x.ndim)
    cuts = _cuts(x, dims)
    own, other = x.to_local(), None if y is None else y.to_local()
    if mesh.get_coordinate() is None:  # as in torch, a rank outside the mesh takes no part
        shard = own.new_zeros(0, dtype=whole.dtype)
    elif not cuts or whole.dtype == torch.int64:
        shard = _ops.reduce(own, function, code, dim, keepdim, other)
        shard = _meshes.all_reduced(shard, "sum", mesh, cuts)
    else:
        totals = _ops.reduce(own, function, _ops.TOTALS, dim, keepdim, other)
        totals = _meshes.all_reduced(totals, "sum", mesh, cuts)
        count = math.prod([x.shape[d] for d in dims])
        shard = _ops.finish(totals, function, abs(_ops.result_code(whole.dtype)), count)
        if whole.is_complex():
            shard = torch.view_as_complex(shard)
    return _result(x, dims, keepdim, shard, whole)


class _Sum(NamedTuple):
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
        dense = _meshes.spec_like(x._spec, x.placements, x)
        ctx.sum = _Sum(function, dims, keepdim, x.to_local().shape, dense, result._spec)
        return result

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[DTensor, None, None, None, None]:
        return _spread(grad, ctx.sum), None, None, None, None


class _Spread(torch.autograd.Function):
    """Gives each term of a sum or mean its output's gradient. Its own gradient is that sum."""

    @staticmethod
    def forward(ctx: Any, grad: DTensor, of: _Sum) -> DTensor:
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
        return _meshes.assembled(dense, of.input)

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[Tensor, None]:
        of = ctx.sum
        return mesh_reduce(_meshes.settled(grad), of.function, ctx.code, of.dims, of.keepdim), None


def _spread(grad: Any, of: _Sum) -> Any:
    return _Spread.apply(_meshes.placed(grad, of.result, of.result.placements), of)  # type: ignore[no-untyped-call]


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


def _reduce_rule(
    _kind: type, _op: Any, _types: Any, args: tuple[Any, ...], _kwargs: Any
) -> DTensor:
    """What the operator does with DTensors, below autograd."""
    x, function, code, dim, keepdim, y = args
    return _reduce_shards(
        x.detach(), function, code, dim, keepdim, None if y is None else y.detach()
    )


torch.library.register_torch_dispatch("vsum::_reduce", DTensor, _reduce_rule)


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
            bits = _meshes.all_reduced(bits, "max", mesh, _cuts(x, dims))
            shard = bits.view(torch.float64).to(whole.dtype)
        result = _result(x, dims, True, shard, whole)
        magnitudes = torch.empty(x.shape, dtype=whole.dtype, device="meta")
        spec = _meshes.spec_like(x._spec, x.placements, magnitudes)
        ctx.sum = _Sum(_ops.SUM, dims, True, own.shape, spec, result._spec)
        ctx.save_for_backward(x, result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[Tensor, None]:
        """As in torch, the elements that tie for the greatest share its gradient."""
        x, result = (each.detach() for each in ctx.saved_tensors)
        ties = (x.abs() == _spread(result, ctx.sum)) | x.isnan()
        count = mesh_reduce(ties, _ops.SUM, 0, ctx.sum.dims, True)
        grad = _meshes.placed(grad, ctx.sum.result, ctx.sum.result.placements)
        return _spread(grad / count, ctx.sum) * (x.sgn() * ties), None


def mesh_greatest(x: Any, dim: _ops.Dims) -> Tensor:
    result: Tensor = _MeshGreatest.apply(_meshes.settled(x), dim)  # type: ignore[no-untyped-call]
    return result


# Dynamo cannot follow a spec, but the tracers after it can.
torch.compiler.allow_in_graph([mesh_reduce, mesh_greatest])
