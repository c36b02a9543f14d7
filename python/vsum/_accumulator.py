"""An exact running total."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from . import _checks, _ops
from ._states import forms
from ._states.running import Running


def _plain(tensor: Tensor) -> Tensor:
    _checks.check_member(tensor, "batch", "batch")
    if _checks.is_dtensor(tensor):
        from ._mesh.reductions import own_elements

        return own_elements(tensor, "batch")  # type: ignore[arg-type]
    return tensor


def _add(state: Tensor, tensors: Sequence[Tensor]) -> None:
    _ops.add(state, tensors if _checks.are_plain(tensors) else [_plain(each) for each in tensors])


class Accumulator(Running):
    """A total that stays an exact integer until `result` rounds it.

    The result has the bits of `vsum.sum` over all the values at once, however they were split over
    calls, accumulators, devices and ranks. On CUDA, every method but `state_dict` and
    `load_state_dict` only queues work on the current stream; as with any tensor written in place,
    two streams must not use one accumulator at once. Threads may: each method is atomic.
    """

    _form = forms.TOTAL

    def __init__(
        self, device: torch.device | str | int | None = None, *, dtype: torch.dtype = torch.float32
    ) -> None:
        """An empty total on `device`, the CPU or a CUDA device; by default, torch's default.

        With `dtype` float32 it takes every real type but float64. With float64 it takes that too.
        """
        super().__init__((), device, dtype)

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
            pending = torch.zeros_like(self._state)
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

    def result(self, dtype: torch.dtype | None = None) -> Tensor:
        """The total, rounded once to `dtype` or by default to its own, as a new 0-d tensor."""
        return _ops.round_as(self._state, _ops.result_code(dtype))

    def __repr__(self) -> str:
        return self._described()
