"""PyTorch's own samples and error inputs, with exact layers and without."""

import functools
import itertools

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.support.layers import exact_layers, products_checked
from tests.support.switch import outcome

PRODUCTS = ["mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "matmul", "einsum"] + [
    f"nn.functional.{name}"
    for name in ["linear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))]
]
FORMULAS = [
    *("softmax", "log_softmax", "_softmax_backward_data", "torch.ops.aten._safe_softmax.default"),
    *("native_layer_norm", "native_batch_norm", "_native_batch_norm_legit"),
    *(f"nn.functional.{kind}_norm" for kind in ("layer", "rms", "group", "instance", "batch")),
    "nn.functional.scaled_dot_product_attention",
]
ELEMENTWISE = ["sigmoid", "pow", "atan2", *(f"nn.functional.{f}" for f in ("gelu", "silu", "glu"))]


@pytest.fixture
def infos(op_db, name):
    found = [each for each in op_db if each.name == name and "cudnn" not in each.variant_test_name]
    assert found
    return found


def samples_of(info, device, dtype, most):
    """So many small ones, from all over the list; or with None, every one."""
    if dtype not in info.supported_dtypes(device):
        return []
    torch.manual_seed(0)
    samples = [*info.sample_inputs(device, dtype, requires_grad=info.supports_autograd)]
    samples = [each for each in samples if not each.kwargs.get("dropout_p")]
    if most is None:
        return samples
    samples = [each for each in samples if tree_leaves(each.input)[0].numel() <= 500] or samples
    return samples[:: -(-len(samples) // most)]


def with_gradients(info, sample):
    """The results, the gradients, and the arguments as the call left them."""
    sample = sample.transform(
        lambda x: x.detach().clone().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x
    )
    results = info.op(sample.input, *sample.args, **sample.kwargs)
    first = results[0] if isinstance(results, tuple) else results
    arguments = tree_leaves([sample.input, sample.args, sample.kwargs])
    tensors = [each for each in arguments if torch.is_tensor(each)]
    leaves = [each for each in tensors if each.requires_grad]
    if not first.requires_grad or info.name == "_softmax_backward_data":
        return results, tensors
    weights = torch.arange(first.numel(), device=first.device).view(first.shape).cos()
    gradients = torch.autograd.grad(first, leaves, weights.to(first.dtype), allow_unused=True)
    return results, [each.contiguous() for each in gradients if each is not None], tensors


def assert_only_rounding_changes(call, about, tolerance=0, check_stride=True):
    theirs, before, _ = outcome(call)
    with exact_layers():
        ours, after, warnings = outcome(call)
    assert not warnings, about
    if isinstance(before[0], tuple):  # an error
        assert after == before, about
        return
    assert isinstance(after[0], list), (about, after)
    for result, right in zip(ours, theirs, strict=True):
        scale = max(right.nan_to_num(0, 0, 0).abs().max().item(), 1) if right.numel() else 1
        torch.testing.assert_close(
            result,
            right,
            rtol=0,
            atol=tolerance * scale,
            equal_nan=True,
            check_stride=check_stride and min(right.shape, default=0) > 1,
            msg=lambda text: f"{text}\n{about}",
        )


TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-3, torch.bfloat16: 0.1, torch.float16: 0.05}


@pytest.mark.parametrize(
    ("dtype", "most"),
    [
        (torch.float32, 3),
        (torch.bfloat16, 1),
        *(pytest.param(each, None, marks=pytest.mark.stress) for each in TOLERANCES),
    ],
)
@pytest.mark.parametrize("name", PRODUCTS + FORMULAS + ELEMENTWISE)
def test_samples(infos, name, device, dtype, most):
    checked = []
    has_one_layout = (
        device == "cpu" or "attention" not in name
    )  # each of CUDA's kernels has its own
    for info in infos:
        for sample in samples_of(info, device, dtype, most):
            call = functools.partial(with_gradients, info, sample)
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                assert_only_rounding_changes(
                    call, sample.summary(), TOLERANCES[dtype], has_one_layout
                )
            if name in PRODUCTS:
                with products_checked() as products:
                    call()
                checked += products
    assert checked or name not in PRODUCTS or most


@pytest.mark.parametrize("name", [*PRODUCTS[:7], "log_softmax", "sigmoid", "pow"])
def test_out_and_in_place(infos, device):
    for info, size in itertools.product(infos, (0, 7)):
        for sample in samples_of(info, device, torch.float64, 4):
            x, args = sample.input.detach(), sample.args

            @torch.no_grad()
            def into(info=info, x=x, args=args, kwargs=sample.kwargs, size=size):
                if size and info.inplace_variant:
                    return info.inplace_variant(x.clone(), *args, **kwargs)
                return info.op(x, *args, **kwargs, out=x.new_empty(size))

            assert_only_rounding_changes(into, sample.summary(), 1e-10)


@pytest.mark.parametrize("name", PRODUCTS + FORMULAS + ELEMENTWISE)
def test_error_inputs(infos, device):
    for info in infos:
        for error in info.error_inputs(device) if info.error_inputs_func else []:
            sample = error.sample_input
            call = functools.partial(info.op, sample.input, *sample.args, **sample.kwargs)
            assert_only_rounding_changes(call, error.error_regex)
