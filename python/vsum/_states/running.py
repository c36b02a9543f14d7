"""What Accumulator and Statistics share: exact words that are merged, all-reduced and saved."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
import torch.distributed as dist

from .. import _checks, _ops, _ranks
from . import forms


class Running:
    """Its state is a total, or moments for each of some places, along a last dimension of words."""

    _form: ClassVar[forms.Form]

    def __init__(
        self, shape: Sequence[int], device: torch.device | str | int | None, dtype: torch.dtype
    ) -> None:
        if dtype not in (torch.float32, torch.float64):
            raise ValueError(f"vsum: dtype is {dtype!r}; use torch.float32 or torch.float64")
        self._dtype = dtype
        device = _checks.device(device, self._form.owner)
        with torch.inference_mode(False):  # so that it can be used outside that mode too
            self._state = self._form.empty(shape, dtype, device)

    @property
    def device(self) -> torch.device:
        """Where the state is kept, and where results appear."""
        return self._state.device

    @property
    def dtype(self) -> torch.dtype:
        """The widest type that it takes, and the default type of its results."""
        return self._dtype

    def all_reduce(self, group: "dist.ProcessGroup | None" = None) -> None:
        """Replace the state, on every rank of `group`, with the sum of those ranks' states."""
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
                "call it at the same point among its collectives, with the same dtype and shape"
            ) from error

    def reset(self) -> None:
        """Forget all that was added."""
        _ops.assign(self._state, torch.zeros_like(self._state))

    def state_dict(self) -> dict[str, Any]:
        """A versioned copy of the state, on the CPU, that loads with `weights_only=True`."""
        return self._form.dump(self._state, self.dtype)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the state. A damaged one or an unknown version raises ValueError instead."""
        _ops.assign(self._state, self._form.parse(state_dict, self._state.shape[:-1], self.dtype))

    def __create_write_items__(self, fqn: str, _: object) -> list[Any]:
        # torch.distributed.checkpoint pickles one that lies inside another value.
        from .checkpoints import write_items

        return write_items(fqn, None, self.state_dict()["crc32"])

    def __getstate__(self) -> dict[str, Any]:
        # Pickles and copies hold the versioned form too.
        return {"device": str(self.device), "total": self.state_dict()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        shape, dtype = self._form.kind_of(pickled["total"])
        Running.__init__(self, shape, forms.restored_device(pickled["device"]), dtype)
        self.load_state_dict(pickled["total"])

    def _described(self, shape: str = "") -> str:
        dtype = "" if self.dtype == torch.float32 else f", dtype={self.dtype}"
        return f"vsum.{self._form.owner}({shape}device='{self.device}'{dtype})"
