"""Integers summed over a process group."""

import torch.distributed as dist
from torch import Tensor


def carrier(words: Tensor, group: "dist.ProcessGroup | None", prefer_host: bool = False) -> Tensor:
    """A copy on the same device if the group's back end serves it, or else on one that it does."""
    served = [entry.split(":")[0] for entry in dist.get_backend_config(group).split(",")]
    if prefer_host and "cpu" in served:
        return words.to("cpu", copy=True)
    return words.to(words.device if words.device.type in served else served[0], copy=True)


def takes_part(group: "dist.ProcessGroup | None") -> bool:
    """Checks the group. As in torch, a rank outside it takes no part."""
    if not (dist.is_available() and dist.is_initialized()):
        raise RuntimeError(
            "vsum: all_reduce has no process group; call torch.distributed.init_process_group first"
        )
    if not (
        isinstance(group, dist.ProcessGroup) or group in (None, dist.GroupMember.NON_GROUP_MEMBER)
    ):
        raise TypeError(
            f"vsum: group is a {type(group).__name__}; pass a process group, such as "
            "mesh.get_group()"
        )
    return dist.get_rank(group) >= 0


def all_reduced(words: Tensor, group: "dist.ProcessGroup | None") -> Tensor:
    """The sum over the group's ranks, as a new tensor on a device that it serves."""
    if not takes_part(group):
        return words.clone()
    words = carrier(words, group)
    dist.all_reduce(words, group=group)
    return words
