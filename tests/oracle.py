"""The true sum in Python's integers. It shares no code or method with vsum."""

from collections.abc import Set

import torch

UNIT = 149  # totals count multiples of 2^-149
FORMATS = {torch.float32: (8, 23), torch.float64: (11, 52)}


def exact_total(x: torch.Tensor) -> tuple[int, set[str]]:
    """The finite elements' sum in units of 2^-149, and the set of those that are not finite."""
    total, specials = 0, set()
    for chunk in x.detach().resolve_neg().reshape(-1).split(2**24):
        values = chunk.float().contiguous()
        finite = values.isfinite()
        specials |= {str(value) for value in values[~finite].tolist()}
        raw = values[finite].view(torch.int32).long()
        exponent = raw >> 23 & 0xFF
        significand = (raw & 0x7FFFFF) + (exponent > 0) * 2**23
        # Many cells for each exponent, so that a GPU's atomic additions do not queue on one.
        cell = exponent * 64 + torch.arange(len(raw), device=raw.device) % 64
        sums = raw.new_zeros(256 * 64).index_add_(
            0, cell, significand.where(raw >= 0, -significand)
        )
        for field, units in enumerate(sums.view(256, 64).sum(1).tolist()):
            total += units << max(field - 1, 0)
    return total, specials


def round_total(
    total: int, specials: Set[str] = frozenset(), dtype: torch.dtype = torch.float32
) -> int:
    """The bits of total * 2^-149, rounded to nearest with ties to even."""
    exponent_bits, fraction_bits = FORMATS[dtype]
    sign = 1 << (exponent_bits + fraction_bits)
    infinity = ((1 << exponent_bits) - 1) << fraction_bits
    if "nan" in specials or len(specials) > 1:
        return infinity | 1 << (fraction_bits - 1)
    if specials:
        return infinity | sign * ("-inf" in specials)
    if total == 0:
        return 0
    bias = (1 << exponent_bits - 1) - 1
    exponent = max(abs(total).bit_length() - 1 - UNIT, 1 - bias)
    step = 1 << (exponent + UNIT)
    steps, rest = divmod(abs(total) << fraction_bits, step)
    steps += 2 * rest > step or (2 * rest == step and steps % 2 == 1)
    return min(((exponent + bias - 1) << fraction_bits) + steps, infinity) | sign * (total < 0)


def expected_bits(x: torch.Tensor, dtype: torch.dtype = torch.float32) -> int:
    return round_total(*exact_total(x), dtype)


def bits(result: torch.Tensor) -> int:
    """The bit pattern of a one-element fp32 or fp64 tensor."""
    width = 8 * result.element_size()
    return int(result.detach().view(getattr(torch, f"int{width}"))) % (1 << width)
