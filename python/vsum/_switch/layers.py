"""What `layers` adds to the switch. Its kernels are in csrc/torch/layers.

As tracing.py does for sums, it keeps each layer whole in compiled graphs by way of a twin. A
layer's results differ in shape, so its twin returns a list of those that exist, and is told the
order of each one's dimensions in memory.
"""

import contextlib
import functools
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx.experimental import proxy_tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import _ops
from . import dispatcher, tracing

_aten = torch.ops.aten
# Twins outlast the switch, because a backward pass may still be waiting to call them.
_library = torch.library.Library("vsum_layer_twins", "FRAGMENT")


def _overload(full_name: str) -> OpOverload:
    name, _, overload = full_name.removeprefix("aten::").partition(".")
    op: OpOverload = getattr(getattr(_aten, name), overload or "default")
    return op


def _call(op: OpOverload, values: Sequence[Any]) -> list[Tensor | None]:
    pairs = list(zip(op._schema.arguments, values, strict=True))
    results = op(
        *(value for each, value in pairs if not each.kwarg_only),
        **{each.name: value for each, value in pairs if each.kwarg_only},
    )
    results = list(results) if isinstance(results, tuple) else [results]
    # Some fake kernels give gradients that were not asked for.
    wanted = next((value for each, value in pairs if each.name == "output_mask"), None)
    return [each if not wanted or wanted[i] else None for i, each in enumerate(results)]


def _run_twin(op: OpOverload, *arguments: Any) -> list[Tensor]:
    """Both the real kernel and the fake one."""
    *values, codes, orders = arguments
    with torch._C._DisableAutocast():  # the trace has been through autocast, and has its casts
        results = [each for each in _call(op, values) if each is not None]
    formed = []
    for result, code in zip(results, codes, strict=True):
        order, orders = orders[: result.ndim], orders[result.ndim :]
        dtype = _ops.result_type(code)
        if result.dtype != dtype or not result.permute(order).is_contiguous():
            dense = torch.empty_permuted(result.shape, order, dtype=dtype, device=result.device)
            result = dense.copy_(result)
        formed.append(result)
    return formed


@functools.cache
def _twin_of(op: OpOverload) -> OpOverload:
    """Its arguments go by position, and then come its results' types and orders."""
    head = str(op._schema).removeprefix("aten::").split(") -> ")[0]
    head = re.sub(r"\*, |=[^,]*", "", re.sub(r"\[\d\]", "[]", head))
    tags = (torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout)
    _library.define(f"{head}, int[] types, int[] orders) -> Tensor[]", tags=tags)
    twin: OpOverload = getattr(getattr(torch.ops.vsum_layer_twins, op._opname), op._overloadname)
    kernel = functools.partial(_run_twin, op)
    _library.impl(op.name().removeprefix("aten::"), kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(twin, kernel, lib=_library)
    return twin


def _call_twin(
    mode: FunctionalTensorMode, op: OpOverload, arguments: tracing.Arguments
) -> list[Any]:
    def fake(x: Tensor) -> Tensor:
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)

    values = [arguments[each.name] for each in op._schema.arguments]
    # This raises torch's errors, and adds nothing to the graph.
    with proxy_tensor.disable_proxy_modes_tracing(), torch._C._DisableAutocast():
        likes = _call(op, tree_map_only(Tensor, fake, values))
    codes = [_ops.result_code(each.dtype) for each in likes if each is not None]
    orders = [d for each in likes if each is not None for d in each.dim_order()]
    with mode:
        results = iter(_twin_of(op)(*values, codes, orders))
    return [None if each is None else next(results) for each in likes]


def _is_taken(devices: Sequence[str], op: OpOverload, arguments: tracing.Arguments) -> bool:
    tensors = [each for each in tree_leaves(arguments) if isinstance(each, Tensor)]
    is_plain = all(each.layout == torch.strided and not each.is_complex() for each in tensors)
    return is_plain and tensors[0].device.type in devices and tensors[0].is_floating_point()


def _functionalize(
    devices: Sequence[str],
    stand_in: OpOverload,
    mode: FunctionalTensorMode,
    op: OpOverload,
    types: Sequence[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    arguments = tracing.named(op, args, kwargs)
    has_subclass = set(types) - {FunctionalTensor, Tensor}  # whose plain parts come back here
    if has_subclass or not _is_taken(devices, op, arguments) or tracing.is_for_export(mode):
        return mode.__torch_dispatch__(op, types, args, kwargs)
    results = _call_twin(mode, stand_in, arguments)
    written = [arguments[each.name] for each in op._schema.arguments if each.is_write]
    with mode:
        for target, result in zip(written, results[len(results) - len(written) :], strict=True):
            (target if target.shape == result.shape else target.resize_(result.shape)).copy_(result)
    if len(op._schema.returns) > 1:
        return tuple(results[: len(op._schema.returns)])
    return (written or results)[0]


def _stand_in(op: OpOverload) -> OpOverload | None:
    """The form of an overload that writes to nothing. What the other writes is its last results."""
    if op is _aten._native_batch_norm_legit.default:
        functional: OpOverload = _aten._native_batch_norm_legit_functional.default
        return functional
    forms = tracing.overloads(op._opname.removesuffix("_"))
    return next(
        (
            each
            for each in forms
            if not each._schema.is_mutable and tracing.inputs_of(each) == tracing.inputs_of(op)
        ),
        None,
    )


@functools.cache
def _traced_operators() -> list[tuple[OpOverload, OpOverload, tuple[str, ...]]]:
    """Each overload that compiled code may meet, its stand-in, and the devices that need one."""
    found: list[tuple[OpOverload, OpOverload, tuple[str, ...]]] = []
    for names, devices in (
        (dispatcher.layer_operators(), ("cpu", "cuda")),
        (dispatcher.even_operators(), ("cpu",)),
    ):
        for op in map(_overload, names):
            stand_in = _stand_in(op)
            if stand_in and op not in _SEEN_AS_STEPS:
                found.append((op, stand_in, devices))
    return found


# Compiled code has the steps of these, or other forms of them.
_SEEN_AS_STEPS = (
    _aten.linear.default,
    _aten.rms_norm.default,
    _aten.scaled_dot_product_attention.default,
    _aten.native_batch_norm.default,
    _aten.cudnn_batch_norm.default,
)


def install(undo: contextlib.ExitStack) -> None:
    rules = torch.library.Library("aten", "IMPL")
    undo.callback(rules._destroy)
    add_rule = functools.partial(torch.library.register_torch_dispatch, lib=rules)
    for op, stand_in, devices in _traced_operators():
        _twin_of(stand_in)  # a graph from a cache names it without being traced
        add_rule(op, FunctionalTensorMode, functools.partial(_functionalize, devices, stand_in))
        if op is stand_in:
            record = functools.partial(tracing.record_whole, functools.partial(_is_taken, devices))
            add_rule(op, proxy_tensor.ProxyTorchDispatchMode, record)
    # Without their fused paths, torch.nn's transformers call the layers one by one.
    undo.callback(
        torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
    )
    torch.backends.mha.set_fastpath_enabled(False)
    dispatcher.register_layers(undo)
