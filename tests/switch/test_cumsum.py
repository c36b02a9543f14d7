"""aten's running sums under the switch, eager and compiled."""

import itertools

import pytest
import torch

import vsum
from tests.support.cumsums import hard_rows
from tests.support.functions import COMPLEX_TYPES, FLOATS, assert_same_bits
from tests.support.switch import outcome
from vsum._oracle import expected_cumsum


def assert_only_the_bits_change(call, x, dim):
    """`call` gets a copy of x. Returns whether torch takes it."""
    theirs, before, _ = outcome(lambda: call(x.clone()))
    with vsum.use_exact_reductions():
        ours, after, refusals = outcome(lambda: call(x.clone()))
    assert (after, refusals) == (before, [])
    for result, torchs in zip(ours, theirs, strict=True):
        dtype = result.dtype
        is_rounded = dtype.is_floating_point or dtype.is_complex
        right = expected_cumsum(x.to(dtype), dim, dtype) if is_rounded else torchs
        assert_same_bits(result.resolve_conj().resolve_neg(), right, (x.dtype, dtype))
    return bool(ours)


def test_a_running_sum_does_not_drift(device):
    x = torch.full((600_000,), 0.07, dtype=torch.float16, device=device)
    with vsum.use_exact_reductions():
        assert x.cumsum(0)[-1] == x.cumsum_(0)[-1] == 42016


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_each_pair_of_types_in_each_form(device):
    types = [*FLOATS, *COMPLEX_TYPES, torch.int64, torch.bool]
    if device == "cuda":  # where each pair is a kernel to compile
        types = [torch.float32, torch.bfloat16, torch.complex64, torch.int64]
    for given, asked in itertools.product(types, [None, *types]):
        x = hard_rows(3, 7, torch.float16, device).to(given)
        forms = [
            lambda x, asked=asked: x.cumsum(1, dtype=asked),
            lambda x, asked=asked: x.cumsum_(1, dtype=asked),
            lambda x, asked=asked: torch.cumsum(x, 1, out=x.new_empty(0, dtype=asked)),
            lambda x, asked=asked: torch.cumsum(x, 1, dtype=asked, out=x.new_empty(3, 7)),
        ]
        taken = [assert_only_the_bits_change(form, x, 1) for form in forms]
        assert taken[0] or asked == torch.bool


def test_outs_and_errors(device):
    x = hard_rows(4, 4, device=device)
    taken = [
        lambda x: x.T.contiguous().T.cumsum(-1),
        lambda x: x.T.contiguous().T.cumsum_(1),
        lambda x: torch.cumsum(x, 1, out=x),
        lambda x: torch.cumsum(x, 1, out=x.new_empty(7)),
        lambda x: torch.cumsum(x, 1, out=x.new_empty(4, 9)[:, 1::2]),
        lambda x: torch.cumsum(x, 1, out=torch._neg_view(x.new_empty(4, 4))),
        lambda x: torch._neg_view(-x).cumsum(1),
        lambda x: torch.cumsum((both := torch.cat([x, x]))[:4], 1, out=both[4:]),
    ]
    refused = [
        lambda x: x.cumsum(2),
        lambda x: x.cumsum_(-3),
        lambda x: x.requires_grad_().cumsum_(1),
        lambda x: torch.cumsum(x, 1, out=x.new_empty(4, 4, device="meta")).item(),
    ]
    assert all(assert_only_the_bits_change(call, x, 1) for call in taken)
    assert not any(assert_only_the_bits_change(call, x, 1) for call in refused)
    for small in x[0, 0], x[:0], x[:, :0]:
        assert assert_only_the_bits_change(lambda x: x.cumsum(0), small, 0)


@pytest.mark.skipif(not hasattr(torch.Tensor, "refine_names"), reason="this torch has no names")
@pytest.mark.filterwarnings("ignore:Named tensors")
def test_names():
    x = hard_rows(3, 7)
    with vsum.use_exact_reductions():
        result = x.refine_names("row", "time").cumsum("time")
    assert result.names == ("row", "time")
    assert_same_bits(result.rename(None), expected_cumsum(x, 1))


def test_gradients_and_what_torch_builds_on_it(device):
    x = hard_rows(3, 7, device=device)
    leaf = torch.zeros_like(x, requires_grad=True)
    with vsum.use_exact_reductions():
        leaf.cumsum(1).backward(x.flip(1))
        areas = torch.cumulative_trapezoid(x)
    assert_same_bits(leaf.grad, expected_cumsum(x, 1).flip(1))
    assert_same_bits(areas, expected_cumsum(x[:, 1:] + x[:, :-1], 1) / 2)


def test_compiled(device):
    def program(x, halves):
        return x.cumsum(1), halves.cumsum(1), halves.cumsum(1, dtype=x.dtype)

    x = hard_rows(3, 7, device=device)
    with vsum.use_exact_reductions():
        results = torch.compile(program, fullgraph=True)(x, x.bfloat16())
    assert_same_bits(results[0], expected_cumsum(x, 1))
    assert_same_bits(results[1], expected_cumsum(x.bfloat16(), 1, torch.bfloat16))
    assert_same_bits(results[2], expected_cumsum(x.bfloat16(), 1))


@pytest.mark.slow
def test_compiled_writes_and_gradients(device):
    def program(x, target):
        out = torch.empty_like(target)
        torch.cumsum(target, 1, out=out)
        return x.cumsum(1), out, target.cumsum_(-1)

    x = hard_rows(3, 7, device=device).requires_grad_()
    target = x.detach().clone()
    with vsum.use_exact_reductions():
        results = torch.compile(program, fullgraph=True)(x, target)
        results[0].backward(x.detach().flip(1))
    for result in *results, target, x.grad.flip(1):
        assert_same_bits(result, expected_cumsum(x, 1))


def test_a_compiled_out_has_the_type_that_terms_are_converted_to(device):
    def program(x, out):
        return torch.cumsum(x, 0, out=out)

    for terms in [1.003] * 3, [257, 1, 1]:
        x = torch.tensor(terms, device=device)
        out = torch.empty_like(x, dtype=torch.bfloat16)
        with vsum.use_exact_reductions():
            torch.compile(program, backend="aot_eager", fullgraph=True)(x * 3, out)
        assert_same_bits(out, expected_cumsum((x * 3).bfloat16(), 0, torch.bfloat16))


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "dim"), [((2**24,), 0), ((2**18, 64), 0)])
def test_in_place_takes_no_copy(shape, dim):
    x = hard_rows(2**21, 8, device="cuda").view(shape)
    right = vsum.cumsum(x, dim)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with vsum.use_exact_reductions():
        x.cumsum_(dim)
    assert torch.cuda.max_memory_allocated() - before < x.nbytes / 10
    assert_same_bits(x, right)
