"""Long runs on a GPU: `make stress`."""

import itertools
import math
import random
from functools import partial

import pytest
import torch

import vsum
from tests.support.c_programs import PARTS, build_cuda_test
from tests.support.commands import need, run
from tests.support.functions import FUNCTIONS, Data, assert_same_bits, name_of, operands
from tests.support.raw_streams import raw_streams
from tests.support.scatters import expected_scatter
from tests.support.tensors import (
    INPUT_TYPES,
    INTEGERS,
    from_bits,
    hidden_under_giants,
    noise,
    op_sum,
    workers,
)
from vsum._oracle import bits, exact_total, expected, expected_bits, round_total

pytestmark = [pytest.mark.stress, pytest.mark.gpu]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
@pytest.mark.parametrize("part", PARTS)
def test_compute_sanitizer(tmp_path, tool, part):
    command = need("compute-sanitizer"), "--tool", tool, "--error-exitcode=1"
    done = run(*command, build_cuda_test(tmp_path), env=part, timeout=1800)
    assert "cuda passed" in done.stdout
    assert "SUMMARY: 0 " in done.stdout


@pytest.mark.parametrize("part", PARTS)
def test_the_code_for_cards_before_sm_80(tmp_path, part):
    """The driver compiles sm_75's PTX for the card at hand."""
    done = run(build_cuda_test(tmp_path), env=part | {"VSUM_TEST_CAPABILITY": "76"}, timeout=1800)
    assert done.stdout == "cuda passed\n"


@pytest.mark.parametrize("pair", [(0x7F7FFFFF,) * 2, (0xC7FFFFFF, 0xC0000001), (0x47FFFFFF, 1)])
@pytest.mark.parametrize("blocks", [0, 1])
def test_more_than_2_to_the_32_worst_case_values(pair, blocks):
    """Bins as full as they get, added in registers and one by one, on a full grid and one block."""
    motif = from_bits([pair[0]] * 15 + [pair[1]], device="cuda")
    repeats = 2**28 + 77
    x = motif.repeat(repeats)
    with workers("cuda", blocks):
        assert bits(op_sum(x, torch.float64)) == round_total(
            exact_total(motif)[0] * repeats, dtype=torch.float64
        )


def test_the_largest_input_allowed():
    row = from_bits([0x7F7FFFFF], device="cuda").repeat(2**20)
    assert op_sum(row.expand(2**20, -1), torch.float64).item() == row[0].item() * 2**40


def test_a_million_launches_beside_a_matrix_product():
    pick = random.Random(0)
    sizes = [0, 1, 33, 1000, 4097, 20_000, 300_001, 2_000_003]
    inputs = [
        hidden_under_giants(noise(n // 3, t, "cuda"))[: n + 1] for n in sizes for t in INPUT_TYPES
    ]
    inputs += [noise(n, t, "cuda") for n in sizes for t in INPUT_TYPES]
    inputs += [x[1::2] for x in inputs[-6:]] + [torch.full((50_000,), math.nan, device="cuda")]
    right = torch.tensor([expected_bits(x) for x in inputs], device="cuda").int()
    *streams, busy = (torch.cuda.Stream() for _ in range(17))
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    results = torch.empty(16, 250, device="cuda")
    outs = [row.unbind() for row in results]
    overlapped = 0
    for _ in range(250):
        picks = [pick.choices(range(len(inputs)), k=250) for _ in streams]
        results.fill_(-1.2345)
        with torch.cuda.stream(busy):
            torch.cuda._sleep(150_000_000)  # every queue fills behind this
            opened = busy.record_event()
            for _ in range(10):
                matrix @ matrix
        for stream, row, chosen in zip(streams, outs, picks, strict=True):
            stream.wait_stream(torch.cuda.current_stream())
            stream.wait_event(opened)
            with torch.cuda.stream(stream):
                for out, i in zip(row, chosen, strict=True):
                    torch.ops.vsum.sum(inputs[i], out)
        overlapped += not opened.query()
        torch.cuda.synchronize()
        assert torch.equal(results.view(torch.int32), right[torch.tensor(picks)])
    assert overlapped > 125


def test_a_refusal_or_a_nan_leaves_no_trace():
    x = noise(5_000_000, device="cuda")
    right = expected_bits(x)
    for special in (math.nan, math.inf, -math.inf):
        assert not vsum.sum(torch.full_like(x, special)).isfinite()
        assert bits(op_sum(x)) == right
        with pytest.raises(RuntimeError, match="vsum: out has shape"):
            torch.ops.vsum.sum(x, x[:2])
        assert bits(op_sum(x)) == right


def test_memory_is_flat_over_10_000_streams():
    x, outs = torch.ones(100_000, device="cuda"), torch.zeros(10_000, device="cuda")

    def free_after(chunk):
        for four in chunk.view(-1, 4):
            with raw_streams(4) as streams:
                for stream, out in zip(streams, four, strict=True):
                    with torch.cuda.stream(stream):
                        torch.ops.vsum.sum(x, out)
        torch.cuda.synchronize()
        return torch.cuda.mem_get_info()[0]

    early, late = free_after(outs[:400]), free_after(outs[400:])
    assert (outs == 100_000).all()
    assert early - late < 2**20


def reduce(function, x, **options):
    return getattr(vsum, function)(*operands(function, x, x), **options)


def oracle(function, x, **options):
    return expected(function, *operands(function, *[x.cpu()] * 2), **options)


def as_integers(x):
    return x.view(INTEGERS[x.element_size()])


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        ("mean", torch.bfloat16),
        ("vector_norm", torch.bfloat16),
        ("dot", torch.float32),
        ("sum", torch.float64),
        ("dot", torch.float64),
        ("sum", torch.int8),
    ],
    ids=name_of,
)
def test_more_than_2_to_the_32_elements_in_each_engine(function, dtype):
    """2^28 copies of 17 values, so that each result is the motif's times a power of two."""

    def scaled(result, copies):
        return result * {"mean": 1, "vector_norm": math.isqrt(copies)}.get(function, copies)

    motif = noise(17, torch.float64).mul(1.1).to(dtype)
    x = motif.cuda().repeat(2**28)
    whole, apart = oracle(function, motif), oracle(function, motif[None], dim=0)
    assert_same_bits(reduce(function, x), scaled(whole, 2**28))
    assert_same_bits(reduce(function, x.view(4, -1), dim=1), scaled(whole, 2**26).expand(4))
    assert_same_bits(reduce(function, x.view(2**16, -1), dim=1), scaled(whole, 2**12).expand(2**16))
    assert_same_bits(reduce(function, x.view(-1, 17), dim=0), scaled(apart, 2**28))
    if function == "vector_norm":
        assert_same_bits(vsum.get_total_norm([x[:5], x[5:]]), scaled(whole, 2**28))


def test_statistics_of_more_than_2_to_the_32_elements():
    """Copies of 17 values have those values' mean, and with no correction their variance."""
    motif = noise(17, torch.bfloat16)
    x, kept = motif.cuda().repeat(2**28), motif > 0
    variance = expected("var", motif, correction=0)
    assert_same_bits(vsum.var(x, correction=0), variance)
    assert_same_bits(vsum.var(x.view(4, -1), 1, correction=0), variance.expand(4))
    assert_same_bits(vsum.var(x.view(-1, 17), 0), torch.zeros(17))
    assert_same_bits(vsum.nanmean(x), expected("mean", motif))
    mean = vsum.mean(x.view(-1, 17), where=kept.cuda())
    assert_same_bits(mean, expected("mean", motif, where=kept))
    statistics = vsum.Statistics((), "cuda")
    statistics.add(x)
    assert statistics.count() == x.numel()
    assert_same_bits(statistics.var(0), variance)


@pytest.mark.parametrize("case", ["a source of rows", "a source of scalars", "x"])
def test_scatter_sums_of_more_than_2_to_the_32_elements(case):
    def zeros(*shape, dtype=torch.bfloat16):
        return torch.zeros(shape, dtype=dtype, device="cuda")

    if case == "x":
        x, index = zeros(2**24 + 2, 256), torch.tensor([2**24 + 1, 5, 2**24 + 1], device="cuda")
        result = vsum.index_add(x, 0, index, zeros(3, 256) + 1)
        assert [result[row].float().unique().item() for row in (5, -1)] == [1, 2]
        assert vsum.sum(result).item() == 3 * 256
        index = torch.tensor([2**32 + 7], device="cuda")
        vsum.scatter_add_(x.view(-1), 0, index, zeros(1) + 1)
        assert x.view(-1)[2**32 + 7].item() == vsum.sum(x).item() == 1
        return
    row = (256,) if case == "a source of rows" else ()
    count = 2**32 // math.prod(row)
    source, index = zeros(count + 4, *row), zeros(count + 4, dtype=torch.int32)
    source[:count], source[count:] = 1, 3
    index[count // 2 :], index[count:] = 1, 2
    result = vsum.index_add(zeros(4, *row), 0, index, source)
    assert [each.float().unique().item() for each in result] == [count // 2, count // 2, 12, 0]


@pytest.mark.parametrize(
    ("function", "dtype", "result_type"),
    [
        ("sum", torch.bfloat16, torch.bfloat16),
        ("vector_norm", torch.bfloat16, torch.float32),
        ("mean", torch.float64, torch.float16),
        ("sum", torch.float8_e4m3fn, torch.float64),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("dim", [0, 1])
def test_more_than_2_to_the_31_outputs(function, dtype, result_type, dim):
    """Each output has two terms, and every seventh the same. One is a tie, and one cancels."""
    motif = torch.tensor([[256, 1], [3, -3], [1, 2], [5, 12], [-7, 0.5], [0, 0], [9, 40]]).to(dtype)
    copies = 2**31 // 7 + 1000
    pairs = as_integers(motif).cuda()
    x = (pairs.repeat(copies, 1) if dim else pairs.T.repeat(1, copies)).view(dtype)
    results = as_integers(reduce(function, x, dim=dim, dtype=result_type)).view(copies, 7)
    right = as_integers(oracle(function, motif, dim=1, dtype=result_type)).cuda()
    assert all((part == right).all() for part in results.split(2**26))


@pytest.fixture
def through_the_switch():
    """A call of each further engine, on a batch of images. The CPU's bits are the right ones."""
    aten = torch.ops.aten
    with vsum.use_exact_reductions(layers=True):
        yield [
            lambda x: x.flatten().cumsum(0),
            lambda x: x.view(-1, 8).cumsum(0),
            lambda x: x @ x.mT,
            lambda x: x.view(8, -1) @ x.view(-1, 8),
            lambda x: aten.upsample_bilinear2d_backward(x, [64, 64], [4, 4, 20, 20], False),
            lambda x: aten.grid_sampler_2d_backward(
                x, x, x[:, :2].movedim(1, -1), 0, 0, False, [True, False]
            )[0],
            lambda x: x.view(-1, 64).index_add(
                0, torch.arange(1024, device=x.device) % 7, x.view(-1, 64), alpha=0.3
            ),
        ]


def test_the_family_on_16_streams_beside_graph_replays(through_the_switch):
    pick = random.Random(0)
    calls, rights = [], []
    for dtype in (torch.float32, torch.bfloat16, torch.float64):
        for function in FUNCTIONS:
            rows = Data(pick, function, dtype, dtype).rows("mixed", (4, 2**16)).cuda()
            for x, dim in [(rows, None), (rows, 1), (rows.view(-1, 8), 0), (rows.view(256, -1), 1)]:
                calls.append(lambda f=function, x=x, dim=dim: reduce(f, x, dim=dim))
                rights.append(oracle(function, x, dim=dim).cuda())
        calls.append(lambda rows=rows: vsum.get_total_norm(rows.flatten().split(5000)))
        rights.append(oracle("vector_norm", rows).cuda())
        for name, dim in itertools.product(["var", "nanmean"], [None, 0, 1]):
            calls.append(partial(getattr(vsum, name), rows.view(256, -1), dim))
            rights.append(expected(name, rows.view(256, -1), dim=dim).cuda())
        for width in 1, 64:  # each takes other kernels
            source = noise(2**16, dtype).view(-1, width)
            index = torch.arange(len(source)) ** 2 % 7
            rights.append(expected_scatter("index_add", source[:7], 0, index, source).cuda())
            source = source.cuda()
            calls.append(partial(vsum.index_add, source[:7], 0, index.cuda(), source))
        for call in through_the_switch:
            images = noise(2**16, dtype).view(4, 4, 64, 64)
            calls.append(partial(call, images.cuda()))
            rights.append(call(images).cuda())
    graphs = [torch.cuda.CUDAGraph() for _ in range(2)]
    replayed = []
    for graph in graphs:
        with torch.cuda.graph(graph):
            replayed += [(i, call()) for i, call in enumerate(calls)]
    streams = [torch.cuda.Stream() for _ in range(18)]
    overlapped = 0
    for _ in range(10):
        for _, result in replayed:
            result.fill_(-1.2345)
        torch.cuda._sleep(200_000_000)  # every queue fills behind this
        opened, results = torch.cuda.current_stream().record_event(), list(replayed)
        for stream, graph in zip(streams, graphs + [None] * 16, strict=True):
            stream.wait_event(opened)
            with torch.cuda.stream(stream):
                if graph:
                    graph.replay()
                else:
                    results += [(i, calls[i]()) for i in pick.choices(range(len(calls)), k=50)]
        overlapped += not opened.query()
        torch.cuda.synchronize()
        same = [(as_integers(result) == as_integers(rights[i])).all() for i, result in results]
        assert torch.stack(same).all()
    assert overlapped >= 5


@pytest.mark.parametrize("case", ["enlarging", "padding", "bags", "a product"])
def test_the_switch_on_more_than_2_to_the_32_elements(case):
    """Each of 2^19 + 1 copies of a sample must come out as it does alone on the CPU."""
    aten, sample = torch.ops.aten, noise(2**13, torch.bfloat16).view(1, 2, 64, 64)

    def bags(x):
        rows = x.view(-1, 128)
        picks = torch.arange(len(rows), device=x.device).view(-1, 16).flip(1)
        return torch.nn.functional.embedding_bag(picks, rows).view(len(x), -1)

    call = {
        "enlarging": lambda x: aten.upsample_bilinear2d_backward(
            x, [64, 64], [len(x), 2, 20, 20], False
        ),
        "padding": lambda x: aten.reflection_pad2d_backward(x, x[..., 4:, 4:], [2] * 4),
        "bags": bags,
        "a product": lambda x: x @ sample[0, 0, :, :8].to(x.device),
    }[case]
    with vsum.use_exact_reductions(layers=True):
        right = as_integers(call(sample)).cuda()
        results = as_integers(call(sample.cuda().repeat(2**19 + 1, 1, 1, 1)))
    assert all((part == right).all() for part in results.split(2**15))
