"""The norm of a list that is spread over ranks.

The ranks first agree that all can go on, and on the result's type. Then they join their integers.
Each step is one all-reduce along each dimension of each mesh, and one over the group, whatever a
rank holds: nothing, other types, or something that it must refuse.
"""

import functools
import math
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import _resolve_process_group
from torch.distributed import _functional_collectives as collectives

from .. import _checks, _measures, _ranks, _scaling

if TYPE_CHECKING:
    from .lists import Share

# An assertion on CUDA takes at most 254 characters.
_DISAGREEMENT = (
    "vsum: the ranks disagree on {}: one has raised an error of its own, or only some hold a "
    "replicated, plain, Partial or float64 tensor; give the others zeros in its place"
)


def _deciding(members: list[Any], tensors: list[Any]) -> list[Tensor]:
    """The tensors that decide the result's type, and whether it is a DTensor.

    A DTensor parameter stands in for its missing gradient, which another rank may have.
    """
    return [
        member if tensor is None else tensor
        for member, tensor in zip(members, tensors, strict=True)
        if isinstance(tensor, Tensor) or (_checks.is_dtensor(member) and member.requires_grad)
    ]


def _check_scalable(gradients: list[Tensor]) -> None:
    """Scales by 1, which checks each gradient and changes none."""
    shards = [getattr(each, "_local_tensor", each) for each in gradients]
    _scaling.scale(shards, torch.zeros((), dtype=torch.float32, device=shards[0].device), math.inf)


def _over_the_group(words: Tensor, op: str, group_name: Any, on_host: bool) -> Tensor:
    # A group may have a back end for each kind of device, and ranks meet only if all use the same.
    group = _resolve_process_group(group_name)
    words = _ranks.carrier(words, group, prefer_host=on_host)
    joined: Tensor = collectives.wait_tensor(collectives.all_reduce(words, op, group))
    return joined


def _tally(flags: list[bool], shares: "list[Share]", home: torch.device) -> Tensor:
    """For each flag, 1 if any rank of the meshes has set it, and otherwise 0.

    The first is also set where the ranks of a mesh do not hold what they should share.
    """
    tally = torch.zeros(len(flags), dtype=torch.int64, device=shares[0].device if shares else home)
    for i, flag in enumerate(flags):
        if flag:
            tally[i].fill_(1)  # a copy from the host would wait for the device
    for share in shares:
        tally[0].add_(share.checksum())
        tally = share.all_reduced(tally, "sum").ne(0).long()
    return tally


def _joint_norm(
    members: list[Any],
    gradients: list[Any] | None,
    order: float,
    group_name: Any,
    traced: bool,
    dtype: torch.dtype | None,
) -> Tensor:
    name, tensors = ("tensors", members) if gradients is None else ("parameters", gradients)
    measure, shares = _measures.of(order), []
    if sharded := any(map(_checks.is_dtensor, (*members, *tensors))):
        from . import lists

        shares = lists.shares_of(members, tensors)
    devices = (each.device for each in (*tensors, *members) if isinstance(each, Tensor))
    home, deciding = next(devices, torch.device("cpu")), _deciding(members, tensors)
    of_doubles = _measures.holds_doubles(deciding)

    refusal = None
    try:
        held = [each for each in tensors if each is not None]
        if gradients is None:
            _checks.check_members(members, name, _checks.MEMBER)
        else:
            _checks.check_gradients(members, held)
        plain = [each for each in held if not _checks.is_dtensor(each)]
        parts = [measure.take(plain, home)] if plain or not shares else []
        own = [share.measure(measure) for share in shares]
        if gradients is not None and held and not traced:
            _check_scalable(held)
    except (RuntimeError, TypeError) as error:
        refusal = error  # It is raised once the other ranks know, or they would wait for ever.

    tally = _tally([refusal is not None, of_doubles, not of_doubles], shares, home)
    # A group's ranks may hold different types, and only the host can choose the result's. Anywhere
    # else the host does not wait for the tally, and a graph cannot.
    captured = traced or (tally.is_cuda and torch.cuda.is_current_stream_capturing())
    if group_name is not None:
        tally = _over_the_group(tally, "sum", group_name, not captured)
    if refusal is not None:
        raise refusal
    if group_name is None or captured:
        faults, doubles, singles = tally.unbind()
        torch._assert_async(faults + doubles * singles == 0, _DISAGREEMENT.format(name))
    else:
        any_fault, of_doubles, _ = map(bool, tally.tolist())
        if any_fault:
            raise RuntimeError(_DISAGREEMENT.format(name))

    for share, words in zip(shares, own, strict=True):
        parts.append(share.all_reduced(share.with_partials(measure, words), measure.op).to(home))
    words = functools.reduce(measure.join, parts)
    if group_name is not None:
        words = _over_the_group(words, measure.op, group_name, not captured)
    norm = measure.finish(words, dtype or _measures.result_type(of_doubles))
    norm = norm.to(home) if members else norm
    return lists.on_the_mesh_of(deciding or members, norm) if sharded else norm


torch.compiler.allow_in_graph(_joint_norm)  # Dynamo cannot follow it, but the tracers after it can


def joint_norm(
    members: list[Any],
    gradients: list[Any] | None,
    order: float,
    group: "dist.ProcessGroup | None",
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The norm of `members`, or of their `gradients`, of which any may be None."""
    group_name = group.group_name if group is not None and _ranks.takes_part(group) else None
    return _joint_norm(members, gradients, order, group_name, torch.compiler.is_compiling(), dtype)
