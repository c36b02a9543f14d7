"""Where a training step's time goes, and which of its operators do not repeat."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .networks import Training

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_NOISE = r"^void |\(anonymous namespace\)::|\b(at|native|c10|std|vsum)::|\s"


def fingerprint(tensors: Sequence[Tensor], device: torch.device) -> Tensor:
    """A hash of the bits. With squares, a step up here cannot hide a step down there."""
    total = torch.zeros((), dtype=torch.int64, device=device)
    for tensor in tensors:
        bits = tensor.detach().view(_INTEGERS[tensor.itemsize]).long()
        total += (bits * bits).sum()
    return total


def kernels(training: Training, device: torch.device) -> list[tuple[str, int, float]]:
    """Each kernel's name, calls and milliseconds in a step, longest first; or the CPU's ops."""
    on_cuda = device.type == "cuda"
    activity = ProfilerActivity.CUDA if on_cuda else ProfilerActivity.CPU
    with profile(activities=[activity], acc_events=True) as trace:
        training.step()
        if on_cuda:
            torch.cuda.synchronize()
    calls: Counter[str] = Counter()
    times: dict[str, float] = {}
    for event in trace.key_averages():
        if event.device_type.name == activity.name:
            us = event.self_device_time_total if on_cuda else event.self_cpu_time_total
            name = re.sub(_NOISE, "", event.key)[:90]
            calls[name] += event.count
            times[name] = times.get(name, 0) + us / 1000
    return sorted(((name, calls[name], ms) for name, ms in times.items()), key=lambda row: -row[2])


class _Recorder(TorchDispatchMode):
    """Keeps each operator's name, and the fingerprints of its floating inputs and results."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.device = device
        self.calls: list[tuple[str, Tensor]] = []

    def _fingerprint(self, values: object) -> Tensor:
        tensors = [each for each in tree_leaves(values) if isinstance(each, Tensor)]
        return fingerprint([each for each in tensors if each.is_floating_point()], self.device)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.is_view or "empty" in str(op) or not op._schema.returns:
            return op(*args, **kwargs or {})
        inputs = self._fingerprint(args)
        results = op(*args, **kwargs or {})
        self.calls.append((str(op), torch.stack([inputs, self._fingerprint(results)])))
        return results


def unrepeatable(training: Training, device: torch.device) -> list[str]:
    """The operators that gave other results for the same inputs, in the order of their calls."""
    runs = []
    for _ in range(2):
        training.restart()
        with _Recorder(device) as recorder:
            training.step()
        names, prints = zip(*recorder.calls, strict=True)
        runs.append(zip(names, torch.stack(prints).tolist(), strict=True))
    pairs = zip(*runs, strict=False)
    return list(dict.fromkeys(op for (op, a), (_, b) in pairs if a[0] == b[0] and a[1] != b[1]))
