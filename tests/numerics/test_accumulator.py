"""The same bits for any split."""

import math
import weakref

import pytest
import torch

import vsum
from tests.support.tensors import assert_holds, hidden_under_giants, mixed_tensors, noise
from vsum._oracle import bits


def test_empty_and_reset(device):
    accumulator = vsum.Accumulator(device)
    for nothing in ([], iter([]), torch.empty(0, 7, device=device)):
        accumulator.add(nothing)
    result = accumulator.result()
    assert (bits(result), result.shape, result.device.type) == (0, (), device)
    accumulator.add(torch.tensor(math.nan, device=device))
    accumulator.reset()
    accumulator.add(torch.ones(3, device=device))
    assert (accumulator.result().item(), bits(result)) == (3, 0)


@pytest.mark.parametrize("container", [list, tuple, iter])
def test_mixed_tensors(device, container):
    tensors = mixed_tensors(1500, device)
    accumulator = vsum.Accumulator(device)
    accumulator.add(container(tensors))
    assert_holds(accumulator, *tensors)


@pytest.mark.parametrize("size", [997, 4096, 500_001])
def test_any_batch_size(device, size):
    x = hidden_under_giants(noise(400_000, device=device))
    one_by_one, together = vsum.Accumulator(device), vsum.Accumulator(device)
    for batch in x.split(size):
        one_by_one.add(batch)
    together.add(x.split(size))
    assert_holds(one_by_one, x)
    assert_holds(together, x)


@pytest.mark.parametrize("first", [1.0, math.inf, -math.inf, math.nan])
@pytest.mark.parametrize("second", [-1.0, math.inf, -math.inf, math.nan])
def test_merge_across_devices(device, first, second):
    x, y = torch.tensor([first, 2.0**100]), torch.tensor([second, -(2.0**100), 2**-100])
    for here, there in [(device, "cpu"), ("cpu", device), (device, device)]:
        mine, other, direct = (
            vsum.Accumulator(here),
            vsum.Accumulator(there),
            vsum.Accumulator(here),
        )
        mine.add(x.to(here))
        other.add(y.to(there))
        mine.merge(other)
        direct.add([x.to(here), y.to(there)])
        assert_holds(mine, x, y)
        assert_holds(other, y)
        assert torch.equal(mine.state_dict()["words"], direct.state_dict()["words"])


@pytest.mark.parametrize("sign", [1, -1])
def test_capacity_and_beyond(device, sign):
    largest = sign * torch.finfo(torch.float32).max
    accumulator = vsum.Accumulator(device)
    accumulator.add(torch.tensor(largest, device=device))
    for _ in range(82):
        accumulator.merge(accumulator)
    assert accumulator.result(torch.float64).item() == largest * 2.0**82
    accumulator.merge(accumulator)
    assert bits(accumulator.result()) == 0x7FC00000


def test_an_iterator_is_consumed_lazily(device):
    def fresh_batches():
        for _ in range(5):
            batch = torch.ones(10, device=device)
            alive = weakref.ref(batch)
            yield batch
            del batch
            assert alive() is None

    buffer = torch.empty(10, device=device)
    accumulator = vsum.Accumulator(device)
    accumulator.add(fresh_batches())
    accumulator.add(buffer.fill_(i) for i in range(5))
    assert accumulator.result().item() == 150


def test_an_iterator_that_raises_adds_nothing(device):
    accumulator = vsum.Accumulator(device)
    with pytest.raises(ZeroDivisionError):
        accumulator.add(torch.full((3,), 1 / i, device=device) for i in (2, 1, 0))
    assert accumulator.result().item() == 0
