"""Derivatives in every mode, and none dropped silently."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap

import vsum
from bench.oracle import bits, expected_bits
from tests.support.tensors import INPUT_TYPES, RESULT_TYPES, noise

CANCELLING = [2.0**60, 1.0, -(2.0**60)]
REFUSAL = r"vsum: (data|out|batch) requires grad or has a tangent.*detach"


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
    "transform",
    [grad, jacfwd, jacrev, hessian, lambda f: jacfwd(jacfwd(f)), lambda f: jacrev(grad(f))],
)
def test_torch_func_agrees_with_torch_sum(x, transform):
    ours, theirs = (transform(lambda x, f=f: f(x * x) ** 2)(x) for f in (vsum.sum, torch.sum))
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_vmap(device, dim):
    x = noise(4 * 5 * 600, device=device, binades=60).view(4, 5, 600)[..., : 600 if dim < 2 else 7]
    assert [bits(s) for s in vmap(vsum.sum, dim)(x)] == [expected_bits(m) for m in x.unbind(dim)]


def test_vmap_composes(x):
    batch = torch.stack([x, 2 * x])
    assert torch.equal(vmap(vmap(vsum.sum))(batch), batch)
    assert torch.equal(vmap(grad(lambda x: vsum.sum(x * x)))(batch), 2 * batch)
    assert torch.equal(grad(lambda b: vsum.sum(vmap(vsum.sum)(b * b)))(batch), 2 * batch)
    empty = vmap(lambda x: vsum.sum(x, dtype=torch.float64))(batch[:0])
    assert (empty.shape, empty.dtype) == ((0,), torch.float64)


def test_vmap_of_the_out_form(x):
    batch, outs = torch.stack([x, 2 * x]), x.new_zeros(2, 1)
    assert vmap(torch.ops.vsum.sum)(batch, outs).tolist() == outs.flatten().tolist() == [7, 14]
    with pytest.raises(RuntimeError, match="vsum: vmap maps data but not out"):
        vmap(torch.ops.vsum.sum, (0, None))(batch, outs[0])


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


def test_overwriting_a_saved_out_is_noticed(x):
    weight, out = x.new_ones(1, requires_grad=True), x.new_ones(1)
    product = weight * out
    torch.ops.vsum.sum(x, out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
