"""Batches under vmap, and what it composes with."""

import pytest
import torch
from torch.func import grad, vmap

import vsum
from tests.support.functions import EVERY_CALL, assert_same_bits, operands, ours
from tests.support.tensors import noise
from vsum._oracle import bits, expected, expected_bits


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_vmap(device, dim):
    x = noise(4 * 5 * 600, device=device, binades=60).view(4, 5, 600)[..., : 600 if dim < 2 else 7]
    assert [bits(s) for s in vmap(vsum.sum, dim)(x)] == [expected_bits(m) for m in x.unbind(dim)]


def test_vmap_composes(tensor):
    batch = tensor([[1, 2, 4], [2, 4, 8]])
    assert torch.equal(vmap(vmap(vsum.sum))(batch), batch)
    assert torch.equal(vmap(grad(lambda x: vsum.sum(x * x)))(batch), 2 * batch)
    assert torch.equal(grad(lambda b: vsum.sum(vmap(vsum.sum)(b * b)))(batch), 2 * batch)
    empty = vmap(lambda x: vsum.sum(x, dtype=torch.float64))(batch[:0])
    assert (empty.shape, empty.dtype) == ((0,), torch.float64)


def test_vmap_of_the_out_form(tensor):
    batch, outs = tensor([[1, 2, 4], [2, 4, 8]]), tensor([[0], [0]])
    assert vmap(torch.ops.vsum.sum)(batch, outs).tolist() == outs.flatten().tolist() == [7, 14]
    with pytest.raises(RuntimeError, match="vsum: vmap maps data but not out"):
        vmap(torch.ops.vsum.sum, (0, None))(batch, outs[0])


@pytest.mark.parametrize("function", EVERY_CALL)
def test_vmap_gives_each_member_its_own_bits(device, function):
    x = noise(4 * 5 * 60, device=device, binades=60).view(4, 5, 60)
    y = noise(60, torch.bfloat16, device)
    for dim, keepdim in [(None, False), (0, True), (-1, False), ((), True)]:

        def call(x, y, dim=dim, keepdim=keepdim):
            return ours(function, *operands(function, x, y), dim=dim, keepdim=keepdim)

        for batch_dim in (0, 1):
            right = torch.stack([call(member, y) for member in x.unbind(batch_dim)])
            assert_same_bits(vmap(call, (batch_dim, None))(x, y), right)
        scalars = vmap(call)(x[0, 0], y)
        assert_same_bits(
            scalars, torch.stack([call(*pair) for pair in zip(x[0, 0], y, strict=True)])
        )
        assert vmap(call, (0, None))(x[:0], y).shape == (0, *call(x[0], y).shape)


def test_vmap_of_one_factor(device):
    x, y = noise(15, device=device).view(5, 3), noise(12, device=device, seed=1).view(3, 4)
    rows = vmap(lambda y: vsum.dot(x, y, dim=1), 1)(y)
    assert_same_bits(rows, expected("dot", x.cpu(), y.T[:, None].cpu(), dim=2))
    assert_same_bits(vmap(vmap(vsum.dot, (0, None)), (None, 1))(x, y), rows)


def test_vmap_of_a_mask_alone_and_of_two_results(device):
    x, masks = noise(15, device=device).view(5, 3), noise(12, device=device, seed=1).view(3, 4) > 0
    results = vmap(lambda mask: vsum.std_mean(x, 1, where=mask), 1)(masks)
    for name, result in zip(("std", "mean"), results, strict=True):
        assert_same_bits(result, expected(name, x.expand(4, 5, 3), dim=2, where=masks.T[:, None]))
    assert_same_bits(vmap(vmap(lambda x: vsum.var(x, correction=0)))(x), torch.zeros(5, 3))
    with pytest.raises(RuntimeError, match=r"vsum: where has shape \[3\], .* x's, \[1\]"):
        vmap(lambda mask: vsum.sum(x[0, :1], where=mask), 1)(masks)


def test_vmap_is_one_call_for_any_batch():
    def calls(size):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            vmap(vsum.sum)(torch.ones(size, 3))
        return sum(event.name == "vsum::_reduce" for event in profile.events())

    assert calls(1) == calls(50) > 0
