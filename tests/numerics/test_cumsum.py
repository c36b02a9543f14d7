"""Running sums against the oracle. The C suite has the random layouts and the seams of tiles."""

import ctypes
import itertools
import math
import random

import pytest
import torch

import vsum
from bench import cumsums
from bench.cumsums import DATA
from tests.support.cumsums import check_cumsum, hard_rows
from tests.support.functions import (
    COMPLEX_TYPES,
    FLOATS,
    REAL_TYPES,
    Data,
    assert_same_bits,
    name_of,
)
from tests.support.tensors import noise
from vsum._loader import library
from vsum._oracle import expected, expected_cumsum

NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("terms", "right"),
    [
        ([1e30, 1, -1e30, 2], [1e30, 1e30, 1, 3]),
        ([2**24, 1, 1, 1], [2**24, 2**24, 2**24 + 2, 2**24 + 4]),
        ([2**24, 1e-30, 1, -2e-30], [2**24, 2**24, 2**24 + 2, 2**24]),
        ([3e38, 3e38, -3e38], [3e38, INF, 3e38]),
        ([-0.0, -0.0, -1, 1], [0.0, 0.0, -1, 0.0]),
        ([1, -INF, 1, INF, 1], [1, -INF, -INF, NAN, NAN]),
        ([1, -NAN, 1], [1, NAN, NAN]),
    ],
)
def test_known_values(tensor, terms, right):
    assert_same_bits(check_cumsum(tensor(terms), 0), tensor(right))
    columns = vsum.cumsum(tensor(terms)[:, None].repeat(1, 5), 0)
    assert_same_bits(columns[:, 4], tensor(right))


def test_doubles_in_doubt_keep_all_their_digits(device):
    """A redo that starts from earlier elements' sum, with digits at both ends of fp64's range."""
    x = torch.zeros(2, 5000, dtype=torch.float64)
    terms = [2.0**900, 2.0**847, 2.0**-1074, 2.0**1023, -(2.0**1023), 2.0**-2]
    x[:, : len(terms)] = torch.tensor(terms, dtype=torch.float64)
    x[:, 4500] = -(2.0**-2)
    check_cumsum(x.to(device), 1)
    check_cumsum(x.T.repeat(1, 2).to(device), 0)


def test_the_oracle_is_that_of_each_prefix():
    x = Data(random.Random(0), "sum", torch.float64, torch.float16).rows("mixed", (4, 9))
    for dtype in FLOATS:
        sums = [expected("sum", x[:, : i + 1], dim=1, dtype=dtype) for i in range(9)]
        assert_same_bits(expected_cumsum(x, 1, dtype), torch.stack(sums, 1))


@pytest.mark.parametrize("dtype", REAL_TYPES, ids=name_of)
def test_every_type(device, dtype):
    pick = random.Random(name_of(dtype))
    # On CUDA, each pair of types is a kernel to compile.
    for result_type in [None, *FLOATS] if device == "cpu" else [pick.choice([None, *FLOATS])]:
        data = Data(pick, "sum", dtype, result_type)
        x = torch.cat([data.rows(kind, (1, 280)) for kind in Data.KINDS]).to(device)
        check_cumsum(x, 1, result_type)
        if dtype in FLOATS:
            check_cumsum(x.T.contiguous(), 0, result_type)


@pytest.mark.parametrize("dtype", COMPLEX_TYPES, ids=name_of)
def test_complex_numbers_and_lazy_signs(device, dtype):
    parts = hard_rows(12, 9, dtype.to_real(), device)
    x = torch.complex(parts[:6], parts[6:])
    for view, dim in itertools.product([x, x.conj(), x.T, x.conj().imag], [0, 1]):
        check_cumsum(view, dim)
    check_cumsum(x, 1, torch.complex128)


def test_layouts(device):
    x = hard_rows(20, 12, device=device).view(4, 5, 12)
    views = [x, x.permute(2, 0, 1), x[1:, ::2, 1:], x[:1].expand(3, 5, 12), x[..., :1], x[:, :0]]
    for view, dim in itertools.product(views, range(-3, 3)):
        check_cumsum(view, dim)
    check_cumsum(x[0, 0, 0], 0)
    check_cumsum(x[0, 0, 0], -1)
    check_cumsum(x[0].view([1] * 31 + [5, 12] + [1] * 31), 32)


def test_an_unaligned_buffer():
    x = torch.frombuffer(bytearray(41), dtype=torch.float32, offset=1).copy_(hard_rows(1, 10)[0])
    check_cumsum(x, 0)


def test_samples(op_db, device):
    (info,) = (op for op in op_db if op.name == "cumsum")
    for dtype in [*FLOATS, *COMPLEX_TYPES, torch.bool, torch.int64]:
        samples = list(info.sample_inputs(device, dtype))
        assert samples
        for sample in samples:
            asked = None if dtype == torch.bool else sample.kwargs.get("dtype")
            result = check_cumsum(sample.input, *sample.args, asked)
            assert result.shape == sample.input.shape


def assert_prefixes(result, x, places):
    """For the first dimension of a tensor too large for the oracle."""
    for i in places:
        assert_same_bits(result[i], expected("sum", x[: i + 1], dim=0, dtype=result.dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=name_of)
@pytest.mark.parametrize("kind", DATA)
def test_many_blocks_agree_with_the_cpu(kind, dtype):
    for shape, dim in [((3_000_001,), 0), ((60, 20_001), 1), ((40_000, 24), 0)]:
        x = torch.randn(shape, generator=torch.Generator("cuda").manual_seed(1), device="cuda")
        DATA[kind](x.movedim(dim, -1))
        x = x.to(dtype)
        result = vsum.cumsum(x, dim, dtype=dtype)
        assert_same_bits(result, vsum.cumsum(x.cpu(), dim, dtype=dtype), (shape, dim))
        assert_prefixes(result.movedim(dim, 0), x.movedim(dim, 0), [shape[dim] - 2])


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "dim"), [((2**22,), 0), ((2**16, 64), 0)])
def test_a_doubt_stays_where_it_is(shape, dim):
    """The outputs that follow cancelled giants are not redone."""
    x = noise(math.prod(shape), device="cuda").view(shape)
    DATA["giants far apart"](x.movedim(dim, -1))
    redone = torch.zeros(1, dtype=torch.int64, device="cuda")
    library.vsum_private_cuda_count_redone(ctypes.c_void_p(redone.data_ptr()))
    try:
        vsum.cumsum(x, dim)
    finally:
        library.vsum_private_cuda_count_redone(None)
    assert 0 < redone.item() < x.numel() / 100


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "dim"), [((2**24,), 0), ((2**18, 64), 0), ((2**12, 2**12), 1)])
def test_a_graph_replays_it_in_little_memory(shape, dim):
    x = torch.ones(shape, device="cuda")
    vsum.cumsum(x, dim)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = vsum.cumsum(x, dim)
    assert torch.cuda.max_memory_allocated() - before < 1.1 * x.nbytes
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_same_bits(result, vsum.cumsum(x, dim))


@pytest.mark.gpu
@pytest.mark.stress
@pytest.mark.parametrize("columns", [1, 64, 2**20])
def test_more_than_2_to_the_32_elements(columns):
    x = torch.zeros(2**32 // columns + 17, columns, dtype=torch.bfloat16, device="cuda")
    x[0], x[5], x[-9], x[-3] = 1e30, 1, -1e30, 2
    result = vsum.cumsum(x, 0, dtype=torch.bfloat16)
    assert result[:-9].amin() == result[:-9].amax() == x[0, 0]
    assert result[-9:].unique(dim=1).flatten().tolist() == [1] * 6 + [3] * 3


def test_the_benchmark_fills_in_its_tables(capsys):
    cumsums.main(["--mib", "0.02", "--device", "cpu", "--types", "fp32"])
    rows = capsys.readouterr().out.splitlines()
    for name in *cumsums.WORK, *DATA:
        (row,) = (each for each in rows if each.startswith(f"{name}  "))
        assert float(row.split()[-1]) >= 0
