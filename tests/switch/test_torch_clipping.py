"""torch.nn.utils.clip_grad_norm_ under the switch."""

import math
import pickle
import re

import pytest
import torch
from torch.nn.utils import clip_grad, clip_grad_norm_

import vsum
from tests.support.functions import FLOATS, assert_same_bits, name_of
from tests.support.switch import every_warning
from tests.support.tensors import noise
from vsum._oracle import expected
from vsum._timing import parameters_with


def norm_by_the_oracle(gradients, order, dtype):
    joined = torch.cat([each.cpu().double().flatten() for each in gradients])
    if order == 1:
        return expected("sum", joined.abs(), dtype=dtype)
    return expected("vector_norm", joined, dtype=dtype)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    "dtypes",
    [*([each] for each in FLOATS), FLOATS, FLOATS[2:]],
    ids=lambda dtypes: "+".join(map(name_of, dtypes)),
)
def test_the_norm_is_rounded_once_to_torchs_type(device, dtypes, order):
    def gradients():
        return [noise(50 + i, dtypes[i % len(dtypes)], device, seed=i) for i in range(20)]

    torchs = clip_grad_norm_(parameters_with(gradients()), 0.5, order)
    ours, right = parameters_with(gradients()), parameters_with(gradients())
    with vsum.use_exact_reductions():
        norm = clip_grad_norm_(iter(ours), 0.5, order)
    assert norm.device == torchs.device
    assert_same_bits(norm, norm_by_the_oracle(gradients(), order, torchs.dtype))
    torch.nn.utils.clip_grads_with_norm_(right, 0.5, norm)
    for mine, theirs in zip(ours, right, strict=True):
        assert_same_bits(mine.grad, theirs.grad)


def test_a_16_bit_norm_does_not_pass_through_float32(device):
    gradients = torch.tensor([256, 1, 2.0**-30], device=device).bfloat16().split(1)
    with vsum.use_exact_reductions():
        assert clip_grad_norm_(parameters_with(gradients), math.inf, 1).item() == 258


def test_complex_gradients(device):
    gradient = torch.tensor([3 + 4j], device=device) * 2.0**64
    with vsum.use_exact_reductions():
        norm = clip_grad_norm_(parameters_with([gradient]), math.inf)
        assert_same_bits(norm, torch.tensor(5 * 2.0**64))
        with every_warning() as texts:
            assert clip_grad_norm_(parameters_with([gradient / 2.0**64]), math.inf, 1) == 5
    assert "vsum: " in texts[0]


def test_off_restores_torchs_norm():
    torchs = clip_grad._get_total_norm
    parameters = parameters_with([torch.tensor([3.0 * 2**64]), torch.tensor([4.0 * 2**64])])
    with vsum.use_exact_reductions():
        assert clip_grad_norm_(parameters, math.inf) == 5 * 2.0**64
    assert clip_grad._get_total_norm is torchs
    assert clip_grad_norm_(parameters, 1.0) == math.inf


def test_get_total_norm_follows_the_switch(monkeypatch):
    torchs, gradients = torch.nn.utils.get_total_norm, torch.tensor([[256], [1], [1e-9]]).bfloat16()
    gradients = [gradients[:2], gradients[2]]  # the first's norm alone rounds down
    with vsum.use_exact_reductions():
        assert torchs(tensors=gradients, norm_type=1).item() == 258
        assert pickle.loads(pickle.dumps(torch.nn.utils.get_total_norm)) is torchs
        assert torch.nn.utils.get_total_norm.__name__ == "_get_total_norm"
    assert torchs(gradients, 1).item() == 256
    monkeypatch.setattr(torch.nn.utils, "get_total_norm", vsum.get_total_norm)
    with vsum.use_exact_reductions():
        assert torch.nn.utils.get_total_norm is vsum.get_total_norm


@pytest.mark.parametrize("autocast", [torch.float16, torch.bfloat16])
def test_the_norm_has_autocasts_type(device, autocast):
    gradients = [torch.tensor([48_000.0], device=device).half()] * 4
    with torch.autocast(device, autocast):
        try:
            torchs = torch.nn.utils.get_total_norm(gradients)
        except RuntimeError:  # the CPU's autocast cannot stack the other 16-bit type
            torchs = gradients[0]
        with vsum.use_exact_reductions():
            ours = torch.nn.utils.get_total_norm(gradients)
    assert_same_bits(ours, torch.tensor(96_000.0).to(torchs.dtype))
    assert device == "cpu" or ours == 96_000


def with_a_sparse_gradient():
    parameter = torch.ones(2)
    parameter.grad = torch.ones(2).to_sparse()
    return [parameter]


@pytest.mark.parametrize(
    "arguments",
    [
        (parameters_with([torch.tensor([math.nan])]), 1.0, 2, True),
        (parameters_with([torch.tensor([6e4, 6e4]).half()]), 1.0, 2, True),
        (parameters_with([torch.ones(2)]), 1.0, "two"),
        (parameters_with([torch.ones(2).long()]), 1.0),
        pytest.param(
            (with_a_sparse_gradient(), 1.0),
            marks=pytest.mark.skipif(torch.__version__ >= "2.12", reason="torch may take it"),
        ),
    ],
)
def test_errors_are_torchs(arguments):
    with pytest.raises((RuntimeError, ValueError)) as torchs:
        clip_grad_norm_(*arguments)
    first_line = re.escape(str(torchs.value).partition("\n")[0])
    with vsum.use_exact_reductions(), pytest.raises(torchs.type, match=first_line):
        clip_grad_norm_(*arguments)


@pytest.mark.filterwarnings("error")
def test_what_rounds_no_sum_goes_to_torch_in_silence(device):
    with vsum.use_exact_reductions():
        assert_same_bits(clip_grad_norm_([torch.ones(2)], 1.0), torch.tensor(0.0))
        parameters = parameters_with([torch.tensor([1.0, -3], device=device)])
        assert clip_grad_norm_(parameters, 9.0, math.inf) == 3
        assert clip_grad_norm_(parameters_with([torch.ones(2, device="meta")]), 1.0).is_meta


def test_another_order_is_torchs_with_a_warning(device):
    parameters = parameters_with([torch.ones(4, device=device), torch.ones(4, device=device)])
    with vsum.use_exact_reductions(), every_warning() as texts:
        assert clip_grad_norm_(parameters, 9.0, 3).item() == pytest.approx(2)
    assert {each.partition("because")[2][:30] for each in texts} == {
        " only norms of order 1 and 2 a"
    }


def test_a_subclass_warns():
    class Marked(torch.Tensor):
        pass

    parameter = torch.ones(4)
    parameter.grad = torch.ones(4).as_subclass(Marked)
    with vsum.use_exact_reductions(), pytest.warns(UserWarning, match="vsum: the total norm"):
        assert clip_grad_norm_(parameter, 9.0) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_compiled(device, dtype):
    gradients = [noise(50 + i, dtype, device, seed=i) * 2.0**64 for i in range(3)]
    right = norm_by_the_oracle(gradients, 2, dtype)
    parameters = [each.clone() for each in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    torch.compiler.reset()
    whole = torch.__version__ >= "2.11"  # before that, torch's own scaling breaks the graph
    clip = torch.compile(
        lambda: clip_grad_norm_(parameters, 1), backend="aot_eager", fullgraph=whole
    )
    with vsum.use_exact_reductions():
        assert_same_bits(clip(), right)
