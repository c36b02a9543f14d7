"""Times the contenders in turn on one case, and checks what they return."""

import math
import statistics
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from vsum._timing import Stopwatch

from . import oracle
from .cases import LEADERBOARD, Case
from .command import first_line
from .contenders import FLOOR, Contender

TURNS = 5  # each contender's runs are spread over the race, so that drift falls on all alike


@dataclass
class Row:
    contender: str
    data: str
    size: int
    device: str
    threads: int | None
    us: float | None = None  # the median, or in ranked mode the mean
    spread_us: float | None = None  # the interquartile range
    gb_per_s: float | None = None
    floor_ratio: float | None = None
    ulps: int | None = None  # from the exactly rounded sum; in ranked mode, on the first input
    failure: str | None = None


@dataclass
class _Lane:
    contender: Contender
    row: Row
    times: list[float] = field(default_factory=list)
    stopped: bool = False  # by an exception; a wrong value is reported, and still timed

    def fail(self, reason: str) -> None:
        self.row.failure = self.row.failure or reason


def _ulps(bits: int, exact_bits: int) -> int:
    places = [-(b & 0x7FFFFFFF) if b >> 31 else b for b in (bits, exact_bits)]
    return abs(places[0] - places[1])


def _check(lane: _Lane, result: Tensor, reference: float | None) -> None:
    if result.shape != ():
        raise ValueError(f"the result has shape {tuple(result.shape)}, not ()")
    if reference is not None and not abs(result.item() - reference) <= 1e-8 + 1e-5 * abs(reference):
        lane.fail(f"{result.item()} is not close to {reference}")


def _reference(case: Case, x: Tensor) -> float | None:
    """The leaderboard's reference, where its tolerance applies. Elsewhere the ulps speak."""
    return x.sum(dtype=torch.float64).float().item() if case.data == LEADERBOARD else None


def _first_run(lane: _Lane, x: Tensor, reference: float | None, exact_bits: int) -> None:
    # A copy with the same strides, in case the contender writes to its input.
    own = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device).copy_(x)
    result = lane.contender.kernel((own, torch.full((1,), math.nan, device=x.device)))
    if lane.row.contender == FLOOR:
        return
    _check(lane, result, reference)
    lane.row.ulps = _ulps(oracle.bits(result.float()), exact_bits)
    if lane.contender.exact and lane.row.ulps:
        lane.fail("not the exactly rounded sum")


def _turn(lane: _Lane, case: Case, x: Tensor, runs: int, ranked: bool, watch: Stopwatch) -> None:
    out = torch.empty(1, device=x.device)
    # The leaderboard runs one contender alone, so its host code is never cold from another's turn.
    watch(partial(lane.contender.kernel, (x, out)))
    for _ in range(runs):
        reference = None
        if ranked:
            x = case.make(seed=len(lane.times) + 1)
            reference = _reference(case, x)
        time, result = watch(partial(lane.contender.kernel, (x, out)))
        lane.times.append(time)
        if ranked and lane.row.contender != FLOOR:
            _check(lane, result, reference)


def _summarise(lanes: list[_Lane], nbytes: int, ranked: bool) -> list[Row]:
    best: dict[str, Row] = {}
    for lane in lanes:
        row = lane.row
        if lane.times:
            row.us = (statistics.fmean if ranked else statistics.median)(lane.times)
            quartiles = statistics.quantiles(lane.times * 2, method="inclusive")
            row.spread_us = quartiles[2] - quartiles[0]
            row.gb_per_s = nbytes / row.us / 1e3
        if row.contender not in best or (row.us or math.inf) < (best[row.contender].us or math.inf):
            best[row.contender] = row
    floor = best[FLOOR].us if FLOOR in best else None
    for row in best.values():
        row.floor_ratio = row.us / floor if row.us and floor else None
    return sorted(best.values(), key=lambda row: row.us or math.inf)


def race(case: Case, contenders: list[Contender], runs: int, ranked: bool) -> list[Row]:
    lanes = [
        _Lane(contender, Row(contender.name, case.data, case.size, case.device.type, case.threads))
        for contender in contenders
        if case.only is None or contender.name in case.only
    ]
    x = case.make(seed=0)
    watch = Stopwatch(case.device, "leaderboard")
    turn = partial(_turn, case=case, x=x, ranked=ranked, watch=watch)
    # Everyone is checked before anyone is timed, since a timed run may write to x.
    steps = [
        partial(_first_run, x=x, reference=_reference(case, x), exact_bits=oracle.expected_bits(x)),
        *(partial(turn, runs=len(range(first, runs, TURNS))) for first in range(TURNS)),
    ]
    threads = torch.get_num_threads()
    torch.set_num_threads(case.threads or threads)
    for step in steps:
        for lane in (lane for lane in lanes if not lane.stopped):
            try:
                step(lane)
            except Exception as error:  # whatever one contender does, the others still race
                lane.fail(first_line(error))
                lane.stopped = True
    torch.set_num_threads(threads)
    return _summarise(lanes, x.numel() * x.element_size(), ranked)
