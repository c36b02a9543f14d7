"""Losses, put_, bincount and segments, and OpInfo's samples of every weighted operator."""

import math
import re

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import vsum
from tests.support.commands import ROOT
from tests.support.functions import FLOATS, assert_same_bits, name_of
from tests.support.switch import every_warning
from tests.support.tensors import noise
from tests.support.weighted import Checked
from vsum._oracle import expected
from vsum._switch.dispatcher import sparse_operators, weighted_operators

CANCELLING = [1e30, 1, -1e30]


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("shape", [(600, 5), (2, 5, 15, 20), (3, 5, 40, 30)])
def test_nll_loss(device, shape, dtype):
    x = (
        noise(math.prod(shape), dtype, binades=8)
        .view(shape[::-1])
        .permute(*range(len(shape))[::-1])
    )
    weight = noise(5, dtype, seed=1, binades=2).abs()
    target = torch.randint(5, x[:, 0].shape, generator=torch.Generator().manual_seed(0))
    losses, counts = -x.gather(1, target[:, None])[:, 0], target != 3
    weights = weight[target] * counts

    def loss(weight, reduction):
        with vsum.use_exact_reductions():
            return functional.nll_loss(
                x.to(device), target.to(device), weight, ignore_index=3, reduction=reduction
            )

    for reduction in "sum", "mean":
        assert_same_bits(
            loss(None, reduction), expected(reduction, losses, where=counts, dtype=dtype)
        )
    assert_same_bits(loss(weight.to(device), "sum"), expected("dot", losses, weights, dtype=dtype))
    mean = expected("dot", losses, weights, dtype=torch.double) / expected(
        "sum", weights, dtype=torch.double
    )
    assert_same_bits(loss(weight.to(device), "mean"), mean.to(dtype))


def test_a_loss_of_special_values(tensor):
    x = tensor([[1e30, math.nan], [1, -math.inf], [-1e30, 2]])
    with vsum.use_exact_reductions():
        losses = [
            functional.nll_loss(x, tensor(target, torch.long), reduction=reduction)
            for target in ([0, 0, 0], [-100, 1, 1], [1, 1, 1], [-100] * 3)
            for reduction in ("sum", "mean")
        ]
    right = [-1, -1 / 3, math.inf, math.inf, math.nan, math.nan, 0, math.nan]
    assert_same_bits(torch.stack(losses), tensor(right))


def test_a_loss_over_many_pixels(device):
    logits = torch.zeros(1, 8, 200, 200, dtype=torch.half, device=device)
    target = torch.zeros(1, 200, 200, dtype=torch.long, device=device)
    with vsum.use_exact_reductions():
        for loss in functional.cross_entropy, torch.compile(functional.cross_entropy):
            assert loss(logits, target).item() == 2.080078125


def test_a_weighted_count(device):
    weights = torch.full((300_000,), 0.3, device=device)
    with vsum.use_exact_reductions():
        assert torch.ones_like(weights).int().bincount(weights, 3).tolist() == [0, 90_000, 0]


def test_a_negated_scatter_sum(device):
    halves = torch.full((1200,), 0.5, dtype=torch.bfloat16, device=device)
    with vsum.use_exact_reductions():
        assert halves.new_zeros(1).index_add_(0, halves.long(), halves, alpha=-1) == -600


def test_segments(tensor):
    x = tensor([7, *CANCELLING, 9])
    with vsum.use_exact_reductions():
        by_lengths = torch.segment_reduce(x, "sum", lengths=tensor([1, 0, 3, 1], torch.int32))
        by_offsets = torch.segment_reduce(
            x, "sum", offsets=tensor([1, 4, 4], torch.long), initial=2
        )
    assert (by_lengths.tolist(), by_offsets.tolist()) == ([7, 0, 1, 9], [3, 2])


def test_put_and_the_gradient_of_take(tensor):
    index, x = tensor([4, -2, 4], torch.long), tensor([[0] * 2] * 3).T
    with vsum.use_exact_reductions():
        for take in torch.take, torch.compile(torch.take):
            leaf = x.clone().requires_grad_()
            take(leaf, index).backward(tensor(CANCELLING))
            assert leaf.grad.tolist() == [[0, 0, 0], [0, 1, 0]]
        assert x.put_(index, tensor(CANCELLING), accumulate=True).equal(leaf.grad)


NAMES = [
    *(
        f"nn.functional.{kind}_pool{n}d"
        for kind in ("avg", "adaptive_avg", "max", "adaptive_max")
        for n in (1, 2, 3)
    ),
    *(
        f"nn.functional.{name}"
        for name in (
            "interpolate",
            "pad",
            "nll_loss",
            "cross_entropy",
            "fractional_max_pool2d",
            "fractional_max_pool3d",
            "grid_sample",
            "embedding_bag",
        )
    ),
    *("_upsample_bilinear2d_aa", "put", "take", "bincount", "_segment_reduce"),
    *("unfold", "index_add", "index_reduce", "scatter_reduce"),
]


@pytest.mark.parametrize("name", NAMES)
def test_opinfo_samples_match_the_oracle_and_are_near_torchs(op_db, device, name):
    def results(info, sample):
        torch.manual_seed(0)
        outputs = [
            x
            for x in tree_leaves(info(sample.input, *sample.args, **sample.kwargs))
            if x.is_floating_point()
        ]
        if not (outputs and outputs[0].requires_grad):
            return outputs
        return *outputs, *torch.autograd.grad(
            outputs[0], sample.input, torch.randn_like(outputs[0])
        )

    checks = 0
    infos = [each for each in op_db if each.name == name and each.variant_test_name != "prod"]
    for info in infos:
        dtype = torch.int64 if name == "bincount" else torch.float64
        samples = list(
            info.sample_inputs(
                device, dtype, requires_grad=dtype.is_floating_point and info.supports_autograd
            )
        )
        for sample in samples[:: 1 + len(samples) // 40]:
            if sample.kwargs.get("mode") == "bicubic" and sample.input.ndim == 5:
                continue  # only newer torches have it, and it stays theirs
            with every_warning():
                torchs = results(info, sample)
            with Checked() as checked, every_warning() as texts:
                ours = results(info, sample)
            checks += len(checked.names)
            if not sample.kwargs.get("scale_grad_by_freq"):  # torch's CPU takes another row's count
                torch.testing.assert_close(ours, torchs, equal_nan=True)
            assert not [each for each in texts if "vsum" in each and "product" not in each], sample
    assert checks or name == "bincount"  # whose samples have no floats


def test_the_docs_list_them():
    section = (ROOT / "docs/switch.md").read_text().split("\n## Weighted sums")[1].split("\n## ")[0]
    patterns = re.findall(r"`([\w*]+)`", " ".join(re.findall(r"^\|.*?\| (`.*?) \|", section, re.M)))
    names = {
        name.removeprefix("aten::").partition(".")[0].strip("_")
        for name in (*weighted_operators(), *sparse_operators())
    }
    matches = [
        {name for name in names if re.fullmatch(each.replace("*", ".*"), name)} for each in patterns
    ]
    lacking = {each for each, found in zip(patterns, matches, strict=True) if not found}
    assert lacking == (set() if hasattr(torch, "_foreach_powsum") else {"*powsum"})
    assert set().union(*matches) == names
