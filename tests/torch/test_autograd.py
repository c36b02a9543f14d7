"""Derivatives in every mode, and none dropped silently."""

import math
from functools import partial

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp

import vsum
from tests.support.functions import (
    CHIEF_VARIANTS,
    EVERY_CALL,
    FUNCTIONS,
    MASKED,
    VARIANTS,
    assert_same_bits,
    check,
    is_variance,
    name_of,
    operands,
    ours,
    takes_complex,
)
from tests.support.tensors import INPUT_TYPES, RESULT_TYPES, noise
from vsum._oracle import bits, expected_bits

CANCELLING = [2.0**60, 1.0, -(2.0**60)]
REFUSAL = r"vsum: (data|out|batch) requires grad or has a tangent.*detach"

THEIRS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "vector_norm": torch.linalg.vector_norm,
    "dot": lambda x, y, **options: torch.sum(x * y, **options),
    "var": torch.var,
    "std": torch.std,
    "norm_1": partial(torch.linalg.vector_norm, ord=1),
    "nansum": torch.nansum,
    "nanmean": torch.nanmean,
}


def theirs(function, *inputs, dim):
    """A mask here is of a matrix's columns."""
    if function in MASKED:
        function, inputs = function.removeprefix("masked "), [inputs[0][:, inputs[1]]]
    return THEIRS[function](*inputs, dim=dim)


def values(*shape, dtype=torch.float64, device="cpu", seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, dtype=dtype, generator=generator).to(device)


@pytest.fixture
def x(device):
    return torch.tensor([1.0, 2.0, 4.0], device=device)


@pytest.mark.parametrize("result_type", RESULT_TYPES)
@pytest.mark.parametrize("dtype", INPUT_TYPES)
def test_backward_and_double_backward(x, dtype, result_type):
    x = x.to(dtype).requires_grad_()
    (3 * vsum.sum(x, dtype=result_type)).backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([3, 3, 3], dtype)
    (first,) = torch.autograd.grad(vsum.sum(x, dtype=result_type) ** 2, x, create_graph=True)
    (second,) = torch.autograd.grad(vsum.sum(first), x)
    assert (first.tolist(), second.tolist(), second.dtype) == ([14] * 3, [6] * 3, dtype)


def test_backward_through_views(x):
    x.requires_grad_()
    (vsum.sum(x[::2].expand(5, 2)) + vsum.sum(torch._neg_view(x)) + vsum.sum(x[:0])).backward()
    assert x.grad.tolist() == [4, -1, 4]


def test_forward_mode_is_exact_too(x):
    tangent = x.new_tensor(CANCELLING)
    with forward_ad.dual_level():
        result = forward_ad.unpack_dual(vsum.sum(forward_ad.make_dual(x, tangent)))
        assert (result.primal.item(), result.tangent.item()) == (7, 1)
    primal, derivative = jvp(
        lambda x: vsum.sum(x, dtype=torch.float64), (x.bfloat16(),), (tangent.bfloat16(),)
    )
    assert (primal.item(), derivative.item(), derivative.dtype) == (7, 1, torch.float64)


@pytest.mark.parametrize(
    ("shape", "dim", "keepdim"),
    [
        ((2, 3), None, False),
        ((2, 3), (), True),
        ((2, 1, 3), (-1, 0), False),
        ((3, 2), 0, True),
        ((), -1, False),
    ],
)
@pytest.mark.parametrize(
    ("function", "dtype"),
    [(f, torch.float64) for f in FUNCTIONS] + [(f, torch.complex128) for f in FUNCTIONS[:3]],
    ids=name_of,
)
def test_gradcheck_in_both_modes_and_twice(device, function, dtype, shape, dim, keepdim):
    def call(*inputs):
        return getattr(vsum, function)(*inputs, dim=dim, keepdim=keepdim)

    x = values(*shape, dtype=dtype, device=device).requires_grad_()
    y = values(*shape[-1:], device=device, seed=1).requires_grad_()
    inputs = operands(function, x, y)
    assert gradcheck(call, inputs, check_forward_ad=True)
    assert gradgradcheck(call, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(f, torch.float64) for f in VARIANTS]
    + [(f, torch.complex128) for f in [*CHIEF_VARIANTS, "masked vector_norm"] if takes_complex(f)],
    ids=name_of,
)
def test_gradcheck_of_variants(device, function, dtype):
    """What is left out is NaN, and some outputs have no elements."""

    def call(x, dim, keepdim):
        where = mask if function in MASKED else None
        if is_variance(function):
            pair = getattr(vsum, f"{function[-3:]}_mean")
            results = pair(x, dim, None, keepdim, correction=-1, where=where)
        else:
            results = [ours(function, *operands(function, x, mask), dim=dim, keepdim=keepdim)]
        return tuple(result.where(result == result, 0) for result in results)

    for mask, shape, dim, keepdim in [
        ([True, False, True], (2, 3), None, False),
        ([[True, True, True], [False, False, False], [True, False, True]], (3, 3), -1, False),
        ([[[True]], [[False]], [[True]]], (3, 1, 2), (1, 0), True),
        (True, (), 0, False),
    ]:
        mask, x = torch.tensor(mask, device=device), values(*shape, dtype=dtype, device=device)
        if function.startswith(("masked", "nan")):
            x = x.where(mask, math.nan)
        each = partial(call, dim=dim, keepdim=keepdim)
        assert gradcheck(each, x.requires_grad_(), check_forward_ad=True)
        assert gradgradcheck(each, x, check_fwd_over_rev=True)


@pytest.mark.parametrize("function", [*MASKED, "nansum", "nanmean"])
def test_an_element_left_out_has_no_gradient_and_its_tangent_does_no_harm(tensor, function):
    def reduce(x):
        return ours(function, *operands(function, x, mask), dim=1)

    nan = math.nan
    x = tensor([[1, nan, 4], [nan, nan, nan], [math.inf, nan, 2], [nan, 3, nan]])
    mask, weights = x == x, tensor([1, nan, 1, math.inf])
    (gradient,) = torch.autograd.grad(reduce(x.requires_grad_()), x, weights)
    assert gradient[~mask].tolist() == [0] * 7
    assert gradient[0].isfinite().all()
    x = x.detach()
    assert_same_bits(*(jvp(reduce, (x,), (t,))[1][0] for t in (x, x.nan_to_num())))


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("function", ["var", "std", "var_mean", "std_mean"])
def test_the_derivatives_of_a_constant_and_of_one_element_are_torchs(tensor, function):
    def results(module, x):
        found = getattr(module, function)(x, 1)
        return torch.stack(found) if function.endswith("mean") else found

    x = tensor([[3, 3, 3], [1, 2, 6]])
    for each in (x, x[:, :1]):
        gradients = [jacrev(partial(results, module))(each) for module in (vsum, torch)]
        torch.testing.assert_close(*gradients, equal_nan=True)
    torch.testing.assert_close(*(jacfwd(partial(results, m))(x) for m in (vsum, torch)))


def test_either_of_two_results_has_a_gradient_alone(tensor):
    x = tensor([1, 3, math.nan]).requires_grad_()
    gradients = [
        torch.autograd.grad(result, x, retain_graph=True)[0].tolist()
        for result in vsum.var_mean(x, where=x == x)
    ]
    assert gradients == [[-2, 2, 0], [0.5, 0.5, 0]]


def test_gradients_of_statistics_beyond_the_types_range(device):
    x = torch.tensor([6e4, -6e4], dtype=torch.float16, device=device).repeat(2**16).requires_grad_()
    mask = torch.ones((), dtype=torch.bool, device=device)
    for result, right in [
        (vsum.mean(x, dtype=torch.float16, where=mask), [2**-17, 2**-17]),
        (vsum.std(x, correction=0, dtype=torch.float16), [2**-17, -(2**-17)]),
        (vsum.var(x, correction=0, dtype=torch.float16), [6e4 / 2**16, -6e4 / 2**16]),
    ]:
        assert torch.autograd.grad(result, x)[0][:2].tolist() == right


def test_a_dot_of_factors_that_both_broadcast(device):
    x, y = (values(*shape, device=device).requires_grad_() for shape in [(3, 1, 2), (4, 1)])
    for dim in (None, 0, 1):
        assert gradcheck(lambda x, y, d=dim: vsum.dot(x, y, dim=d), (x, y), check_forward_ad=True)


@pytest.mark.parametrize(
    "transform",
    [grad, jacfwd, jacrev, hessian, lambda f: jacfwd(jacfwd(f)), lambda f: jacrev(grad(f))],
)
def test_torch_func_agrees_with_torch_sum(x, transform):
    assert torch.equal(*(transform(lambda x, f=f: f(x * x) ** 2)(x) for f in (vsum.sum, torch.sum)))


@pytest.mark.parametrize(
    "transform",
    [
        grad,
        jacfwd,
        hessian,
        lambda f: jacfwd(jacfwd(f)),
        lambda f: jacrev(jacfwd(f)),
        lambda f: jacrev(grad(f)),
    ],
)
@pytest.mark.parametrize("function", EVERY_CALL)
def test_torch_func_agrees_with_torch(device, function, transform):
    def loss(reduce):
        def of(x):
            inputs = operands(function, x * x, mask if function in MASKED else x[0])
            return (reduce(function, *inputs, dim=1) ** 3).sum()

        return of

    x, mask = values(2, 4, device=device), torch.tensor([True, False, True, True], device=device)
    torch.testing.assert_close(*(transform(loss(reduce))(x) for reduce in (ours, theirs)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn], ids=name_of)
@pytest.mark.parametrize("function", EVERY_CALL)
def test_gradients_of_narrow_types(device, function, dtype):
    x = torch.tensor([[3.0, 4, 0], [-8, 6, 2]]).to(dtype).to(device).requires_grad_()
    mask = torch.tensor([True, False, True], device=device)
    wide = x.detach().float().requires_grad_()
    for reduce, each in [(ours, x), (theirs, wide)]:
        reduce(function, *operands(function, each, mask), dim=1).sum().backward()
    assert_same_bits(x.grad, wide.grad.to(dtype))


def test_the_gradient_of_a_norm_beyond_the_inputs_range(device):
    x = torch.full((4,), 60_000, dtype=torch.float16, device=device, requires_grad=True)
    vsum.vector_norm(x).backward()
    assert x.grad.tolist() == [0.5] * 4


@pytest.mark.parametrize("function", ["vector_norm", "norm_1", *MASKED[2:4]])
def test_the_derivative_of_a_norm_at_zero_is_zero(device, function):
    def norms(x):
        return ours(function, *operands(function, x, x + 1), dim=1)

    x = torch.tensor([[0.0, 0], [0, 2]], device=device)
    assert grad(lambda x: norms(x).sum())(x).tolist() == [[0, 0], [0, 1]]
    assert jvp(norms, (x,), (torch.ones_like(x),))[1].tolist() == [0, 1]


@pytest.mark.parametrize("function", ["vector_norm", "dot", "var", "nansum", "masked std"])
def test_changing_a_saved_input_is_noticed(function):
    x = 2 * torch.ones(3, requires_grad=True)
    result = ours(function, *operands(function, x, x[:1]))
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


def test_a_masked_mean_saves_its_mask_and_not_its_input():
    leaf, mask = torch.ones(3, requires_grad=True), torch.tensor([True, False, True])
    x = 2 * leaf
    result = vsum.mean(x, where=mask)
    x.add_(1)
    result.backward(retain_graph=True)
    assert leaf.grad.tolist() == [1, 0, 1]
    mask.fill_(True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


def test_overwriting_a_saved_out_is_noticed(x):
    weight, out = x.new_ones(1, requires_grad=True), x.new_ones(1)
    product = weight * out
    torch.ops.vsum.sum(x, out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_calls_without_a_derivative_refuse_one(x):
    out, accumulator = x.new_zeros(1), vsum.Accumulator(x.device)
    calls = [
        lambda t: torch.ops.vsum.sum(t, out),
        lambda t: torch.ops.vsum.sum(x, t[:1] * 1),
        lambda t: accumulator.add([x, t]),
    ]
    for call in calls:
        with pytest.raises(RuntimeError, match=REFUSAL):
            call(x.clone().requires_grad_())
        with forward_ad.dual_level(), pytest.raises(RuntimeError, match=REFUSAL):
            call(forward_ad.make_dual(x, x))
        with pytest.raises(RuntimeError, match=REFUSAL):
            grad(call)(x)
        with pytest.raises(RuntimeError, match=REFUSAL):
            jvp(call, (x,), (x,))
    assert (out.item(), accumulator.result().item()) == (0, 0)
    with torch.no_grad():
        assert torch.ops.vsum.sum(x.requires_grad_(), out).item() == 7


def test_autocast_changes_nothing(device):
    x = noise(1000, device=device)
    with torch.autocast(device, torch.bfloat16):
        for values in (x, x[None] @ x.diag()):
            result = vsum.sum(values)
            assert (result.dtype, bits(result)) == (torch.float32, expected_bits(values))


def test_inference_mode(x):
    out = x.new_zeros(1)
    with torch.inference_mode():
        made_inside, accumulator = x.new_zeros(1), vsum.Accumulator(x.device)
        accumulator.add(x)
        results = [vsum.sum(x), *(torch.ops.vsum.sum(x, o) for o in (out, made_inside))]
    assert ([result.item() for result in results], out._version) == ([7, 7, 7], 1)
    with pytest.raises(RuntimeError, match="vsum: out is an inference tensor"):
        torch.ops.vsum.sum(2 * x, made_inside)
    accumulator.reset()
    accumulator.add(made_inside)
    assert accumulator.result().item() == 7


@pytest.mark.parametrize("function", EVERY_CALL)
def test_autocast_and_inference_mode_change_nothing(device, function):
    x = noise(1000, device=device).view(10, 100)
    for mode in (torch.autocast(device, torch.bfloat16), torch.inference_mode()):
        with mode:
            assert check(function, *operands(function, x, x), dim=1).dtype == torch.float32
