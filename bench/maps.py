"""Time the gradients of resizing, pooling and padding, and losses, with the switch off and on."""

import argparse
import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from vsum._timing import Stopwatch, best_device, device_name

from .switched import off_and_on

CHANNELS = 32


def _enlarging(factor: int, mode: str = "bilinear") -> Callable[[Tensor], Tensor]:
    return partial(functional.interpolate, scale_factor=factor, mode=mode)


# name: (the forward pass, the sizes of its input's image)
WORK: dict[str, tuple[Callable[[Tensor], Tensor], tuple[int, ...]]] = {
    "bilinear, by 2": (_enlarging(2), (120, 160)),
    "bilinear, by 4": (_enlarging(4), (60, 80)),
    "bilinear, by 8": (_enlarging(8), (30, 40)),
    "bicubic, by 2": (_enlarging(2, "bicubic"), (120, 160)),
    "nearest, by 2": (_enlarging(2, "nearest"), (120, 160)),
    "trilinear, by 2": (_enlarging(2, "trilinear"), (20, 24, 24)),
    "one pixel to 65 × 65": (partial(functional.interpolate, size=65, mode="bilinear"), (1, 1)),
    "adaptive average": (partial(functional.adaptive_avg_pool2d, output_size=7), (240, 320)),
    "average, 2 × 2": (partial(functional.avg_pool2d, kernel_size=2), (240, 320)),
    "max, 3 × 3 by 2": (partial(functional.max_pool2d, kernel_size=3, stride=2), (240, 320)),
    "max, 2 × 2 × 2": (partial(functional.max_pool3d, kernel_size=2), (40, 48, 48)),
    "reflection": (partial(functional.pad, pad=[2] * 4, mode="reflect"), (240, 320)),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.maps", description=__doc__)
    parser.add_argument(
        "--mib", type=float, default=150, help="of the larger tensor (default: 150)"
    )
    options = parser.parse_args(arguments)
    device = best_device()
    stopwatch = Stopwatch(device)
    print(f"µs on {device_name(device)}: torch, the switch, and their ratio")
    print(f"{'':22}{'fp32':>24}{'bf16':>24}{'fp32, channels last':>24}")
    forms = (torch.float32, False), (torch.bfloat16, False), (torch.float32, True)
    for name, (forward, sizes) in WORK.items():
        places = max(math.prod(sizes), forward(torch.empty(1, 1, *sizes)).numel())
        print(f"{name:22}", end="")
        for dtype, channels_last in forms:
            batch = math.ceil(options.mib * 2**20 / (CHANNELS * places * dtype.itemsize))
            x = torch.randn(batch, *sizes, CHANNELS, dtype=dtype, device=device).movedim(-1, 1)
            x = (x if channels_last else x.contiguous()).requires_grad_()
            y = forward(x)
            backward = partial(torch.autograd.grad, y, x, torch.randn_like(y), retain_graph=True)
            print(off_and_on(backward, stopwatch), end="")
        print(flush=True)
    logits = torch.randn(math.ceil(options.mib / 5), 21, 250, 250, device=device)
    loss = partial(
        functional.nll_loss, logits, torch.randint(21, logits[:, 0].shape, device=device)
    )
    print(f"{'nll_loss of pixels':22}{off_and_on(loss, stopwatch)}")


if __name__ == "__main__":
    main()
