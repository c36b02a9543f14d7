"""The saved forms of Accumulator and Statistics. Every version ever written must stay readable."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, serialization

from .. import _ops


def restored_device(saved_from: str) -> torch.device:
    """Where a tensor saved from that device would go, given the map_location of torch.load."""
    restore = serialization._get_restore_location(serialization._serialization_tls.map_location)
    device: torch.device = restore(torch.UntypedStorage(1, device="cpu"), saved_from).device
    return device


def _checksum(words: Tensor) -> int:
    """Of the places' sizes, of which a total has none, and then the words."""
    sizes = torch.tensor(words.shape[:-1], dtype=torch.int64, device="cpu")
    octets = bytearray(sizes.nbytes + words.nbytes)
    torch.cat([sizes, words.flatten()], out=torch.frombuffer(octets, dtype=torch.int64))
    return zlib.crc32(octets)


class _RanksWords(Tensor):
    """A state's words in a job of several ranks, where a checkpoint must compare them."""

    def __create_write_items__(self, fqn: str, _: object) -> list[Any]:
        from .checkpoints import write_items

        words = self.as_subclass(Tensor)
        return write_items(fqn, words, _checksum(words))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)


@dataclass(frozen=True)
class Layout:
    """The words of one place, in a state of one dtype."""

    version: int
    words: int
    # By the index of each total's first word, the least term in that word's units. So a float32
    # sum has 2^-149 / 2^-150, and its squares 2^-298 / 2^-310.
    steps: Mapping[int, int]


@dataclass(frozen=True)
class Form:
    owner: str  # the class
    noun: str  # what errors call one
    key: str  # of the words. No two forms share it, so neither loads the other's.
    has_places: bool
    layouts: Mapping[torch.dtype, Layout]

    def empty(self, shape: Sequence[int], dtype: torch.dtype, device: torch.device | str) -> Tensor:
        return torch.zeros((*shape, self.layouts[dtype].words), dtype=torch.int64, device=device)

    def dump(self, state: Tensor, dtype: torch.dtype) -> dict[str, Any]:
        words = _ops.snapshot(state).cpu()
        checksum = _checksum(words)
        if dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
            words = words.as_subclass(_RanksWords)
        return {"version": self.layouts[dtype].version, self.key: words, "crc32": checksum}

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"vsum: state_dict {reason}; pass what {self.owner}.state_dict() returned"
        )

    def _layouts_of(self, saved: Mapping[str, Any]) -> dict[torch.dtype, Layout]:
        """Those that its version may have."""
        if not isinstance(saved, Mapping) or type(saved.get("version")) is not int:
            raise self._refusal("is not a mapping with a format version")
        for other in TOTAL, MOMENTS:
            if other.key in saved and self.key not in saved:
                raise ValueError(
                    f"vsum: state_dict was saved by vsum.{other.owner}, whose state a "
                    f"vsum.{self.owner} cannot hold; load it into a vsum.{other.owner}"
                )
        version = saved["version"]
        layouts = {dtype: each for dtype, each in self.layouts.items() if each.version == version}
        if not layouts:
            raise ValueError(
                f"vsum: state_dict has format version {version}, and this vsum reads versions up "
                f"to {max(each.version for each in self.layouts.values())}; upgrade vsum"
            )
        return layouts

    def kind_of(self, saved: Mapping[str, Any]) -> tuple[torch.Size, torch.dtype]:
        """The shape and dtype of the object that wrote it."""
        dtypes = {each.words: dtype for dtype, each in self._layouts_of(saved).items()}
        if set(saved) != {"version", self.key, "crc32"}:
            raise self._refusal(f"is damaged: its keys are not version, {self.key} and crc32")
        words = saved[self.key]
        if not (
            isinstance(words, Tensor)
            and not (words.is_meta or words.is_nested)
            and (words.layout, words.dtype) == (torch.strided, torch.int64)
            and (words.ndim == 1 or (words.ndim > 1 and self.has_places))
            and words.shape[-1] in dtypes
        ):
            values = f"{' or '.join(map(str, dtypes))} int64 values{' a place' * self.has_places}"
            raise self._refusal(f"is damaged: {self.key} is not a tensor of {values}")
        return words.shape[:-1], dtypes[words.shape[-1]]

    def _is_normal(self, words: Tensor, dtype: torch.dtype) -> bool:
        try:
            merged = _ops.snapshot(words)
        except RuntimeError:
            return False
        rests = (words[..., i] % step for i, step in self.layouts[dtype].steps.items())
        return torch.equal(merged, words) and not any(rest.any() for rest in rests)

    def parse(self, saved: Mapping[str, Any], shape: torch.Size, into: torch.dtype) -> Tensor:
        """The words for an object of that shape and type, on the CPU. Or it raises ValueError."""
        saved_shape, dtype = self.kind_of(saved)
        if saved_shape != shape:
            raise ValueError(
                f"vsum: state_dict has shape {tuple(saved_shape)}, not {tuple(shape)}; load it "
                f"into vsum.{self.owner}({tuple(saved_shape)})"
            )
        words = self.empty(shape, dtype, "cpu")
        try:
            _ops.assign(words, saved[self.key])
        except RuntimeError as error:
            raise self._refusal(
                f"is damaged: {self.key} cannot be read from its storage"
            ) from error
        if type(saved["crc32"]) is not int or saved["crc32"] != _checksum(words):
            raise ValueError(
                f"vsum: state_dict is damaged: the {self.key} do not match their checksum; pass "
                f"what {self.owner}.state_dict() returned. If it came from "
                "torch.distributed.checkpoint, that keeps one rank's copy of each key and so mixes "
                "totals that differ: all_reduce() before saving, and after loading reset() on "
                "every rank but one"
            )
        if not self._is_normal(words, dtype):
            raise self._refusal(f"is damaged: the {self.key} are not a total that vsum writes")
        if dtype.itemsize > into.itemsize:
            places = f"{tuple(shape)}, " * self.has_places
            raise ValueError(
                f"vsum: state_dict is of a float64 {self.noun}, which a float32 one cannot hold; "
                f"load it into vsum.{self.owner}({places}dtype=torch.float64)"
            )
        widened = self.empty(shape, into, "cpu")
        _ops.merge(widened, words)
        return widened


TOTAL = Form(
    owner="Accumulator",
    noun="accumulator",
    key="words",
    has_places=False,
    layouts={torch.float32: Layout(1, 14, {0: 2}), torch.float64: Layout(2, 71, {0: 16})},
)
MOMENTS = Form(
    owner="Statistics",
    noun="Statistics",
    key="moments",
    has_places=True,
    layouts={
        torch.float32: Layout(1, 38, {0: 2, 14: 2**12}),
        torch.float64: Layout(1, 209, {0: 16, 71: 2**18}),
    },
)
