"""An exact running total."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _checks, _ops, _ranks, _saved


def _plain(tensor: Tensor) -> Tensor:
    _checks.check_member(tensor, "batch", "batch")
    if _checks.is_dtensor(tensor):
        from ._dtensor import own_elements

        return own_elements(tensor, "batch")  # type: ignore[arg-type]
    return tensor


def _add(state: Tensor, tensors: Sequence[Tensor]) -> None:
    _ops.add(state, tensors if _checks.are_plain(tensors) else [_plain(each) for each in tensors])


class Accumulator:
    """A total that stays an exact integer until `result` rounds it.

    The result has the bits of `vsum.sum` over all the values at once, however they were split over
    calls, accumulators, devices and ranks. On CUDA, every method but `state_dict` and
    `load_state_dict` only queues work on the current stream; as with any tensor written in place,
    two streams must not use one accumulator at once. Threads may: each method is atomic.
    """

    def __init__(
        self, device: torch.device | str | int | None = None, *, dtype: torch.dtype = torch.float32
    ) -> None:
        """An empty total on `device`, the CPU or a CUDA device; by default, torch's default.

        With `dtype` float32 it takes every real type but float64. With float64 it takes that too.
        """
        if dtype not in (torch.float32, torch.float64):
            raise ValueError(f"vsum: dtype is {dtype!r}; use torch.float32 or torch.float64")
        self._dtype = dtype
        with torch.inference_mode(False):  # so that it can be used outside that mode too
            self._state = _ops.empty_state(dtype, _checks.device(device))

    @property
    def device(self) -> torch.device:
        """Where the total is kept, and where `result` appears."""
        return self._state.device

    @property
    def dtype(self) -> torch.dtype:
        """The widest type that it takes, and the default type of `result`."""
        return self._dtype

    def add(self, batch: Tensor | Iterable[Tensor]) -> None:
        """Add every element of a tensor, or of each tensor of an iterable, from any device.

        A list or tuple shares launches. Any other iterable is consumed one tensor at a time. If a
        tensor is refused or the iterable raises, the total stays as it was. Each element of a
        DTensor is added on one rank only, so that `all_reduce` counts it once.
        """
        if isinstance(batch, Tensor):
            _add(self._state, [batch])
        elif isinstance(batch, list | tuple):
            _add(self._state, batch)
        else:
            try:
                tensors = iter(batch)
            except TypeError:
                raise TypeError(
                    f"vsum: batch is a {type(batch).__name__}; pass a tensor or an iterable of them"
                ) from None
            pending = _ops.empty_state(self.dtype, self.device)
            for tensor in tensors:
                _add(pending, [tensor])
                del tensor  # let it go before the next is made
            _ops.merge(self._state, pending)

    def merge(self, other: "Accumulator") -> None:
        """Add the total of `other`, which is no wider, on any device, and is left as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(
                f"vsum: other is a {type(other).__name__}; pass an Accumulator, or add() a tensor"
            )
        _ops.merge(self._state, other._state)

    def all_reduce(self, group: "dist.ProcessGroup | None" = None) -> None:
        """Replace the total, on every rank of `group`, with the sum of those ranks' totals."""
        own = _ops.snapshot(self._state)
        words = _ranks.all_reduced(own, group)
        # Adding the other ranks' words is one step: it keeps what a thread has added meanwhile,
        # and on the host it checks them first.
        others = words - own.to(words.device)
        try:
            _ops.merge(self._state, others.cpu() if self._state.is_cpu else others)
        except RuntimeError as error:
            raise RuntimeError(
                "vsum: all_reduce got back words that are not a total; make every rank of group "
                "call it at the same point among its collectives, with the same dtype"
            ) from error

    def result(self, dtype: torch.dtype | None = None) -> Tensor:
        """The total, rounded once to `dtype` or by default to its own, as a new 0-d tensor."""
        return _ops.round_as(self._state, _ops.result_code(dtype))

    def reset(self) -> None:
        """Make the total empty again."""
        _ops.assign(self._state, torch.zeros_like(self._state))

    def state_dict(self) -> dict[str, Any]:
        """A versioned copy of the total, on the CPU, that loads with `weights_only=True`."""
        return _saved.dump(self._state, self.dtype)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the total. A damaged state or an unknown version raises ValueError instead."""
        _ops.assign(self._state, _saved.parse(state_dict, self.dtype))

    def __getstate__(self) -> dict[str, Any]:
        # Pickles and copies hold the versioned form too.
        return {"device": str(self.device), "total": self.state_dict()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        device = _saved.restored_device(pickled["device"])
        Accumulator.__init__(self, device, dtype=_saved.dtype_of(pickled["total"]))
        self.load_state_dict(pickled["total"])

    def __repr__(self) -> str:
        dtype = "" if self.dtype == torch.float32 else f", dtype={self.dtype}"
        return f"vsum.Accumulator(device='{self.device}'{dtype})"
