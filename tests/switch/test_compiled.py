"""torch.compile under the switch."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch._inductor import config as inductor
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.utils import fresh_cache
from torch.nn import functional

import vsum
from tests.support.commands import python
from tests.support.functions import assert_same_bits
from tests.support.switch import every_warning
from tests.support.tensors import hidden_under_giants, noise
from vsum._oracle import expected


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    counters.clear()


def cancelling(device):
    """Its sum is 1, which torch loses in any order of additions that it uses."""
    return torch.tensor([2.0**80, 2.0**40, 1, -(2.0**80), -(2.0**40)], device=device)


def every_operator(x, index):
    """Inductor needs no kernel of its own for these, so they compile quickly."""
    base, spread = x[:4], index[:, None].expand_as(x)
    return {
        "sum": x.sum(),
        "sum as float64": x.sum(0, dtype=torch.float64),
        "nansum": x.nansum(1),
        "mean": x.mean(),
        "mean of columns": x.T.mean(1, keepdim=True),
        "var": x.var(0),
        "std": x.std(1, correction=0),
        "var_mean": torch.var_mean(x, 1),
        "std_mean": torch.std_mean(x),
        "dot": torch.dot(x[:, 0], x[:, 1]),
        "vdot": torch.vdot(x[:, 2], x[:, 3]),
        "2-norm": x.norm(dim=0),
        "1-norm": torch.linalg.vector_norm(x, 1, 1),
        "_foreach_norm": torch._foreach_norm([x, x[1:]]),
        "index_add": base.index_add(0, index, x),
        "index_add, transposed": base.T.index_add(1, index, x.T),
        "scatter_add": base.scatter_add(0, spread, x),
        "scatter_add, transposed": base.T.scatter_add(1, spread.T, x.T),
        "scatter_reduce": base.scatter_reduce(0, spread, x, "sum"),
        "scatter": base.scatter(0, spread, 0.1, reduce="add"),
        "index_put": base.index_put((index,), x, accumulate=True),
        "index_put, transposed": x[:, :4].T.index_put((index[:24],), x.T, accumulate=True),
        "mse_loss": functional.mse_loss(x[1:], x[:-1]),
        "dist": torch.dist(x[1:], x[:-1]),
    }


def assert_all_the_same_bits(ours, right):
    for (path, mine), (_, theirs) in zip(
        *(torch.utils._pytree.tree_leaves_with_path(each) for each in (ours, right)), strict=True
    ):
        assert_same_bits(mine, theirs, str(path))
        assert mine.stride() == theirs.stride(), path


def rows(device, dtype=torch.float32):
    x = noise(300 * 24, dtype, device, binades=20).view(300, 24)
    return x, torch.arange(300, device=device) ** 2 % 7 % 4


def test_every_operator_has_eager_modes_bits(device):
    def both_types(wide, narrow):
        return every_operator(*wide), every_operator(*narrow)

    inputs = rows(device), rows(device, torch.bfloat16)
    with vsum.use_exact_reductions():
        ours = torch.compile(both_types, fullgraph=True)(*inputs)
        assert_all_the_same_bits(ours, both_types(*inputs))
    for results, (x, _) in zip(ours, inputs, strict=True):
        assert_same_bits(results["2-norm"], expected("vector_norm", x.cpu(), dim=0, dtype=x.dtype))


def test_writes_and_fused_neighbours(device):
    def program(x, narrow, index, total, wide):
        total.index_add_(0, index, x)
        total[:, 1:].index_put_((index,), x[:, 1:], accumulate=True)
        torch.sum(x, 0, out=wide)
        # Inductor would keep the product and the sum in float32.
        return (narrow * narrow).sum(1).float()

    (x, index), (narrow, _) = rows(device), rows(device, torch.bfloat16)
    results = []
    with vsum.use_exact_reductions():
        for function in (torch.compile(program, fullgraph=True, dynamic=True), program):
            written = x[:4].clone(), x[0].double()
            results.append((function(x, narrow, index, *written), written))
    assert_all_the_same_bits(*results)


def test_an_index_that_is_a_mask(device):
    def program(x, mask, index, values):
        return x.index_put((mask, index), values, accumulate=True)

    mask, index = torch.tensor([False, True], device=device), torch.zeros(5, device=device).long()
    with vsum.use_exact_reductions():
        result = torch.compile(program)(
            torch.zeros(2, 1, device=device), mask, index, cancelling(device)
        )
    assert result.tolist() == [[0], [1]]


def test_backward(device):
    def program(leaves, index):
        table, picked, indexed, gathered, bias = leaves
        return [
            functional.embedding(index, table),
            picked.index_select(0, index),
            indexed[index],
            gathered.gather(0, index[:, None].expand(-1, 24)),
            bias[0].expand(300, -1).clone(),
        ]

    gradient, index = rows(device, torch.bfloat16)
    results = []
    with vsum.use_exact_reductions():
        for function in (torch.compile(program, fullgraph=True), program):
            leaves = [gradient[:4].clone().requires_grad_() for _ in range(5)]
            results.append(torch.autograd.grad(function(leaves, index), leaves, [gradient] * 5))
    assert_all_the_same_bits(*results)
    right = [
        expected("sum", gradient[index == i].cpu(), dim=0, dtype=gradient.dtype) for i in range(4)
    ]
    assert_same_bits(results[0][0], torch.stack(right))


def traced_operators(function, *inputs):
    """Those that Inductor would be given, forward and backward."""
    names = set()

    def record(graph, _):
        names.update(str(node.target) for node in graph.graph.nodes)
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    backend = aot_autograd(fw_compiler=record, decompositions=select_decomp_table())
    result = torch.compile(function, backend=backend, fullgraph=True)(*inputs)
    if result.requires_grad:
        result.backward(torch.ones_like(result))
    return names


def test_what_stays_torchs_stays_open_to_fusion():
    def program(x, index):
        y = functional.layer_norm(x, (24,), x[0], x[1]).softmax(1)
        y = y.index_put((index[:1],), x[:1]).scatter_reduce(0, index[:, None], x, "amax")
        return y * index.sum() * x.detach().norm(math.inf)

    x, index = rows("cpu")
    with vsum.use_exact_reductions():
        names = traced_operators(program, x, index)
        names |= traced_operators(lambda x: x.log_softmax(1), x.requires_grad_())
    assert {"aten.sum.dim_IntList", "aten.var_mean.correction"} <= names
    assert not [name for name in names if "vsum" in name]


def test_off_leaves_no_trace():
    tag = torch.compiler.config.cache_key_tag
    with vsum.use_exact_reductions():
        assert "vsum_twins.sum.default" in traced_operators(lambda x: x.sum(), torch.ones(3))
    assert "aten.sum.default" in traced_operators(lambda x: x.sum(), torch.ones(3))
    assert torch.compiler.config.cache_key_tag == tag


def test_each_setting_compiles_once():
    counter = CompileCounterWithBackend("aot_eager_decomp_partition")
    compiled = torch.compile(
        lambda x: (x.sum(), vsum.are_exact_reductions_enabled()), backend=counter
    )
    for mode in [False, True] * 10:
        vsum.use_exact_reductions(mode)
        total, enabled = compiled(cancelling("cpu"))
        assert (total.item() == 1) == enabled == mode
    assert counter.frame_count == 2


def test_no_cache_on_disk_serves_the_other_setting(device):
    """The user's tag and pass are set after the switch, and another thread compiles."""

    def program(x, bias):
        return x.sum(), bias.expand(5).clone()

    def run():
        bias = torch.zeros(1, device=device, requires_grad=True)
        with torch.compiler.config.patch(cache_key_tag="the user's"):
            total, spread = torch.compile(program)(cancelling(device), bias)
        spread.backward(cancelling(device))
        exact.append((total.item() == 1, bias.grad.item() == 1))

    exact = []
    with fresh_cache():
        for mode in [False, True] * 2:
            torch.compiler.reset()
            vsum.use_exact_reductions(mode)
            thread = threading.Thread(target=run)
            thread.start()
            thread.join()
    assert exact == [(False, False), (True, True)] * 2


@pytest.mark.parametrize("forward", [False, True])
def test_a_change_before_the_backward_pass_warns_and_spoils_no_cache(forward):
    def program(bias):
        return bias.expand(5).clone()

    def gradient(forward, backward):
        bias = torch.zeros(1, requires_grad=True)
        with vsum.use_exact_reductions(forward):
            spread = torch.compile(program)(bias)
        with vsum.use_exact_reductions(backward):
            return torch.autograd.grad(spread, bias, cancelling("cpu"))[0].item()

    with pytest.warns(UserWarning, match="vsum: .*one setting"):
        gradient(forward, not forward)  # which compiles the backward pass
    assert (gradient(forward, forward) == 1) == forward
    torch.compiler.reset()
    assert (gradient(True, True), gradient(False, False) == 1) == (1, False)


def test_a_users_pass_runs():
    seen = []
    with inductor.patch(post_grad_custom_pre_pass=seen.append), vsum.use_exact_reductions():
        assert torch.compile(torch.sum)(cancelling("cpu")).item() == 1
    assert len(seen) == 1


def test_the_switch_inside_compiled_code():
    def program(x):
        before = x.sum()
        with vsum.use_exact_reductions():
            inside = x.sum(), vsum.are_exact_reductions_enabled()
        return before, inside, (x.sum(), vsum.are_exact_reductions_enabled())

    compiled = torch.compile(program, backend="aot_eager")
    for _ in range(2):
        before, inside, after = compiled(cancelling("cpu"))
        assert inside == (1, True)
        assert after == (before, False)
        assert before != 1


def test_toggling_while_another_thread_compiles_and_runs():
    compiled = torch.compile(lambda x: x.sum(), backend="aot_eager_decomp_partition", dynamic=True)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: [compiled(torch.ones(2 + i % 5)).item() for i in range(500)])
        while not running.done():
            vsum.use_exact_reductions(not vsum.are_exact_reductions_enabled())
    assert running.result() == [2, 3, 4, 5, 6] * 100


def test_a_call_that_vsum_cannot_take_still_warns(capfd):
    with vsum.use_exact_reductions(), every_warning() as texts:
        assert torch.compile(lambda x: x.norm(3))(torch.ones(8)) == 2
    # Under torch.ops, some versions of torch print a kernel's warning themselves.
    assert "".join([*texts, capfd.readouterr().err]).count("vsum: ") == 1


def test_the_switch_does_not_import_the_compiler():
    program = """
import sys, vsum
vsum.use_exact_reductions()
print(*{"torch._dynamo", "torch._inductor", "sympy"} & sys.modules.keys())
"""
    done = python("-c", program)
    assert done.stdout.split() == []
    assert "Traceback" not in done.stderr  # at the exit, with the switch on


def test_an_exported_program_keeps_atens_operators():
    class Sum(torch.nn.Module):
        def forward(self, x):
            return x.sum()

    with vsum.use_exact_reductions():
        program = torch.export.export(Sum(), (torch.ones(5),)).run_decompositions()
        assert "vsum" not in program.graph_module.code
        assert program.module()(cancelling("cpu")).item() == 1
        # AOTInductor warns as it traces, so its slow build can be left out.
        unbuilt = mock.patch("torch._inductor.compile_fx.compile_fx_forward", side_effect=EOFError)
        with unbuilt, pytest.warns(UserWarning, match="vsum: .*AOTI"), pytest.raises(EOFError):
            torch._inductor.aoti_compile_and_package(program)


@pytest.mark.gpu
def test_cuda_graphs():
    def program(x, index):
        return (x * 2).sum(), x[:1].index_add(0, index, x)

    compiled = torch.compile(program, mode="reduce-overhead", fullgraph=True)
    x, index = hidden_under_giants(noise(100, device="cuda")) / 4, torch.zeros(300).long().cuda()
    right = expected("sum", x.cpu() * 2)
    for mode in [False, True] * 2:
        vsum.use_exact_reductions(mode)
        for _ in range(3):  # to warm up, record and replay
            torch.compiler.cudagraph_mark_step_begin()
            results = [each.clone() for each in compiled(x, index)]
            assert (results[0].item() == right.item()) == mode
            if mode:
                assert_same_bits(results[1], vsum.index_add(x[:1], 0, index, x))
    assert not counters["inductor"]["cudagraph_skips"]


@pytest.mark.parametrize(
    "missing",
    ["torch.nn.utils.clip_grad._get_total_norm", "torch.library.register_torch_dispatch"],
)
def test_a_torch_that_lacks_something_is_left_as_it_was(missing, monkeypatch):
    tag = torch.compiler.config.cache_key_tag
    monkeypatch.delattr(missing)
    with pytest.raises(RuntimeError, match=r"vsum: the switch cannot change.*upgrade vsum"):
        vsum.use_exact_reductions()
    assert not vsum.are_exact_reductions_enabled()
    assert cancelling("cpu").sum() != 1
    assert torch.compiler.config.cache_key_tag == tag
    assert "aten.sum.default" in traced_operators(lambda x: x.sum(), torch.ones(3))
