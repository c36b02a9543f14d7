"""Accumulator(dtype=torch.float64), and the saved format 2."""

import copy
import math
import pickle
import random
import struct
import zlib

import pytest
import torch

import vsum
from tests.support.commands import ROOT
from tests.support.functions import FLOATS, REAL_TYPES, Data, assert_same_bits
from tests.support.tensors import noise
from vsum._oracle import bits, expected


def wide(device, *batches):
    accumulator = vsum.Accumulator(device, dtype=torch.float64)
    accumulator.add(batches)
    return accumulator


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def fixture(version):
    return torch.load(ROOT / f"tests/fixtures/state-v{version}.pt", weights_only=True)


def signed(words):
    checksum = zlib.crc32(struct.pack(f"<{len(words)}q", *words))
    return {"version": 2, "words": torch.tensor(words), "crc32": checksum}


@pytest.mark.parametrize("kind", ["heavy", "cancelling", "ties", "specials"])
def test_any_split_and_device(device, kind):
    (x,) = Data(random.Random(kind), "sum", torch.float64, torch.float64).rows(kind, (1, 100_001))
    first, *rest = x.tensor_split([9, 5000, 60_000])
    rest = [piece.to(device) for piece in rest]
    lazily, merged = wide(device), wide("cpu", *rest)
    lazily.add(iter([first, *rest]))
    merged.merge(wide(device, first))
    right = {dtype: expected("sum", x, dtype=dtype) for dtype in [None, *FLOATS]}
    for accumulator in (wide(device, x.to(device)), wide(device, first, *rest), lazily, merged):
        for dtype, result in right.items():
            assert_same_bits(accumulator.result(dtype), result)


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_every_type_that_each_kind_takes(device, dtype):
    types = [each for each in REAL_TYPES if each != torch.float64 or dtype == torch.float64]
    tensors = [noise(100, seed=i).abs().to(each) for i, each in enumerate(types)]
    accumulator = vsum.Accumulator(device, dtype=dtype)
    accumulator.add([tensor.to(device) for tensor in tensors])
    joined = torch.cat([tensor.double() for tensor in tensors])
    assert_same_bits(accumulator.result(torch.float64), expected("sum", joined))
    assert accumulator.result().dtype == accumulator.dtype == dtype


@pytest.mark.parametrize("value", [-(2.0**-149), -3.5, 2.0**127, -math.inf])
def test_merging_a_narrow_total(device, value):
    for there in ("cpu", device):
        narrow, accumulator = vsum.Accumulator(there), wide(device, doubles(2.0**-1074))
        narrow.add(torch.tensor([value, value]))
        accumulator.merge(narrow)
        assert accumulator.result().item() == 2 * value
        accumulator.add(doubles(-2 * value if math.isfinite(value) else 0))
        assert accumulator.result().item() == (2.0**-1074 if math.isfinite(value) else value)


def test_copies_and_pickles_keep_the_kind(device):
    accumulator, restored = wide(device, doubles(1e300, 1e-300)), wide(device, doubles(7))
    restored.load_state_dict(accumulator.state_dict())
    for each in (copy.copy(accumulator), pickle.loads(pickle.dumps(accumulator)), restored):
        each.add(doubles(-1e300))
        assert (each.result().item(), each.device) == (1e-300, accumulator.device)
        assert repr(each).endswith("dtype=torch.float64)")
    accumulator.reset()
    assert bits(accumulator.result()) == 0


def test_the_version_2_fixture(device):
    """It holds 2^1000 - 3 + 2^-1074, and is what that total still saves."""
    accumulator, saved = wide(device), fixture(2)
    accumulator.load_state_dict(saved)
    total = sum(word << 32 * i for i, word in enumerate(saved["words"].tolist()))
    assert total == (2**1000 - 3 << 1078) + 16
    fresh = wide(device, doubles(2.0**1000, -3, 2.0**-1074)).state_dict()
    torch.testing.assert_close(fresh, saved, rtol=0, atol=0)
    accumulator.add(doubles(-(2.0**1000), 3))
    assert bits(accumulator.result()) == 1


def test_version_1_loads_into_a_wide_total(device):
    accumulator = wide(device, doubles(7))
    accumulator.load_state_dict(fixture(1))
    accumulator.add(doubles(-(2.0**100), 3))
    assert (accumulator.result().item(), accumulator.state_dict()["version"]) == (2.0**-149, 2)


@pytest.mark.parametrize(
    "saved",
    [
        signed([8] + [0] * 70),  # half of the least float64
        signed([0, 2**32] + [0] * 69),
        signed([0] * 67 + [2**40, 0, 0, 0]),
        signed([0] * 69 + [1, 1]),
        signed([0] * 14),
        signed([0] * 71) | {"version": 1},
        signed([16] + [0] * 70) | {"crc32": 0},
    ],
)
def test_a_damaged_version_2(saved):
    accumulator = wide("cpu", doubles(5))
    with pytest.raises(ValueError, match="vsum: state_dict is damaged"):
        accumulator.load_state_dict(saved)
    assert accumulator.result().item() == 5
