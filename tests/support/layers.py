"""The oracle for products and convolutions.

It cuts each factor into whole numbers of 16 bits, whose products torch adds up in float64 with no
rounding. The oracle for sums then joins the pieces.
"""

import contextlib
import math

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import vsum
from tests.support.functions import assert_same_bits
from tests.support.switch import family_of
from vsum._oracle import expected

BITS = 16
# The names of each result's two factors, and of the bias.
ARGUMENTS = {
    "mm": [("self", "mat2", None)],
    "bmm": [("self", "mat2", None)],
    "mv": [("self", "vec", None)],
    "addmv": [("mat", "vec", "self")],
    "addmm": [("mat1", "mat2", "self")],
    "baddbmm": [("batch1", "batch2", "self")],
    "addbmm": [("batch1", "batch2", "self")],
    "convolution": [("input", "weight", "bias")],
    "convolution_backward": [
        ("grad_output", "weight", None),
        ("grad_output", "input", None),
        ("grad_output", "input", "grad_output"),
    ],
}


def exact_layers():
    return vsum.use_exact_reductions(layers=True)


def _pieces(x):
    """Pairs of whole numbers and a power of two, which add up to x."""
    while x.any():
        unit = 2.0 ** (math.frexp(x.abs().max())[1] - BITS)
        whole = (x / unit).trunc()
        yield whole, unit
        x = x - whole * unit


def _right(family, arguments, i, dtype):
    def call(**changes):
        return tree_leaves(getattr(torch.ops.aten, family)(**arguments | changes))[i]

    first, second, bias = ARGUMENTS[family][i]
    terms = [] if bias == first else [call(**{first: torch.zeros_like(arguments[first])})]
    for x, x_unit in _pieces(arguments[first]):
        if bias == first:
            terms.append(call(**{first: x}) * x_unit)
            continue
        no_bias = (
            {bias: torch.zeros_like(arguments[bias])} if arguments.get(bias) is not None else {}
        )
        for y, y_unit in _pieces(arguments[second]):
            terms.append(call(**{first: x, second: y}, **no_bias) * x_unit * y_unit)
    return expected("sum", torch.stack(terms or [call()]), dim=0, dtype=dtype)


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, family = kwargs or {}, family_of(op.name())
        if family not in ARGUMENTS:
            return op(*args, **kwargs)
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
        arguments = {name: each for name, each in given.items() if not name.startswith("out_")}
        arguments.pop("out", None)
        arguments = tree_map_only(
            torch.Tensor, lambda x: x.to("cpu", torch.double, copy=True), arguments
        )
        result = op(*args, **kwargs)
        results = result if isinstance(result, tuple) else [result]
        self.calls.append((family, arguments, tree_map_only(torch.Tensor, torch.clone, results)))
        return result


@contextlib.contextmanager
def products_checked():
    """Runs the block with exact layers. Yields a list that ends up with each result checked."""
    checked = []
    with exact_layers(), _Recorder() as recorder:
        yield checked
    for family, arguments, results in recorder.calls:
        if {arguments.get("alpha", 1), arguments.get("beta", 1)} - {0, 1, -1}:
            continue
        if "output_mask" in arguments:
            arguments["output_mask"] = [True] * 3
        for i, result in enumerate(results):
            if result is not None and result.numel():
                with torch.no_grad():
                    assert_same_bits(
                        result, _right(family, arguments, i, result.dtype), (family, i)
                    )
                checked.append(family)
