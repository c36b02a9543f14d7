"""The sum of a DTensor: each rank adds its shard, and only the integer totals travel."""

import sys
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from . import _ops

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor


def is_dtensor_type(kind: type) -> bool:
    # That module is slow to import, and nothing is a DTensor until someone has.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and issubclass(kind, module.DTensor)


def _mesh_total(shard: Tensor, mesh: "DeviceMesh", split: list[bool], dtype: torch.dtype) -> Tensor:
    from torch.distributed.tensor import DTensor, Partial, Replicate

    state = _ops.empty_state(shard.device)
    _ops.add(state, [shard])
    placements = [Partial() if is_split else Replicate() for is_split in split]
    return _ops.round_state(DTensor.from_local(state, mesh, placements).full_tensor(), dtype)


class _MeshSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, shard: Tensor, mesh: "DeviceMesh", split: list[bool], dtype: torch.dtype
    ) -> Tensor:
        ctx.shape = shard.shape
        return _mesh_total(shard, mesh, split, dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return grad.expand(ctx.shape), None, None, None


def sum(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    from torch.distributed.tensor import DTensor, Replicate

    x = cast("DTensor", tensor)
    if any(placement.is_partial() for placement in x.placements):
        raise RuntimeError(
            "vsum: x has a Partial placement, so its elements are not yet known; "
            "redistribute() it to Shard or Replicate first"
        )
    split = [not placement.is_replicate() for placement in x.placements]
    total = _MeshSum.apply(x.to_local(), x.device_mesh, split, dtype)  # type: ignore[no-untyped-call]
    return DTensor.from_local(total, x.device_mesh, [Replicate()] * len(split))
