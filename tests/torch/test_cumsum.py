"""Running sums under autograd, vmap, the compiler and DTensor, and their errors."""

from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev, jvp, vmap

import vsum
from tests.support.commands import ROOT, python
from tests.support.cumsums import hard_rows
from tests.support.functions import assert_same_bits
from tests.support.tensors import noise
from vsum._oracle import expected_cumsum


def backwards(gradient, dim, dtype):
    return expected_cumsum(gradient.flip(dim), dim, dtype).flip(dim)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(("shape", "dim"), [((3, 4), 0), ((3, 4), -1), ((), 0), ((0, 2), 0)])
def test_derivatives(device, dtype, shape, dim):
    x = torch.randn(shape, dtype=dtype, device=device, requires_grad=True)
    call = partial(vsum.cumsum, dim=dim)
    assert gradcheck(call, x, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(call, x, check_fwd_over_rev=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e5m2])
def test_gradients_and_tangents_are_exact(device, dtype):
    hard = hard_rows(5, 9, device=device)
    x = torch.zeros_like(hard).to(dtype).requires_grad_()
    incoming = hard.flip(1) if dtype.itemsize > 1 else torch.ones_like(hard)
    (gradient,) = torch.autograd.grad(vsum.cumsum(x, 1), x, incoming)
    right = backwards(incoming, 1, dtype if dtype.itemsize > 1 else None).to(dtype)
    assert_same_bits(gradient, right)
    _, tangent = jvp(partial(vsum.cumsum, dim=1), (x.detach(),), (hard.to(dtype),))
    assert_same_bits(tangent, expected_cumsum(hard.to(dtype), 1))


def test_vmap(device):
    x = hard_rows(12, 6, device=device).view(3, 4, 6)
    for batch_dim, dim, whole_dim in [(0, 1, 2), (0, -2, 1), (2, 0, 0), (1, -1, 2)]:
        result = vmap(partial(vsum.cumsum, dim=dim), batch_dim, batch_dim)(x)
        assert_same_bits(result, expected_cumsum(x, whole_dim))
    along = partial(vsum.cumsum, dim=0)
    assert_same_bits(vmap(along)(x[0, 0]), x[0, 0])
    assert vmap(along)(x[:0]).shape == (0, 4, 6)
    for jacobian in jacfwd, jacrev:
        assert torch.equal(jacobian(along)(x[0, 0]), x.new_ones(6, 6).tril())
    with pytest.raises(IndexError, match=r"vsum: dim 2 is out of range; use one in \[-2, 1\]"):
        vmap(partial(vsum.cumsum, dim=2))(x)


def test_the_operator(device):
    x = noise(12, device=device).view(3, 4).T.requires_grad_()
    torch.library.opcheck(torch.ops.vsum._cumsum.default, (x, 1, 0, False))


def test_compiled(device):
    call = torch.compile(lambda x: vsum.cumsum(x, 1), fullgraph=True, dynamic=True)
    for length in 9, 14:
        x = hard_rows(5, length, device=device).requires_grad_()
        result = call(x)
        result.backward(x.detach().flip(1))
        assert_same_bits(result, expected_cumsum(x, 1))
        assert_same_bits(x.grad, backwards(x.flip(1), 1, None))


def test_compiled_autograd():
    x = hard_rows(5, 9).requires_grad_()
    result = vsum.cumsum(x, 1)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        result.backward(x.detach().flip(1))
    assert_same_bits(x.grad, backwards(x.flip(1), 1, None))


@pytest.mark.slow
def test_dtensors(tmp_path):
    env = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    done = python(ROOT / "tests/programs/cumsum_ranks.py", tmp_path, env=env)
    assert done.stdout.count("rank passed") == 4


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"dim": 2}, IndexError, r"dim 2 is out of range; use one in \[-2, 1\]"),
        ({"dim": -(2**70)}, IndexError, "dim .* is out of range"),
        ({"dim": None}, TypeError, "dim is None; use an int"),
        ({"dim": (0,)}, TypeError, r"dim is \(0,\); use an int"),
        ({"dim": True}, TypeError, "dim is True; use an int"),
        ({"dtype": torch.int64}, RuntimeError, "dtype is int64, .*; use float32"),
        ({"dtype": "float32"}, TypeError, "dtype is 'float32'; use torch.float32"),
        ({"x": [1.0]}, TypeError, "x is a list; pass a tensor"),
        ({"x": torch.eye(2).to_sparse()}, RuntimeError, "x has layout Sparse.*to_dense"),
    ],
)
def test_errors(change, error, message):
    with pytest.raises(error, match=f"vsum: {message}"):
        vsum.cumsum(**{"x": torch.ones(2, 3), "dim": 0} | change)
