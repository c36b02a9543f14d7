"""The samples that PyTorch tests its own reductions with, against the oracle."""

import inspect
import itertools

import pytest
import torch

import vsum
from tests.support.functions import COMPLEX_TYPES, FLOATS, assert_same_bits, check, name_of, oracle
from tests.support.scatters import SCATTERS, check_scatter

THEIRS = {name: name for name in ("sum", "mean", "dot", "nansum", "nanmean", "var", "std")}
THEIRS |= {"var_mean": "var_mean", "std_mean": "std_mean", "vector_norm": "linalg.vector_norm"}


def check_sample(function, arguments):
    """Returns vsum's result, or None if it does not take these arguments."""
    inputs = [arguments.pop(name) for name in ("x", "y") if name in arguments]
    orders = (2,) if inputs[0].is_complex() else (1, 2)
    if arguments.get("ord", 2) not in orders or (arguments.get("correction") or 0) % 1:
        return None
    if not function.startswith(("var", "std")):
        return check(function, *inputs, **arguments)
    results = getattr(vsum, function)(*inputs, **arguments)
    results = results if function.endswith("_mean") else [results]
    spellings = arguments.pop("correction", None), arguments.pop("unbiased", None), 1
    correction = int(next(each for each in spellings if each is not None))
    for name, result in zip(function.split("_"), results, strict=True):
        assert_same_bits(result, oracle(name, *inputs, correction=correction, **arguments))
    return results[0]


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("function", THEIRS)
def test_samples(op_db, device, function):
    infos = [op for op in op_db if op.name == THEIRS[function]]
    signature = inspect.signature(getattr(vsum, function))
    dtypes = FLOATS + COMPLEX_TYPES * (function not in ("dot", "nansum", "nanmean"))
    dtypes += [torch.bool, torch.uint8, torch.int64] * function.endswith("sum")
    for info, dtype in itertools.product(infos, dtypes):
        checked = 0
        for sample in info.sample_inputs(device, dtype):
            args, kwargs = sample.args, sample.kwargs
            if args and type(args[0]) is bool:  # vsum takes this one only by name
                args, kwargs = (), {"unbiased": args[0]}
            result = check_sample(function, signature.bind(sample.input, *args, **kwargs).arguments)
            if result is not None:
                theirs = info(sample.input, *sample.args, **sample.kwargs)
                assert result.shape == (theirs[0] if function.endswith("_mean") else theirs).shape
                checked += 1
        assert checked, name_of(dtype)


@pytest.mark.parametrize("function", ["sum", "mean", "var", "std"])
def test_samples_with_masks(op_db, device, function):
    (info,) = (op for op in op_db if op.name == f"masked.{function}")
    checked = 0
    for sample in info.sample_inputs(device, torch.float32):
        options = dict(zip(("dim", "unbiased"), sample.args, strict=False)) | sample.kwargs
        options["where"] = options.pop("mask", None)
        checked += check_sample(function, {"x": sample.input, **options}) is not None
    assert checked


@pytest.mark.parametrize("function", SCATTERS)
def test_samples_of_scatter_sums(op_db, device, function):
    (info,) = (op for op in op_db if op.name == function and not op.variant_test_name)
    for dtype in FLOATS + COMPLEX_TYPES:
        samples = list(info.reference_inputs(device, dtype))
        assert samples, name_of(dtype)
        for sample in samples:  # without its alpha, which vsum does not take
            check_scatter(function, sample.input, *sample.args)
