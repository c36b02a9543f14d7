"""Checks the contenders on one case, then times them in turn."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import torch
from torch import Tensor

from vsum._timing import Stopwatch

from . import checks, inputs
from .case import Case
from .contenders import Call, Field
from .row import EXACT, FLOOR, VSUM, Row

# The leaderboard runs one contender alone, so under its clock a turn is many runs. There are still
# several turns, so that drift falls on all alike. Under the other clocks a turn is one run.
LEADERBOARD_TURNS = 5
LEAST_TURNS = 3

_stopwatch = cache(Stopwatch)


@dataclass
class _Lane:
    name: str
    call: Call
    times: list[float] = field(default_factory=list)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or repr(error)


class _Race:
    def __init__(self, row: Row, case: Case, field: Field, seed: int) -> None:
        self.row, self.case, self.seed = row, case, seed
        self.leaderboard = case.clock == "leaderboard"
        self.tensors = inputs.make(case, seed)
        # Clipping writes to its input, a scatter sum to x, and a stranger's file may.
        written = self.leaderboard or (case.function == "clip_grad_norm_" and case.clips)
        self.written = self.tensors[-1:] if case.targets else self.tensors if written else []
        self.saved = [each.clone() for each in self.written]
        self.expected = checks.expected(case, self.tensors, seed)
        self.vsums: Tensor | None = None
        self.lanes = [_Lane(*each) for each in field.calls(case, self.tensors)]
        self.watch = _stopwatch(case.device, case.clock)
        row.nbytes = sum(each.nbytes for each in self.tensors)
        row.checked = len(self.expected)

    def restore(self) -> None:
        if self.saved:
            torch._foreach_copy_(self.written, self.saved)

    def note(self, lane: _Lane, fault: str | None) -> None:
        if fault:
            self.row.failures.setdefault(lane.name, fault)

    def check(self, lane: _Lane) -> None:
        self.restore()
        reference = checks.reference(self.case, self.tensors[0])
        result = checks.as_one_tensor(lane.call())
        if lane.name == VSUM:
            self.vsums = result.clone()
        if lane.name in EXACT:
            self.note(lane, checks.against_oracle(result, self.expected))
            if lane.name != VSUM and self.vsums is not None:
                self.note(lane, checks.against_vsum(result, self.vsums))
        if self.leaderboard and lane.name != FLOOR:
            self.note(lane, checks.against_reference(result, reference))
            self.row.ulps[lane.name] = checks.ulps(result, self.expected[()])

    def turn(self, runs: int, lane: _Lane) -> None:
        self.restore()
        if self.leaderboard:
            self.watch(lane.call)  # or its host code would be cold from another's turn
        for _ in range(runs):
            if self.case.ranked:
                x = self.tensors[0]
                x.copy_(inputs.make(self.case, self.seed + len(lane.times) + 1)[0])
                reference = checks.reference(self.case, x)
            us, result = self.watch(lane.call)
            lane.times.append(us)
            if self.case.ranked and lane.name != FLOOR:
                self.note(lane, checks.against_reference(result, reference))

    def each_lane(self, step: Callable[[_Lane], None], shift: int = 0) -> None:
        """vsum's builds move up by `shift` places, so that none always follows the same call."""
        exact = [lane for lane in self.lanes if lane.name in EXACT]
        first = shift % max(len(exact), 1)
        others = [lane for lane in self.lanes if lane.name not in EXACT]
        for lane in exact[first:] + exact[:first] + others:
            try:
                step(lane)
            except Exception as error:  # whatever one contender does, the others still race
                self.note(lane, _first_line(error))
                self.lanes.remove(lane)

    def run(self, runs: int, seconds: float) -> None:
        self.each_lane(self.check)
        turns = min(LEADERBOARD_TURNS, runs) if self.leaderboard else runs
        deadline = time.perf_counter() + seconds
        for turn in range(turns):
            if turn >= LEAST_TURNS and time.perf_counter() > deadline:
                break
            self.each_lane(partial(self.turn, len(range(turn, runs, turns))), shift=turn)
        for lane in self.lanes:
            us = (statistics.fmean if self.case.ranked else statistics.median)(lane.times)
            if us < self.row.us.get(lane.name, math.inf):
                low, _, high = statistics.quantiles(lane.times * 2, method="inclusive")
                self.row.us[lane.name], self.row.spread_us[lane.name] = us, high - low


def race(section: str, case: Case, field: Field, seed: int, runs: int, seconds: float) -> Row:
    """A wrong value is reported and still timed. Whatever one case does, the others still race."""
    row = Row(section, case.name, case.label, case.kind)
    began, threads = time.perf_counter(), torch.get_num_threads()
    torch.set_num_threads(case.threads or threads)
    try:
        _Race(row, case, field, seed).run(runs, seconds)
    except Exception as error:
        row.failures.setdefault(VSUM, f"the case did not run: {_first_line(error)}")
    torch.set_num_threads(threads)
    row.seconds = time.perf_counter() - began
    return row
