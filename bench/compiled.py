"""Time compiled code with the switch off and on, and give its peak memory on CUDA."""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

import vsum
from vsum._timing import Stopwatch, best_device, device_name

from .switched import cost_of


class _Block(nn.Module):
    """As in Llama, whose norm is written out in steps."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scales = nn.Parameter(torch.ones(2, width))
        linear = partial(nn.Linear, bias=False)
        self.heads, self.merge = linear(width, 3 * width), linear(width, width)
        self.up, self.down = linear(width, 6 * width), linear(3 * width, width)

    def _norm(self, x: Tensor, which: int) -> Tensor:
        wide = x.float()
        normal = wide * wide.square().mean(-1, keepdim=True).add(1e-6).rsqrt()
        return normal.to(x.dtype) * self.scales[which]

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.heads(self._norm(x, 0)).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        gate, value = self.up(self._norm(x, 1)).chunk(2, -1)
        result: Tensor = x + self.down(functional.silu(gate) * value)
        return result


def _step(model: nn.Module, x: Tensor) -> Callable[[], object]:
    """The forward and the backward pass."""
    loss = torch.compile(lambda: model(x).float().square().mean())
    return lambda: torch.autograd.grad(loss(), list(model.parameters()))


def _llama(side: int) -> Callable[[], object]:
    return _step(_Block(side).bfloat16(), torch.randn(8, side // 2, side).bfloat16())


def _perceptron(side: int) -> Callable[[], object]:
    layers = [each for _ in range(3) for each in (nn.Linear(side // 2, side // 2), nn.GELU())]
    return _step(nn.Sequential(*layers), torch.randn(4 * side, side // 2))


def _distances(side: int) -> Callable[[], object]:
    squared = torch.compile(lambda a, b: (a[:, None] - b).square().sum(-1))
    return partial(squared, *torch.randn(2, 2 * side, side // 16))


WORK = {"Llama": _llama, "perceptron": _perceptron, "distances": _distances}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.compiled", description=__doc__)
    add = parser.add_argument
    add("--only", choices=WORK)
    add("--side", type=int, default=2048, help="a multiple of 64, which sets all the sizes")
    options = parser.parse_args(arguments)
    device = best_device()
    stopwatch = Stopwatch(device, "wall")
    print(f"{device_name(device)}\n{'':12}{'off, ms':>10}{'MiB':>8}{'on, ms':>10}{'MiB':>8}")
    for name in [options.only] if options.only else WORK:
        with device:
            call = WORK[name](options.side)
        print(f"{name:12}", end="")
        for mode in False, True:
            with vsum.use_exact_reductions(mode):
                call()
                cost = cost_of(call, stopwatch)
            print(f"{cost.us / 1000:10.2f}{cost.peak / 2**20:8.0f}", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
