"""Keeps the switch's operators whole in compiled graphs, where they then run as in eager mode.

Inductor writes its own kernels for aten's reductions. So while AOTAutograd traces, each call that
rounds is replaced by its *twin*: an operator with the same schema, which Inductor cannot see into
and which calls aten's. The replacement is a rule of functionalization. That lies below autograd, so
it sees the backward pass, and above the decompositions, so it sees a norm whole and never sees the
sums inside a softmax.
"""

import contextlib
import functools
import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.utils._pytree import tree_leaves

# In eager mode, torch's kernels for these call the switch's operators.
_COMPOSED = (
    "aten::binary_cross_entropy",
    "aten::binary_cross_entropy_with_logits",
    "aten::dist",
    "aten::huber_loss",
    "aten::logsumexp",
    "aten::mse_loss",
    "aten::smooth_l1_loss",
    "aten::soft_margin_loss",
)

# With these values of these arguments, nothing is summed.
_WITHOUT_A_SUM: dict[str, tuple[object, ...]] = {
    "accumulate": (False,),
    "ord": (math.inf, -math.inf),
    "p": (math.inf, -math.inf),
    "reduce": ("amax", "amin"),
    "reduction": (0,),  # a loss's "none"
}

# Twins outlast the switch, because a backward pass may still be waiting to call them.
_twins = torch.library.Library("vsum_twins", "FRAGMENT")


def _overloads(name: str) -> list[OpOverload]:
    packet = getattr(torch.ops.aten, name, None)
    return [getattr(packet, each) for each in packet.overloads()] if packet else []


def _inputs(op: OpOverload) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in op._schema.arguments if not each.is_out]


def _define_twin(op: OpOverload) -> OpOverload:
    name = op.name().removeprefix("aten::")
    _twins.define(str(op._schema).removeprefix("aten::"), tags=(torch.Tag.pt2_compliant_tag,))
    _twins.impl(name, op, "CompositeExplicitAutograd")
    torch.library.register_fake(f"vsum_twins::{name}", op, lib=_twins)
    twin: OpOverload = getattr(getattr(torch.ops.vsum_twins, op._opname), op._overloadname)
    return twin


@functools.cache
def _twins_for(full_name: str) -> dict[OpOverload, OpOverload]:
    """The twin of an overload that writes to nothing, which its in-place and out= forms share."""
    name, _, overload = full_name.removeprefix("aten::").partition(".")
    op = getattr(getattr(torch.ops.aten, name), overload or "default")
    # Only decompositions call the unsafe forms, for operators that stay torch's, like upsampling.
    if op._schema.is_mutable or name.startswith("_unsafe"):
        return {}
    forms = [*_overloads(name), *_overloads(name + "_")]
    return dict.fromkeys([each for each in forms if _inputs(each) == _inputs(op)], _define_twin(op))


def _rounds_a_sum(arguments: dict[str, Any]) -> bool:
    if any(arguments[name] in _WITHOUT_A_SUM[name] for name in arguments.keys() & _WITHOUT_A_SUM):
        return False
    # Where an index is a mask, Inductor calls aten's index_put itself, and outside CUDA graphs.
    indices = arguments["indices"] if "accumulate" in arguments else ()
    if any(each is not None and each.dtype in (torch.bool, torch.uint8) for each in indices):
        return False
    first = tree_leaves(arguments)[0]
    dtype = arguments.get("dtype") or first.dtype
    return first.device.type in ("cpu", "cuda") and (dtype.is_floating_point or dtype.is_complex)


def _is_for_export() -> bool:
    """An exported program must load without vsum, so it keeps aten's operators."""
    if not torch.compiler.is_exporting():
        return False
    inductor = sys.modules.get("torch._inductor.virtualized")
    if inductor and inductor.V.aot_compilation is True:
        warnings.warn(
            "vsum: the switch does not reach AOTInductor, which writes its own reductions; call "
            "vsum's functions in the model, such as vsum.sum",
            stacklevel=1,  # so that Python shows it once
        )
    return True


def _call_twin(
    twin: OpOverload,
    mode: FunctionalTensorMode,
    op: OpOverload,
    types: Sequence[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    schema = op._schema.arguments
    arguments = {each.name: kwargs.get(each.name, each.default_value) for each in schema}
    arguments.update(zip(arguments, args, strict=False))
    written: list[Any] = [arguments[each.name] for each in schema if each.is_write]
    options = {name: kwargs[name] for name, _ in _inputs(op) if name in kwargs}
    if written and op._opname in ("sum", "nansum", "mean"):  # `out` has the type that they add in
        arguments["dtype"] = options["dtype"] = written[0].dtype
    has_subclass = set(types) - {FunctionalTensor, Tensor}  # whose plain parts come back here
    if has_subclass or not _rounds_a_sum(arguments) or _is_for_export():
        return mode.__torch_dispatch__(op, types, args, kwargs)
    with mode:
        results = twin(*args, **options)
        if not written:
            return results
        for target, result in zip(tree_leaves(written), tree_leaves(results), strict=True):
            (target if target.shape == result.shape else target.resize_(result.shape)).copy_(result)
    if not op._schema.returns:
        return None
    return written[0] if len(written) == 1 else tuple(written)


def trace_as_twins(names: Iterable[str], undo: contextlib.ExitStack) -> None:
    """`names` are those of the switch's table."""
    rules = torch.library.Library("aten", "IMPL")
    undo.callback(rules._destroy)
    for name in (*names, *_COMPOSED):
        for op, twin in _twins_for(name).items():
            rule = functools.partial(_call_twin, twin)
            torch.library.register_torch_dispatch(op, FunctionalTensorMode, rule, lib=rules)
