"""Frameworks get vsum by pointing torch's names to it, so vsum must never call those names."""

import math

import pytest
import torch

import vsum
from tests.support.functions import assert_same_bits
from tests.support.patching import torch_pointed_to_vsum
from tests.support.tensors import noise


def every_call(x):
    x = x.detach().requires_grad_()
    results = [vsum.sum(x), vsum.mean(x, 1), vsum.dot(x, x, dim=0)]
    results += [vsum.vector_norm(x, order, 1) for order in (2, math.inf)]
    results += [vsum.std(x, 0), vsum.nanmean(x), vsum.var(x, where=x > 0)]
    torch.autograd.backward(results, [torch.ones_like(result) for result in results])
    results.append(torch.vmap(lambda row: vsum.vector_norm(row, math.inf))(x))
    results.append(torch.vmap(vsum.get_total_norm)(x))
    for order in (2, math.inf):
        results.append(vsum.get_total_norm([x, x.half(), x.cpu()], order))
        results += [vsum.clip_grad_norm_(x, 0.01, order, error_if_nonfinite=True), x.grad.clone()]
    accumulator = vsum.Accumulator(x.device)
    accumulator.add(x.detach())
    accumulator.load_state_dict(accumulator.state_dict())
    return [*results, accumulator.result()]


def test_no_call_comes_back_through_torchs_names(device):
    x = noise(35, device=device).view(7, 5)
    right = every_call(x)
    with torch_pointed_to_vsum() as calls:
        ours = every_call(x)
    assert not calls
    for pair in zip(ours, right, strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize(("order", "right"), [(2, 5 * 2.0**64), (math.inf, 4 * 2.0**64)])
def test_torchs_names_give_vsums_results(device, order, right):
    x = torch.tensor([3.0, 4.0], device=device) * 2.0**64  # whose squares overflow in torch
    x.grad = x.clone()
    torchs_own_clipping = torch.nn.utils.clip_grad_norm_
    with torch_pointed_to_vsum():
        assert torch.linalg.vector_norm(x, order).item() == x.norm(order).item() == right
        assert torch.nn.utils.get_total_norm([x], order).item() == right
        assert torch.nn.utils.clip_grad_norm_(x, math.inf, order).item() == right
        assert torchs_own_clipping(x, math.inf, order).item() == right
