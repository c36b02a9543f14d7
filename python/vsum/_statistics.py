"""The exact count, mean and variance of a stream, for each of some places."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _checks, _ops
from ._reductions import Dim, is_sharded
from ._states import forms
from ._states.running import Running


class Statistics(Running):
    """An exact count, sum and sum of squares for each place of `shape`, such as a channel.

    Its results have the bits of `vsum.sum`, `mean`, `var` and `std` over all the data at once,
    however that was split over calls, objects, devices and ranks. Streams and threads are as for
    `Accumulator`.
    """

    _form = forms.MOMENTS

    def __init__(
        self,
        shape: int | Sequence[int] = (),
        device: torch.device | str | int | None = None,
        *,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """Empty statistics on `device`, the CPU or a CUDA device; by default, torch's default.

        With `dtype` float32 it takes every real type but float64. With float64 it takes that too.
        """
        super().__init__(_checks.sizes(shape), device, dtype)

    @property
    def shape(self) -> torch.Size:
        """The shape of every result."""
        return self._state.shape[:-1]

    def add(self, x: Tensor, dim: Dim = None, *, where: Tensor | None = None) -> None:
        """Add the elements of `x`, from any device. Reducing `dim` must leave `shape`.

        By default `dim` is the leading dimensions, so `x` may also be a single sample. `where` is a
        bool tensor that broadcasts to `x`, and is False for the elements to leave out. Each element
        of a DTensor is added on one rank only, so that `all_reduce` counts it once.
        """
        if isinstance(x, list | tuple) and any(isinstance(each, Tensor) for each in x):
            raise TypeError(
                f"vsum: x is a {type(x).__name__}; pass a tensor, and add() each in turn"
            )
        sharded = is_sharded(x, where)
        dims = None if dim is None else _checks.dims(dim, x)
        if sharded:
            from ._mesh.moments import add_own_moments

            add_own_moments(self._state, x, dims, where)
        else:
            _ops.add_moments(self._state, x, dims, where)

    def merge(self, other: "Statistics") -> None:
        """Add the data of `other`, which has this shape, is no wider, and is left as it is."""
        if not isinstance(other, Statistics):
            raise TypeError(
                f"vsum: other is a {type(other).__name__}; pass a Statistics, or add() a tensor"
            )
        _ops.merge(self._state, other._state)

    def count(self) -> Tensor:
        """How many elements each place has had, as int64."""
        return _ops.snapshot(self._state)[..., -1].clone()

    def sum(self, dtype: torch.dtype | None = None) -> Tensor:
        """Each place's true sum, rounded once to `dtype` or by default to this object's."""
        return self._finish(_ops.SUM, dtype)

    def mean(self, dtype: torch.dtype | None = None) -> Tensor:
        """Each place's true mean, rounded once. That of no elements is NaN."""
        return self._finish(_ops.MEAN, dtype)

    def var(self, correction: int = 1, dtype: torch.dtype | None = None) -> Tensor:
        """Each place's true variance, over its count less `correction`, rounded once."""
        return self._finish(_ops.VAR, dtype, _checks.correction(correction))

    def std(self, correction: int = 1, dtype: torch.dtype | None = None) -> Tensor:
        """The true root of that variance, rounded once."""
        return self._finish(_ops.STD, dtype, _checks.correction(correction))

    def _finish(self, function: int, dtype: torch.dtype | None, correction: int = 0) -> Tensor:
        code = _ops.result_code(dtype)
        return _ops.finish_moments(_ops.snapshot(self._state), function, code, correction, False)

    def __repr__(self) -> str:
        return self._described(f"{tuple(self.shape)}, ")
