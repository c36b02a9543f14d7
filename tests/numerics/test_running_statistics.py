"""vsum.Statistics gives the bits of the functions over all its data, however that arrived."""

import copy
import io
import math
import pickle
import random
import struct
import zlib

import pytest
import torch

import vsum
from tests.support.commands import ROOT
from tests.support.functions import FLOATS, REAL_TYPES, Data, name_of
from tests.support.statistics import assert_describes, words
from tests.support.tensors import noise

KINDS = [torch.float32, torch.float64]


def holding(x, device=None, dtype=torch.float32):
    statistics = vsum.Statistics(x.shape[1:], device or x.device, dtype=dtype)
    statistics.add(x)
    return statistics


def test_a_streamed_variance_does_not_cancel(device, tensor):
    statistics = vsum.Statistics(device=device, dtype=torch.float64)
    for value in 10**9 - 1, 10**9 + 1:
        statistics.add(tensor(value, torch.float64))
    assert statistics.var(correction=0).item() == 1
    assert (statistics.count().item(), statistics.mean().item()) == (2, 10**9)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=name_of)
@pytest.mark.parametrize("kind", Data.KINDS)
def test_any_batch_size_and_order(device, dtype, kind):
    pick, wide = random.Random(kind), torch.promote_types(dtype, torch.float32)
    x = Data(pick, "sum", dtype, wide).rows(kind, (5, 300)).T.to(device)
    at_once = holding(x, dtype=wide)
    assert_describes(at_once, x, dtype=pick.choice(FLOATS))
    for size in 7, 128:
        batches = list(x[pick.sample(range(len(x)), len(x))].split(size))
        statistics, other = (vsum.Statistics(5, device, dtype=wide) for _ in range(2))
        for batch in batches:
            pick.choice([statistics, other]).add(batch)
        statistics.merge(other)
        assert words(statistics) == words(at_once)


@pytest.mark.parametrize("dtype", REAL_TYPES, ids=name_of)
def test_every_type(device, dtype):
    x = Data(random.Random(0), "sum", dtype, None).rows("normal", (40, 3)).to(device)
    for kind in KINDS[dtype == torch.float64 :]:
        assert_describes(holding(x, dtype=kind), x)


@pytest.mark.parametrize("dim", [0, -1, (0, 2, 3), (3, 1), (0, 1, 2, 3)])
def test_dimensions_layouts_and_masks(device, dim):
    x = noise(6 * 5 * 8 * 9, device=device).view(6, 5, 8, 9) + 100
    masks = [None, x > 100, x[0, 0, 0] > 100, x[:, :1, :1, :1] > 100, x[0, 0, 0, 0] < 0]
    for view in x, x.mT.contiguous().mT, torch._neg_view(x), x[:1].expand_as(x):
        for where in masks:
            statistics = vsum.Statistics(x.sum(dim).shape, device)
            statistics.add(view, dim, where=where)
            assert_describes(statistics, view, dim, where)


@pytest.mark.parametrize(
    ("shape", "dim"),
    [((1100, 768), 0), ((300_000, 3), 0), ((9, 3, 100, 101), (0, 2, 3)), ((2, 3000), 0)],
)
def test_a_large_batch_is_added_to_what_is_there(device, shape, dim):
    x = noise(math.prod(shape), device=device).view(shape)
    statistics = vsum.Statistics(shape[1], device)
    for part in x[:1], x[1:]:
        statistics.add(part, dim)
    assert_describes(statistics, x, dim)


def test_the_leading_dimensions_are_reduced(device):
    x, statistics = noise(60, device=device).view(10, 2, 3), vsum.Statistics((2, 3), device)
    for part in x[0], x[1:4], x[4:].view(3, 2, 2, 3), x[:0]:
        statistics.add(part)
    assert_describes(statistics, x)
    assert (statistics.shape, statistics.dtype) == ((2, 3), torch.float32)
    assert repr(statistics) == f"vsum.Statistics((2, 3), device='{x.device}')"


def test_a_nan_spoils_only_its_place_and_only_if_it_is_kept(device, tensor):
    x = tensor([[1, math.nan, math.inf, math.nan], [4, 2, 3, 5]])
    where, statistics = tensor([[1, 1, 1, 0], [1] * 4], torch.bool), vsum.Statistics(4, device)
    for row, kept in zip(x, where, strict=True):
        statistics.add(row, where=kept)
    assert_describes(statistics, x, where=where)
    assert statistics.var(0).isnan().tolist() == [False, True, True, False]
    vsum.Statistics(4).load_state_dict(statistics.state_dict())


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0), (1, 3)])
def test_nothing_and_reset(device, shape):
    x = noise(4 * math.prod(shape), device=device).view(4, *shape)
    statistics = copy.copy(holding(x))
    assert_describes(statistics, x)
    statistics.reset()
    assert_describes(statistics, x[:0])


def test_merging_itself_a_narrower_one_and_another_device(device):
    x = noise(60, binades=100).view(20, 3)
    statistics, other = holding(x.double() / 3, device, torch.float64), holding(x)
    statistics.merge(other)
    statistics.merge(statistics)
    assert_describes(statistics, torch.cat([x.double() / 3, x] * 2))
    other.add(x.to(device), where=x.to(device) > 0)
    other.merge(holding(x, device))
    assert_describes(other, x.repeat(3, 1), where=torch.cat([x == x, x > 0, x == x]))


def test_a_count_beyond_32_bits(device, tensor):
    statistics = vsum.Statistics(2, device)
    statistics.add(tensor([[0, 1], [2, 1]]).expand(2**38, 2, 2))
    for _ in range(10):
        statistics.merge(statistics)
    assert (statistics.count().tolist(), statistics.var(0).tolist()) == ([2**49] * 2, [1, 0])
    assert statistics.var(1, torch.float64)[0].item() == 2**49 / (2**49 - 1)


def test_results_are_new_tensors(device):
    statistics = holding(torch.ones(2, device=device))
    count = statistics.count()
    statistics.add(torch.ones(1, device=device))
    assert count.item() == 2


def signed(moments):
    numbers = [*moments.shape[:-1], *moments.flatten().tolist()]
    checksum = zlib.crc32(struct.pack(f"<{len(numbers)}q", *numbers))
    return {"version": 1, "moments": moments, "crc32": checksum}


def assert_refused(saved, message="vsum: state_dict", shape=(2,), dtype=torch.float32):
    statistics = holding(torch.ones(3, *shape), dtype=dtype)
    before = words(statistics)
    with pytest.raises(ValueError, match=message):
        statistics.load_state_dict(saved)
    assert words(statistics) == before


@pytest.mark.parametrize("dtype", KINDS, ids=name_of)
def test_round_trip(device, dtype):
    x = noise(60, dtype, device, binades=200).view(10, 2, 3)
    statistics, restored, file = holding(x, dtype=dtype), holding(-x, dtype=dtype), io.BytesIO()
    saved = statistics.state_dict()
    assert saved["crc32"] == signed(saved["moments"])["crc32"]
    copies = copy.copy(statistics), pickle.loads(pickle.dumps(statistics))
    statistics.add(x)
    torch.save(saved, file)
    file.seek(0)
    restored.load_state_dict(torch.load(file, weights_only=True, map_location=device))
    for each in restored, *copies:
        assert (each.device, each.dtype) == (x.device, dtype)
        each.add(x[0])
        assert_describes(each, torch.cat([x, x[:1]]))


def test_the_version_1_fixture(device):
    """It holds a state of each dtype, of these rows."""
    rows = [[2.0**24, 2.0**100, 1], [2.0**24 + 2, -3, math.inf], [2.0**24 + 2, 2.0**-149, 1]]
    x = torch.tensor(rows)
    saved = torch.load(ROOT / "tests/fixtures/statistics-v1.pt", weights_only=True)
    for name, dtype in [("float32", KINDS[0]), ("float32", KINDS[1]), ("float64", KINDS[1])]:
        statistics = vsum.Statistics(3, device, dtype=dtype)
        statistics.load_state_dict(saved[name])
        assert_describes(statistics, x)
        assert words(statistics) == words(holding(x, dtype=dtype))


def test_neither_class_loads_the_others_state():
    with pytest.raises(ValueError, match=r"load it into a vsum\.Statistics"):
        vsum.Accumulator().load_state_dict(vsum.Statistics().state_dict())
    for dtype in KINDS:
        saved = vsum.Accumulator(dtype=dtype).state_dict()
        assert_refused(saved, r"load it into a vsum\.Accumulator", ())


def test_a_state_of_another_kind():
    saved = vsum.Statistics((2, 3), dtype=torch.float64).state_dict()
    assert_refused(saved, r"load it into vsum\.Statistics\(\(2, 3\)\)", (3, 2), torch.float64)
    assert_refused(saved, r"into vsum\.Statistics\(\(2, 3\), dtype=torch.float64\)", (2, 3))
    assert_refused(saved | {"version": 2}, "format version 2.*upgrade vsum")
    reshaped = saved | {"moments": saved["moments"].view(3, 2, -1)}
    assert_refused(reshaped, "checksum", (3, 2), torch.float64)


def test_a_damaged_state():
    whole = holding(noise(6).view(3, 2)).state_dict()
    moments = whole["moments"]
    for i in range(moments.numel()):
        flipped = moments.clone()
        flipped.view(-1)[i] ^= 1 << i % 63
        assert_refused(whole | {"moments": flipped}, "checksum")
    for other in moments.tolist(), moments.float(), moments[:, 1:], moments[0, 0]:
        assert_refused(whole | {"moments": other}, "not a tensor of 38 or 209 int64 values")
    for saved in None, {}, {"version": 1}, whole | {"extra": 0}, whole | {"crc32": None}:
        assert_refused(saved)
    # Too fine a sum or square, a limb that was not carried, a flag, and two counts.
    for word, value in (0, 1), (14, 2), (3, 2**32), (35, -1), (37, -1), (37, 2**62):
        changed = moments.clone()
        changed[1, word] = value
        assert_refused(signed(changed), "not a total that vsum writes")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s, x: vsum.Statistics("cpu"), TypeError, "shape is 'cpu'; .* device="),
        (lambda s, x: vsum.Statistics((2, 1.0)), TypeError, r"shape is \(2, 1.0\); use an int"),
        (lambda s, x: vsum.Statistics(-1), ValueError, "shape is -1; use sizes from 0"),
        (lambda s, x: vsum.Statistics(3, x.dtype), TypeError, r"device is .*Statistics\(dtype="),
        (lambda s, x: vsum.Statistics(3, "meta"), ValueError, "device is meta; use the CPU"),
        (lambda s, x: vsum.Statistics(dtype=torch.half), ValueError, "dtype is torch.float16; use"),
        (lambda s, x: s.add([1.0, 2, 3]), TypeError, "x is a list; pass a tensor"),
        (lambda s, x: s.add([x, x]), TypeError, r"x is a list; .*add\(\) each"),
        (lambda s, x: s.add(x.T), RuntimeError, r"x has shape \[3, 4\], .* leaves \[4\], not "),
        (lambda s, x: s.add(x[:, :1]), RuntimeError, r"x has .* leaves \[1\], not .*\[3\]"),
        (lambda s, x: s.add(x[0, 0]), RuntimeError, r"x has shape \[\]"),
        (lambda s, x: s.add(x, 1), RuntimeError, r"x has .*reducing dim leaves \[4\]"),
        (lambda s, x: s.add(x, ()), RuntimeError, r"x has .*reducing dim leaves \[\]"),
        (lambda s, x: s.add(x, 2), IndexError, "dim 2 is out of range"),
        (lambda s, x: s.add(x, 0.0), TypeError, "dim is 0.0; use an int"),
        (lambda s, x: s.add(x.double()), RuntimeError, r"x has .*\(\[3\], dtype=torch.float64\)"),
        (lambda s, x: s.add(x.cfloat()), RuntimeError, "x has dtype complex64.*real and .imag"),
        (lambda s, x: s.add(x.to_sparse()), RuntimeError, "x has layout Sparse.*to_dense"),
        (lambda s, x: s.add(x.requires_grad_()), RuntimeError, "x requires grad.*detach"),
        (lambda s, x: s.add(x, where=x), RuntimeError, r"where has dtype float32.*bool\(\)"),
        (lambda s, x: s.add(x, where=True), TypeError, "where is a bool; pass a tensor"),
        (lambda s, x: s.add(x, where=x.T > 0), RuntimeError, "where has shape .* not broadcast"),
        (lambda s, x: s.merge(vsum.Accumulator()), TypeError, "other is a Accumulator; pass a St"),
        (lambda s, x: vsum.Accumulator().merge(s), TypeError, "other is a Statistics; pass an Ac"),
        (lambda s, x: s.merge(vsum.Statistics((1, 3))), RuntimeError, r"other has shape \[1, 3\]"),
        (lambda s, x: s.merge(holding(x, dtype=KINDS[1])), RuntimeError, "other is a float64 St"),
        (lambda s, x: s.var(0.5), (TypeError, ValueError), "correction is 0.5"),
        (lambda s, x: s.std(torch.float64), TypeError, "correction is torch.float64"),
        (lambda s, x: s.mean(torch.int64), RuntimeError, "dtype is int64"),
        (lambda s, x: s.all_reduce(), RuntimeError, "all_reduce has no process group"),
    ],
)
def test_a_refusal_changes_nothing(device, call, error, message):
    x = noise(12, device=device).view(4, 3)
    statistics = holding(x)
    before = words(statistics)
    with pytest.raises(error, match=f"vsum: {message}"):
        call(statistics, x)
    assert words(statistics) == before
