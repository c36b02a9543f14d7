"""On the CPU, each kind of work takes the engine that is meant for it, and its fast path."""

import ctypes

import pytest
import torch

import vsum
from tests.support.functions import FLOATS, check, name_of
from vsum._loader import library

pytestmark = pytest.mark.parametrize("engine", ["portable", "avx2", "avx512"], indirect=True)


@pytest.fixture(autouse=True)
def four_threads(engine):
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def noise(*sizes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(sizes, generator=generator, dtype=torch.float64).to(dtype)


def trace():
    text = ctypes.create_string_buffer(256)
    library.vsum_private_cpu_trace(text, ctypes.c_size_t(len(text)))
    return dict(word.split("=") for word in text.value.decode().split())


def assert_trace(**expected):
    """No work took a slow way, unless `expected` counts it."""
    expected = {"retried": 0, "redone": 0, "peeled": 0} | expected
    seen = trace()
    assert {key: seen[key] for key in expected} == {k: str(v) for k, v in expected.items()}, seen


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize(("dim", "lines"), [(None, "rows"), (1, "rows"), (0, "columns")])
def test_noise_is_estimated_once(dtype, dim, lines):
    x = noise(48, 3000, dtype=dtype)
    adding = "precise" if dtype == torch.float64 else "plain"
    for function, term in [(vsum.sum, "value"), (vsum.mean, "value"), (vsum.vector_norm, "square")]:
        function(x, dim=dim)
        assert_trace(engine="estimates", term=term, lines=lines, adding=adding)


def test_a_dot_is_estimated_once():
    vsum.dot(*noise(2, 50_000))
    assert_trace(engine="estimates", term="product")


@pytest.mark.parametrize(
    ("sizes", "dim", "plan"),
    [
        ((1000,), 0, {"threads": 1, "strip": 1}),
        ((70_000,), 0, {"threads": 2, "shared": "terms"}),
        ((3, 100_000), 1, {"threads": 4, "shared": "terms", "strip": 3}),
        ((2000, 100), 0, {"threads": 4, "shared": "terms", "strip": 100}),
        ((100, 2000), 0, {"threads": 4, "shared": "outputs", "strip": 512}),
        ((400, 600), 0, {"threads": 4, "shared": "outputs", "strip": 512}),
        ((64, 4096), 1, {"threads": 4, "shared": "outputs", "strip": 24}),
    ],
)
def test_threads_share_the_outputs_unless_those_are_few(sizes, dim, plan):
    vsum.sum(noise(*sizes), dim)
    assert_trace(**plan)


def test_short_runs_are_estimated_too():
    vsum.sum(noise(5000, 8)[:, :3])
    assert_trace(engine="estimates")


def test_only_the_rows_that_cancel_are_redone():
    x = noise(16, 2000)
    x[[3, 7, 8], :2] = torch.tensor([1e30, -1e30])
    check("sum", x, dim=1)
    assert_trace(engine="estimates", redone=3, peeled=3)


def test_columns_that_cancel_are_estimated_again_precisely():
    x = noise(100, 40)
    x[0], x[-1] = 1e12, -1e12
    check("sum", x, dim=0)
    assert_trace(engine="estimates", retried=40)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
def test_an_exact_total_peels_only_the_piece_that_is_wide(dtype):
    x = noise(60_000, dtype=dtype)
    vsum.sum(x, dtype=torch.float64)
    assert_trace(engine="exact")
    x[20_000] = 1e-30  # which is zero in fp16
    check("sum", x, dtype=torch.float64)
    assert_trace(engine="exact", peeled=int(dtype != torch.float16))


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("special", [torch.nan, torch.inf, -torch.inf])
@pytest.mark.parametrize("dim", [None, 0, 1])
def test_a_special_value_settles_its_output_at_once(dtype, special, dim):
    x = noise(40, 300, dtype=dtype)
    x[::3, ::7] = special
    for function in ["sum", "mean", "vector_norm"]:
        check(function, x, dim=dim)
        assert_trace(engine="estimates")
    check("dot", x.flatten(), x.flatten().roll(1))
    assert_trace(engine="estimates")


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
@pytest.mark.parametrize("terms", [2, 3, 8])
@pytest.mark.parametrize("function", ["sum", "mean"])
def test_short_columns_with_ties_and_zeros_are_written_at_once(dtype, terms, function):
    check(function, noise(terms, 1000, dtype=dtype).relu(), dim=0)
    assert_trace(engine="short_columns")


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_centred_data_is_estimated_once(dim):
    x = noise(2048, 256, dtype=torch.float64)
    sums = vsum.sum((x - x.mean(dim, keepdim=True)).float(), dim)
    assert trace()["retried"] == "0"
    assert int(trace()["redone"]) <= sums.numel() // 500  # those with a term that is nearly zero


def test_sharp_probabilities_are_estimated_once():
    vsum.sum((noise(30, 4096) * 15).softmax(1))
    assert_trace(engine="estimates")


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_long_integers_wrap_at_once(dim):
    x = (noise(50, 300, dtype=torch.float64) * 2**60).long()
    assert torch.equal(vsum.sum(x, dim), x.sum(dim))
    assert_trace(engine="estimates", adding="wrapping")


KINDS_OF_DATA = {
    "noise": lambda x: x,
    "far from zero": lambda x: x + 1000,
    "constant": lambda x: torch.full_like(x, 0.7),
    "padded": lambda x: x * (torch.arange(x.shape[1]) < 5),
    "small integers": lambda x: (x * 40).round(),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("data", KINDS_OF_DATA)
def test_a_variance_is_estimated_once(dtype, data):
    """With 64 terms and no correction, the variances of small integers often tie."""
    x = KINDS_OF_DATA[data](noise(64, 64, dtype=torch.float64)).to(dtype)
    for dim in [None, 0, 1]:
        for function in [vsum.var, vsum.std_mean]:
            function(x, dim, correction=0)
            assert_trace(engine="estimates", term="moments")
    check("var", x[:16], dim=1, correction=0)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=name_of)
@pytest.mark.parametrize("dim", [None, 0, 1])
def test_a_selection_is_estimated_once(dtype, dim):
    """Some outputs have no terms, and some one. The first elements are far from the others."""
    x = noise(20, 70, dtype=dtype) + 1000
    where = noise(20, 70) > 0
    where[:2] = where[:, :2] = False
    where[1, 5] = True
    x[0] = x[:, 0] = 1e30
    x[1, 1] = torch.inf
    for function in ["sum", "mean", "vector_norm", "var"]:
        check(function, x, dim=dim, where=where)
        assert_trace(engine="estimates")
    for function in ["nansum", "nanmean"]:
        check(function, x.where(where, torch.nan), dim=dim)
        assert_trace(engine="estimates")


def test_only_the_variances_in_doubt_are_redone():
    x = noise(16, 2000, dtype=torch.float64)
    x[3] *= 1e-200
    x[5, 7] = torch.nan
    check("std", x[:6], dim=1)
    assert_trace(engine="estimates", redone=1)


def test_kept_moments_are_exact():
    statistics = vsum.Statistics(8, "cpu")
    statistics.add(noise(100, 8))
    assert_trace(engine="exact", term="moments", lines="columns")
    statistics.var()
    assert_trace(engine="stored")


def test_a_total_is_only_finished():
    vsum.Accumulator("cpu").result()
    assert_trace(engine="stored")
