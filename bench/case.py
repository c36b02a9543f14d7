"""What one line of the race is, and its name."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from vsum._timing import Clock, best_device

STREAM = "Statistics.add"
VARIANCES = ("var", "std", "var_mean", "std_mean", STREAM)


class Model(NamedTuple):
    name: str  # a key of inputs.MODELS
    scale: float  # of each side of each gradient


class Targets(NamedTuple):
    """Where a scatter sum sends its source's rows."""

    number: int
    spread: str = "uniform"  # a key of scatters.SPREADS
    each_element: bool = False  # has an index of its own, rather than each row

    def __str__(self) -> str:
        return f"{'by element ' * self.each_element}to {self.number} targets, {self.spread}"


def _type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.").replace("bfloat", "bf").replace("float", "fp")


def _joined(numbers: tuple[int, ...], separator: str = ",") -> str:
    return separator.join(map(str, numbers))


@dataclass(frozen=True, eq=False)
class Case:
    """One call of one of vsum's functions, and how it is raced."""

    function: str
    x: Tensor  # a meta tensor: a type and a layout
    dim: int | tuple[int, ...] | None = None
    values: str = "normal"  # a key of values.VALUES
    y_type: torch.dtype | None = None  # a dot's y has x's layout, and by default its type
    result: torch.dtype | None = None  # the `dtype` argument
    order: int = 2  # of a norm
    correction: int = 1  # of a variance
    mask: str | None = None  # a key of moments.MASKS, for `where`
    model: Model | None = None  # its gradients, in x's type, are the input instead
    targets: Targets | None = None  # for a scatter sum, whose source is x
    clips: bool = True  # whether clip_grad_norm_'s limit is below the norm
    threads: int | None = None  # if given, the case runs on the CPU
    clock: Clock = "cold"
    ranked: bool = False  # a fresh input for each run, and the mean
    rivals: tuple[str, ...] = ()  # besides eager torch
    label: str | None = None  # its place in the picture
    kind: str | None = None  # the summary gives a range for each

    @property
    def device(self) -> torch.device:
        return torch.device("cpu") if self.threads else best_device()

    @property
    def takes_a_list(self) -> bool:
        return self.function in ("get_total_norm", "clip_grad_norm_")

    @property
    def is_a_variance(self) -> bool:
        return self.function in VARIANCES

    @property
    def dims(self) -> tuple[int, ...]:
        if self.dim is None:
            return tuple(range(self.x.ndim))
        return (self.dim,) if isinstance(self.dim, int) else self.dim

    @property
    def result_type(self) -> torch.dtype:
        if self.function == "sum" and not self.x.is_floating_point():
            return self.result or torch.int64
        wide = torch.float64 in (self.x.dtype, self.y_type)
        return self.result or (torch.float64 if wide else torch.float32)

    @property
    def name(self) -> str:
        x = self.x
        words = [
            self.function,
            self.order != 2 and f"of order {self.order}",
            _type_name(x.dtype),
            self.y_type and f"by {_type_name(self.y_type)}",
            self.result and f"to {_type_name(self.result)}",
            self.model.name if self.model else _joined(x.shape, "x"),
            not x.is_contiguous() and f"strides {_joined(x.stride())}",
            x.storage_offset() and f"offset {x.storage_offset()}",
            self.dim is not None and f"dim {_joined(self.dims)}",
            self.correction != 1 and self.function != STREAM and f"correction {self.correction}",
            self.mask and f"where {self.mask}",
            self.targets and str(self.targets),
            self.values != "normal" and self.values,
            not self.clips and "clips nothing",
            self.clock == "warm" and "in L2",
            self.clock == "wall" and not self.takes_a_list and "with host time",
            self.threads and f"on CPU threads: {self.threads}",
        ]
        return " ".join(word for word in words if isinstance(word, str))
