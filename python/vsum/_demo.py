"""Show vsum beside torch: a sum, rows in batches, gradient clipping, and the switch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import vsum

from ._oracle import expected
from ._timing import (
    RANKED_SIZE,
    Stopwatch,
    best_device,
    device_name,
    gpt2_gradients,
    parameters_with,
)

_RUNS, _SECONDS = 31, 1


def _print_table(values: dict[str, float], truth: float, times: dict[str, float]) -> None:
    print(f"  {'':<32}{'value':>16}{'error':>12}{'time (µs)':>12}")
    for name, value in values.items():
        print(f"  {name:<32}{value:>16.4f}{abs(value - truth):>12.3g}{times[name]:>12,.0f}")


def _noise(device: torch.device, *shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator(device).manual_seed(0), device=device)


def _a_sum(device: torch.device) -> None:
    print(f"\n1. The sum of {RANKED_SIZE:,} fp32 values: normal noise between 2^60 and -2^60")
    x = _noise(device, RANKED_SIZE)
    x[0], x[-1] = 2.0**60, -(2.0**60)
    calls: dict[str, Callable[[], Tensor]] = {
        "vsum.sum(x)": lambda: vsum.sum(x),
        "torch.sum(x)": lambda: torch.sum(x),
        "x.double().sum()": lambda: x.double().sum(),
    }
    values = {name: call().item() for name, call in calls.items()}
    truth = expected("sum", x, dtype=torch.float64).item()
    _print_table(values, truth, Stopwatch(device).medians(calls, _RUNS, _SECONDS))


def _rows_in_batches(device: torch.device) -> None:
    rows, length, batches = 256, 65_536, (1, 4, 32, 256)
    print(f"\n2. The sums of {rows} rows of {length:,}, taken in batches of several sizes")
    x = _noise(device, rows, length)
    functions: dict[str, Callable[[Tensor, int], Tensor]] = {"vsum": vsum.sum, "torch": torch.sum}
    sums = {
        name: torch.stack([torch.cat([f(part, 1) for part in x.split(n)]) for n in batches])
        for name, f in functions.items()
    }
    changed = {name: (each != each[0]).any(0) for name, each in sums.items()}
    shown = int(changed["torch"].int().argmax())  # the first that changed, if any did
    sizes = "".join(f"{n:>14}" for n in batches)
    print(f"  {f'row {shown}, in a batch of':<24}{sizes}  rows that changed")
    for name, each in sums.items():
        values = "".join(f"{value:>#14.9g}" for value in each[:, shown].tolist())
        print(f"  {f'{name}.sum(x, 1)':<24}{values}  {int(changed[name].sum())} of {rows}")
    if not changed["torch"].any():
        print("  Here torch kept its bits too, though it does not promise to.")


def _clipping(device: torch.device) -> None:
    gradients = gpt2_gradients(0, device, scale=1 if device.type == "cuda" else 0.25)
    count = sum(each.numel() for each in gradients)
    what = f"{len(gradients)} gradients, {count:,} values"
    print(f"\n3. Clipping {what}, within the limit: norm, wall time")
    functions: dict[str, Callable[[list[Tensor], float], Tensor]] = {
        "vsum.clip_grad_norm_": vsum.clip_grad_norm_,
        "torch.nn.utils.clip_grad_norm_": torch.nn.utils.clip_grad_norm_,
    }
    parameters = parameters_with(gradients)
    whole = torch.cat([each.flatten() for each in gradients])
    truth = expected("vector_norm", whole, dtype=torch.float64).item()
    # The norm is within the limit, as on most steps, which leaves both with the same gradients.
    calls = {name: partial(f, parameters, 2 * truth) for name, f in functions.items()}
    values = {name: call().item() for name, call in calls.items()}
    _print_table(values, truth, Stopwatch(device, "wall").medians(calls, _RUNS, _SECONDS))


def _the_switch(device: torch.device) -> None:
    edges, width = 1_000_000 if device.type == "cuda" else 100_000, 128
    nodes = edges // 10
    print(f"\n4. torch's own index_add of {edges:,} messages of {width}, in two orders")
    generator = torch.Generator(device).manual_seed(0)
    targets = torch.randint(nodes, (edges,), generator=generator, device=device)
    order = torch.randperm(edges, generator=generator, device=device)
    messages, zeros = _noise(device, edges, width), torch.zeros(nodes, width, device=device)
    gather = partial(zeros.index_add, 0, targets, messages)
    print(f"  {'':<32}{'outputs that changed':>28}{'time (µs)':>12}")
    for name, mode in ("vsum.use_exact_reductions()", True), ("without it", False):
        with vsum.use_exact_reductions(mode):
            changed = gather() != zeros.index_add(0, targets[order], messages[order])
            time = Stopwatch(device).medians({name: gather}, _RUNS, _SECONDS)[name]
        print(f"  {name:<32}{int(changed.sum()):>28,}{time:>12,.0f}")


def show() -> None:
    device = best_device()
    print(f"vsum {vsum.__version__} on {device_name(device)}.")
    print("Error is the distance from the true value, which is found in Python's integers.")
    for part in _a_sum, _rows_in_batches, _clipping, _the_switch:
        part(device)
