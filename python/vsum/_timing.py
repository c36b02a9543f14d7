"""The inputs and the stopwatch that the demo and the benchmarks share."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Literal, TypeVar

import torch
from torch import Tensor

RANKED_SIZE = 52_428_800

Result = TypeVar("Result")
Clock = Literal["leaderboard", "cold", "warm", "wall", "host"]


def leaderboard_input(size: int, seed: int, device: torch.device) -> Tensor:
    """Normal noise times a scale in [0.1, 10), plus an offset in [-100, 100)."""
    generator = torch.Generator(device).manual_seed(seed)
    scale, offset = torch.rand(2, generator=generator, device=device)
    noise = torch.randn(size, generator=generator, device=device)
    return noise.mul_(0.1 + 9.9 * scale).add_(200 * offset - 100)


def gpt2_gradients(seed: int, device: torch.device, scale: float = 1) -> list[Tensor]:
    """Normal noise in the shapes of GPT-2's 148 parameters, with each side times `scale`."""
    width, words, places = (math.ceil(side * scale) for side in (768, 50_257, 1024))
    layer_norm = [(width,), (width,)]
    block: list[tuple[int, ...]] = [*layer_norm, *layer_norm]
    for inputs, outputs in (1, 3), (1, 1), (1, 4), (4, 1):
        block += [(inputs * width, outputs * width), (outputs * width,)]
    generator = torch.Generator(device).manual_seed(seed)
    shapes = [(words, width), (places, width), *block * 12, *layer_norm]
    return [torch.randn(shape, generator=generator, device=device) for shape in shapes]


def parameters_with(gradients: list[Tensor]) -> list[Tensor]:
    """Something to clip. Each parameter shares its gradient's memory, since none is read."""
    parameters = [gradient.detach() for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    return parameters


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"the CPU, {torch.get_num_threads()} threads"


class Stopwatch:
    """Times one call. On CUDA, `clock` says how; on the CPU they are all the wall clock.

    leaderboard: between two events, behind a fill that leaves L2 cold and dirty, as vectorsum_v2
          does. Host time beyond the fill's counts as the call's.
    cold: likewise, but behind a spin as well, which hides host time and touches no memory.
    warm: between two events, behind the same call, which leaves its input in L2, and the spin.
    wall: on the host's clock, from an idle device until it is idle again.
    host: likewise, but without the wait at the end.
    """

    def __init__(self, device: torch.device, clock: Clock = "cold") -> None:
        self._clock = clock if device.type == "cuda" else None
        if self._clock in ("leaderboard", "cold"):
            self._filler = torch.empty(2**25, dtype=torch.int64, device=device)  # 256 MiB
        if self._clock:
            self._events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        self(lambda: None)  # the first fill and events are slow, and no contender's fault

    def __call__(self, call: Callable[[], Result]) -> tuple[float, Result]:
        """Microseconds, and what the call returned."""
        if self._clock in ("leaderboard", "cold", "warm"):
            return self._between_events(call)
        if self._clock:
            torch.cuda.synchronize()
        began = time.perf_counter()
        result = call()
        if self._clock == "wall":
            torch.cuda.synchronize()
        return (time.perf_counter() - began) * 1e6, result

    def _between_events(self, call: Callable[[], Result]) -> tuple[float, Result]:
        start, end = self._events
        if self._clock == "warm":
            call()
        if self._clock == "leaderboard":
            torch.cuda.synchronize()  # work that is still queued would hide host time
        else:
            torch.cuda._sleep(400_000)  # clocks: about 200 µs
        if self._clock != "warm":
            self._filler.fill_(42)
        start.record()
        result = call()
        end.record()
        torch.cuda.synchronize()
        return start.elapsed_time(end) * 1e3, result

    def medians(
        self, calls: Mapping[str, Callable[[], object]], runs: int, seconds: float = math.inf
    ) -> dict[str, float]:
        """Each call's median. They take turns, so that drift falls on all alike.

        Once `seconds` have passed, three runs are enough.
        """
        times: dict[str, list[float]] = {name: [] for name in calls}
        deadline = time.perf_counter() + seconds
        for run in range(runs):
            if run >= 3 and time.perf_counter() > deadline:
                break
            for name, call in calls.items():
                times[name].append(self(call)[0])
        return {name: statistics.median(each) for name, each in times.items()}
