"""The DTensors of a list, sorted by mesh into what each rank contributes to their norm."""

import functools
import hashlib
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate
from torch.utils._python_dispatch import _disable_current_modes

from .._measures import Measure
from . import layouts

_Placements = tuple[Placement, ...]


def _is_partial(placements: _Placements | None) -> bool:
    return any(each.is_partial() for each in placements or ())


def _names(members: list[Any]) -> list[str]:
    """For each, a name that is the same on a rank whose list lacks members of other kinds."""
    seen: dict[object, int] = {}
    names = []
    for member in members:
        sizes = tuple(map(int, member.shape))  # not symbols, which only some ranks may be tracing
        kind = (sizes, getattr(member, "placements", None))
        seen[kind] = ordinal = seen.get(kind, 0) + 1
        names.append(f"{sizes} {ordinal}")
    return names


class Share:
    """This rank's part of a list's DTensors on one mesh.

    Of several replicas only the first counts a shard. So every tensor's total travels along every
    dimension of the mesh, and no collective depends on a placement.
    """

    def __init__(self, mesh: DeviceMesh, device: torch.device) -> None:
        self.mesh, self.device = mesh, device
        self._members: list[Tensor] = []
        # The tensors by their placements, each under its member's index. None is for plain ones.
        self._held: defaultdict[_Placements | None, dict[int, Any]] = defaultdict(dict)

    def add(self, member: Tensor, tensor: Tensor | None) -> None:
        """`tensor` is `member` itself, or its gradient."""
        if tensor is not None:
            self._held[getattr(tensor, "placements", None)][len(self._members)] = tensor
        self._members.append(member)

    def _partials(self) -> dict[int, DTensor]:
        groups = [held for placements, held in self._held.items() if _is_partial(placements)]
        return dict(sorted(item for held in groups for item in held.items()))

    def checksum(self) -> int:
        """Its sum over the mesh is zero if replicas hold the same tensors, and all the Partials."""
        names = functools.cache(lambda: _names(self._members))  # sharded tensors need none
        partial = [(names()[i], x.dtype, x.placements) for i, x in self._partials().items()]
        coordinate, total = list(self.mesh.get_coordinate() or ()), 0
        for dim, index in enumerate(coordinate):
            line = [*coordinate[:dim], None, *coordinate[dim + 1 :]]
            replicated = sorted(
                names()[i]
                for placements, held in self._held.items()
                if placements is None or placements[dim].is_replicate()
                for i in held
            )
            text = repr((self.mesh.shape, line, replicated, partial))
            digest = int.from_bytes(hashlib.sha256(text.encode()).digest()[:5], "little")
            # Along each line of the mesh, the first rank cancels the others.
            total += digest if index else (1 - self.mesh.size(dim)) * digest
        return total

    def all_reduced(self, words: Tensor, op: str) -> Tensor:
        return layouts.all_reduced(words, op, self.mesh, range(self.mesh.ndim))

    def measure(self, measure: Measure) -> Tensor:
        """Of all but the Partial tensors. It does not communicate."""
        shards = [
            x._local_tensor
            for placements, held in self._held.items()
            if placements
            and not _is_partial(placements)
            and layouts.is_first_replica(self.mesh, placements)
            for x in held.values()
        ]
        return measure.take(shards, self.device)

    def with_partials(self, measure: Measure, words: Tensor) -> Tensor:
        """Each Partial tensor takes a collective, so the ranks must first have agreed on them."""
        with torch.no_grad():
            known = [layouts.settled(x) for x in self._partials().values()]
        if not known:
            return words
        own = [x.to_local() for x in known if layouts.is_first_replica(self.mesh, x.placements)]
        return measure.join(words, measure.take(own, self.device))


def _order(mesh: DeviceMesh) -> tuple[object, ...]:
    """The same on all ranks. Large meshes come last, to spread what small ones have found."""
    with _disable_current_modes():  # or a tracer would hide the ranks
        ranks = mesh.mesh.flatten().tolist()
    # Meshes that are otherwise equal differ in their groups, which torch numbers as it makes them.
    groups = [mesh.get_group(dim).group_name for dim in range(mesh.ndim)]
    names = mesh.mesh_dim_names or ()
    return len(ranks), ranks, mesh.shape, names, [(len(group), group) for group in groups]


def shares_of(members: list[Any], tensors: list[Any]) -> list[Share]:
    """One for each mesh that holds this rank, in an order that no list's order changes."""
    listed = [
        (member, tensor, member if tensor is None else tensor)
        for member, tensor in zip(members, tensors, strict=True)
    ]
    # Meshes are slow to hash and compare, and a list has few of them.
    examples = {id(x.device_mesh): x for _, _, x in listed if isinstance(x, DTensor)}
    shares = {x.device_mesh: Share(x.device_mesh, x.device) for x in examples.values()}
    by_id = {key: shares[x.device_mesh] for key, x in examples.items()}
    ours = [share for mesh, share in shares.items() if mesh.get_coordinate() is not None]
    for member, tensor, x in listed:
        if isinstance(x, DTensor):
            by_id[id(x.device_mesh)].add(member, tensor)
        elif isinstance(x, Tensor) and not x.is_nested:  # the caller refuses the others
            for share in ours:
                share.add(member, tensor)
    return sorted(ours, key=lambda share: _order(share.mesh)) if len(ours) > 1 else ours


def on_the_mesh_of(tensors: list[Tensor], value: Tensor) -> Tensor:
    """`value` replicated over the tensors' mesh, if all are on one that holds this rank."""
    mesh, *others = (each.device_mesh if isinstance(each, DTensor) else None for each in tensors)
    if mesh is None or others.count(mesh) < len(others) or mesh.get_coordinate() is None:
        return value
    return DTensor.from_local(value, mesh, [Replicate()] * mesh.ndim)
