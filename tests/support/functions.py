"""Every function and type, calls that use them all, the comparison with the oracle, and data."""

import math

import torch

import vsum
from tests.support.tensors import INTEGERS, noise
from vsum._oracle import FORMATS, expected

FUNCTIONS = ["sum", "mean", "vector_norm", "dot"]
# Calls with other terms, or that leave elements out. `ours` and `oracle` take these names too.
MASKED = [f"masked {name}" for name in ("sum", "mean", "vector_norm", "norm_1", "var", "std")]
VARIANTS = ["var", "std", "norm_1", "nansum", "nanmean", *MASKED]
EVERY_CALL = FUNCTIONS + VARIANTS
# For the slower tests: one for each term, and for each way to leave elements out.
CHIEF_VARIANTS = ["var", "norm_1", "nanmean", "masked mean", "masked std"]
FLOATS = [torch.float64, torch.float32, torch.bfloat16, torch.float16]  # the result types too
WHOLE_NUMBERS = [torch.bool] + [
    getattr(torch, f"{kind}int{width}") for width in (8, 16, 32, 64) for kind in ("", "u")
]
REAL_TYPES = [*FORMATS, *WHOLE_NUMBERS]
COMPLEX_TYPES = [torch.complex64, torch.complex128]


def name_of(value):
    return str(value).removeprefix("torch.")


def patterns(x):
    x = x.detach().cpu()
    x = torch.view_as_real(x) if x.is_complex() else x
    return x.view(INTEGERS[x.element_size()])


def assert_same_bits(result, right, about=""):
    assert (result.dtype, result.shape) == (right.dtype, right.shape), about
    ours, theirs = patterns(result).flatten(), patterns(right).flatten()
    wrong = (ours != theirs).nonzero().flatten().tolist()
    assert not wrong, (
        f"{len(wrong)} of {len(ours)} differ, and output {wrong[0]} is "
        f"{int(ours[wrong[0]]):#x} for {int(theirs[wrong[0]]):#x}: {about}"
    )


def takes_complex(function):
    return not function.endswith(("dot", "norm_1"))


def is_variance(function):
    return function.endswith(("var", "std"))


def _spelled(function, inputs, options):
    name = function.removeprefix("masked ")
    if function in MASKED:
        inputs, options = inputs[:1], {**options, "where": inputs[1]}
    if name == "norm_1":
        name, options = "vector_norm", {**options, "ord": 1}
    return name, inputs, options


def ours(function, *inputs, **options):
    """vsum's result. The second input of a masked function is its mask."""
    name, inputs, options = _spelled(function, inputs, options)
    return getattr(vsum, name)(*inputs, **options)


def oracle(function, *inputs, **options):
    name, inputs, options = _spelled(function, [x.cpu() for x in inputs], options)
    return expected(name, *inputs, **options)


def check(function, *inputs, **options):
    """Returns vsum's result, which must be on the inputs' device and have the oracle's bits."""
    result = ours(function, *inputs, **options)
    about = [(x.dtype, tuple(x.shape), x.stride(), x.storage_offset()) for x in inputs]
    right = oracle(function, *inputs, **options)
    assert result.device == inputs[0].device
    assert_same_bits(result, right, f"{function} of {about} with {options}")
    return result


def operands(function, x, y):
    if function in MASKED:
        return x, y if y.dtype == torch.bool else torch.real(y) > 0
    return (x, y) if function == "dot" else (x,)


def norm_of_list(tensors, order=2):
    """What get_total_norm must return, for values that float64 holds."""
    real = [torch.view_as_real(t.resolve_conj()) if t.is_complex() else t for t in tensors]
    wide = any(t.dtype == torch.float64 for t in real)
    joined = torch.cat([t.detach().cpu().double().flatten() for t in real])
    dtype = torch.float64 if wide else torch.float32
    return expected("vector_norm", joined, ord=order, dtype=dtype)


def call(function, x, dim):
    return ours(function, *operands(function, x, x), dim=dim)


def shapes_of(x):
    """Views of 2^21 elements, each with the dimensions to reduce."""
    return [
        (x, None),
        (x.view(2, -1), 1),
        (x.view(-1, 4), 0),
        (x.view(-1, 1024), 1),
        (x.view(-1, 1024), 0),
        (x.view(-1, 128)[:, 1:], 1),
        (x.view(32, 16, -1), (0, 2)),
    ]


def both_forms(x):
    return vsum.sum(x), torch.ops.vsum.sum(x, x.new_empty(1, dtype=torch.float32))


def every_function(x):
    """Every function of a matrix, and every kind of argument."""
    total = vsum.Accumulator(x.device, dtype=torch.float64)
    total.add([x.detach(), x.detach().double()])
    statistics = vsum.Statistics((), x.device)
    statistics.add(x.detach(), where=x[0] > 0)
    return (
        vsum.sum(x, 1),
        vsum.sum(x, (), True, dtype=torch.bfloat16),
        vsum.sum(x > 0, 0),
        vsum.mean(x),
        vsum.mean(x.double(), (0,), True),
        vsum.vector_norm(x, dim=-1),
        vsum.dot(x, x[0] > 0, dim=1, dtype=torch.float64),
        vsum.dot(x, x),
        vsum.cumsum(x, -1),
        vsum.var(x),
        *vsum.std_mean(x, 0, correction=0, keepdim=True, dtype=torch.float64),
        *vsum.var_mean(x, 1, correction=-1, where=x[0] > 0),
        vsum.mean(x, 0, where=x > 0),
        vsum.nansum(x.where(x > 0, math.nan), -1),
        vsum.vector_norm(x, 1, 1),
        vsum.vector_norm(x, where=x[:, :1] > 0),
        vsum.get_total_norm([x, x[0]]),
        total.result(),
        statistics.std(),
    )


def assert_all_the_same(results, x):
    for result, right in zip(results, every_function(x), strict=True):
        assert_same_bits(result, right)


def matrix(rows, columns, device):
    return noise(rows * columns, device=device, binades=60).view(rows, columns)


class Data:
    """Seeded rows, each the terms of one output. Kinds of data are float64 until the last step."""

    KINDS = ("normal", "heavy", "wide", "jumps", "tiny", "huge", "cancelling", "ties", "specials")
    VARIANCE_KINDS = ("offset", "steady")

    def __init__(self, pick, function, dtype, result_type):
        self.pick, self.dtype = pick, dtype
        self.function = function.removeprefix("masked ").removeprefix("nan")
        self.generator = torch.Generator().manual_seed(pick.getrandbits(32))
        self.result_bits = FORMATS.get(result_type, FORMATS[torch.float32])[1] + 1
        exponent_bits, fraction_bits = FORMATS.get(dtype, FORMATS[torch.float32])
        self.top = 2 ** (exponent_bits - 1) - 1
        self.bottom = 1 - self.top - fraction_bits

    def integers(self, low, high, shape):
        return torch.randint(low, high + 1, shape, generator=self.generator)

    def between(self, low, high, shape):
        """Full significands of either sign, with exponents in this range."""
        significands = 1 + 0.9 * torch.rand(shape, dtype=torch.float64, generator=self.generator)
        signs = 2 * self.integers(0, 1, shape) - 1
        return signs * significands * self.integers(low, high, shape).double().exp2()

    def normal(self, shape):
        return torch.randn(shape, dtype=torch.float64, generator=self.generator)

    def heavy(self, shape):
        return (self.normal(shape) * (3 * self.normal(shape)).exp()).clamp(-6e4, 6e4)

    def wide(self, shape):
        low = self.pick.choice([self.bottom, self.pick.randint(self.bottom, self.top)])
        return self.between(low, self.pick.choice([self.top, min(low + 200, self.top)]), shape)

    def jumps(self, shape):
        """The scale leaps up and down along each row."""
        steps = self.integers(self.bottom // 2, self.top // 2 - 2, (shape[0], 5))
        return self.normal(shape) * steps.double().exp2()[:, torch.arange(shape[1]) * 5 // shape[1]]

    def tiny(self, shape):
        return self.between(self.bottom, self.bottom + 6, shape)

    def huge(self, shape):
        return self.between(self.top - 1, self.top, shape)

    def offset(self, shape):
        """Each row's mean is far from zero, by up to more deviations than the type has bits for."""
        gaps = self.integers(2, FORMATS[self.dtype][1] + 2, (shape[0], 1)).double().exp2()
        return self.between(-2, 2, (shape[0], 1)) * (1 + self.normal(shape) / gaps)

    def steady(self, shape):
        """Constant rows of any size, half of them with one other element."""
        rows = self.wide((shape[0], 1)).repeat(1, shape[1])
        column = self.pick.choice([0, -1, self.pick.randrange(shape[1])])
        rows[::2, column] *= self.pick.choice([0, -1, 1 - 2.0 ** -FORMATS[self.dtype][1]])
        return rows

    def hidden(self, rows, terms):
        """Each row begins with the terms, and what follows them adds nothing to its total."""
        rows[:, : len(terms)] = torch.tensor(terms, dtype=torch.float64)[: rows.shape[1]]
        rest = rows[:, len(terms) :]
        half = rest.shape[1] // 2 if self.function in ("sum", "mean", "dot") else 0
        rest[:, half : 2 * half] = -rest[:, :half]
        rest[:, 2 * half :] = 0
        return rows[:, torch.randperm(rows.shape[1], generator=self.generator)]

    def cancelling(self, shape):
        left = [self.pick.choice([0, 1, -3]) * 2.0 ** self.pick.randint(self.bottom, 0)]
        return self.hidden(self.pick.choice([self.normal, self.wide])(shape), left)

    def ties(self, shape):
        """Results half way between two values of the result type, or off by the least term.

        Those of a variance need a correction of two less than the count.
        """
        p = self.result_bits
        if self.function in ("vector_norm", "std"):  # squares that sum to (1 + 2^-p)^2
            terms = [1, 2.0**-p] + [2.0 ** -(p // 2)] * (2 - p % 2)
        elif self.function == "var":  # and to 1 + 2^-p
            terms = [1] + [2.0 ** (-p // 2)] * (1 + p % 2)
        else:
            count = shape[1] if self.function == "mean" else 1
            powers = [2.0**k for k in range(count.bit_length()) if count >> k & 1]
            halves = self.pick.choice([1, 3, -0.5])
            terms = [term for power in powers for term in (power, power * halves * 2.0**-p)]
        scale = self.pick.choice([1, -1]) * 2.0 ** self.pick.randint(-3, 3)
        terms = [term * scale for term in terms]
        terms += [-term for term in terms] * is_variance(self.function)
        terms.append(self.pick.choice([0, 0, 1, -1]) * 2.0**self.bottom)
        return self.hidden(self.pick.choice([self.normal, self.wide])(shape), terms)

    def specials(self, shape):
        rows = self.normal(shape)
        values = torch.tensor([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0], dtype=torch.float64)
        for _ in range(2):
            columns = self.integers(0, shape[1] - 1, (shape[0], 1))
            rows.scatter_(1, columns, values[self.integers(0, 5, (shape[0], 1))])
        return rows

    def any_bits(self, shape):
        raw = self.integers(0, 255, (shape[0], shape[1] * self.dtype.itemsize)).to(torch.uint8)
        return raw > 127 if self.dtype == torch.bool else raw.view(self.dtype)

    def rows(self, kind, shape):
        """`kind` is one of the kinds above, or "mixed" for hard rows among easy ones."""
        if not math.prod(shape):
            return torch.zeros(shape).to(self.dtype)
        if not self.dtype.is_floating_point or (self.dtype.itemsize == 1 and kind == "wide"):
            return self.any_bits(shape)
        rows = getattr(self, "normal" if kind == "mixed" else kind)(shape)
        if kind == "mixed":
            for hard in ("ties", "cancelling", self.pick.choice(self.KINDS)):
                chosen = self.integers(0, shape[0] - 1, (1 + shape[0] // 50,)).unique()
                rows[chosen] = getattr(self, hard)((len(chosen), shape[1]))
        return rows.to(self.dtype)
