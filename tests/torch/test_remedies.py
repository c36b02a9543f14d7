"""The advice in an error is right: each test takes it from the message, and follows it."""

import math
import re

import numpy
import pytest
import torch

import vsum
from tests.support.tensors import assert_holds, noise
from vsum._oracle import bits, expected_bits

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(nested tensors|Sparse CSR|Sparse invariant|quantized tensor|MaskedTensors)"
)


def advice(call, *arguments):
    with pytest.raises(
        (IndexError, RuntimeError, TypeError, ValueError), match=r"^vsum: "
    ) as refusal:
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


@pytest.mark.parametrize(
    "x",
    [
        *(2**53 + 1, 0.1, 0.1j, [2**53, 1], ((0.1, 1),), [1, 0.1j]),
        *(numpy.array([0.1, 1]), numpy.array([0.1, 1])[::-1], numpy.array([2**53, 1])),
        *(numpy.float64(0.1), numpy.float32([0.5, 1]), numpy.array([0.1j, 1])),
    ],
    ids=repr,
)
def test_numbers_are_not_rounded_on_their_way_to_a_tensor(x):
    tensor = follow(r"torch\.as_tensor.*", advice(vsum.sum, x), x=x)
    assert tensor.numpy().dtype == numpy.asarray(x).dtype
    assert vsum.sum(tensor).item() == numpy.sum(x).item()


@pytest.mark.parametrize("name", ["x", "data", "batch", "member"])
def test_a_masked_tensor(device, name):
    values = torch.tensor([3, math.nan, 4], device=device)
    masked = torch.masked.masked_tensor(values, ~values.isnan())
    call, right = (vsum.get_total_norm, 5) if name == "member" else (callers(device)[name], 7)
    for pattern in (r"\w+\.get_data\S+", r"\w+\.to_tensor\S+"):
        assert call(follow(pattern, advice(call, masked), **{name: masked})).item() == right


@pytest.mark.parametrize("where", [[True, False], numpy.array([True, False]), torch.tensor([2, 0])])
def test_a_mask_that_is_not_a_bool_tensor(where):
    def total(where):
        return vsum.sum(torch.tensor([3.0, 4.0]), where=where)

    mended = follow(r"torch\.as_tensor.*|where\..*", advice(total, where), where=where)
    assert total(mended).item() == 3


def test_the_1_norm_of_complex_numbers():
    x = torch.tensor([3 + 4j, -1j])
    assert vsum.vector_norm(follow(r"x\..*", advice(vsum.vector_norm, x, 1), x=x), 1).item() == 6


def test_unbiased_in_the_place_of_dim():
    x = torch.tensor([1.0, 3.0])
    options = eval(f"dict({advice(vsum.var, x, False).split()[-1]})")
    assert vsum.var(x, **options).item() == torch.var(x, False).item()


def greatest(x, dim=None):
    return vsum.vector_norm(x, math.inf, dim)


@pytest.mark.parametrize("call", [vsum.sum, greatest])
@pytest.mark.parametrize("dim", [2**63, -(2**63) - 1, (0, 10**30), 2**63 - 1, 64])
def test_a_huge_dim(call, dim):
    x = torch.ones(2, 3)
    least, most = follow(r"\[.*\]", advice(call, x, dim))
    assert (call(x, least).shape, call(x, most).shape) == ((3,), (2,))


@pytest.mark.parametrize("dim", [numpy.array([0, 2]), numpy.array([0]), torch.tensor([0, 2])])
def test_an_array_as_dim(dim):
    x = torch.ones(2, 3, 4)
    mended = follow(r"dim\..*", advice(vsum.sum, x, dim), dim=dim)
    assert torch.equal(vsum.sum(x, mended), x.sum(mended))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_a_type_as_an_accumulators_device(dtype):
    accumulator = follow(r"vsum\.Accumulator.*", advice(vsum.Accumulator, dtype))
    x = torch.tensor(0.1, dtype=dtype)
    accumulator.add(x)
    assert accumulator.result().item() == x.item()


@pytest.mark.parametrize("dtype", [torch.int32, torch.bool, torch.float8_e4m3fn])
def test_a_type_that_has_no_infinity_norm(dtype):
    x = torch.ones(3).to(dtype)
    for call in (greatest, lambda x: vsum.get_total_norm(x, math.inf)):
        assert call(getattr(x, re.search(r"(\w+)\(\)", advice(call, x))[1])()).item() == 1


@pytest.mark.parametrize("order", [2, math.inf])
def test_a_sparse_gradient(device, order):
    table = torch.nn.Embedding(5, 1, sparse=True, device=device)
    table(torch.tensor([1, 1], device=device)).sum().backward()
    with pytest.raises(RuntimeError, match=r"^vsum: a gradient of parameters .*; use to_dense"):
        vsum.clip_grad_norm_(table.parameters(), 1.0, order)
    table.weight.grad = table.weight.grad.to_dense()
    assert vsum.clip_grad_norm_(table.parameters(), 1.0, order).item() == 2


@pytest.mark.parametrize("order", [2, math.inf])
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_a_nested_member_of_a_list(layout, order):
    member = torch.nested.nested_tensor([torch.zeros(2), torch.full((1,), 3.0)], layout=layout)
    text = advice(vsum.get_total_norm, [member], order)
    assert vsum.get_total_norm([follow(r"torch\.cat.*", text, member=member)], order).item() == 3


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


def test_none_in_the_out_form(device):
    data = torch.ones(3, device=device)
    out = follow(r"torch\.empty.*", advice(torch.ops.vsum.sum, data, None), data=data)
    assert advice(torch.ops.vsum.sum, None, out) == "pass a tensor"
    assert torch.ops.vsum.sum(data, out).item() == 3


def test_no_dtype_means_the_default(device):
    x, accumulator = noise(100, torch.bfloat16, device), vsum.Accumulator(device)
    accumulator.add(x)
    for result in (vsum.sum(x, dtype=None), accumulator.result(None)):
        assert (result.dtype, bits(result)) == (torch.float32, expected_bits(x))
