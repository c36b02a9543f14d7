"""Meta and fake tensors, torch.compile and torch.export."""

import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch._subclasses import FakeTensorMode

import vsum
from bench.oracle import bits, expected_bits
from tests.support.tensors import INPUT_TYPES, assert_holds, hidden_under_giants, noise


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    counters.clear()


def both_forms(x):
    return vsum.sum(x), torch.ops.vsum.sum(x, x.new_empty(1, dtype=torch.float32))


@pytest.mark.parametrize("dtype", INPUT_TYPES)
def test_opcheck(device, dtype):
    x = noise(60, dtype, device).view(6, 10)[:, ::2]
    state = torch.zeros(14, dtype=torch.int64, device=device)
    ops = torch.ops.vsum
    for op, arguments in [
        (ops.sum, (x, torch.zeros(1, device=device))),
        (ops._sum_into, (x, torch.zeros(1, device=device))),
        (ops._total, (x.clone().requires_grad_(), torch.float64)),
        (ops._sum_as, (x.clone().requires_grad_(), 2)),
        (ops._assign, (state, state.clone())),
        (ops._round_as, (state, 1)),
        (ops._add, (state, [x, x.T])),
        (ops._merge, (state, state.clone())),
        (ops._round, (state, torch.float32)),
    ]:
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_meta_and_fake_tensors(device):
    for result in both_forms(torch.empty(3, 4, dtype=torch.float16, device="meta")):
        assert (result.shape, result.dtype, result.is_meta) == ((), torch.float32, True)
    with FakeTensorMode():
        for result in both_forms(torch.empty(3, 4, device=device)):
            assert (result.shape, result.device.type) == ((), device)
        with pytest.raises(RuntimeError, match="vsum: dtype is int64"):
            vsum.sum(torch.empty(3, device=device), dtype=torch.int64)


def test_the_mutating_op_compiles(device):
    out = torch.zeros(1, device=device)
    compiled = torch.compile(lambda x, out: 2 * torch.ops.vsum.sum(x, out), fullgraph=True)
    result = compiled(torch.tensor([1.0, 2.0, 4.0], device=device), out)
    assert (result.item(), out.item()) == (14, 7)


def test_dynamic_shapes_compile_once(device):
    backend = CompileCounterWithBackend("inductor")
    compiled = torch.compile(both_forms, backend=backend, fullgraph=True, dynamic=True)
    for size in (10, 1001, 70_000):
        x = hidden_under_giants(noise(size, device=device))
        assert [bits(result) for result in compiled(x)] == [expected_bits(x)] * 2
    assert backend.frame_count == 1


def test_a_lazily_negated_input_compiles(device):
    x = torch._neg_view(torch.tensor([1.0, 2.0, 4.0], device=device))
    assert torch.compile(vsum.sum, fullgraph=True)(x).item() == -7


def test_a_parameter_and_vmap_compile(device):
    x = torch.nn.Parameter(torch.tensor([[1.0, 2.0], [4.0, 8.0]], device=device))
    compiled = torch.compile(lambda x: vsum.sum(x) * torch.vmap(vsum.sum)(x), fullgraph=True)
    assert compiled(x).tolist() == [45, 180]


def test_symbolic_tracing():
    assert torch.fx.symbolic_trace(lambda x: vsum.sum(x))(torch.ones(3)).item() == 3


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


@pytest.mark.parametrize("strict", [False, True])
def test_export_save_and_load(device, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return both_forms(x)

    sizes = ({0: torch.export.Dim("size")},)
    program = torch.export.export(
        Model(), (noise(9, device=device),), dynamic_shapes=sizes, strict=strict
    )
    x = hidden_under_giants(noise(500, device=device))
    for form in (program, program.run_decompositions()):
        file = io.BytesIO()
        torch.export.save(form, file)
        file.seek(0)
        results = torch.export.load(file).module()(x)
        assert [bits(result) for result in results] == [expected_bits(x)] * 2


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
