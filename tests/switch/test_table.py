"""Each row of the switch's table reaches vsum, and takes the types that torch takes."""

import re

import pytest
import torch

from tests.support.commands import ROOT
from tests.support.functions import COMPLEX_TYPES, FLOATS, patterns
from tests.support.switch import (
    OPERATORS,
    Recorder,
    all_exact,
    assert_only_rounding_changes,
    family_of,
    overload_of,
)
from tests.support.tensors import noise

ROWS, COLUMNS, TARGETS = 24, 10, 3


def hard_data(family):
    """A float64 matrix that no ordinary method reduces correctly."""
    x = noise(ROWS * COLUMNS, torch.float64).view(ROWS, COLUMNS) / 3
    if "norm" in family:
        return x * 1e200  # the squares overflow
    if family.startswith(("var", "std")):
        return x + 1e12
    giants = x[:6] * torch.logspace(30, 280, 6, dtype=torch.float64)[:, None]
    return torch.cat([giants, x[:6], -giants.roll(TARGETS, 0), x[6:12]])


def call_of(name, x):
    """A call of the overload that reduces or scatters the rows of x."""
    op, family, device = overload_of(name), family_of(name), x.device
    index = torch.arange(ROWS, device=device) % TARGETS
    scatters = "scatter" in family or "index" in family

    def call():
        known = {
            "self": x.flatten() if "dot" in family else [x, x.T] if "foreach" in family else x,
            "tensor": torch.ones(x.numel()).to(x),
            "other": torch.ones(x.numel()).to(x),
            "dim": 0 if scatters or family == "cumsum" else [0],
            "keepdim": False,
            "p": 2,
            "index": index if family == "index_add" else index[:, None].expand_as(x),
            "indices": [index] if scatters else index,
            "mask": torch.ones(x.shape, dtype=torch.bool, device=device),
            "reduce": "add" if family == "scatter" else "sum",
            "accumulate": True,
            "value": 1,
            "num_weights": TARGETS,
            "padding_idx": -1,
            "scale_grad_by_freq": False,
        } | dict.fromkeys(["source", "src", "values", "grad_output"], x)
        if scatters:  # float64 cannot add 1 to 2^53
            start = 2.0**53 if "value" in name and x.dtype == torch.float64 else 1
            known["self"] = torch.full((TARGETS, COLUMNS), start, dtype=torch.float64).to(x)
        if name == "aten::cumsum_":
            known["self"] = x.clone()
        if family == "norm":
            known["dtype"] = x.dtype
        arguments = {}
        for each in op._schema.arguments:
            if each.is_out:
                real = each.name != "out1" and re.search("norm|var|std", family)
                outs = [x.new_empty(0, dtype=x.dtype.to_real() if real else None) for _ in range(2)]
                arguments[each.name] = outs if "foreach" in family else outs[0]
            elif each.name in known:
                arguments[each.name] = known[each.name]
        result = op(**arguments)
        return arguments["out"] if result is None else result

    return call


def has_own_kernel(name):
    return torch._C._dispatch_has_kernel(name) and any(
        torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in ("CPU", "CUDA")
    )


@pytest.mark.parametrize("name", OPERATORS)
def test_a_row_reaches_vsum(name, device):
    call = call_of(name, hard_data(family_of(name)).to(device))
    with all_exact() as recorder:
        call()
    assert [each[0] for each in recorder.calls] == [name]
    with Recorder() as recorder:
        call()
    agreed = []
    recorder.compare(
        lambda result, right, _: agreed.append(patterns(result).equal(patterns(right)))
    )
    assert not all(agreed), "torch gets these bits too, so they prove nothing"


@pytest.mark.parametrize("name", [name for name in OPERATORS if has_own_kernel(name)])
def test_a_row_with_each_type(name, device):
    x = noise(ROWS * COLUMNS, binades=4).abs().view(ROWS, COLUMNS)
    others = [torch.int64, torch.bool, torch.float8_e4m3fn, torch.complex32]
    for dtype in FLOATS + COMPLEX_TYPES + others:
        if (dtype, device) == (torch.complex32, "cuda") and "foreach_norm" in name:
            continue  # torch 2.11's result, the reference here, is the norm of just one part
        refusal = "real dots" if dtype.is_complex and "dot" in name else None
        if dtype in others[2:]:
            refusal = ""
        data = (torch.complex(x, -x.flip(0)) if dtype.is_complex else x).to(dtype).to(device)
        taken = assert_only_rounding_changes(call_of(name, data), dtype, refusal)
        assert taken or dtype not in FLOATS


def test_no_kernel_of_these_operators_is_missing():
    """An overload with a kernel of its own for a device would bypass the others."""
    not_sums = r"aten::scatter_?\.(src|value)(_out)?"
    for packet in {name.removeprefix("aten::").partition(".")[0] for name in OPERATORS}:
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{packet}"):
            name = f"{schema.name}.{schema.overload_name}".removesuffix(".")
            if has_own_kernel(name):
                assert name in OPERATORS or re.fullmatch(not_sums, name)


def test_the_docs_list_the_table():
    section = (ROOT / "docs/switch.md").read_text().split("\n## ")[1]
    cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == set(map(family_of, OPERATORS))
