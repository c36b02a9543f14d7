"""What an audit found: a row for each operator, and what to do next."""

import dataclasses
import json
import sys
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import torch

from .. import _switch
from . import summing


class Call(NamedTuple):
    operator: str
    rounded_by: str | None  # "vsum" or "torch", if it sums
    varied: bool | None  # None if it could not be run again
    place: str
    refusal: str  # why the switch handed it back to torch, if it did


@dataclasses.dataclass
class _Row:
    operator: str
    rounded_by: str | None
    place: str  # of the first call that varied, or else of the first call
    calls: int = 0
    varied: int = 0
    unchecked: int = 0
    refusal: str = ""

    def cells(self) -> list[str]:
        changed = "not tried" if self.unchecked == self.calls else "no"
        changed = f"in {self.varied:,}" if self.varied else changed
        return [self.operator, f"{self.calls:,}", self.rounded_by or "", changed, self.place]


def _has_compiled() -> bool:
    return bool(sys.modules["torch._dynamo"].utils.counters["stats"]["unique_graphs"])


class Report:
    """Print it for the table. An operator is both exact and inexact if its calls differed."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str | None], _Row] = {}
        self._settings: set[str] = set()  # that any call ran under

    def add(self, call: Call) -> None:
        key = call.operator, call.rounded_by
        if key not in self._rows:
            self._rows[key] = _Row(*key, call.place)
        row = self._rows[key]
        if call.varied and not row.varied:
            row.place = call.place
        row.calls += 1
        row.varied += call.varied is True
        row.unchecked += call.varied is None
        row.refusal = row.refusal or call.refusal
        if call.rounded_by or call.varied:
            self._note_settings()

    def _note_settings(self) -> None:
        settings = {
            "switch off": not _switch.are_exact_reductions_enabled(),
            "layers off": not _switch.are_layers_exact(),
            "any algorithm": not torch.are_deterministic_algorithms_enabled(),
            "benchmark": torch.backends.cudnn.benchmark and torch.cuda.is_initialized(),
            "compiled": _has_compiled(),
        }
        self._settings |= {name for name, holds in settings.items() if holds}

    @property
    def calls(self) -> int:
        """Of all operators, even those that the table leaves out."""
        return sum(row.calls for row in list(self._rows.values()))

    @property
    def exact(self) -> set[str]:
        """The summing operators that ran on vsum."""
        return {row.operator for row in self._shown() if row.rounded_by == "vsum"}

    @property
    def inexact(self) -> set[str]:
        """The summing operators that kept torch's rounding."""
        return {row.operator for row in self._shown() if row.rounded_by == "torch"}

    @property
    def varying(self) -> set[str]:
        """The operators that gave other bits when they were run again on the same inputs."""
        return {row.operator for row in self._shown() if row.varied}

    def _shown(self) -> list[_Row]:
        rows = [row for row in list(self._rows.values()) if row.rounded_by or row.varied]
        return sorted(rows, key=lambda row: (not row.varied, row.rounded_by or "", row.operator))

    def _to_repeat(self) -> Iterator[str]:
        torchs = {name for name in self.varying if name.startswith("aten::")}
        can_be_asked = torchs if "any algorithm" in self._settings else set()
        if can_be_asked:
            yield (
                f"To make {_listed(can_be_asked)} repeat, add --deterministic, or call "
                "torch.use_deterministic_algorithms(True)."
            )
        if rest := self.varying - can_be_asked:
            yield f"No setting makes {_listed(rest)} repeat. Replace the call that the table names."
        if not self.varying:
            yield "No operator varied. If runs still differ, check their seeds and order of data."
        if "benchmark" in self._settings:
            yield "cudnn.benchmark may choose other algorithms in each run. Add --deterministic."

    def _to_be_exact(self) -> Iterator[str]:
        if self.inexact and "switch off" in self._settings:
            yield "The switch was off. Use `vsum run`, or call vsum.use_exact_reductions()."
        refused = [row for row in self._shown() if row.refusal]
        for row in refused:
            yield f"{row.operator} went to torch, because {row.refusal}."
        left = self.inexact - {row.operator for row in refused}
        kinds = {summing.kind_of(name) for name in left}
        layers = [kind for kind in summing.LAYERS if kind in kinds]
        if layers and "layers off" in self._settings:
            yield (
                f"For exact {_listed(layers)}, which then do not depend on the batch, add "
                "--layers, or call vsum.use_exact_reductions(layers=True)."
            )
        elif left and "switch off" not in self._settings:
            yield f"vsum has no exact form of {_listed(left)}, whose bits may depend on the batch."

    def _advice(self) -> list[str]:
        advice = [*self._to_repeat(), *self._to_be_exact()]
        if count := sum(row.unchecked for row in list(self._rows.values())):
            advice.append(
                f"{count:,} of the calls could not be run again. Try a smaller batch, and no CUDA "
                "graphs."
            )
        if "compiled" in self._settings:
            advice.append(
                "The kernels that torch.compile wrote are not listed. To see their operators, set "
                "TORCH_COMPILE_DISABLE=1."
            )
        return advice

    def __str__(self) -> str:
        table = [["operator", "calls", "rounded by", "bits changed", "where"]]
        table += [row.cells() for row in self._shown()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        layout = "{:<%d}  {:>%d}  {:<%d}  {:<%d}  {}" % tuple(widths[:4])  # noqa: UP031
        lines = [layout.format(*row).rstrip() for row in table]
        advice = [textwrap.fill(each, 100, break_on_hyphens=False) for each in self._advice()]
        return "\n".join([*lines, "", *advice])

    def to_json(self, **more: object) -> str:
        """One line, with the three sets, the table's rows and the advice."""
        sets = {name: sorted(getattr(self, name)) for name in ("exact", "inexact", "varying")}
        rows = [dataclasses.asdict(row) for row in self._shown()]
        return json.dumps({**more, **sets, "operators": rows, "advice": self._advice()})


def _listed(names: set[str] | list[str]) -> str:
    *others, last = sorted(names)
    return f"{', '.join(others)} and {last}" if others else last
