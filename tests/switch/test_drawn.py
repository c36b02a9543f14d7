"""Drawn calls of every overload of the switch, with it off and on. Only the rounding may differ.

VSUM_TEST_SEED makes another draw, and VSUM_TEST_CASES a longer one under --stress.
"""

import contextlib
import functools
import itertools
import os
import random
import re

import pytest
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

import vsum
from tests.support import drawn_calls
from tests.support.drawn_calls import LAYERS, PLAIN_SUMS, SWITCHED, is_inexact, tensors_in
from tests.support.switch import outcome, overload_of
from vsum._audit.reruns import differ, without_scratch

SEED = os.environ.get("VSUM_TEST_SEED", "0")
CASES = int(os.environ.get("VSUM_TEST_CASES", "300"))


@pytest.fixture(scope="module")
def harvest(op_db, pytestconfig):
    most = 200 if pytestconfig.getoption("--stress") else 24
    return functools.cache(lambda device: drawn_calls.harvest(op_db, device, most))


def functional_form(op):
    def inputs(each):
        return [(a.name, str(a.type)) for a in each._schema.arguments if not a.is_out]

    for name in op._opname, f"_{op._opname}":
        packet = getattr(torch.ops.aten, name, None)
        for each in (getattr(packet, form) for form in (packet.overloads() if packet else ())):
            if not each._schema.is_mutable and inputs(each) == inputs(op):
                return each
    return op.overloadpacket


def call_of(draw, backend=None):
    """A call on its own arguments, which returns what it gave or wrote. The switch must be off."""
    op = overload_of(draw.name)
    outs = sum(each.is_out for each in op._schema.arguments)
    writable = [each.name for each in op._schema.arguments if each.is_write]
    likes = outs and functional_form(op)(**draw.inputs)

    def function(arguments):
        return op(**arguments)

    def call():
        arguments = draw.laid_out() | draw.outs(likes if outs > 1 else [likes])
        if backend:
            torch._dynamo.reset_code(function.__code__)
        run = torch.compile(function, backend=backend, dynamic=False) if backend else function
        with draw.settings():
            result = run(arguments)
        if vsum.are_exact_reductions_enabled():
            for name, value in draw.laid_out().items():
                if name not in writable and "running" not in name:
                    pairs = map(tensors_in, (arguments[name], value))
                    assert not any(map(differ, *pairs)), f"{name} has changed"
        return without_scratch(op, tensors_in([arguments[name] for name in writable] or result))

    return call


def in_float64(draw):
    """The same values, by torch's kernel in float64. Empty if it has no such kernel."""

    def widened(x):
        return x.to(torch.promote_types(x.dtype, torch.float64)) if is_inexact(x) else x

    inputs = tree_map_only(Tensor, widened, draw.laid_out())
    if inputs.get("dtype"):
        inputs["dtype"] = torch.promote_types(inputs["dtype"], torch.float64)
    dense = dict.fromkeys(inputs, "dense")
    wide = drawn_calls.Draw(draw.name, inputs, dense, "dense", None, False, draw.device)
    return outcome(lambda: call_of(wide)())[0]


def parts(x):
    x = x.to_dense().resolve_conj().resolve_neg()
    return (torch.view_as_real(x) if x.is_complex() else x).double().flatten()


def check_values(draw, ours, theirs, right):
    """Ours is no further from the right value than torch's, but for rounding."""
    if not is_inexact(ours):
        assert ours.equal(theirs), "integers differ"
        return
    inputs = [x for x in tensors_in(draw.inputs) if is_inexact(x)]
    # An `out` may be wider than the type that the result is rounded to.
    types = [ours.dtype, *(x.dtype for x in inputs if draw.out == "wider")]
    formats = max(map(torch.finfo, types), key=lambda each: each.eps)
    # The reference rounds too. Weights and elementwise steps round in float32.
    is_double = all(x.dtype.to_real() == torch.float64 for x in inputs)
    steps = 2.0**-40 if is_double or draw.name in PLAIN_SUMS else 2.0**-18
    ours, theirs, right = parts(ours), parts(theirs), parts(right)
    sizes = torch.cat([right, *map(parts, inputs), right.new_zeros(1)]).abs()
    rounding = formats.eps * (right.abs() + formats.tiny) + steps * sizes.nan_to_num(0, 0).max()
    error, torchs_error = (ours - right).abs(), (theirs - right).abs().nan_to_num(0, 0)
    overflows = (ours == right.sign() * torch.inf) & (right.abs() >= formats.max)
    is_fine = (error <= torchs_error + rounding) | overflows
    for each in theirs, right:
        is_fine |= (ours == each) | (ours.isnan() & each.isnan())
    assert is_fine.all(), "ours is {}, torch's {} and the right value {}".format(
        *(each[~is_fine][0].item() for each in (ours, theirs, right))
    )


def is_only_torchs_limit(draw, message):
    """vsum's kernels repeat. All but the plain sums also take any layout, and each real type."""
    limits = [
        "memory format|contiguous|not implemented for '(Half|BFloat16)|autocast::prioritize",
        "type Float|CUDNN_STATUS|CUBLAS_STATUS|Invalid arguments to cudnn",  # on CUDA
        *["must be (2-D|a 3D tensor)"] * draw.name.endswith(".dtype_out"),  # of an unsized `out`
    ]
    is_of_form = re.search("|".join(limits), message)
    # Under its flag, torch refuses some operators, and its `scatter_add` fails on 0-d CUDA tensors.
    is_of_flag = re.search("deterministic implementation|for tensor of dimension 0", message)
    return is_of_flag or (is_of_form and draw.name not in PLAIN_SUMS)


def promised(draw, backend, forms, warnings):
    """What must be torch's."""
    if isinstance(forms, tuple):  # an error
        return forms
    warnings = {each for each in warnings if "is in beta" not in each}
    if draw.name not in PLAIN_SUMS:
        # torch's kernels give `out` strides of their own, and resize it with or without a warning.
        has_out = any(each.is_out for each in overload_of(draw.name)._schema.arguments)
        warnings = {each for each in warnings if "was resized" not in each}
        # A gradient keeps channels last. Without the switch, compiled code has another formula.
        # For odd strides, a layer's depend on which of its kernels torch falls back to.
        is_odd = draw.name in LAYERS and {"reversed", "gaps"} & set(draw.layouts.values())
        if has_out or backend or is_odd or any(map(is_channels_last, draw.laid_out().values())):
            forms = [form[:3] for form in forms]
        else:  # a dimension of one element may have any stride
            forms = [(*f[:3], [s for n, s in zip(*f[2:4], strict=True) if n > 1]) for f in forms]
    return forms, None if backend else warnings


def is_channels_last(x):
    return isinstance(x, Tensor) and x.ndim > 2 and x.layout == torch.strided and x.stride(1) == 1


class Trial:
    """A draw, and what became of it with the switch off."""

    def __init__(self, draw, backend=None):
        self.draw, self.backend, self.call = draw, backend, call_of(draw, backend)
        self.theirs, self.before, _ = outcome(self.call)
        self.error = self.before[0][1] if isinstance(self.before[0], tuple) else None
        self.rights = in_float64(draw)

    def check(self):
        """With the switch on."""
        if self.error and self.backend:  # torch.compile does not keep eager mode's errors either
            return
        ours, after, refusals = outcome(self.call)
        is_lifted = ours and self.error and is_only_torchs_limit(self.draw, self.error)
        # torch lacks many sparse products that vsum has, and its error lists the kernels in force.
        is_sparse = any(each in drawn_calls.SPARSE for each in self.draw.layouts.values())
        if not (is_lifted or (self.error and is_sparse)):
            on, off = (promised(self.draw, self.backend, *each) for each in (after, self.before))
            assert on == off, f"{on}, but without the switch {off}"
        if ours and self.rights and not refusals:
            for results in zip(ours, self.theirs or self.rights, self.rights, strict=True):
                check_values(self.draw, *results)


def trials_of(name, harvested, device, count, backend):
    """Draws until torch has taken `count` calls, or has refused many."""
    seeds, trials = drawn_calls.seeds_for(name, harvested), []
    assert seeds, f"no sample reaches {name}; see BORROWS in tests/support/drawn_calls.py"
    for i in range(30 + 4 * count):
        draw = drawn_calls.draw(name, seeds, device, random.Random(f"{SEED} {name} {backend} {i}"))
        with contextlib.suppress(RuntimeError, IndexError):  # no result to model an `out` on
            if backend and Trial(draw).error:  # which would take long to find by compiling
                continue
            trials.append(Trial(draw, backend))
        if sum(not each.error for each in trials) == count:
            break
    assert backend or not all(each.error for each in trials), f"torch refused every call of {name}"
    return trials


def check_draws(names, harvested, device, count, backend=None):
    """The switch takes longer to change than a call does, so all of torch's calls come first."""
    trials = [each for name in names for each in trials_of(name, harvested, device, count, backend)]
    faults = []
    for layers, group in itertools.groupby(trials, lambda each: each.draw.name in LAYERS):
        with vsum.use_exact_reductions(layers=layers):
            for trial in group:
                try:
                    trial.check()
                except AssertionError as fault:
                    faults.append(f"{trial.draw}: {str(fault).splitlines()[0]}")
    if faults:
        pytest.fail("\n".join([f"{len(faults)} of {len(trials)} calls:", *faults[:20]]), False)


def names_on(device):
    return [name for name in SWITCHED if drawn_calls.runs_on(name, device)]


def test_a_few_eager_calls_of_each_overload(harvest, device):
    check_draws(names_on(device), harvest(device), device, 2)


def test_a_few_traced_calls(harvest, device):
    names = random.Random(SEED).sample(names_on(device), 4)
    check_draws(names, harvest(device), device, 1, "aot_eager")


@pytest.mark.stress
@pytest.mark.parametrize("name", SWITCHED)
@pytest.mark.parametrize(("backend", "share"), [(None, 1), ("aot_eager", 30), ("inductor", 150)])
def test_many_calls(name, harvest, device, backend, share):
    if not drawn_calls.runs_on(name, device):
        pytest.skip(f"torch has no such kernel for {device}")
    check_draws([name], harvest(device), device, max(1, CASES // share), backend)


@pytest.mark.parametrize(
    "fault",
    [lambda x: x * (1 + 2**-21), Tensor.double, lambda x: x * torch.nan, lambda x: x[5]],
    ids=["value", "type", "NaN", "error"],
)
def test_the_comparison_notices(fault):
    inputs, layouts = {"self": torch.ones(5), "dtype": None}, {"self": "dense", "dtype": "dense"}
    trial = Trial(drawn_calls.Draw("aten::sum", inputs, layouts, "dense", None, False, "cpu"))
    trial.check()
    trial.call = lambda: fault(trial.theirs[0])
    with pytest.raises(AssertionError, match=r"without the switch|the right value"):
        trial.check()
