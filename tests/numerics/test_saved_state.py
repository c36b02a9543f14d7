"""A saved total opens whole, or is refused."""

import copy
import io
import pickle
import struct
import zlib

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import vsum
from tests.support.commands import ROOT
from tests.support.tensors import assert_holds, noise
from vsum._oracle import bits, round_total


def signed(words):
    checksum = zlib.crc32(struct.pack("<14q", *words))
    return {"version": 1, "words": torch.tensor(words), "crc32": checksum}


def assert_refused(saved, device="cpu", message="vsum: state_dict"):
    accumulator = vsum.Accumulator(device)
    accumulator.add(torch.tensor(5.0))
    with pytest.raises(ValueError, match=message):
        accumulator.load_state_dict(saved)
    assert accumulator.result().item() == 5


def test_round_trip(device):
    x = noise(1000, device=device, binades=200)
    accumulator, restored, file = vsum.Accumulator(device), vsum.Accumulator(device), io.BytesIO()
    accumulator.add(x)
    saved = accumulator.state_dict()
    copies = (
        copy.copy(accumulator),
        copy.deepcopy(accumulator),
        pickle.loads(pickle.dumps(accumulator)),
    )
    accumulator.add(x)
    torch.save(saved, file)
    file.seek(0)
    restored.add(x)
    restored.load_state_dict(torch.load(file, weights_only=True, map_location=device))
    for each in (restored, *copies):
        each.add([-x, x[:1]])
        assert_holds(each, x[:1])


def test_a_pickle_follows_map_location(device):
    x, accumulator, file = noise(100, device=device), vsum.Accumulator(device), io.BytesIO()
    accumulator.add(x)
    torch.save(accumulator, file)
    for map_location, where in [(None, device), ("cpu", "cpu")]:
        file.seek(0)
        restored = torch.load(file, weights_only=False, map_location=map_location)
        assert restored.device.type == where
        assert_holds(restored, x)


def test_the_version_1_fixture(device):
    """It holds 2^100 - 3 + 2^-149."""
    accumulator = vsum.Accumulator(device)
    accumulator.load_state_dict(torch.load(ROOT / "tests/fixtures/state-v1.pt", weights_only=True))
    assert accumulator.result().item() == 2.0**100
    accumulator.add(torch.tensor([-(2.0**100), 3]))
    assert bits(accumulator.result()) == 1


def test_an_unknown_version(device):
    assert_refused(signed([0] * 14) | {"version": 99}, device, "format version 99.*upgrade vsum")


def test_an_odd_first_word():
    assert_refused(signed([7] + [0] * 13), message="not a total that vsum writes")


def test_every_flipped_bit(device):
    words = [6] + [0] * 13
    vsum.Accumulator(device).load_state_dict(signed(words))
    for word in range(14):
        for bit in range(64):
            saved = signed(words)
            saved["words"][word] ^= torch.tensor(1) << bit
            assert_refused(saved, device)


@pytest.mark.parametrize(
    "change",
    [
        {"version": True},
        {"version": "1"},
        {"extra": 0},
        {"crc32": None},
        {"words": [0] * 14},
        {"words": torch.zeros(14)},
        {"words": torch.zeros(13, dtype=torch.int64)},
        {"words": torch.zeros(14, dtype=torch.int64, device="meta")},
        {"words": torch.zeros(14, dtype=torch.int64).to_sparse()},
    ],
)
def test_wrong_fields(change):
    assert_refused(signed([0] * 14) | change)


@pytest.mark.parametrize("saved", [None, {}, [], {"version": 1}, torch.zeros(14)])
def test_wrong_objects(saved):
    assert_refused(saved)


@given(
    st.lists(st.integers(0, 2**32 - 1), min_size=10, max_size=10),
    st.integers(-(2**40), 2**40 - 1) | st.sampled_from([-1, 0]),
    st.none() | st.tuples(st.integers(0, 13), st.integers(-(2**63), 2**63 - 1)),
)
def test_any_words_with_a_true_checksum(digits, top, damage):
    words = [digits[0] & ~1, *digits[1:], top, 0, 0, 0]  # valid, until it is damaged
    if damage:
        words[damage[0]] = damage[1]
    finite = all(0 <= w < 2**32 for w in words[:10]) and -(2**40) <= words[10] < 2**40
    flagged = sorted(words) == [0] * 13 + [1] and any(words[11:])
    if not (flagged or (finite and words[0] % 2 == 0 and not any(words[11:]))):
        assert_refused(signed(words))
        return
    accumulator = vsum.Accumulator()
    accumulator.load_state_dict(signed(words))
    total = sum(word << 32 * i for i, word in enumerate(words[:11])) // 2
    specials = {name for name, flag in zip(["nan", "inf", "-inf"], words[11:], strict=True) if flag}
    for dtype in (torch.float32, torch.float64):
        assert bits(accumulator.result(dtype)) == round_total(total, specials, dtype)
