"""Stops torch.distributed.checkpoint from saving one rank's state as if it were every rank's.

That library keeps one copy of each key. It finds the copies by comparing the indices of the items
that the ranks would write, on one rank, before anything is written. A state's index also holds its
checksum, and raises in that comparison if another rank's differs.
"""

import dataclasses
from typing import Any

import torch.distributed as dist
from torch.distributed.checkpoint.metadata import MetadataIndex
from torch.distributed.checkpoint.planner_helpers import _create_write_items


class _Index(MetadataIndex):
    # dataclasses.replace drops these two, and the result then goes into the checkpoint.
    rank: int | None = None
    checksum: int | None = None

    def __hash__(self) -> int:
        return MetadataIndex.__hash__(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MetadataIndex) or (self.fqn, self.offset) != (
            other.fqn,
            other.offset,
        ):
            return False
        if (
            not isinstance(other, _Index)
            or self.checksum == other.checksum
            or None in (self.checksum, other.checksum)
        ):
            return True
        if self.rank == other.rank:  # a plan that was kept from an earlier save
            return False
        raise ValueError(
            f"vsum: {self.fqn} differs between ranks {self.rank} and {other.rank}, and "
            "torch.distributed.checkpoint would keep only one; save a copy.copy() after its "
            "all_reduce(), and after loading reset() it on every rank but one"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """The checkpoint must open without vsum."""
        fields = (self.fqn, self.offset, self.index)
        return (
            (MetadataIndex, fields)
            if self.checksum is None
            else (_index, (*fields, self.rank, self.checksum))
        )


def _index(fqn: str, offset: Any, index: int | None, rank: int, checksum: int) -> _Index:
    result = _Index(fqn, offset, index)
    vars(result).update(rank=rank, checksum=checksum)
    return result


def write_items(fqn: str, plain: object, checksum: int) -> list[Any]:
    """Those that torch makes for `plain`, with indices that hold the checksum."""
    (item,) = _create_write_items(fqn, plain)
    rank = dist.get_rank() if dist.is_initialized() else 0
    return [
        dataclasses.replace(
            item, index=_index(fqn, item.index.offset, item.index.index, rank, checksum)
        )
    ]
