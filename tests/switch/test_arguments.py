"""Unusual and invalid arguments get torch's results, errors and warnings, and vsum's values."""

import math

import pytest
import torch

import vsum
from tests.support.functions import assert_same_bits, matrix
from tests.support.switch import all_exact, assert_only_rounding_changes, every_warning

VALID = """
x.view(2, 3, 4, 5).contiguous(memory_format=torch.channels_last).sum((2, 3), keepdim=True)
x.view(2, 3, 4, 5).contiguous(memory_format=torch.channels_last).mean(0, keepdim=True)
torch.var_mean(x.view(2, 3, 4, 5).contiguous(memory_format=torch.channels_last), 2, keepdim=True)
torch.linalg.vector_norm(x.view(2, 3, 4, 5).permute(3, 1, 0, 2), dim=0)
torch.linalg.vector_norm(x.T[:, None], dim=1)
torch.view_as_complex(x.view(4, 3, 5, 2)).permute(2, 0, 1).std(1, keepdim=True)
torch.view_as_complex(x.view(12, 5, 2)).conj().sum(0)
torch.view_as_complex(x.view(12, 5, 2)).sum(0, dtype=torch.float32)
torch.view_as_complex(x.view(12, 5, 2)).mean(0, dtype=torch.complex128)
torch._neg_view(x).sum(0)
x.sum(0, dtype=torch.complex64)
x.sum(0, dtype=torch.bfloat16)
x.mean(0, dtype=torch.float16)
x.bfloat16().sum(0, dtype=torch.float16)
x.half().sum(dtype=torch.float32)
x.half().nansum(1, dtype=torch.float64)
x.sum(dtype=torch.int64)
(x * 2**30).long().sum(0, dtype=torch.float32)
(x * 2**30).long().nansum(0, dtype=torch.float32)
(x > 0).mean(dtype=torch.float32)
x.to(torch.float8_e5m2).sum(dtype=torch.float32)
x[:0].mean(0)
x[:0].var(0)
x[:0].var(1)
x[0, 0].sum(-1)
x.var(0, correction=12)
x.var(0, correction=-3.0)
torch.std_mean(x[:1], 0)
torch.sum(x, 0, out=x.new_empty(20)[::2])
torch.sum(x, 0, out=x.new_empty(0, dtype=torch.float64))
torch.sum(x, 0, out=x.new_empty(0, dtype=torch.bfloat16))
torch.sum(x.long(), 0, out=x.new_empty(0))
torch.nansum(x, 0, out=x.new_empty(3))
torch.mean(x.half(), 0, dtype=torch.float32, out=x.new_empty(10))
torch.var(x, 0, out=x.new_empty(0, dtype=torch.float64))
torch.std(x, 0, out=x.new_empty(0, dtype=torch.float16))
torch.sum(y := x.clone(), 0, out=y[0])
torch.linalg.vector_norm(x, 1, 0, dtype=torch.float64, out=x.new_empty(2, dtype=torch.float64))
torch._foreach_norm([x, x.double(), x[:0], x[0, 0], x.T], 1)
torch._foreach_norm([x.half(), x.bfloat16()], 2, torch.float32)
x[0] @ x[1]
x[:, 0].dot(x[0, 0].expand(12))
x.T.contiguous().T.index_add(0, rows.int(), x)
x.index_add(0, rows, x, alpha=1.0)
torch.index_add(x, 0, rows, x, out=x.new_empty(10, 12).T)
torch.index_add(y := x.clone(), 0, rows, x, out=y.view_as(y))
x.scatter_add(1, rows[:6].view(2, 3), x)
x.scatter_reduce(0, rows[:, None].expand_as(x), x, "sum", include_self=False)
x.scatter(0, rows[:, None].expand_as(x), 0.1, reduce="add")
x.index_put((rows - 3,), x, True)
x.index_put((rows.int(),), x[0], True)
x.index_put((rows.cpu(),), torch.tensor(0.1), True)
x.index_put((rows[0],), x[0], True)
x.index_put((rows[:0],), x[0], True)
x.index_put((rows.view(3, 4),), x.view(3, 4, 10), True)
x.index_put((rows[:, None], -rows[:10]), x, True)
x.T.index_put((rows, rows.flip(0)), x[:, 0], True)
x.index_put((x > 0,), x[0, 0], True)
x.index_put(((rows > 1).byte(),), x[0], True)
x.index_put((rows == 1, rows[:3]), x[0, :3], True)
put(x, [None, rows], x[:, :1], True)
put(x.view(4, 5, 6), [rows, None, rows], x[:, :5], True)
put(x.view(2, 4, 5, 3), [None, rows[:5], rows[:5]], x.view(2, 5, 12)[..., :3], True)
put(x.view(2, 4, 3, 5), [None, rows[:5], None, rows[:5]], x.view(5, 2, 12)[..., :3], True)
embedding(x.view(3, 4, 10), rows.view(3, 4).int(), 5, 2, False)
embedding(x.T, rows[:10], 4, -1, False)
"""

INVALID = """
x.sum(2)
x.sum((0, -2))
x.var((1, 1))
x.long().mean()
x.long().var()
x.var(correction=1j)
torch.sum(x, 0, dtype=torch.float64, out=x.new_empty(0))
torch.mean(x.long(), 0, out=x.new_empty(0))
torch.var(x, 0, out=rows.new_empty(0))
torch.linalg.vector_norm(x, dtype=torch.float16)
torch.linalg.vector_norm(x.half(), dtype=torch.bfloat16)
torch.linalg.vector_norm(x, dtype=torch.complex64)
torch.linalg.vector_norm(x, out=x.new_empty(0, dtype=torch.float64))
torch.linalg.vector_norm(x, 2j)
torch._foreach_norm([x, rows])
torch._foreach_norm([x], 2, torch.float16)
x[0].dot(x[:, 0])
x[0].dot(x[0].double())
x.index_add(2, rows, x)
x.index_add(0, rows.float(), x)
x.index_add(0, rows, x.double())
x.index_add(0, rows, x[:, :1])
(y := x.clone()).index_add_(0, rows, y)
x[0].expand_as(x).index_add_(0, rows, x.clone())
torch.index_add(x, 0, rows, x, out=x.double())
torch.index_add((y := x.repeat(2, 1))[:12], 0, rows, x, out=y[1:13])
x.scatter_add(0, rows, x)
x.scatter_reduce(0, rows[:, None], x, "total")
x.scatter(0, rows[:, None], x, reduce="sum")
x.scatter(0, rows[:, None], 1j, reduce="add")
x.index_put((rows,), x.double(), True)
x.index_put((rows,), x[:, :3], True)
x.index_put((rows.float(),), x, True)
x.index_put((rows, rows[:5]), x[0, 0], True)
x.index_put((rows, rows, rows), x[0, 0], True)
x.index_put((rows[:5] > 0,), x[0, 0], True)
(y := x.clone()).index_put_((rows,), y, True)
embedding(x, rows[:5], 4, -1, False)
embedding(x, rows.float(), 4, -1, False)
"""

OUT_OF_RANGE = """
x.index_add(0, rows + 9, x)
x.index_add(0, rows.int() - 1, x)
x[0].index_add(0, rows - 1, x[:, 0])
x.scatter_add(1, rows[:, None] + 7, x)
x.scatter_reduce(1, rows[:, None] - 1, x, "sum", include_self=False)
x.index_put((rows + 9,), x, True)
x.index_put((rows - 13,), x, True)
x.index_put((rows, rows + 7), x[:, 0], True)
"""

REFUSED = {
    "x.norm(3)": "order 1 and 2",
    "torch._foreach_norm([x, x], 0.5)": "order 1 and 2",
    "x.cfloat().norm(1)": "square roots",
    "x[0].cfloat().vdot(x[1].cfloat())": "real dots",
    "torch.var_mean(x, correction=0.5)": "correction",
    "x.cfloat().index_add(0, rows, x.cfloat(), alpha=2j)": "alpha",
    "x.scatter_reduce(0, rows[:, None], x, 'prod')": "a product",
}


def call_of(code, device):
    names = {
        "torch": torch,
        "x": matrix(12, 10, device).clamp(-100, 100),
        "rows": torch.arange(12, device=device) % 4,
        "put": torch.ops.aten.index_put,
        "embedding": torch.ops.aten.embedding_dense_backward,
    }
    return lambda: eval(code, names)


@pytest.mark.parametrize("code", VALID.strip().splitlines())
def test_a_valid_call(code, device):
    assert assert_only_rounding_changes(call_of(code, device))


@pytest.mark.parametrize("code", INVALID.strip().splitlines())
def test_an_invalid_call(code, device):
    taken = assert_only_rounding_changes(call_of(code, device), refusal="")
    assert not taken or device == "cuda"  # whose kernels have fewer checks


@pytest.mark.parametrize("code", OUT_OF_RANGE.strip().splitlines())
def test_an_index_out_of_range_on_the_cpu(code):
    assert not assert_only_rounding_changes(call_of(code, "cpu"))


@pytest.mark.parametrize("code", REFUSED)
def test_a_call_that_vsum_cannot_take_is_warned_of(code, device):
    assert assert_only_rounding_changes(call_of(code, device), refusal=REFUSED[code])


def test_a_call_that_adds_nothing_is_silent(device):
    x, rows = matrix(12, 10, device), torch.arange(12, device=device)
    with every_warning() as texts, vsum.use_exact_reductions():
        assert x.norm(math.inf) == x.abs().max()
        assert x.scatter_reduce(0, rows[:, None], x, "amax").equal(x)
        assert x.index_put((rows,), -x).equal(-x)
        assert rows.index_add(0, rows, rows, alpha=2).equal(3 * rows)
        assert rows.sum() == 66
    assert not texts


def test_an_expanded_out_is_left_to_torch():
    with vsum.use_exact_reductions(), every_warning() as texts:
        torch.sum(torch.ones(2, 3), 0, out=torch.empty(1).expand(3))
    assert ["not expanded" in text for text in texts] == [True]


@pytest.mark.skipif(not hasattr(torch.Tensor, "names"), reason="this torch has no named tensors")
@pytest.mark.filterwarnings("ignore:Named tensors")
def test_names_are_kept(device):
    x = matrix(12, 10, device)
    named, out = x.refine_names("row", "column"), x.new_empty(10)
    with vsum.use_exact_reductions():
        results = [named.sum("row"), torch.mean(named, "row", out=out), *torch.var_mean(named, 0)]
    rights = [vsum.sum(x, 0), vsum.mean(x, 0), *vsum.var_mean(x, 0)]
    for result, right in zip(results, rights, strict=True):
        assert result.names == ("column",)
        assert_same_bits(result.rename(None), right)


def test_norms_of_many_small_tensors(device):
    """On CUDA, those of one type share launches."""
    x = matrix(300, 40, device)
    tensors = [*x, *x[:9].bfloat16(), *x[:20].view(10, 2, 40), x, x[0, 0], *x.T[:9], *x[:3, :7]]
    tensors += [x[1:, :].T, x[:0], x.double(), x.flatten()[3:].half(), x.repeat(30, 1)]
    for order in (1, 2):
        with all_exact():
            norms = torch._foreach_norm(tensors, order)
        assert len({norm.untyped_storage().data_ptr() for norm in norms}) == len(tensors)
        with all_exact():
            torch._foreach_norm(tensors[-6:], order, dtype=torch.double)


def test_only_a_sum_narrows_its_input(tensor):
    x, wide = tensor([70_000, -69_000]), tensor([1e10, 1e10 + 1], torch.float64)
    with vsum.use_exact_reductions():
        assert_same_bits(x.mean(dtype=torch.half), tensor(500, torch.half))
        assert torch.mean(x, 0, out=x.new_empty(0).half()) == 500
        assert torch.var(wide, out=x.new_empty(())) == 0.5
        assert x.sum(dtype=torch.half).isnan()
