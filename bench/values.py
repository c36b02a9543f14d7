"""The kinds of values that cases hold. All are seeded, and made on the device."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, device, dtype, float32

from vsum._timing import leaderboard_input

LEADERBOARD = "leaderboard"

Fill = Callable[[int, int, device, dtype], Tensor]  # from a size and a seed, a vector


def normal(size: int, seed: int, device: device, dtype: dtype = float32) -> Tensor:
    generator = torch.Generator(device).manual_seed(seed)
    return torch.randn(size, generator=generator, device=device, dtype=dtype)


def _heavy_tails(size: int, seed: int, device: device, dtype: dtype = float32) -> Tensor:
    """Normal noise times exp(3 × normal noise)."""
    return normal(size, seed, device, dtype) * normal(size, seed + 1, device).mul_(3).exp_()


def _spread(binades: int, size: int, seed: int, device: device, dtype: dtype = float32) -> Tensor:
    """Normal noise times powers of two, drawn evenly from so many binades."""
    generator = torch.Generator(device).manual_seed(seed + 1)
    powers = torch.randint(-binades // 2, binades // 2, (size,), generator=generator, device=device)
    return torch.ldexp(normal(size, seed, device, dtype), powers)


def _full_range(size: int, seed: int, device: device, dtype: dtype = float32) -> Tensor:
    """Random bits, so every exponent is as likely as any other. Infinities and NaNs become 1."""
    generator = torch.Generator(device).manual_seed(seed)
    octets = torch.empty(size * dtype.itemsize, dtype=torch.uint8, device=device)
    return octets.random_(generator=generator).view(dtype).nan_to_num_(1, 1, 1)


def _leaderboard(size: int, seed: int, device: device, dtype: dtype) -> Tensor:
    return leaderboard_input(size, seed, device)


def _partly_cancelling(size: int, seed: int, device: device, dtype: dtype) -> Tensor:
    """A third is small values; the rest is large ones and, far from them, their negatives."""
    x = normal(size, seed, device)
    third = size // 3
    x[:third] = _spread(72, third, seed + 2, device)
    x[size - third :] = -x[:third].roll(12345)
    return x


def _small_integers(size: int, seed: int, device: device, dtype: dtype) -> Tensor:
    generator = torch.Generator(device).manual_seed(seed)
    return torch.randint(10, (size,), generator=generator, device=device, dtype=dtype)


def _ties(size: int, seed: int, device: device, dtype: dtype) -> Tensor:
    """1 or the next number above it, so short sums and means often lie halfway between two."""
    return (normal(size, seed, device) > 0).to(dtype).mul_(torch.finfo(dtype).eps).add_(1)


def _sprinkled(special: float, share: float, base: Fill = normal) -> Fill:
    """About that share of the values, and at least one, are multiplied by `special`."""

    def fill(size: int, seed: int, device: device, dtype: dtype) -> Tensor:
        generator = torch.Generator(device).manual_seed(seed + 1)
        chosen = torch.rand(size, generator=generator, device=device) < share
        chosen[size // 3] = True
        x = base(size, seed, device, dtype)
        return (x * special).where(chosen, x)

    return fill


def _derived(change: Callable[[Tensor], Tensor], base: Fill = normal) -> Fill:
    return lambda size, seed, device, dtype: change(base(size, seed, device, dtype))


def _add_giants(x: Tensor, dims: tuple[int, ...], sign: int) -> None:
    """Each output's first term becomes 2^100, and its last that times `sign`."""
    for end, value in (0, 2.0**100), (-1, sign * 2.0**100):
        x[tuple(end if d in dims else slice(None) for d in range(x.ndim))].fill_(value)


def _mirror(x: Tensor, dims: tuple[int, ...], sign: int) -> None:
    """The second half of each output's terms becomes the first, reversed and times `sign`."""
    terms = x.movedim(dims[-1], 0)
    half = len(terms) // 2
    terms[len(terms) - half :] = sign * terms[:half].flip(0)


def _mask_causally(x: Tensor, dims: tuple[int, ...], sign: int) -> None:
    """Each square block of a matrix's rows becomes -infinity above its diagonal."""
    rows, columns = (torch.arange(side, device=x.device) for side in x.shape)
    x.masked_fill_(columns > rows[:, None] % len(columns), -math.inf)


def _softmax(scale: float, x: Tensor, dims: tuple[int, ...], sign: int) -> None:
    x.copy_((x.float() * scale).softmax(-1))


def _centre(x: Tensor, dims: tuple[int, ...], sign: int) -> None:
    x.sub_(x.mean(dims[-1], keepdim=True))


def _replicate(x: Tensor, dims: tuple[int, ...], sign: int) -> None:
    """Each output's terms come within about 1% of its first."""
    x.copy_(x.narrow(dims[-1], 0, 1) * (1 + x / 100))


def _level(x: Tensor, dims: tuple[int, ...], sign: int) -> None:
    """Each output's terms become its first."""
    x.copy_(x[tuple(slice(1 if d in dims else None) for d in range(x.ndim))].clone())


def _pad(x: Tensor, dims: tuple[int, ...], sign: int) -> None:
    """A matrix's rows end in zeros, from a place that varies. Half of them are all zeros."""
    rows, columns = (torch.arange(side, device=x.device) for side in x.shape)
    lengths = rows * 1_000_003 % (2 * len(columns)) - len(columns)
    x.masked_fill_(columns >= lengths[:, None], 0)


# What fills the storage, and what is then done to the tensor, given the reduced dimensions and a
# sign: -1 for x, and 1 for a dot's y.
VALUES: dict[str, tuple[Fill, Callable[[Tensor, tuple[int, ...], int], None] | None]] = {
    "normal": (normal, None),
    "heavy tails": (_heavy_tails, None),
    "200 binades": (partial(_spread, 200), None),
    "full range": (_full_range, None),
    "giants": (normal, _add_giants),
    "cancelling": (_full_range, _mirror),
    LEADERBOARD: (_leaderboard, None),
    "partly cancelling": (_partly_cancelling, None),
    "sorted": (_derived(lambda x: x.sort().values, _leaderboard), None),
    "mostly zeros": (_sprinkled(0, 0.99), None),
    "a NaN": (_sprinkled(math.nan, 0), None),
    "few NaNs": (_sprinkled(math.nan, 1e-5), None),
    "many NaNs": (_sprinkled(math.nan, 0.01), None),
    "half NaNs": (_sprinkled(math.nan, 0.5), None),
    "all NaNs": (_sprinkled(math.nan, 1), None),
    "few infinities": (_sprinkled(math.inf, 1e-5), None),
    "many infinities": (_sprinkled(math.inf, 0.01), None),
    "masked logits": (normal, _mask_causally),
    "sharp softmax": (normal, partial(_softmax, 10)),
    "sharper softmax": (normal, partial(_softmax, 30)),
    "centred": (normal, _centre),
    "replicas": (normal, _replicate),
    "ReLU": (_derived(Tensor.relu_), None),
    "constant": (_derived(lambda x: x.fill_(0.1)), None),
    "constant outputs": (normal, _level),
    "padded": (normal, _pad),
    "ties": (_ties, None),
    "zeros": (_derived(Tensor.zero_), None),
    "small integers": (_small_integers, None),
    "large mean": (_derived(lambda x: x.add_(1000)), None),
}
