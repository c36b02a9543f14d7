"""Bad input gets an error that names vsum, the argument and the remedy, and changes nothing."""

import math

import numpy
import pytest
import torch

import vsum
from tests.support.functions import FUNCTIONS, operands, ours
from tests.support.tensors import op_sum

pytestmark = pytest.mark.filterwarnings("ignore:.*(nested tensors|Sparse CSR|Sparse invariant)")

BAD_INPUTS = {
    "packed": (lambda x: x.view(torch.float4_e2m1fn_x2), "dtype Float4.*unpack"),
    "sparse": (lambda x: x.to_sparse(), "sparse.*to_dense"),
    "csr": (lambda x: x.to_sparse_csr(), "sparse.*to_dense"),
    "nested": (lambda x: torch.nested.nested_tensor([x, x[:1]]), "nested.*values"),
    "too many": (lambda x: x[0, 0].expand(2**40 + 1), r"2\^40.*Accumulator"),
}


@pytest.mark.parametrize("kind", BAD_INPUTS)
def test_bad_input(device, kind):
    spoil, message = BAD_INPUTS[kind]
    good = torch.ones(2, 3, device=device)
    bad = spoil(good)
    out = torch.full((1,), 5.0, device=device)
    accumulator = vsum.Accumulator(device)
    with pytest.raises(RuntimeError, match=f"vsum: data .*{message}"):
        torch.ops.vsum.sum(bad, out)
    for call in (
        vsum.sum,
        vsum.mean,
        vsum.vector_norm,
        vsum.var,
        vsum.nansum,
        lambda x: vsum.dot(x, good),
    ):
        with pytest.raises(RuntimeError, match=f"vsum: x .*{message}"):
            call(bad)
    with pytest.raises(RuntimeError, match=f"vsum: y .*{message}"):
        vsum.dot(good, bad)
    with pytest.raises(RuntimeError, match=f"vsum: a member of tensors .*{message}"):
        vsum.get_total_norm([good, bad])
    for batch in (bad, [good, bad], iter([good, bad])):
        with pytest.raises(RuntimeError, match=f"vsum: batch .*{message}"):
            accumulator.add(batch)
    assert (out.item(), out._version, accumulator.result().item()) == (5, 0, 0)
    assert op_sum(good).item() == 6


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda out: out.long(), "out's dtype is int64.*; use float32 or float64"),
        (lambda out: out.cfloat(), "out's dtype is complex64.*; use float32 or float64"),
        (lambda out: out.int(), "out's dtype is int32.*; use float32 or float64"),
        (lambda out: out.repeat(2), r"out has shape \[2\].*one element"),
        (lambda out: out[:0], r"out has shape \[0\].*one element"),
        (lambda out: out.to_sparse(), "out has layout Sparse.*to_dense"),
        (torch._neg_view, "out is a lazily negated view.*resolve_neg"),
    ],
)
def test_bad_out(device, spoil, message):
    out = spoil(torch.full((1,), 5.0, device=device))
    before = out.clone()
    with pytest.raises(RuntimeError, match=f"vsum: {message}"):
        torch.ops.vsum.sum(torch.ones(3, device=device), out)
    assert torch.equal(out.to_dense(), before.to_dense())


@pytest.mark.parametrize("other", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_out_on_another_device(other):
    for here, there in [("cpu", other), (other, "cpu")]:
        with pytest.raises(RuntimeError, match=r"vsum: out is on device .*device=data\.device"):
            torch.ops.vsum.sum(torch.ones(3, device=here), torch.ones(1, device=there))


@pytest.mark.parametrize("dtype", [torch.float8_e5m2, torch.int64, torch.complex64, "float32", 6])
def test_bad_result_type(dtype):
    for call in (
        lambda: vsum.sum(torch.ones(3), dtype=dtype),
        lambda: vsum.mean(torch.ones(3, dtype=torch.int32), 0, dtype=dtype),
        lambda: vsum.vector_norm(torch.ones(3, dtype=torch.complex64), dtype=dtype),
        lambda: vsum.var_mean(torch.ones(3, dtype=torch.int32), dtype=dtype),
        lambda: vsum.nansum(torch.ones(3), dtype=dtype),
        lambda: vsum.Accumulator().result(dtype),
    ):
        with pytest.raises(
            (RuntimeError, TypeError), match=r"vsum: dtype is .*float32 or .*float64"
        ):
            call()


@pytest.mark.parametrize("x", [[1.0], 1.0, None])
def test_not_a_tensor(x):
    with pytest.raises(TypeError, match=r"vsum: x is a .*pass a tensor"):
        vsum.sum(x)
    with pytest.raises(TypeError, match=r"vsum: y is a .*pass a tensor"):
        vsum.dot(torch.ones(1), x)
    with pytest.raises(TypeError, match=r"vsum: batch .*pass .*tensor"):
        vsum.Accumulator().add(x)
    with pytest.raises(TypeError, match=r"vsum: other is a .*pass an Accumulator"):
        vsum.Accumulator().merge(x)


def test_a_jagged_tensor():
    x = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
    with pytest.raises(RuntimeError, match=r"vsum: x is a nested tensor.*unbind"):
        vsum.sum(x)
    with pytest.raises(RuntimeError, match=r"vsum: batch is a nested tensor.*unbind"):
        vsum.Accumulator().add(x)


def test_accumulator_misuse():
    with pytest.raises(ValueError, match="vsum: device is meta; use the CPU"):
        vsum.Accumulator("meta")
    with pytest.raises(RuntimeError, match="vsum: batch is a meta tensor"):
        vsum.Accumulator().add(torch.ones(3, device="meta"))
    with pytest.raises(RuntimeError, match=r"vsum: all_reduce .*init_process_group"):
        vsum.Accumulator().all_reduce()


def greatest(x, **options):
    return vsum.vector_norm(x, math.inf, **options)


@pytest.mark.parametrize("function", [*FUNCTIONS, "greatest", "var", "masked mean"])
@pytest.mark.parametrize(
    ("shape", "dim", "message"),
    [
        ((2, 3), 2, r"dim 2 is out of range; use one in \[-2, 1\]"),
        ((2, 3), (0, -3), "dim -3 is out of range"),
        ((), 1, r"dim 1 is out of range; use one in \[-1, 0\]"),
        ((2, 3), (1, -1), "dim 1 appears multiple times.*name each once"),
        ((), (0, 0), "dim 0 appears multiple times"),
        ((2, 3), 1.0, "dim is 1.0; use an int"),
        ((2, 3), [0, None], r"dim is \[0, None\]; use an int"),
        ((2, 3), numpy.arange(2), r"dim is array.*use an int.*dim\.tolist"),
        ((2, 3), [torch.ones(())], r"dim is \[tensor\(1\.\)\]; use an int"),
        ((2, 3), torch.float64, "dim is torch.float64.*dtype="),
    ],
)
def test_a_bad_dim_raises_torchs_kind_of_error(function, shape, dim, message):
    def call(x):
        if function == "greatest":
            return greatest(x, dim=dim)
        return ours(function, *operands(function, x, x), dim=dim)

    x = torch.ones(shape)
    with pytest.raises((IndexError, RuntimeError, TypeError)) as theirs:
        torch.sum(x, dim)
    for attempt in (lambda: call(x), lambda: call(x.to("meta")), lambda: torch.vmap(call)(x[None])):
        with pytest.raises(theirs.type, match=f"vsum: {message}"):
            attempt()


@pytest.mark.parametrize("call", [vsum.sum, vsum.mean, vsum.vector_norm, greatest, vsum.std_mean])
def test_a_bad_mask(device, call):
    x = torch.ones(2, 3, device=device)
    mask, freed = x > 0, x > 0
    freed.untyped_storage().resize_(0)
    for where, error, message in [
        (True, TypeError, "is a bool; pass a tensor"),
        (x, RuntimeError, r"has dtype float32, .*use where\.bool"),
        (mask.byte(), RuntimeError, r"has dtype uint8, .*use where\.bool"),
        (mask.to("meta"), RuntimeError, r"is on device meta .*use where\.to\(x\.device\)"),
        (mask[:, 0], RuntimeError, r"has shape \[2\], which does not broadcast to x's, \[2, 3\]"),
        (mask[None], RuntimeError, r"has shape \[1, 2, 3\], .*no more dimensions than x"),
        (mask[:0], RuntimeError, r"has shape \[0, 3\], which does not broadcast"),
        (mask.to_sparse(), RuntimeError, "has layout Sparse.*to_dense"),
        (torch.nested.nested_tensor([mask]), RuntimeError, "is a nested tensor"),
        (freed, RuntimeError, "needs 6 bytes of storage"),
    ]:
        with pytest.raises(error, match=f"vsum: where {message}"):
            call(x, where=where)


def test_other_bad_arguments(device):
    x = torch.ones(2, 3, device=device)
    pair, out = x.cfloat(), x[0, :1].clone()
    for call, error, message in [
        (lambda: vsum.sum(x, 0, 1), TypeError, "keepdim is 1; use True or False"),
        (lambda: vsum.vector_norm(x, 3), ValueError, "ord is 3; use 1, 2 or inf, or else torch"),
        (lambda: vsum.vector_norm(pair, 1), RuntimeError, r"x is complex.*pass x\.abs\(\)"),
        (lambda: vsum.var(x, False), TypeError, "dim is False; .* as unbiased=False"),
        (lambda: vsum.var(x, 0, 1), TypeError, "unbiased is 1; use True or False"),
        (lambda: vsum.std(x, 0, True, correction=1), TypeError, "unbiased and correction are both"),
        (lambda: vsum.var(x, correction=1.5), ValueError, "correction is 1.5; use a whole number"),
        (lambda: vsum.var(x, correction=math.nan), ValueError, "correction is nan; use a whole"),
        (lambda: vsum.var(x, correction=2**70), ValueError, r"correction is \d+; use .*2\^61"),
        (lambda: vsum.var(x, correction="1"), TypeError, "correction is '1'; use a whole number"),
        (lambda: vsum.var_mean(pair, dtype=torch.bfloat16), RuntimeError, "dtype is .*complex64"),
        (lambda: vsum.vector_norm(x, "fro"), TypeError, "ord is 'fro'; pass a number"),
        (lambda: vsum.vector_norm(x, x[0]), TypeError, "ord is tensor.*; pass a number"),
        (lambda: vsum.get_total_norm(x, numpy.ones(2)), TypeError, "norm_type is .*pass a number"),
        (lambda: vsum.clip_grad_norm_(x, 10**400), OverflowError, r"max_norm .*pass math\.inf"),
        (lambda: greatest(x, keepdim=1), TypeError, "keepdim is 1; use True or False"),
        (lambda: vsum.Accumulator("gpu"), RuntimeError, "device is 'gpu'; use 'cpu' or a CUDA"),
        (lambda: vsum.Accumulator(x), TypeError, "(?s:device is tensor.*; use 'cpu' or a CUDA)"),
        (lambda: vsum.dot(x, x.T), RuntimeError, r"x has shape \[2, 3\] and y .*do not broadcast"),
        (lambda: vsum.dot(x, pair), RuntimeError, r"y is complex.*\.real and \.imag"),
        (lambda: vsum.dot(x, x.to("meta")), RuntimeError, r"y is on device meta.*y\.to"),
        (
            lambda: vsum.sum(pair, dtype=torch.bfloat16),
            RuntimeError,
            "dtype is bfloat16.*complex64",
        ),
        (lambda: torch.ops.vsum.sum(pair, out), RuntimeError, "out's dtype .*use complex64"),
        (lambda: vsum.Accumulator(device).add(pair), RuntimeError, r"batch .*\.real and \.imag"),
        (lambda: vsum.Accumulator(dtype=torch.float16), ValueError, "dtype is .*torch.float64"),
    ]:
        with pytest.raises(error, match=f"vsum: {message}"):
            call()
    assert out.item() == 1


@pytest.mark.parametrize("ndim", [0, 1, 64])
@pytest.mark.parametrize("keepdim", [False, True])
def test_the_infinity_norm_takes_as_many_dimensions_as_the_others(device, ndim, keepdim):
    x = torch.full([1] * ndim, -3.0, device=device)
    for dim in (None, -1):
        result = greatest(x, dim=dim, keepdim=keepdim)
        assert (result.item(), result.shape) == (3, x.sum(dim, keepdim).shape)
