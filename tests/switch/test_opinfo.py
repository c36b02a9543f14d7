"""PyTorch's own samples and error inputs, with the switch off and on."""

import functools
import math

import pytest
import torch
from torch.utils._pytree import tree_map_only

from tests.support.switch import OPERATORS, assert_only_rounding_changes, family_of

# Where an OpInfo has another name than the operator that it reaches.
INFO_NAMES = {
    "linalg_vector_norm": "linalg.vector_norm",
    "_index_put_impl": "index_put",
    "_unsafe_index_put": "index_put",
    "embedding_dense_backward": "nn.functional.embedding",
}
NAMES = sorted({INFO_NAMES.get(family, family) for family in map(family_of, OPERATORS)})


@pytest.fixture
def infos(op_db, name):
    from torch.testing._internal.common_methods_invocations import foreach_reduce_op_db

    found = [
        info
        for info in op_db + foreach_reduce_op_db
        if info.name == name and info.variant_test_name != "nuc"
    ]
    assert found
    return found


def refusal_for(info, x, args, kwargs):
    """A part of the warning that the sample must get, or None."""
    x = x[0] if isinstance(x, list) else x
    if not (x.is_floating_point() or x.is_complex()):
        return None
    if "norm" in info.name:
        order = kwargs.get("ord", kwargs.get("p", args[0] if args else 2))
        if order == 1 and x.is_complex():
            return "square roots"
        return None if order in (1, 2, None, "fro", math.inf, -math.inf) else "order 1 and 2"
    if (kwargs.get("correction") or 0) % 1:
        return "correction"
    if "dot" in info.name:
        return "real dots" if x.is_complex() else None
    if info.name in ("scatter", "scatter_reduce") and x.numel() and args[1].numel():
        is_product = kwargs.get("reduce", info.variant_test_name) in ("prod", "multiply")
        return "a product" if is_product else None
    return None


def forms_of(info, x, args, kwargs):
    """Calls in the functional form, in place, and with an `out` that is empty or the wrong size."""

    def into(size):
        result = info.op(x, *args, **kwargs)
        out = tree_map_only(torch.Tensor, lambda like: like.new_empty(size), result)
        return info.op(x, *args, **kwargs, out=out)

    def embedding_gradient():
        weight = x.detach().clone().requires_grad_()
        rows = info.op(weight, *args, **kwargs)
        return torch.autograd.grad(rows, weight, rows.detach())[0].to_dense()

    if info.name == "nn.functional.embedding":
        return [embedding_gradient]
    forms = [lambda: info.op(x, *args, **kwargs)]
    if info.inplace_variant:
        forms.append(lambda: info.inplace_variant(x.clone(), *args, **kwargs))
    if info.supports_out and x is not None and not isinstance(x, list):
        forms += [functools.partial(into, size) for size in (0, 7)]
    return forms


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex128, torch.int32])
@pytest.mark.parametrize("name", NAMES)
def test_samples(infos, device, dtype):
    """Every sample in float32, and every fifth in each type and form."""
    taken = 0
    infos = [info for info in infos if dtype in info.supported_dtypes(device)]
    for info in infos:
        few = {"num_input_tensors": [3]} if info.name == "_foreach_norm" else {}
        for i, sample in enumerate(info.sample_inputs(device, dtype, **few)):
            if i % 5 and dtype != torch.float32:
                continue
            x, args, kwargs = sample.input, sample.args, dict(sample.kwargs)
            kwargs.pop("disable_fastpath", None)
            forms = forms_of(info, x, args, kwargs)
            for form in forms[:1] if i % 5 else forms:
                refusal = refusal_for(info, x, args, kwargs)
                taken += assert_only_rounding_changes(form, sample.summary(), refusal)
    assert taken or not infos


@pytest.mark.parametrize("name", NAMES)
def test_error_inputs(infos, device):
    for info in infos:
        for error in info.error_inputs(device) if info.error_inputs_func else []:
            sample = error.sample_input
            call = functools.partial(info.op, sample.input, *sample.args, **sample.kwargs)
            assert not assert_only_rounding_changes(call, error.error_regex)
