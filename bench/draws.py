"""Random shapes, layouts and dimensions, as meta tensors."""

import math
from random import Random

import torch
from torch import Tensor


def dense(rng: Random, size: int, dtype: torch.dtype, ndim: int) -> Tensor:
    """At most `size` elements, and nearly that. About half of the sides are powers of two."""
    shares = sorted(rng.expovariate(1) for _ in range(ndim))
    sides = [max(int(size ** (share / sum(shares))), 2) for share in shares[:-1]]
    sides = [rng.choice([side, 2 ** int(math.log2(side))]) for side in sides]
    sides.append(size // math.prod(sides))
    rng.shuffle(sides)
    return torch.empty(sides, dtype=dtype, device="meta")


def dims(rng: Random, ndim: int, most: int) -> tuple[int, ...] | None:
    """From one to `most` dimensions; None if that is all of them."""
    chosen = sorted(rng.sample(range(ndim), rng.randint(1, most)))
    return tuple(chosen) if len(chosen) < ndim else None


def _cropped(rng: Random, x: Tensor) -> Tensor:
    for d, side in enumerate(x.shape):
        if side > 2:
            length = rng.randint(side * 2 // 3, side - 1)
            x = x.narrow(d, rng.randint(0, side - length), length)
    return x


def _stepped(rng: Random, x: Tensor) -> Tensor:
    whole = [slice(None)] * rng.randrange(x.ndim)
    return x[(*whole, slice(None, None, rng.randint(2, 3)))]


def _expanded(rng: Random, x: Tensor) -> Tensor:
    return x.narrow(rng.randrange(x.ndim), 0, 1).expand(x.shape)


def _shifted(rng: Random, x: Tensor) -> Tensor:
    return x.as_strided(x.shape, x.stride(), x.storage_offset() + rng.randrange(1, 8, 2))


def _permuted(rng: Random, x: Tensor) -> Tensor:
    return x.permute(rng.sample(range(x.ndim), x.ndim))


def awkward(rng: Random, x: Tensor) -> Tensor:
    """A view with gaps or repeats, and then one more change."""
    x = rng.choice([_cropped, _stepped, _expanded])(rng, x)
    return rng.choice([_cropped, _stepped, _shifted, _permuted])(rng, x)


def any_layout(rng: Random, x: Tensor) -> Tensor:
    """Half of the time, x as it is."""
    if rng.random() < 0.5:
        return x
    return rng.choice([_cropped, _stepped, _expanded, _shifted, _permuted, awkward])(rng, x)
