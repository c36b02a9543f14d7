"""Time training steps with the switch off, on, in torch's deterministic mode, and with both.

The models are those of the packages torch-geometric, torchvision and transformers, which it needs.
"""

import argparse
import contextlib
import statistics
import sys
from collections.abc import Callable, Iterator

import torch

import vsum
from vsum._timing import Stopwatch, best_device, device_name

from .networks import NETWORKS, Training
from .overhead import Calls, time_on_the_host

STEPS = 3  # that must repeat, and that are timed in each round
ROUNDS = 4


@contextlib.contextmanager
def _deterministic(switch: bool = False) -> Iterator[None]:
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True)
    try:
        with vsum.use_exact_reductions(switch):
            yield
    finally:
        torch.use_deterministic_algorithms(False)


SETTINGS: dict[str, Callable[[], contextlib.AbstractContextManager[object]]] = {
    "off": contextlib.nullcontext,
    "on": vsum.use_exact_reductions,
    "deterministic": _deterministic,
    "both": lambda: _deterministic(switch=True),
}


@contextlib.contextmanager
def _reported(name: str, failures: list[str]) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        print(f"{name}: {error}; run `pip install torch-geometric torchvision transformers`")
        failures.append(name)
    except Exception as error:
        print(f"{name} failed: {type(error).__name__}: {str(error)[:300]}")
        failures.append(name)
    sys.stdout.flush()


def _time_tiny_calls(device: torch.device) -> None:
    x, index = torch.randn(32, 32, device=device), torch.arange(32, device=device) // 2
    calls: Calls = {
        "x.sum()": lambda: x.sum(),
        "x.mean(1)": lambda: x.mean(1),
        "x.index_add(0, i, x)": lambda: x.index_add(0, index, x),
    }
    times = []
    for setting in ("off", "on") * 2:
        with SETTINGS[setting]():
            times.append(time_on_the_host(calls, device))
    print(f"{'host µs, 32 × 32':22}{'off':>7}{'on':>7}{'more':>7}")
    for name in calls:
        off, on = (min(each[name] for each in times[first::2]) for first in (0, 1))
        print(f"{name:22}{off:7.1f}{on:7.1f}{on - off:+7.1f}")


def _repeats(training: Training) -> bool:
    """Whether three runs of a few steps end with the same weights and gradients."""
    ends = []
    for _ in range(3):
        training.restart()
        for _ in range(STEPS):
            training.step()
        gradients = [each.grad for each in training.parameters if each.grad is not None]
        tensors = training.parameters + gradients
        ends.append(torch.cat([each.detach().flatten().view(torch.uint8) for each in tensors]))
    return all(end.equal(ends[0]) for end in ends)


def _time_steps(name: str, training: Training, device: torch.device, failures: list[str]) -> None:
    repeats = {}
    for setting, enter in SETTINGS.items():  # this also warms each setting up
        with _reported(f"{name}, {setting}", failures), enter():
            try:
                repeats[setting] = _repeats(training)
            except RuntimeError as error:
                if setting != "deterministic" or "deterministic implementation" not in str(error):
                    raise
    stopwatch = Stopwatch(device, "wall")
    times: dict[str, list[float]] = {setting: [] for setting in repeats}
    for _ in range(ROUNDS):  # the settings take turns, so that drift falls on all alike
        for setting, each in times.items():
            training.restart()
            with SETTINGS[setting]():
                training.step()
                each += [stopwatch(training.step)[0] / 1000 for _ in range(STEPS)]
    ms = {setting: statistics.median(each) for setting, each in times.items()}
    cells = [
        f"{ms[each]:9.2f}{ms[each] / ms['off']:6.2f}×{'yes' if repeats[each] else 'no':>8}"
        if each in ms
        else f"{'refused' if each == 'deterministic' else 'failed':>24}"
        for each in SETTINGS
    ]
    print(f"{name:17}{''.join(cells)}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"any of {', '.join(NETWORKS)} (default: all)")
    add("--small", action="store_true", help="tiny models, for a try on the CPU")
    options = parser.parse_args(arguments)
    if unknown := set(options.models) - NETWORKS.keys():
        parser.error(f"no model is named {min(unknown)}; use {', '.join(NETWORKS)}")

    device = best_device()
    failures: list[str] = []
    print(f"torch {torch.__version__} on {device_name(device)}\n")
    with _reported("tiny calls", failures):
        _time_tiny_calls(device)
    print(f"\n{'':17}{''.join(f'{each:>24}' for each in SETTINGS)}")
    print(f"{'a step':17}{'       ms  ratio repeats' * len(SETTINGS)}")
    for name in options.models or NETWORKS:
        with _reported(name, failures):
            torch.manual_seed(0)
            with device:
                training = NETWORKS[name](options.small)
            _time_steps(name, training, device, failures)
    if failures:
        sys.exit(f"vsum: these failed: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
