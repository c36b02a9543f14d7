"""The sum of a DTensor: each rank adds its shard, and only the integer totals travel."""

from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate

from . import _ops


def _after_a_local_sum(placements: tuple[Placement, ...]) -> list[Placement]:
    return [Replicate() if each.is_replicate() else Partial() for each in placements]


class _MeshSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: DTensor, dtype: torch.dtype) -> DTensor:
        shard, mesh = x.to_local(), x.device_mesh
        ctx.layout = (shard.shape, x.shape, x.dtype, mesh, x.placements)
        state = _ops.empty_state(shard.device)
        _ops.add(state, [shard])
        state = DTensor.from_local(state, mesh, _after_a_local_sum(x.placements)).full_tensor()
        return DTensor.from_local(_ops.round_state(state, dtype), mesh, [Replicate()] * mesh.ndim)

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[DTensor, None]:
        shard_shape, shape, dtype, mesh, placements = ctx.layout
        whole = grad.redistribute(mesh, [Replicate()] * mesh.ndim)
        scale = whole.to_local(grad_placements=_after_a_local_sum(placements))
        # Dense, because autograd would replicate an uneven gradient whose strides it had to change.
        shard = scale.to(dtype).expand(shard_shape).contiguous()
        stride = torch.empty(shape, device="meta").stride()
        return DTensor.from_local(shard, mesh, placements, shape=shape, stride=stride), None


def mesh_sum(x: DTensor, dtype: torch.dtype) -> DTensor:
    if any(placement.is_partial() for placement in x.placements):
        raise RuntimeError(
            "vsum: x has a Partial placement, so its elements are not yet known; "
            "redistribute() it to Shard or Replicate first"
        )
    total: DTensor = _MeshSum.apply(x, dtype)  # type: ignore[no-untyped-call]
    return total
