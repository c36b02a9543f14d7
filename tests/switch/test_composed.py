"""What torch composes from a sum does not overflow where its result fits."""

import math
import re

import pytest
import torch
from torch.nn import functional

import vsum
from tests.support.commands import ROOT
from tests.support.functions import assert_same_bits
from tests.support.switch import family_of, outcome
from tests.support.tensors import noise
from vsum._switch.dispatcher import composed_operators, composite_operators

LOSSES = [
    functional.binary_cross_entropy,
    functional.binary_cross_entropy_with_logits,
    functional.huber_loss,
    functional.mse_loss,
    functional.smooth_l1_loss,
    functional.soft_margin_loss,
]


@pytest.mark.parametrize(("dtype", "value"), [(torch.float16, 290), (torch.float32, 2.0**127)])
def test_nanmean(tensor, dtype, value):
    x = tensor([value] * 400 + [math.nan], dtype).requires_grad_()
    with vsum.use_exact_reductions():
        for nanmean in torch.nanmean, torch.compile(torch.nanmean, backend="aot_eager"):
            mean = nanmean(x)
            assert_same_bits(mean, tensor(value, dtype))
            assert torch.equal(*torch.autograd.grad(mean, x), tensor([1 / 400] * 400 + [0], dtype))
        assert torch.nanmean(x.detach(), 0, out=x.new_empty(0)) == value
        assert tensor([1] * 70_000, dtype).nanmean() == 1  # a count that float16 lacks


def test_logsumexp(device):
    zeros = torch.zeros(150_000, dtype=torch.half, device=device)
    with vsum.use_exact_reductions():
        assert_same_bits(zeros.logsumexp(0), torch.tensor(11.921875).half())
        assert torch.logsumexp(zeros, 0, out=zeros.new_empty(0)) == 11.921875


@pytest.mark.parametrize(
    ("dim", "keepdim"), [(2, False), (0, False), ((0, 1), True), ((0, 1, 2), False)]
)
def test_logsumexp_in_pieces(device, dim, keepdim):
    x = noise(2**20 + 2, torch.bfloat16, device, binades=2).view(2, 3, -1).repeat(1, 3, 6)
    with vsum.use_exact_reductions():
        right = x.float().logsumexp(dim, keepdim).bfloat16()
        torch.testing.assert_close(x.logsumexp(dim, keepdim), right)


def test_one_large_error(tensor):
    x = tensor([300] + [0] * 999, torch.half)
    with vsum.use_exact_reductions():
        assert_same_bits(functional.mse_loss(x, x * 0), tensor(90, torch.half))


def test_covariances(tensor):
    x = tensor([[289, 291] * 200, [291, 289] * 200], torch.half)
    with vsum.use_exact_reductions():
        assert torch.cov(x, correction=0).tolist() == [[1, -1], [-1, 1]]
        assert torch.corrcoef(x).tolist() == [[1, -1], [-1, 1]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("function", [*LOSSES, torch.dist], ids=lambda each: each.__name__)
def test_16_bits_are_computed_in_float32(device, dtype, function):
    x, y = torch.rand(2, 1000, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    calls = [lambda: function(x, y), lambda: function(x, y.float()), lambda: function(x, y[:7])]
    if function is not torch.dist:
        calls.append(lambda: function(x, y, reduction="none"))
    forms = [outcome(call)[1] for call in calls]
    with vsum.use_exact_reductions():
        assert_same_bits(function(x, y), function(x.float(), y.float()).to(dtype))
        assert [outcome(call)[1] for call in calls] == forms


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (torch.dist, {"p": 1}),
        (functional.mse_loss, {"reduction": "sum"}),
        (functional.huber_loss, {"delta": 0.3}),
        (functional.smooth_l1_loss, {"beta": 1.7, "reduction": "sum"}),
    ],
)
def test_differences_in_any_layout(device, dtype, function, options):
    x, y = torch.randn(2, 7, 5001, generator=torch.Generator().manual_seed(0)).to(device, dtype) / 2
    pairs = [(x, y), (x.T, y.T), (x.T, y.T.contiguous()), (x[:, ::2], y[:, ::2]), (x[:0], y[:0])]
    pairs += [(x[0, i], y[0, i]) for i in range(20)]
    pairs += [(x[0] / 0, y[0]), (x[0] / 0, x[0] / 0), (x[0], x[0])]
    with vsum.use_exact_reductions():
        for a, b in pairs:
            right = function(a.float(), b.float(), **options).to(dtype)
            assert_same_bits(function(a, b, **options), right)


def test_a_negative_knee_gets_torchs_error(tensor):
    x = tensor([1, 2], torch.bfloat16)
    for loss in torch.ops.aten.huber_loss, torch.ops.aten.smooth_l1_loss:
        with vsum.use_exact_reductions(), pytest.raises(RuntimeError, match="does not support"):
            loss(x, x, 1, -1.0)


def test_the_docs_list_them():
    section = (
        (ROOT / "docs/switch.md").read_text().split("\n## Composed operators")[1].split("\n## ")[0]
    )
    listed = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", section, re.M))))
    assert listed == set(map(family_of, composed_operators() + composite_operators()))
