"""Keeps the switch's operators whole in compiled graphs, where they then run as in eager mode.

Inductor writes its own kernels for aten's reductions. So while AOTAutograd traces, each call that
rounds is replaced by its twin. The replacement is a rule of functionalization. That lies below
autograd, so it sees the backward pass, and above the decompositions, so it sees a norm whole and
never sees the sums inside a softmax.
"""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx.experimental import proxy_tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from .. import _ops
from . import twins

Arguments = dict[str, Any]  # by the schema's names

# With these values of these arguments, nothing is summed.
_WITHOUT_A_SUM: dict[str, tuple[object, ...]] = {
    "accumulate": (False,),
    "ord": (math.inf, -math.inf),
    "p": (math.inf, -math.inf),
    "reduce": ("amax", "amin"),
    "reduction": (0,),  # a loss's "none"
}


# Inductor calls aten's own kernels for these, so they need no twins.
_CALLED_ANYWAY = (
    "aten::bincount",
    "aten::segment_reduce",
    "aten::index_reduce",
    "aten::_embedding_bag",
    "aten::_embedding_bag_forward_only",
    "aten::_embedding_bag_dense_backward",
    "aten::_embedding_bag_per_sample_weights_backward",
    "aten::grid_sampler_2d_backward",
    "aten::grid_sampler_3d_backward",
    "aten::cudnn_grid_sampler_backward",
)
# Only the sums within these become twins, so that Inductor can fuse the rest with a softmax.
_IN_STEPS = ("aten::nll_loss_forward", "aten::nll_loss2d_forward")
# These convert their input to the type of their result.
_CASTING = ("sum", "nansum", "cumsum")


def overloads(name: str) -> list[OpOverload]:
    packet = getattr(torch.ops.aten, name, None)
    return [getattr(packet, each) for each in packet.overloads()] if packet else []


def inputs_of(op: OpOverload) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in op._schema.arguments if not each.is_out]


@functools.cache
def _stand_ins(full_name: str) -> dict[OpOverload, OpOverload]:
    """For each form of an overload that writes to nothing, the overload whose twin serves it."""
    name, _, overload = full_name.removeprefix("aten::").partition(".")
    op = getattr(getattr(torch.ops.aten, name), overload or "default")
    if op._schema.is_mutable or full_name in _CALLED_ANYWAY:
        return {}
    forms = [
        each
        for each in (*overloads(name), *overloads(name + "_"))
        if inputs_of(each) == inputs_of(op)
    ]
    if name == "norm":  # whose kernel is this one's
        op = torch.ops.aten.linalg_vector_norm.default
    return dict.fromkeys(forms, op)


def _has_own_twin(op: OpOverload) -> bool:
    """A scatter sum in place must cost no copy of its target."""
    return twins.scatters(op) and twins.is_in_place(op)


def named(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
    schema = op._schema.arguments
    arguments = {each.name: kwargs.get(each.name, each.default_value) for each in schema}
    return arguments | dict(zip(arguments, args, strict=False))


def _rounds_a_sum(arguments: Arguments) -> bool:
    if any(arguments[name] in _WITHOUT_A_SUM[name] for name in arguments.keys() & _WITHOUT_A_SUM):
        return False
    # Where an index is a mask, Inductor calls aten's index_put itself, and outside CUDA graphs.
    indices = arguments.get("indices", ()) if "accumulate" in arguments else ()
    if any(each is not None and each.dtype in (torch.bool, torch.uint8) for each in indices):
        return False
    first = tree_leaves(arguments)[0]
    dtype = arguments.get("dtype") or first.dtype
    return first.device.type in ("cpu", "cuda") and _ops.is_rounded(dtype)


def is_for_export(mode: FunctionalTensorMode | None) -> bool:
    """An exported program must load without vsum, so it keeps aten's operators."""
    if not (torch.compiler.is_exporting() or (mode and mode.export)):
        return False
    from torch._inductor.virtualized import V

    if V.aot_compilation is True:
        warnings.warn(
            "vsum: the switch does not reach AOTInductor, which writes its own reductions; call "
            "vsum's functions in the model, such as vsum.sum",
            stacklevel=1,  # so that Python shows it once
        )
    return True


def _inputs_for(op: OpOverload, arguments: Arguments) -> Arguments:
    """The same call, spelled so that torch traces it rightly and Inductor sees its cast."""
    if arguments.get("p") is not None:
        arguments = arguments | {"ord": arguments["p"]}
    inputs: Arguments = {
        each.name: arguments.get(each.name, each.default_value) for each in op._schema.arguments
    }
    x: Any = inputs.get("self")
    if isinstance(inputs.get("dim"), Sequence):  # torch traces wrong shapes for [] and for -1
        dims = [d + x.ndim if -x.ndim <= d < 0 else d for d in inputs["dim"]]
        inputs["dim"] = dims if dims or op._opname == "logsumexp" else None
    dtype = inputs.get("dtype")
    if op._opname in _CASTING and dtype and dtype.itemsize == 2 and not x.is_complex():
        inputs["self"], inputs["dtype"] = x.to(dtype), None
    return inputs


def _traced(op: OpOverload, inputs: Arguments, written: list[Tensor]) -> list[Tensor]:
    """Fakes of the call's results. This raises torch's errors, and adds nothing to the graph."""

    def fake(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        return torch.empty_strided(x.shape, x.stride(), dtype=dtype or x.dtype, device=x.device)

    with proxy_tensor.disable_proxy_modes_tracing(), torch._C._DisableAutocast():
        results = tree_leaves(op(**tree_map_only(Tensor, fake, inputs)))
        for i, out in enumerate(written):  # so that the result is rounded once
            if out.is_floating_point() and results[i].is_floating_point():
                results[i] = fake(results[i], out.dtype)
        return results


def _functionalize(
    stand_in: OpOverload,
    mode: FunctionalTensorMode,
    op: OpOverload,
    types: Sequence[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    arguments = named(op, args, kwargs)
    written = tree_leaves([arguments[each.name] for each in op._schema.arguments if each.is_write])
    if written and op._opname in (*_CASTING, "mean"):  # `out` has the type that they add in
        arguments["dtype"] = written[0].dtype
    has_subclass = set(types) - {FunctionalTensor, Tensor}  # whose plain parts come back here
    if has_subclass or not _rounds_a_sum(arguments) or is_for_export(mode):
        return mode.__torch_dispatch__(op, types, args, kwargs)
    if op.name() in _IN_STEPS:
        with mode:
            return decomposition_table[op](*args, **kwargs)
    from . import lowering  # which imports Inductor

    if _has_own_twin(op) and not written[0].is_complex():  # which Inductor cannot write in place
        stand_in = op
    lowering.register(twins.of(stand_in))
    with mode:
        inputs = _inputs_for(stand_in, arguments)
    likes = _traced(stand_in, inputs, written)
    with mode:
        results = twins.call(stand_in, inputs, likes)
        for target, result in zip(written, results, strict=False):
            if target.shape == result.shape:
                target.copy_(result)
            elif isinstance(arguments.get("out"), Sequence) and not target.numel():
                target.set_(result)  # compiled code cannot enlarge a list's members
            else:
                target.resize_(result.shape).copy_(result)
    return twins.as_returned(op, written or results) if op._schema.returns else None


def record_whole(
    is_taken: Callable[[OpOverload, Arguments], bool],
    mode: Any,
    op: OpOverload,
    types: Sequence[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """The backward pass of `torch.cond` and its kin is recorded first, and functionalized later."""
    recording: Any = proxy_tensor._CURRENT_MAKE_FX_TRACER
    in_subgraph = recording and recording.parent_tracer and torch._guards.TracingContext.try_get()
    is_plain = set(types) <= {torch._subclasses.FakeTensor, Tensor}
    if not (
        in_subgraph
        and is_plain
        and not mode.decomp_layers
        and is_taken(op, named(op, args, kwargs))
    ) or is_for_export(None):
        return mode.__torch_dispatch__(op, types, args, kwargs)
    node = mode.tracer.create_proxy(
        "call_function", op, *tree_map(mode.tracer.unwrap_proxy, (args, kwargs))
    )
    return proxy_tensor.track_tensor_tree(
        op(*args, **kwargs), node, constant=None, tracer=mode.tracer
    )


def trace_as_twins(names: Iterable[str], undo: contextlib.ExitStack) -> None:
    """`names` are those of the switch's table."""
    rules = torch.library.Library("aten", "IMPL")
    undo.callback(rules._destroy)
    add_rule = functools.partial(torch.library.register_torch_dispatch, lib=rules)
    record = functools.partial(record_whole, lambda _, arguments: _rounds_a_sum(arguments))
    for name in names:
        for op, stand_in in _stand_ins(name).items():
            twins.of(stand_in)  # a graph from a cache names it without being traced
            if _has_own_twin(op):
                twins.of(op)
            add_rule(op, FunctionalTensorMode, functools.partial(_functionalize, stand_in))
            if not op._schema.is_mutable:
                add_rule(op, proxy_tensor.ProxyTorchDispatchMode, record)
