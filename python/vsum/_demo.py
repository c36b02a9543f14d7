"""Shows vsum beside torch: a sum, a model that repeats, clipping, and a sample in a batch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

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
        print(f"  {name:<32}{value:>16.5f}{abs(value - truth):>12.3g}{times[name]:>12,.0f}")


def _noise(device: torch.device, *shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator(device).manual_seed(0), device=device)


def _a_sum(device: torch.device) -> None:
    print(f"\n1. The sum of {RANKED_SIZE:,} fp32 values of normal noise")
    x = _noise(device, RANKED_SIZE)
    calls = {"vsum.sum(x)": partial(vsum.sum, x), "torch.sum(x)": partial(torch.sum, x)}
    values = {name: call().item() for name, call in calls.items()}
    truth = expected("sum", x, dtype=torch.float64).item()
    _print_table(values, truth, Stopwatch(device).medians(calls, _RUNS, _SECONDS))
    x = torch.cat([x.new_full([1], 2.0**60), x, x.new_full([1], -(2.0**60))])
    print(
        f"  Between 2^60 and -2^60, vsum gives {vsum.sum(x):.5f}, torch {x.sum():.5f}, "
        f"and torch in fp64 {x.sum(dtype=torch.float64):.5f}."
    )


class _GraphNetwork(nn.Module):
    """Classifies nodes, by two rounds of messages. It is plain torch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(2))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x).relu()
            x = x.index_add(0, edges[1], x.index_select(0, edges[0])) / 10
        return x


def _trained(x: Tensor, edges: Tensor, steps: int) -> tuple[Tensor, Callable[[], None]]:
    """The weights after some steps from one seed, and a function that takes another step."""
    torch.manual_seed(0)
    model, labels = _GraphNetwork(x.shape[1]).to(x.device), x.argmax(1)

    def step() -> None:
        model.zero_grad()
        nn.functional.cross_entropy(model(x, edges), labels).backward()
        for each in model.parameters():  # torch.optim would take seconds to import
            each.data.sub_(each.grad, alpha=0.5)  # type: ignore[arg-type]

    for _ in range(steps):
        step()
    return torch.cat([each.detach().flatten() for each in model.parameters()]), step


def _a_model(device: torch.device) -> None:
    count, width, steps = (1_000_000, 128, 10) if device.type == "cuda" else (50_000, 64, 5)
    print(f"\n2. A graph network on {count:,} edges: weights that differ after {steps} steps")
    torch.manual_seed(0)
    x, edges = _noise(device, count // 10, width), torch.randint(count // 10, (2, count)).to(device)
    reruns = edges, edges[:, torch.randperm(count)]
    print(f"  {'':<32}{'run again':>12}{'edges shuffled':>16}{'step (µs)':>12}")
    for name, mode in ("vsum.use_exact_reductions()", True), ("torch alone", False):
        with vsum.use_exact_reductions(mode):
            weights, step = _trained(x, edges, steps)
            again, shuffled = (int((_trained(x, e, steps)[0] != weights).sum()) for e in reruns)
            time = Stopwatch(device, "wall").medians({name: step}, _RUNS, _SECONDS / 2)[name]
        print(f"  {name:<32}{again:>12,}{shuffled:>16,}{time:>12,.0f}")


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


def _a_sample(device: torch.device) -> None:
    batch, length, width = (32, 128, 512) if device.type == "cuda" else (16, 5, 512)
    print(f"\n4. One sample through a transformer layer, alone and in a batch of {batch}")
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(width, 8, 4 * width, 0, batch_first=True, device=device)
    x, changed = _noise(device, batch, length, width), {}
    heading = f"of {length * width:,} outputs, changed"
    print(f"  {'':<32}{heading:>28}{'batch (µs)':>12}", flush=True)
    for name, mode in ("the switch, with layers=True", True), ("torch alone", False):
        with vsum.use_exact_reductions(mode, layers=mode), torch.no_grad():
            changed[name] = int((layer(x[:1]) != layer(x)[:1]).sum())
            calls = {name: partial(layer, x)}
            time = Stopwatch(device, "wall").medians(calls, _RUNS, _SECONDS / 2)[name]
        print(f"  {name:<32}{changed[name]:>28,}{time:>12,.0f}")
    if not changed["torch alone"]:
        print("  Here torch kept its bits too, though it does not promise to.")


def show() -> None:
    device = best_device()
    print(f"vsum {vsum.__version__} on {device_name(device)}.")
    print("Error is the distance from the true value, which is found in Python's integers.")
    for part in _a_sum, _a_model, _clipping, _a_sample:
        part(device)
