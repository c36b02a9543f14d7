"""Derivatives of sums, means, norms and dots, and torch.func over them."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap

import vsum
from bench.oracle import expected
from tests.support.functions import FUNCTIONS, assert_same_bits, check, name_of, operands
from tests.support.tensors import noise

THEIRS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "vector_norm": torch.linalg.vector_norm,
    "dot": lambda x, y, **options: torch.sum(x * y, **options),
}


def values(*shape, dtype=torch.float64, device="cpu", seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, dtype=dtype, generator=generator).to(device)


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


def test_a_dot_of_factors_that_both_broadcast(device):
    x, y = (values(*shape, device=device).requires_grad_() for shape in [(3, 1, 2), (4, 1)])
    for dim in (None, 0, 1):
        assert gradcheck(lambda x, y, d=dim: vsum.dot(x, y, dim=d), (x, y), check_forward_ad=True)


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
@pytest.mark.parametrize("function", FUNCTIONS)
def test_torch_func_agrees_with_torch(device, function, transform):
    def loss(reduce):
        return lambda x: (reduce(*operands(function, x * x, x[0]), dim=1) ** 3).sum()

    x = values(2, 3, device=device)
    results = [transform(loss(reduce))(x) for reduce in (getattr(vsum, function), THEIRS[function])]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn], ids=name_of)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_gradients_of_narrow_types(device, function, dtype):
    x = torch.tensor([[3.0, 4], [-8, 6]]).to(dtype).to(device).requires_grad_()
    mask, wide = torch.tensor([True, False], device=device), x.detach().float().requires_grad_()
    for reduce, each in [(getattr(vsum, function), x), (THEIRS[function], wide)]:
        reduce(*operands(function, each, mask), dim=1).sum().backward()
    assert_same_bits(x.grad, wide.grad.to(dtype))


def test_the_gradient_of_a_norm_beyond_the_inputs_range(device):
    x = torch.full((4,), 60_000, dtype=torch.float16, device=device, requires_grad=True)
    vsum.vector_norm(x).backward()
    assert x.grad.tolist() == [0.5] * 4


def test_the_derivative_of_a_norm_at_zero_is_zero(device):
    def norms(x):
        return vsum.vector_norm(x, dim=1)

    x = torch.tensor([[0.0, 0], [0, 2]], device=device)
    assert grad(lambda x: norms(x).sum())(x).tolist() == [[0, 0], [0, 1]]
    assert jvp(norms, (x,), (torch.ones_like(x),))[1].tolist() == [0, 1]


@pytest.mark.parametrize("function", ["vector_norm", "dot"])
def test_changing_a_saved_input_is_noticed(function):
    x = 2 * torch.ones(3, requires_grad=True)
    result = getattr(vsum, function)(*operands(function, x, x[:1]))
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


@pytest.mark.parametrize("function", FUNCTIONS)
def test_vmap_gives_each_member_its_own_bits(device, function):
    x = noise(4 * 5 * 60, device=device, binades=60).view(4, 5, 60)
    y = noise(60, torch.bfloat16, device)
    for dim, keepdim in [(None, False), (0, True), (-1, False), ((), True)]:

        def call(x, y, dim=dim, keepdim=keepdim):
            return getattr(vsum, function)(*operands(function, x, y), dim=dim, keepdim=keepdim)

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


def test_vmap_is_one_call_for_any_batch():
    def calls(size):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            vmap(vsum.sum)(torch.ones(size, 3))
        return sum(event.name == "vsum::_reduce" for event in profile.events())

    assert calls(1) == calls(50) > 0


@pytest.mark.parametrize("function", FUNCTIONS)
def test_autocast_and_inference_mode_change_nothing(device, function):
    x = noise(1000, device=device).view(10, 100)
    for mode in (torch.autocast(device, torch.bfloat16), torch.inference_mode()):
        with mode:
            assert check(function, *operands(function, x, x), dim=1).dtype == torch.float32
