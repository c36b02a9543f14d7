"""Time running sums against torch's, and on hard data against noise."""

import argparse
import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import vsum
from vsum._timing import Stopwatch, best_device, device_name

RUNS = 9
SECONDS = 0.05  # after which three runs are enough
TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp64": torch.float64}

# name: (the shape, in which -1 fills the size, and dim)
WORK: dict[str, tuple[tuple[int, ...], int]] = {
    "one vector": ((-1,), 0),
    "rows of 1,000": ((-1, 1000), 1),
    "rows of 1,024": ((-1, 1024), 1),
    "rows of 4,096": ((-1, 4096), 1),
    "rows of 5,001": ((-1, 5001), 1),
    "rows of 50,257": ((-1, 50257), 1),
    "columns of 256": ((256, -1), 0),
    "batches of columns": ((-1, 100, 768), 1),
    "rows of 128": ((-1, 128), 1),
    "rows of 77": ((-1, 77), 1),
    "rows of 16": ((-1, 16), 1),
    "6,400 columns": ((-1, 6400), 0),
    "3,000 columns": ((-1, 3000), 0),
    "10 rows": ((10, -1), 1),
    "64 columns": ((-1, 64), 0),
}
WITH_HARD_DATA = ("one vector", "rows of 1,024", "columns of 256", "64 columns")


def _wide(x: Tensor) -> None:
    x.mul_(torch.empty_like(x).uniform_(-120, 110).exp2_())


def _giants_far_apart(x: Tensor) -> None:
    x[..., 1], x[..., x.shape[-1] // 2] = 1e30, -1e30


def _cancelling(x: Tensor) -> None:
    """Every other output has lost all that came since the last, of any size."""
    _wide(x)
    x[..., 2::2] = -x[..., 1:-1:2]


def _crossing(x: Tensor) -> None:
    x[..., 1:] = x.diff()


def _ties(x: Tensor) -> None:
    """Whole numbers, whose sums often lie halfway, and a trace that decides them."""
    x.mul_(3).round_()
    x[..., 0], x[..., 1] = 2**24, 1e-30


def _nan(x: Tensor) -> None:
    x[..., x.shape[-1] // 2] = math.nan


# Each changes noise in place, along the last dimension.
DATA: dict[str, Callable[[Tensor], object]] = {
    "mean of 100": lambda x: x.add_(100),
    "probabilities": lambda x: x.mul_(6).exp_().mul_(1e-9),
    "zeros": Tensor.zero_,
    "crossing zero": _crossing,
    "NaN halfway": _nan,
    "giants far apart": _giants_far_apart,
    "every exponent": _wide,
    "ties and a trace": _ties,
    "cancelling pairs": _cancelling,
}


def _noise(name: str, mib: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    shape = WORK[name][0]
    size = math.ceil(mib * 2**20 / dtype.itemsize / -math.prod(shape))
    return torch.randn([size if each < 0 else each for each in shape], device=device)


def _race(name: str, x: Tensor, stopwatch: Stopwatch) -> str:
    dim = WORK[name][1]
    calls = {
        "torch": partial(torch.cumsum, x, dim),
        "vsum": partial(vsum.cumsum, x, dim, dtype=x.dtype),
    }
    calls["vsum"]()
    theirs, ours = stopwatch.medians(calls, RUNS, SECONDS).values()
    return f"{theirs:9.0f}{ours:7.0f}{theirs / ours:8.2f}"


def _share_of_speed(name: str, kind: str, x: Tensor, dtype: torch.dtype, watch: Stopwatch) -> str:
    dim, hard = WORK[name][1], x.clone()
    DATA[kind](hard.movedim(dim, -1))
    calls = {
        key: partial(vsum.cumsum, each.to(dtype), dim, dtype=dtype)
        for key, each in (("noise", x), ("hard", hard))
    }
    easy, slow = watch.medians(calls, RUNS, SECONDS).values()
    return f"{slow:10.0f}{easy / slow:6.2f}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cumsums", description=__doc__)
    parser.add_argument("--mib", type=float, default=100, help="of the input (default: 100)")
    parser.add_argument("--device", type=torch.device, default=best_device())
    parser.add_argument("--types", nargs="+", choices=TYPES, default=["fp32", "bf16"])
    parser.add_argument("--noise-only", action="store_true", help="leave out the hard data")
    options = parser.parse_args(arguments)
    stopwatch, types = Stopwatch(options.device), {name: TYPES[name] for name in options.types}
    noise = partial(_noise, mib=options.mib, device=options.device)
    x = noise("one vector", dtype=torch.float32)
    copy = stopwatch.medians({"copy": x.clone}, RUNS)["copy"]
    print(f"µs on {device_name(options.device)}, where a copy takes {copy:.0f}")
    print(f"{'torch, vsum and ratio':22}", *(f"{name:>24}" for name in types), sep="")
    for name in WORK:
        cells = (_race(name, noise(name, dtype=t).to(t), stopwatch) for t in types.values())
        print(f"{name:22}", *cells, sep="", flush=True)
    for label, dtype in () if options.noise_only else types.items():
        print(f"\n{label}: vsum, and its share of the speed on noise")
        print(f"{'':18}", *(f"{name:>16}" for name in WITH_HARD_DATA), sep="")
        for kind in DATA:
            cells = (
                _share_of_speed(name, kind, noise(name, dtype=dtype), dtype, stopwatch)
                for name in WITH_HARD_DATA
            )
            print(f"{kind:18}", *cells, sep="", flush=True)


if __name__ == "__main__":
    main()
