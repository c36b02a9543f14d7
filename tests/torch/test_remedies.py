"""The advice in an error is right: each test takes it from the message, and follows it."""

import re

import numpy
import pytest
import torch

import vsum
from bench.oracle import bits, expected_bits
from tests.support.tensors import assert_holds, noise

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(nested tensors|Sparse CSR|Sparse invariant|quantized tensor)"
)


def advice(call, *arguments):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=r"^vsum: ") as refusal:
        call(*arguments)
    return str(refusal.value).partition("; ")[2]


def follow(pattern, text, **names):
    return eval(re.search(pattern, text)[0], {"torch": torch, "vsum": vsum, **names})


def callers(device):
    """Each way to sum a tensor, by the name of its argument."""

    def accumulate(batch):
        accumulator = vsum.Accumulator(device)
        accumulator.add(batch)
        return accumulator.result()

    out = torch.zeros(1, device=device)
    return {"x": vsum.sum, "data": lambda data: torch.ops.vsum.sum(data, out), "batch": accumulate}


@pytest.mark.parametrize("name", ["x", "data", "batch"])
@pytest.mark.parametrize("kind", ["strided", "jagged", "jagged with holes"])
def test_a_nested_tensor(device, kind, name):
    rows = noise(24, device=device).view(2, 4, 3)
    parts = [rows[0, :3], rows[1, :1]]
    if kind == "jagged with holes":
        lengths = torch.tensor([3, 1], device=device)
        nested = torch.nested.narrow(rows, 1, 0 * lengths, lengths, layout=torch.jagged)
    else:
        nested = torch.nested.nested_tensor(parts, layout=getattr(torch, kind))
    call = callers(device)[name]
    mended = follow(r"torch\.cat.*", advice(call, nested), **{name: nested})
    assert bits(call(mended)) == expected_bits(torch.cat(parts))


@pytest.mark.parametrize("name", ["x", "data", "batch"])
def test_an_uncoalesced_sparse_tensor(device, name):
    sparse = torch.sparse_coo_tensor([[0, 0, 2]], [1.0, 2.0, 4.0], device=device)
    call = callers(device)[name]
    methods = re.findall(r"(\w+)\(\)", advice(call, sparse))
    assert {call(getattr(sparse, method)()).item() for method in methods} == {7}


@pytest.mark.parametrize("name", ["data", "batch"])
def test_a_tensor_that_requires_grad(device, name):
    tensor, call = torch.ones(3, device=device, requires_grad=True), callers(device)[name]
    text = advice(call, tensor)
    total = follow(r"vsum\.sum\(\w+\)", text, **{name: tensor})
    assert (total.item(), total.requires_grad) == (3, True)
    assert "detach()" in text
    assert call(tensor.detach()).item() == 3


@pytest.mark.parametrize("x", [3, 0.5, [1, 2], ((0.5, 1.5),), numpy.arange(4.0)])
def test_numbers(x):
    tensor = follow(r"torch\.as_tensor.*", advice(vsum.sum, x), x=x)
    assert vsum.sum(tensor).item() == numpy.sum(x)


@pytest.mark.parametrize("container", [list, tuple, iter])
def test_several_tensors(container):
    tensors = [noise(3), noise(5)]
    x, accumulator = container(tensors), vsum.Accumulator()
    assert advice(vsum.sum, x) == "pass a tensor, or add the tensors of x to a vsum.Accumulator"
    accumulator.add(x)
    assert_holds(accumulator, *tensors)


def test_a_quantized_tensor():
    x = torch.quantize_per_tensor(torch.tensor([1.5, 2]), 0.5, 0, torch.qint8)
    assert ".dequantize()" in advice(vsum.sum, x)
    assert vsum.sum(x.dequantize()).item() == 3.5


def test_float64_offered_to_a_float32_accumulator():
    x, wide = torch.tensor([1 + 2**-40], dtype=torch.float64), vsum.Accumulator(dtype=torch.float64)
    wide.add(x)
    for method, argument in [("add", x), ("merge", wide), ("load_state_dict", wide.state_dict())]:
        narrow = vsum.Accumulator()
        mended = follow(r"vsum\.Accumulator\(.*\)", advice(getattr(narrow, method), argument))
        getattr(mended, method)(argument)
        assert (narrow.result().item(), mended.result().item()) == (0, x.item())


def test_a_bad_out(device):
    data = torch.ones(3, device=device)
    with torch.inference_mode():
        frozen = data[:1].clone()
    for out, words, mend in [
        (data.clone(), "torch.empty(1, device=data.device)", lambda _: data.new_empty(1)),
        (data[:1].int(), "float32", torch.Tensor.float),
        (data[:1].to_sparse(), "to_dense()", torch.Tensor.to_dense),
        (torch._neg_view(data[:1]), "out.resolve_neg()", torch.Tensor.resolve_neg),
        (frozen, "clone it", torch.clone),
    ]:
        assert words in advice(torch.ops.vsum.sum, data, out)
        assert torch.ops.vsum.sum(data, mend(out)).item() == 3


def test_no_dtype_means_the_default(device):
    x, accumulator = noise(100, torch.bfloat16, device), vsum.Accumulator(device)
    accumulator.add(x)
    for result in (vsum.sum(x, dtype=None), accumulator.result(None)):
        assert (result.dtype, bits(result)) == (torch.float32, expected_bits(x))
