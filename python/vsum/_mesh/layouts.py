"""Where a DTensor's elements lie, and how they and their totals move between its ranks.

A strided shard has two readings. FSDP's stands for an order of the mesh's dimensions, and a view's
for real strides. Only a DTensor's spec tells them apart. `from_local` and `redistribute` take
placements alone, assume FSDP's reading, and misplace a view's elements. So this file takes specs.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import _functional_collectives as collectives
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._redistribute import redistribute_local_tensor
from torch.distributed.tensor.placement_types import _StridedShard

_READING = "use_strided_shard_as_shard_order"  # torch 2.10 has only FSDP's reading
_mesh_order = DTensorSpec._maybe_convert_StridedShard_to_shard_order


def cut_dim(placement: Placement) -> int | None:
    """The tensor's dimension that the placement shards, if any."""
    return placement.dim if isinstance(placement, Shard | _StridedShard) else None


def moved(placement: Placement, dim: int) -> Placement:
    """The same cut, of another of the tensor's dimensions."""
    if isinstance(placement, _StridedShard):
        return _StridedShard(dim, split_factor=placement.split_factor)
    return Shard(dim)


def is_strided(placements: Sequence[Placement]) -> bool:
    return any(isinstance(each, _StridedShard) for each in placements)


def is_first_replica(mesh: DeviceMesh, placements: Sequence[Placement]) -> bool:
    """Whether this rank is the one that counts its shard, of all that hold the same."""
    coordinate = mesh.get_coordinate()
    return coordinate is not None and not any(
        index and placement.is_replicate()
        for index, placement in zip(coordinate, placements, strict=True)
    )


def all_reduced(words: Tensor, op: str, mesh: DeviceMesh, mesh_dims: Sequence[int]) -> Tensor:
    """The "sum" or "max" along these dimensions of the mesh, on the device of `words`."""
    home = words.device
    if mesh_dims and home.type != mesh.device_type:  # a bare "cuda" is the current GPU, not ours
        words = words.to(mesh.device_type)
    for mesh_dim in mesh_dims:
        words = collectives.wait_tensor(collectives.all_reduce(words, op, (mesh, mesh_dim)))
    return words.to(home)


def spec_like(model: DTensorSpec, placements: Sequence[Placement], whole: Tensor) -> DTensorSpec:
    """For a dense tensor of the shape and type of `whole`. It reads strided shards as `model`."""
    meta = TensorMeta(whole.shape, torch.empty(whole.shape, device="meta").stride(), whole.dtype)
    if not is_strided(placements):
        return DTensorSpec(model.mesh, tuple(placements), meta)
    changes: dict[str, Any] = {"tensor_meta": meta, "shard_order": None}
    # `from_local` claims FSDP's reading even for strides that no order of the mesh gives.
    if getattr(model, _READING, False) and not _mesh_order(tuple(placements), model.mesh):
        changes[_READING] = False
    return dataclasses.replace(model, placements=tuple(placements), **changes)


def assembled(shard: Tensor, spec: DTensorSpec) -> DTensor:
    """A DTensor with no history."""
    return DTensor(shard, spec, requires_grad=False)


def replicated(whole: Tensor, model: DTensorSpec) -> DTensor:
    """A tensor that every rank of the model's mesh holds."""
    return assembled(whole, spec_like(model, [Replicate()] * model.mesh.ndim, whole))


def _without_partials(placements: Sequence[Placement]) -> tuple[Placement, ...]:
    return tuple(Replicate() if each.is_partial() else each for each in placements)


class _Redistribute(torch.autograd.Function):
    """`DTensor.redistribute`, to a spec."""

    @staticmethod
    def forward(ctx: Any, x: DTensor, target: DTensorSpec) -> DTensor:
        shard, source = x._local_tensor, x._spec
        ctx.source = source
        # torch can gather a strided shard, and cut one from the whole, but has no sure shorter way.
        if is_strided(source.placements + target.placements):
            whole = spec_like(source, [Replicate()] * source.mesh.ndim, x)
            shard = redistribute_local_tensor(shard, spec_like(source, x.placements, x), whole)
            source = whole
        return assembled(redistribute_local_tensor(shard, source, target).contiguous(), target)

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[DTensor, None]:
        return placed(grad, ctx.source, _without_partials(ctx.source.placements)), None


def placed(x: DTensor, model: DTensorSpec, placements: Sequence[Placement]) -> DTensor:
    """`x` with these placements, whose strided shards are read as those of `model`."""
    if x.placements == tuple(placements):
        return x
    result: DTensor = _Redistribute.apply(x, spec_like(model, placements, x))  # type: ignore[no-untyped-call]
    return result


def settled(x: DTensor) -> DTensor:
    """`x` with each Partial placement reduced, in torch's ordinary arithmetic."""
    return placed(x, x._spec, _without_partials(x.placements))
