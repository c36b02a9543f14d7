"""Each twin returns what it was traced to return, whatever the types and autocast's state."""

import functools
import itertools
import random

import pytest
import torch
from torch._functorch.aot_autograd import aot_function, make_boxed_func
from torch._inductor.decomposition import select_decomp_table
from torch.fx import Interpreter
from torch.utils._pytree import tree_leaves

import vsum
from tests.support.functions import FLOATS
from tests.support.switch import OPERATORS, family_of, overload_of
from vsum._switch.dispatcher import composed_operators

NAMES = [
    name
    for name in (*OPERATORS, *composed_operators())
    if not any(each.is_out for each in overload_of(name)._schema.arguments)
]


def form(x):
    return x.dtype, x.shape, x.stride(), x.device


class Checker(Interpreter):
    """Runs a traced graph, and compares each twin's results with the trace."""

    twins = 0

    def run_node(self, node):
        result = super().run_node(node)
        if "vsum_twins" in str((node.target, *node.args[:1])):
            Checker.twins += 1
            real, traced = (
                [form(x) for x in tree_leaves(each) if x is not None]
                for each in (result, node.meta["val"])
            )
            assert real == traced
        return result


def draw_arguments(name, device, draw):
    op, family = overload_of(name), family_of(name)
    shape = (6,) if "dot" in family else draw.choice([(6, 4), (6, 1), (1, 1)])
    usual = draw.choice(FLOATS)

    def values():
        x = torch.rand(shape, device=device).to(
            draw.choice(FLOATS) if draw.random() < 0.25 else usual
        )
        return x.T.contiguous().T if x.ndim == 2 and draw.random() < 0.5 else x

    index = torch.randint(shape[0], shape[:1], device=device)
    is_one_dim = "scatter" in family or family in ("index_add", "renorm", "cumsum")
    known = {
        "self": [values(), values()] if "foreach" in family else values(),
        "dim": 0 if is_one_dim else draw.choice([[0], [-1], [0, 1], []]),
        "keepdim": draw.random() < 0.5,
        "p": 2,
        "maxnorm": 1,
        "index": index[:, None].expand(shape) if "scatter" in family else index,
        "indices": index if "embedding" in family else [index],
        "mask": torch.ones(shape, dtype=torch.bool, device=device),
        "reduce": "add" if family == "scatter" else "sum",
        "accumulate": True,
        "value": 1,
        "num_weights": 6,
        "padding_idx": -1,
        "scale_grad_by_freq": False,
    }
    if draw.random() < 0.4 or "dtype" in name:
        known["dtype"] = draw.choice(FLOATS)
    return {
        each.name: known[each.name] if each.name in known else values()
        for each in op._schema.arguments
        if each.name in known or "Tensor" in str(each.type)
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_a_twin_keeps_its_traced_form(name, device):
    def checked(running, graph, _):
        def run(*inputs):
            with torch.autocast(device, running, enabled=bool(running)):
                return Checker(graph).run(*inputs)

        return make_boxed_func(run)

    op, draw, states = overload_of(name), random.Random(name), [None, torch.bfloat16, torch.float16]
    Checker.twins = 0
    for tracing, running in itertools.product(states, states):
        arguments = draw_arguments(name, device, draw)
        tensors = {
            key: x for key, x in arguments.items() if torch.is_tensor(tree_leaves([x, 0])[0])
        }

        def call(tensors, arguments=arguments):
            return op(**arguments | tensors)

        with torch.autocast(device, tracing, enabled=bool(tracing)):
            try:  # what torch refuses, eager or traced, is of no interest
                right = call(torch.utils._pytree.tree_map(torch.clone, tensors))
                aot_function(
                    call,
                    lambda graph, _: make_boxed_func(graph),
                    decompositions=select_decomp_table(),
                )(torch.utils._pytree.tree_map(torch.clone, tensors))
            except (RuntimeError, AssertionError, TypeError, ValueError):
                continue
            with vsum.use_exact_reductions():
                ours = aot_function(
                    call, functools.partial(checked, running), decompositions=select_decomp_table()
                )(tensors)
        torch.testing.assert_close(
            ours, right, rtol=0.05, atol=0.05, equal_nan=True, check_dtype=False
        )
    assert Checker.twins
