"""The oracle for separable maps: a matrix of fractions for each axis, from the forward formulas."""

import math
from fractions import Fraction

import numpy as np
import torch

from vsum._oracle import _from_bits, _rounded


def _matrix(rows, targets):
    """`rows` lists each source's (target, weight). Those beyond an end go to that end."""
    matrix = np.full((len(rows), targets), Fraction(0))
    for source, row in enumerate(rows):
        for target, weight in row:
            exact = weight if isinstance(weight, Fraction) else Fraction(float(weight))
            matrix[source, min(max(target, 0), targets - 1)] += exact
    return matrix


def keys(real, a, x):
    if x <= 1:
        return (real(a + 2) * x - real(a + 3)) * x * x + real(1)
    return ((real(a) * x - real(5 * a)) * x + real(8 * a)) * x - real(4 * a)


def resizing(mode, sources, targets, dtype, align_corners=False, antialias=False, factor=None):
    real = np.float64 if dtype == torch.float64 and "nearest" not in mode else np.float32
    one, half, cubic = real(1), real(0.5), mode == "bicubic"
    scale = real(1 / factor) if factor else real(targets) / real(sources)
    if align_corners:
        scale = real(targets - 1) / real(sources - 1) if sources > 1 else real(0)

    def row(source):
        center = scale * (real(source) + half)
        if "nearest" in mode:
            return [(int(center if "exact" in mode else scale * real(source)), 1)]
        if antialias:
            reach, shrink = real(1 + cubic) * max(scale, one), one / max(scale, one)
            places = range(
                max(int(float(center - reach) + 0.5), 0),
                min(int(float(center + reach) + 0.5), targets),
            )
            aways = [abs((real(i) - center + half) * shrink) for i in places]
            weights = [
                real(0) if x >= 1 + cubic else keys(real, -0.5, x) if cubic else one - x
                for x in aways
            ]
            total = real(0)
            for weight in weights:
                total += weight
            return [(i, weight / total) for i, weight in zip(places, weights, strict=True)]
        at = scale * real(source) if align_corners else center - half
        at = at if cubic else max(at, real(0))
        below = min(math.floor(at), targets - 1)
        t = min(at - real(below), one)
        if not cubic:
            return [(below, one - t), (below + 1, t)]
        return [
            (below - 1 + i, keys(real, -0.75, x))
            for i, x in enumerate([t + one, t, one - t, one - t + one])
        ]

    return _matrix([row(source) for source in range(sources)], targets)


def averaging(windows, targets, padding=None):
    """With `padding`, a window's count includes it."""
    rows = []
    for begin, end in windows:
        inside = range(max(begin, 0), min(end, targets))
        count = len(inside) if padding is None else min(end, targets + padding) - begin
        rows.append([(i, Fraction(1, count)) for i in inside])
    return _matrix(rows, targets)


def padding(mode, sources, targets, before):
    places = [source - before for source in range(sources)]
    if mode == "reflect":
        places = [targets - 1 - abs(targets - 1 - abs(place)) for place in places]
    return _matrix([[(place, 1)] for place in places], targets)


def _bits(x, dtype):
    twos = (x.denominator & -x.denominator).bit_length() - 1
    return _rounded(x.numerator, -twos, set(), dtype, x.denominator >> twos)


def rounded(fractions, dtype):
    patterns = [_bits(Fraction(x), dtype) for x in fractions.flat]
    return _from_bits(patterns, dtype).view(fractions.shape)


def as_fractions(x):
    return np.vectorize(Fraction, otypes=[object])(x.detach().cpu().double().numpy())


def expected_map(gradient, matrices):
    """For a finite gradient. The matrices are those of its last axes."""
    values = as_fractions(gradient)
    for matrix in matrices:
        values = np.tensordot(values, matrix, (values.ndim - len(matrices), 0))
    return rounded(values, gradient.dtype)
