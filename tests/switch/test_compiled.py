"""torch.compile under the switch."""

import math
import re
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
from torch._inductor.utils import fresh_cache, run_and_get_code
from torch.export.experimental import _export_forward_backward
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
        "logsumexp": x.logsumexp(1),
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


@pytest.mark.slow
def test_writes(device):
    def program(x, index, total, wide):
        total.index_add_(0, index, x)
        total[:, 1:].index_put_((index,), x[:, 1:], accumulate=True)
        total.scatter_add_(0, index[:4, None], total.clone())
        torch.sum(x, 0, out=wide)

    (x, index), results = rows(device), []
    with vsum.use_exact_reductions():
        for function in (torch.compile(program, fullgraph=True, dynamic=True), program):
            results.append((x[:4].clone(), x[0].double()))
            function(x, index, *results[-1])
    assert_all_the_same_bits(*results)


def test_a_complex_scatter_sum_in_place(device):
    total, index = torch.zeros(1, device=device) * 1j, torch.zeros(5, device=device).long()
    with vsum.use_exact_reductions():
        torch.compile(lambda x: total.index_add_(0, index, x))(cancelling(device) * (1 - 2j))
    assert total.tolist() == [1 - 2j]


def test_a_list_of_empty_outs(device):
    out, norms = [torch.empty(0, device=device)], torch.ops.aten._foreach_norm.Scalar_out
    with vsum.use_exact_reductions():
        torch.compile(lambda x: norms([x], 1, out=out))(torch.full((4,), -1.5, device=device))
    assert out[0].tolist() == 6


@pytest.mark.slow
def test_sizes_that_are_symbols_or_depend_on_the_data(device):
    def program(x):
        rows = x.flatten(0, 1)[x[..., 0, 0, 0].flatten() > 0]
        return x.sum(0), x.flatten(0, 2).mean(1, keepdim=True), rows.sum(1), rows.sum(0)

    x = noise(720, device=device).view(2, 3, 4, 5, 6)
    with vsum.use_exact_reductions():
        compiled = torch.compile(program, dynamic=True, fullgraph=True)
        for each in x, x.repeat(2, 1, 2, 1, 1):
            assert_all_the_same_bits(compiled(each), program(each))


def test_a_few_rows_in_place_copy_no_table(device):
    def program(tables, index, terms):
        tables[0].index_add_(0, index, terms)
        tables[1].index_put_((index,), terms, accumulate=True)
        tables[2][:, ::2].scatter_add_(0, index[:, None], terms)

    tables = [torch.zeros(100_003, 4, device=device) for _ in range(3)]
    inputs = tables, torch.full((5,), 7, device=device), cancelling(device)[:, None].repeat(1, 4)
    with vsum.use_exact_reductions():
        _, (code,) = run_and_get_code(torch.compile(program, fullgraph=True), *inputs)
    assert [each[7].tolist() for each in tables] == [[1] * 4, [1] * 4, [1, 0, 0, 0]]
    assert not re.search(r"empty_strided\w*\(\(100003|async_compile\.(cpp|triton)", code)


@pytest.mark.slow
def test_a_broadcast_is_stored_in_pieces(device, monkeypatch):
    def program(a, b):
        return (a[:, None] - b).sum(-1), torch.var_mean(a[:, None] * b, (0, 2), keepdim=True)

    monkeypatch.setattr("vsum._switch.pieces.PIECE_BYTES", 40_000)
    a, b = noise(94 * 8, device=device, binades=20).view(94, 8).split([53, 41])
    with vsum.use_exact_reductions(), inductor.patch(fx_graph_cache=False):
        ours, (code,) = run_and_get_code(torch.compile(program, fullgraph=True), a, b)
        assert_all_the_same_bits(ours, program(a, b))
    stored = set(re.findall(r"empty_strided\w*\(\((\d+, \d+, 8)\)", code))
    assert stored == {"27, 41, 8", "26, 41, 8", "53, 21, 8", "53, 20, 8"}


def test_what_inductor_keeps_in_float32_stays_there(device):
    def program(zeros, errors, x):
        total = x.sum()
        return {
            "logsumexp": zeros.logsumexp(0),
            "mse_loss": functional.mse_loss(errors, zeros[:1000]),
            "an RMS norm": (x * x.pow(2).mean(-1, keepdim=True).rsqrt())[0, 0],
            "a mean of squares": (errors * errors).mean(),
            "a sum that is stored": total,
            "and is used too": total / 1000,
            "a sum of sums": torch.stack([x[0], -x[1]]).sum(1).sum(),
            "a dot": torch.dot(x[0], x[1]) / 1e5,
            "a variance": (errors * 100).var() / 1e4,
            "a sum of another type": (errors.float() * 1000).sum(dtype=torch.half) / 1000,
        }

    zeros, errors, x = torch.zeros(150_000), torch.zeros(1000), torch.full((2, 500), 300)
    errors[3] = 300
    with vsum.use_exact_reductions():
        results = torch.compile(program)(*(each.half().to(device) for each in (zeros, errors, x)))
    assert {each.dtype for each in results.values()} == {torch.half}
    right = [11.921875, 90, 1, 90, math.inf, 300, 0, 450, 90, 300]
    assert {name: each.item() for name, each in results.items()} == dict(
        zip(results, right, strict=True)
    )


def test_a_stored_16_bit_result_is_rounded_once(device):
    def program(x):
        used = x.flip(0).sum()
        return x.sum(), (x * 1.0).cumsum(0)[0], (2 * x).sum(), used, used * 4

    x = torch.tensor([256, 1, 2.0**-60], device=device).bfloat16()  # in float32, a tie
    with vsum.use_exact_reductions():
        assert [each.item() for each in torch.compile(program)(x)] == [258, 256, 516, 258, 1032]


def test_types_that_torch_traces_otherwise_than_it_computes(device):
    def program(x, narrow, weight):
        logits = functional.binary_cross_entropy_with_logits(x, x, pos_weight=weight)
        return logits + 1, functional.huber_loss(narrow, x * 3) + 1

    x = torch.ones(4, device=device)
    inputs = x, x.bfloat16(), x.double() * 3
    torchs = torch.compile(program)(*inputs)
    with vsum.use_exact_reductions():
        torch.testing.assert_close(torch.compile(program)(*inputs), torchs, rtol=1e-6, atol=0)


def test_a_backward_pass_inside_autocast(device):
    bias = torch.zeros(64, device=device, dtype=torch.bfloat16, requires_grad=True)
    with vsum.use_exact_reductions():
        spread = torch.compile(lambda bias: bias.expand(3, 64).clone())(bias)
        with torch.autocast(device, torch.bfloat16):
            spread.backward(torch.ones_like(spread))
    assert bias.grad.tolist() == [3] * 64


def test_the_gradient_of_a_norm_in_a_branch(device):
    x = (torch.tensor([3.0, 4], device=device) * 2.0**100).requires_grad_()
    with vsum.use_exact_reductions():
        compiled = torch.compile(
            lambda x: torch.cond(x[0] > 0, torch.linalg.vector_norm, torch.sum, (x,))
        )
        compiled(x).backward()
    assert_same_bits(x.grad, torch.tensor([0.6, 0.8]))


def test_shapes_that_torch_traces_wrongly(device):
    def program(x):
        return x.norm(dim=-1).sum(), x.norm(dim=-1), x.nansum([]), x.nansum([], keepdim=True)

    x = torch.ones(4, 1, device=device)
    with vsum.use_exact_reductions():
        assert_all_the_same_bits(torch.compile(program)(x), program(x))


def test_the_cpp_wrapper(device):
    inputs = rows(device)
    with vsum.use_exact_reductions(), inductor.patch(cpp_wrapper=True):
        assert_all_the_same_bits(torch.compile(every_operator)(*inputs), every_operator(*inputs))


def test_renorm_and_the_unsafe_forms_of_index_put(device):
    def program(large, terms, index):
        aten, zero = torch.ops.aten, terms.new_zeros(1)
        return (
            large.renorm(2, 0, 5)[0, 0],
            aten._unsafe_index_put(zero, [index], terms, True),
            aten._unsafe_masked_index_put_accumulate(zero, index == 0, [index], terms),
        )

    inputs = (
        torch.tensor([[3e30, 4e30]], device=device),
        cancelling(device),
        torch.zeros(5, device=device).long(),
    )
    with vsum.use_exact_reductions():
        results = torch.compile(program)(*inputs)
        assert_all_the_same_bits(results, program(*inputs))
    assert [each.item() for each in results] == [pytest.approx(3), 1, 1]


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


def test_skipping_the_guards_does_not_skip_the_setting():
    compiled, x = (
        torch.compile(lambda x: x.sum(), backend="aot_eager_decomp_partition"),
        cancelling("cpu"),
    )
    torchs = compiled(x)
    with vsum.use_exact_reductions():
        with (
            torch.compiler.set_stance(skip_guard_eval_unsafe=True),
            pytest.raises(RuntimeError, match="Recompilation"),
        ):
            compiled(x)
        assert compiled(x) == 1
    with torch.compiler.set_stance(skip_guard_eval_unsafe=True):
        for mode in [False, True] * 2:
            with vsum.use_exact_reductions(mode):
                assert compiled(x) == (1 if mode else torchs)


@pytest.mark.slow
def test_precompiled_code(tmp_path):
    """The second process turns the switch on before it has imported Dynamo."""
    start = """
import pytest, torch, vsum
x = torch.tensor([2.0**80, 2.0**40, 1, -(2.0**80), -(2.0**40)])
def total(x):
    return x.sum()
"""
    save = """
for mode in False, True:
    vsum.use_exact_reductions(mode)
    with torch._dynamo.config.patch(enable_aot_compile=True):
        function = torch.compile(total, fullgraph=True).aot_compile(((x,), {}))
    assert (function(x) == 1) == mode
    function.save_compiled_function(str(mode))
    if not mode:
        with vsum.use_exact_reductions(), pytest.raises(RuntimeError, match="vsum: aot_compile"):
            function(x)
        with torch._dynamo.config.patch(caching_precompile=True):
            assert torch.compile(total)(x) != 1
"""
    load = """
vsum.use_exact_reductions()
off, on = (torch.compiler.load_compiled_function(open(name, "rb")) for name in ("False", "True"))
assert on(x) == 1
with pytest.raises(RuntimeError, match="vsum: aot_compile"):
    off(x)
with torch._dynamo.config.patch(caching_precompile=True):
    assert torch.compile(total)(x) == 1
    with vsum.use_exact_reductions(False):
        assert off(x) != 1
        loaded = torch.compile(total)
        assert loaded(x) != 1
    assert loaded(x) == 1
"""
    (tmp_path / "program.py").write_text(start)
    for steps in save, load:
        python(
            "-c",
            "from program import *\n" + steps,
            cwd=tmp_path,
            env={"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)},
        )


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
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))

        def forward(self, x):
            return (self.weight * x).sum()

    with vsum.use_exact_reductions():
        program = torch.export.export(Sum(), (torch.ones(5),)).run_decompositions()
        assert "vsum" not in program.graph_module.code
        assert "vsum" not in _export_forward_backward(program).graph_module.code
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
    [
        "torch.nn.utils.clip_grad._get_total_norm",
        "torch.library.register_torch_dispatch",
        "torch._dynamo.convert_frame.input_codes",
        "torch._dynamo.convert_frame.compile_lock",
        "torch._C._dispatch_get_computed_kernel_for_dispatch_key",
    ],
)
def test_a_torch_that_lacks_something_is_left_as_it_was(missing, monkeypatch):
    tag = torch.compiler.config.cache_key_tag
    with monkeypatch.context() as patch:
        patch.delattr(missing)
        with pytest.raises(RuntimeError, match=r"vsum: the switch cannot change.*upgrade vsum"):
            vsum.use_exact_reductions()
    assert not vsum.are_exact_reductions_enabled()
    assert cancelling("cpu").sum() != 1
    assert torch.compiler.config.cache_key_tag == tag
    assert "aten.sum.default" in traced_operators(lambda x: x.sum(), torch.ones(3))
