"""The samples that PyTorch tests its own reductions with, against the oracle."""

import inspect

import pytest
import torch

import vsum
from tests.support.functions import COMPLEX_TYPES, FLOATS, check, name_of
from tests.support.scatters import SCATTERS, check_scatter

THEIRS = {"sum": "sum", "mean": "mean", "vector_norm": "linalg.vector_norm", "dot": "dot"}


@pytest.fixture(scope="module")
def op_db():
    # Slow, so not at collection. It freezes the flags of torch.backends, which this thaws again.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db
    return op_db


@pytest.mark.parametrize("function", THEIRS)
def test_samples(op_db, device, function):
    (info,) = (op for op in op_db if op.name == THEIRS[function] and not op.variant_test_name)
    signature = inspect.signature(getattr(vsum, function))
    dtypes = FLOATS + COMPLEX_TYPES * (function != "dot")
    dtypes += [torch.bool, torch.uint8, torch.int64] * (function == "sum")
    for dtype in dtypes:
        checked = 0
        for sample in info.sample_inputs(device, dtype):
            options = signature.bind(sample.input, *sample.args, **sample.kwargs).arguments
            if options.pop("ord", 2) != 2:
                continue
            inputs = [options.pop(name) for name in ("x", "y") if name in options]
            result = check(function, *inputs, **options)
            assert result.shape == info(sample.input, *sample.args, **sample.kwargs).shape
            checked += 1
        assert checked, name_of(dtype)


@pytest.mark.parametrize("function", SCATTERS)
def test_samples_of_scatter_sums(op_db, device, function):
    (info,) = (op for op in op_db if op.name == function and not op.variant_test_name)
    for dtype in FLOATS + COMPLEX_TYPES:
        samples = list(info.reference_inputs(device, dtype))
        assert samples, name_of(dtype)
        for sample in samples:  # without its alpha, which vsum does not take
            check_scatter(function, sample.input, *sample.args)
