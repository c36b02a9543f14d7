"""Meta and fake tensors, and torch.compile."""

import pytest
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch._subclasses import FakeTensorMode

import vsum
from tests.support.functions import (
    assert_all_the_same,
    assert_same_bits,
    both_forms,
    every_function,
    matrix,
)
from tests.support.tensors import INPUT_TYPES, assert_holds, hidden_under_giants, noise
from vsum import _ops
from vsum._oracle import bits, expected_bits


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    counters.clear()


@pytest.mark.parametrize("dtype", INPUT_TYPES)
def test_opcheck(device, dtype):
    x = noise(60, dtype, device).view(6, 10)[:, ::2]
    state = torch.zeros(14, dtype=torch.int64, device=device)
    ops = torch.ops.vsum
    for op, arguments in [
        (ops.sum, (x, torch.zeros(1, device=device))),
        (ops._sum_into, (x, torch.zeros(1, device=device))),
        (ops._sum_as, (x.clone().requires_grad_(), 2)),
        (ops._assign, (state, state.clone())),
        (ops._round_as, (state, 1)),
        (ops._add, (state, [x, x.T])),
        (ops._merge, (state, state.clone())),
    ]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_opcheck_of_reductions(device):
    x, y = matrix(6, 10, device)[:, ::2], noise(5, torch.float64, device)
    leaf = x.clone().requires_grad_()
    totals = _ops.reduce(x, _ops.SUM, _ops.TOTALS, [0], False, None)
    moments = _ops.select(x.cfloat(), _ops.VAR, _ops.MOMENTS, [0], False, None, False)
    for op, arguments in [
        (_ops.reduce, (leaf, _ops.SUM, 0, [1], True, None)),
        (_ops.reduce, (leaf, _ops.MEAN, 2, None, False, None)),
        (_ops.reduce, (leaf, _ops.NORM, 0, [-2], False, None)),
        (_ops.reduce, (leaf, _ops.DOT, 0, [1], False, y.requires_grad_())),
        (_ops.reduce, (x.cfloat(), _ops.SUM, _ops.TOTALS, [0], False, None)),
        (_ops.select, (leaf, _ops.MEAN, 0, [1], False, y > 0, True)),
        (_ops.variance, (leaf, _ops.STD, 0, [0], False, None, 1, False)),
        (_ops.variance, (x.cfloat(), _ops.VAR, 0, [1], True, y > 0, 0, True)),
        (_ops.finish_moments, (moments, _ops.STD, 0, 1, True)),
        (_ops.finish, (totals, _ops.MEAN, 1, 6)),
        (_ops.list_norm, ([x, y.detach()], _ops.NORM_1, 0)),
        (_ops.add_moments, (vsum.Statistics((), device)._state, x.detach(), None, x > 0)),
    ]:
        assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_meta_and_fake_tensors(device):
    for result in both_forms(torch.empty(3, 4, dtype=torch.float16, device="meta")):
        assert (result.shape, result.dtype, result.is_meta) == ((), torch.float32, True)
    with FakeTensorMode():
        for result in both_forms(torch.empty(3, 4, device=device)):
            assert (result.shape, result.device.type) == ((), device)
        with pytest.raises(RuntimeError, match="vsum: dtype is int64"):
            vsum.sum(torch.empty(3, device=device), dtype=torch.int64)


def test_fake_and_meta_tensors(device):
    def outline(results):
        return [
            (result.shape, result.stride(), result.dtype, result.device.type) for result in results
        ]

    real = outline(every_function(matrix(3, 4, device)))
    with FakeTensorMode():
        assert outline(every_function(torch.empty(3, 4, device=device))) == real
    x = torch.empty(3, 4, dtype=torch.float64, device="meta")
    assert outline([vsum.dot(x, x[0], dim=0), vsum.get_total_norm(x)]) == [
        ((4,), (1,), torch.float64, "meta"),
        ((), (), torch.float64, "meta"),
    ]


def test_the_mutating_op_compiles(device):
    out = torch.zeros(1, device=device)
    compiled = torch.compile(lambda x, out: 2 * torch.ops.vsum.sum(x, out), fullgraph=True)
    result = compiled(torch.tensor([1.0, 2.0, 4.0], device=device), out)
    assert (result.item(), out.item()) == (14, 7)


def test_the_mutating_op_compiles_for_complex_numbers(tensor):
    x, out = tensor([2.0**60, 1, -(2.0**60)]) * (1 - 2j), tensor([0], torch.complex128)
    torch.compile(lambda: torch.ops.vsum.sum(x, out), fullgraph=True)()
    assert out.tolist() == [1 - 2j]


def test_dynamic_shapes_compile_once(device):
    backend = CompileCounterWithBackend("inductor")
    compiled = torch.compile(both_forms, backend=backend, fullgraph=True, dynamic=True)
    for size in (10, 1001, 70_000):
        x = hidden_under_giants(noise(size, device=device))
        assert [bits(result) for result in compiled(x)] == [expected_bits(x)] * 2
    assert backend.frame_count == 1


def test_one_compilation_serves_every_shape(device):
    def work(x):
        return every_function(x), torch.vmap(vsum.vector_norm)(x)

    backend = CompileCounterWithBackend("inductor")
    compiled = torch.compile(work, backend=backend, fullgraph=True, dynamic=True)
    traces = set()
    for shape in [(3, 5), (40, 1001), (2, 2)]:
        x = matrix(*shape, device)
        results, norms = compiled(x)
        assert_all_the_same(results, x)
        assert_same_bits(norms, vsum.vector_norm(x, dim=1))
        traces.add(backend.frame_count)
    # Later torches may trace the first call twice, to fix the value of a float.
    assert traces == {1} or (traces == {2} and torch.__version__ >= (2, 12))


def test_a_lazily_negated_input_compiles(device):
    x = torch._neg_view(torch.tensor([1.0, 2.0, 4.0], device=device))
    assert torch.compile(vsum.sum, fullgraph=True)(x).item() == -7
    assert torch.compile(vsum.nansum, fullgraph=True, backend="aot_eager")(x).item() == -7


def test_a_parameter_and_vmap_compile(device):
    x = torch.nn.Parameter(torch.tensor([[1.0, 2.0], [4.0, 8.0]], device=device))
    compiled = torch.compile(lambda x: vsum.sum(x) * torch.vmap(vsum.sum)(x), fullgraph=True)
    assert compiled(x).tolist() == [45, 180]


def test_symbolic_tracing():
    assert torch.fx.symbolic_trace(lambda x: vsum.sum(x))(torch.ones(3)).item() == 3
    traced = torch.fx.symbolic_trace(lambda x: vsum.var(x, where=x > 0))
    assert traced(torch.arange(4.0)).item() == 1


def test_reduce_overhead(device):
    compiled = torch.compile(lambda x: both_forms(2 * x), fullgraph=True, mode="reduce-overhead")
    for seed in range(5):
        x = noise(1_000_000, device=device, seed=seed)
        torch.compiler.cudagraph_mark_step_begin()
        assert [bits(result) for result in compiled(x)] == [expected_bits(2 * x)] * 2
    if device == "cuda":
        from torch._inductor.cudagraph_trees import get_manager

        assert not counters["inductor"]["cudagraph_skips"]
        assert any(get_manager(0).get_roots())


def test_an_accumulator_compiles(device):
    accumulator = vsum.Accumulator(device)

    @torch.compile(fullgraph=True)
    def step(x):
        accumulator.add(x)
        accumulator.add([x, 2 * x])
        return accumulator.result()

    x = noise(1000, device=device)
    step(x)
    assert bits(step(x)) == expected_bits(8 * x)
    assert_holds(accumulator, 8 * x)


def test_a_model_trains_under_compile(device):
    torch.manual_seed(0)
    x = torch.randn(256, 8, device=device)
    target = x[:, :1] - 2 * x[:, 1:2]
    layers = torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)
    model = torch.nn.Sequential(*layers).to(device)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    loss_of = torch.compile(lambda: vsum.sum((model(x) - target) ** 2) / len(x), fullgraph=True)

    ours = torch.autograd.grad(loss_of(), model.parameters())
    theirs = torch.autograd.grad(((model(x) - target) ** 2).mean(), model.parameters())
    torch.testing.assert_close(ours, theirs)
    first = loss_of().item()
    for _ in range(100):
        optimiser.zero_grad()
        loss_of().backward()
        optimiser.step()
    assert loss_of().item() < first / 20


def test_compiled_gradients(device):
    def loss(x):
        return sum(result.sum() for result in every_function(x) if result.requires_grad)

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in [(3, 5), (4, 7)]:
        x = noise(shape[0] * shape[1], device=device).view(shape).requires_grad_()
        torch.testing.assert_close(*(torch.autograd.grad(f(x), x) for f in (compiled, loss)))


def test_compiled_autograd(device):
    def gradient(x):
        results = *vsum.std_mean(x, 1, where=x[0] != 0), vsum.var(x), vsum.mean(x, where=x > 0)
        return torch.autograd.grad(sum(result.sum() for result in results), x)

    for shape in [(3, 5), (4, 7)]:
        x = noise(shape[0] * shape[1], device=device).view(shape).requires_grad_()
        with compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True)):
            compiled = gradient(x)
        torch.testing.assert_close(compiled, gradient(x))
    assert counters["compiled_autograd"]["captures"]


def test_compiled_clipping(device):
    ours, theirs = ([torch.zeros(n, device=device) for n in (5, 9, 3)] for _ in range(2))
    for parameters in (ours, theirs):
        for parameter in parameters[:2]:
            parameter.grad = noise(len(parameter), device=device)
    compiled = torch.compile(vsum.clip_grad_norm_, backend="aot_eager", fullgraph=True)
    assert_same_bits(compiled(ours, 0.5), vsum.clip_grad_norm_(theirs, 0.5))
    assert_same_bits(*(torch.cat([p.grad for p in each[:2]]) for each in (ours, theirs)))
