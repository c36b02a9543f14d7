"""True sums, means, variances, norms and dots as fractions of Python's integers.

The demo, the benchmark and the tests judge results by it, so it shares no code with the rest of
vsum. Tensors may be on any device. The time goes with the number of outputs, a few microseconds
each, and with the number of elements in rows too short to gather by exponent.
"""

import math
from collections.abc import Iterable, Iterator, Sequence, Set
from operator import lshift

import torch
from torch import Tensor

UNIT = 149  # exact_total and round_total count multiples of 2^-149

# The exponent's and the fraction's bits. The first four are the result types.
FORMATS = {
    torch.float64: (11, 52),
    torch.float32: (8, 23),
    torch.bfloat16: (8, 7),
    torch.float16: (5, 10),
    torch.float8_e4m3fn: (4, 3),
    torch.float8_e4m3fnuz: (4, 3),
    torch.float8_e5m2: (5, 2),
    torch.float8_e5m2fnuz: (5, 2),
    torch.float8_e8m0fnu: (8, 0),
}

_PIECE = 27  # bits, so that a product of two pieces fits an int64
_CHUNK = 2**24  # elements at a time
_LANES = 64  # cells for each exponent, so that a GPU's atomic additions do not queue on one

_Terms = list[tuple[Tensor, Tensor]]  # pairs of integers and exponents, which sum to the values
_Quotient = tuple[int, int, set[str], int]  # a total, its exponent, its specials and a divisor


def _split(x: Tensor) -> tuple[_Terms, Tensor]:
    """The finite elements as terms, and stand-ins: each element's sign, or itself if not finite."""
    values = x.double()
    finite = values.isfinite()
    if x.is_floating_point():
        width = FORMATS[x.dtype][1] + 1
        fractions, exponents = torch.frexp(values.where(finite, 0))
        integers, exponents = (fractions * 2.0**width).long(), exponents.long() - width
    else:
        width = 8 * x.element_size()
        integers = x.view(torch.int64) if width == 64 else x.long()
        exponents = torch.zeros_like(integers)
    *lower, top = range(0, width, _PIECE)
    terms = [(integers >> shift & 2**_PIECE - 1, exponents + shift) for shift in lower]
    head = integers >> top
    if x.dtype == torch.uint64:
        head &= 2 ** (64 - top) - 1
    return [*terms, (head, exponents + top)], values.sign().where(finite, values)


def _row_sums(integers: Tensor, exponents: Tensor) -> tuple[list[int], int]:
    """Each row's sum of integer * 2^exponent, and the exponent of the unit that they count."""
    lowest = int(exponents.min())
    shifts = exponents - lowest
    (rows, length), span = integers.shape, int(shifts.max()) + 1 + _PIECE
    if length > span:  # gather equal exponents first
        lanes = _LANES if length > _LANES * span else 1
        cells = shifts * lanes + torch.arange(length, device=shifts.device) % lanes
        sums = integers.new_zeros(rows, span * lanes)
        sums.scatter_add_(1, cells, integers & 2**_PIECE - 1)
        sums.scatter_add_(1, cells + _PIECE * lanes, integers >> _PIECE)
        integers, shifts = sums.view(rows, span, lanes).sum(2), torch.arange(span).expand(rows, -1)
    pairs = zip(integers.tolist(), shifts.tolist(), strict=True)
    return [sum(map(lshift, *pair)) for pair in pairs], lowest


def _totals(x: Tensor, y: Tensor | None) -> Iterator[tuple[int, int, set[str]]]:
    """For each row of x, or of x * y: its finite total, that total's exponent, and its specials."""
    parts, special = [], torch.zeros(len(x), dtype=torch.float64, device=x.device)
    step = max(_CHUNK // max(len(x), 1), 1)
    for start in range(0, x.shape[1] if len(x) else 0, step):
        terms, signs = _split(x[:, start : start + step])
        if y is not None:
            others, other_signs = (terms, signs) if y is x else _split(y[:, start : start + step])
            terms = [(a * b, i + j) for a, i in terms for b, j in others]
            signs = signs * other_signs
        parts += [_row_sums(*term) for term in terms]
        special += signs.sum(1)
    unit = min((exponent for _, exponent in parts), default=0)
    for row, value in enumerate(special.tolist()):
        total = sum(sums[row] << exponent - unit for sums, exponent in parts)
        yield total, unit, set() if math.isfinite(value) else {str(value)}


def _rounded(
    total: int, unit: int, specials: Set[str], dtype: torch.dtype, divisor: int = 1, root: int = 1
) -> int:
    """The bits nearest to (total * 2^unit / divisor)^(1 / root), and the even ones on a tie."""
    exponent_bits, fraction_bits = FORMATS[dtype]
    sign = 1 << (exponent_bits + fraction_bits)
    infinity = ((1 << exponent_bits) - 1) << fraction_bits
    if "nan" in specials or len(specials) > 1 or divisor == 0:
        return infinity | 1 << (fraction_bits - 1)
    if specials:
        return infinity | sign * ("-inf" in specials)
    if total == 0:
        return 0
    bias = (1 << exponent_bits - 1) - 1
    log = ((abs(total) << 128) // divisor).bit_length() - 129 + unit
    exponent = max(log // root, 1 - bias)
    # Measured in half steps of the format, the value to the power `root` is above / below.
    scale = unit - root * (exponent - fraction_bits - 1)
    above, below = abs(total) << max(scale, 0), divisor << max(-scale, 0)
    halves = math.isqrt(above // below) if root == 2 else above // below
    steps = (halves + 1) // 2
    if halves % 2 and halves**root * below == above:
        steps -= steps % 2
    return min(((exponent + bias - 1) << fraction_bits) + steps, infinity) | sign * (total < 0)


def _from_bits(patterns: list[int], dtype: torch.dtype) -> Tensor:
    half = 1 << 8 * dtype.itemsize - 1
    signed = [(pattern + half) % (2 * half) - half for pattern in patterns]
    return torch.tensor(signed, dtype=getattr(torch, f"int{8 * dtype.itemsize}")).view(dtype)


def _variances(parts: list[Tensor], counts: list[int], correction: int) -> Iterator[_Quotient]:
    """Each row's variance. `parts` is the rows, or their real and imaginary parts."""
    totals = [zip(_totals(part, None), _totals(part, part), strict=True) for part in parts]
    for n, *moments in zip(counts, *totals, strict=True):
        if not n or any(specials for (_, _, specials), _ in moments):
            yield 0, 0, {"nan"}, 1
            continue
        unit = min(min(2 * sums[1], squares[1]) for sums, squares in moments)
        spread = sum(
            (n * squares << square_unit - unit) - (total**2 << 2 * total_unit - unit)
            for (total, total_unit, _), (squares, square_unit, _) in moments
        )
        if n <= correction:
            yield 0, 0, {"inf" if spread else "nan"}, 1
        else:
            yield spread, unit, set(), n * (n - correction)


def _cleared(rows: Tensor, mask: Tensor) -> Tensor:
    """With zeros where the mask is false."""
    if rows.is_floating_point() and rows.element_size() == 1:  # float8_e8m0fnu has no zero
        rows = rows.float()
    integers = rows.view(getattr(torch, f"int{8 * rows.element_size()}"))
    return integers.masked_fill(~mask, 0).view(rows.dtype)


def expected(
    function: str,
    *inputs: Tensor,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
    where: Tensor | None = None,
    correction: int = 1,
    ord: int = 2,
) -> Tensor:
    """What vsum's function of this name must return, as a CPU tensor.

    It is "sum", "mean", "nansum", "nanmean", "var", "std", "vector_norm" or "dot".
    """
    operands = torch.broadcast_tensors(*(x.detach().resolve_conj().resolve_neg() for x in inputs))
    x = operands[0]
    dims = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    reduced = sorted(d % x.ndim for d in dims) if x.ndim else []
    kept = [d for d in range(x.ndim) if d not in reduced]
    shape = [x.shape[d] if d in kept else 1 for d in range(x.ndim) if keepdim or d in kept]
    outputs, count = math.prod(shape), math.prod(x.shape[d] for d in reduced)

    def as_rows(tensor: Tensor) -> Tensor:
        return tensor.permute(kept + reduced).reshape(outputs, count)

    rows, counts = as_rows(x), [count] * outputs
    parts = list(torch.view_as_real(rows).unbind(2)) if x.is_complex() else [rows]
    mask: Tensor | None
    if function.startswith("nan"):
        function = function.removeprefix("nan")
        mask = ~(parts[0].double().isnan() | parts[-1].double().isnan())
    else:
        mask = None if where is None else as_rows(where.to(x.device).expand(x.shape))
    if mask is not None:
        parts, counts = [_cleared(part, mask) for part in parts], mask.count_nonzero(1).tolist()
    if dtype is None:
        whole_numbers = function == "sum" and not parts[0].is_floating_point()
        wide = any(each.dtype in (torch.float64, torch.complex128) for each in operands)
        dtype = torch.int64 if whole_numbers else torch.float64 if wide else torch.float32
    dtype = dtype.to_real()

    pairs = x.is_complex() and function in ("sum", "mean")
    quotients: Iterable[_Quotient]
    if function in ("var", "std"):
        quotients = _variances(parts, counts, correction)
    else:
        rows, factors = parts[0], None
        if pairs:
            rows, counts = torch.stack(parts, 1).flatten(0, 1), [n for n in counts for _ in parts]
        elif function == "vector_norm":
            rows = torch.cat(parts, 1) if x.is_complex() else rows
            factors = rows if ord == 2 else rows.double().sign().half()
        elif function == "dot":
            factors = as_rows(operands[1])
        divisors = counts if function == "mean" else [1] * len(counts)
        quotients = ((*total, n) for total, n in zip(_totals(rows, factors), divisors, strict=True))
    root = {"std": 2, "vector_norm": ord}.get(function, 1)
    patterns = [
        total if dtype == torch.int64 else _rounded(total, unit, specials, dtype, divisor, root)
        for total, unit, specials, divisor in quotients
    ]
    result = _from_bits(patterns, dtype)
    return (result.view(dtype.to_complex()) if pairs else result).view(shape)


def _running(row: Sequence[float], dtype: torch.dtype) -> Iterator[int]:
    unit, total = -1074, 0
    specials: set[str] = set()
    for x in row:
        if math.isfinite(x):
            above, below = x.as_integer_ratio()
            total += (above << -unit) // below
        else:
            specials.add(str(x))
        yield total >> -unit if dtype == torch.int64 else _rounded(total, unit, specials, dtype)


def expected_cumsum(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """What `vsum.cumsum` must return, as a CPU tensor."""
    x = x.detach().cpu().resolve_conj().resolve_neg()
    dtype = expected("sum", x.new_empty(0), dtype=dtype).dtype
    if x.is_complex():
        parts = [expected_cumsum(part, dim, dtype.to_real()) for part in (x.real, x.imag)]
        return torch.view_as_complex(torch.stack(parts, -1))
    lines = torch.atleast_1d(x).movedim(dim, -1)
    rows = lines.reshape(-1, lines.shape[-1]).tolist() if x.numel() else []
    result = _from_bits([bits for row in rows for bits in _running(row, dtype)], dtype)
    return result.view(lines.shape).movedim(-1, dim).contiguous().view(x.shape)


def exact_total(x: Tensor) -> tuple[int, set[str]]:
    """The finite elements' sum in units of 2^-149, and "nan", "inf" or "-inf" if there are others.

    For every real type but float64, whose values need not be whole units.
    """
    ((total, unit, specials),) = _totals(x.detach().resolve_neg().reshape(1, -1), None)
    return (total << UNIT << max(unit, 0)) >> max(-unit, 0), specials


def round_total(
    total: int, specials: Set[str] = frozenset(), dtype: torch.dtype = torch.float32
) -> int:
    """The bits of total * 2^-149, rounded to nearest with ties to even."""
    return _rounded(total, -UNIT, specials, dtype)


def expected_bits(x: Tensor, dtype: torch.dtype = torch.float32) -> int:
    """The bits of the sum of a real tensor of any type."""
    return bits(expected("sum", x, dtype=dtype))


def bits(result: Tensor) -> int:
    """The bit pattern of a real tensor of one element."""
    width = 8 * result.element_size()
    return int(result.detach().view(getattr(torch, f"int{width}"))) % (1 << width)
