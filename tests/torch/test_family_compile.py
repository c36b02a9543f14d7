"""Sums, means, norms, dots and clipping under torch.compile, export and fake tensors."""

import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode

import vsum
from tests.support.functions import assert_same_bits
from tests.support.tensors import noise
from vsum import _ops


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def family(x):
    """Every function of a matrix, and every kind of argument."""
    total = vsum.Accumulator(x.device, dtype=torch.float64)
    total.add([x.detach(), x.detach().double()])
    return (
        vsum.sum(x, 1),
        vsum.sum(x, (), True, dtype=torch.bfloat16),
        vsum.sum(x > 0, 0),
        vsum.mean(x),
        vsum.mean(x.double(), (0,), True),
        vsum.vector_norm(x, dim=-1),
        vsum.dot(x, x[0] > 0, dim=1, dtype=torch.float64),
        vsum.dot(x, x),
        vsum.get_total_norm([x, x[0]]),
        total.result(),
    )


def assert_all_the_same(results, x):
    for result, right in zip(results, family(x), strict=True):
        assert_same_bits(result, right)


def matrix(rows, columns, device):
    return noise(rows * columns, device=device, binades=60).view(rows, columns)


def test_opcheck(device):
    x, y = matrix(6, 10, device)[:, ::2], noise(5, torch.float64, device)
    leaf = x.clone().requires_grad_()
    totals = _ops.reduce(x, _ops.SUM, _ops.TOTALS, [0], False, None)
    for op, arguments in [
        (_ops.reduce, (leaf, _ops.SUM, 0, [1], True, None)),
        (_ops.reduce, (leaf, _ops.MEAN, 2, None, False, None)),
        (_ops.reduce, (leaf, _ops.NORM, 0, [-2], False, None)),
        (_ops.reduce, (leaf, _ops.DOT, 0, [1], False, y.requires_grad_())),
        (_ops.reduce, (x.cfloat(), _ops.SUM, _ops.TOTALS, [0], False, None)),
        (_ops.finish, (totals, _ops.MEAN, 1, 6)),
        (_ops.total_norm, ([x, y.detach()], 0)),
    ]:
        assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_fake_and_meta_tensors(device):
    def outline(results):
        return [
            (result.shape, result.stride(), result.dtype, result.device.type) for result in results
        ]

    real = outline(family(matrix(3, 4, device)))
    with FakeTensorMode():
        assert outline(family(torch.empty(3, 4, device=device))) == real
    x = torch.empty(3, 4, dtype=torch.float64, device="meta")
    assert outline([vsum.dot(x, x[0], dim=0), vsum.get_total_norm(x)]) == [
        ((4,), (1,), torch.float64, "meta"),
        ((), (), torch.float64, "meta"),
    ]


def test_one_compilation_serves_every_shape(device):
    def work(x):
        return family(x), torch.vmap(vsum.vector_norm)(x)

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


def test_compiled_gradients(device):
    def loss(x):
        return sum(result.sum() for result in family(x) if result.requires_grad)

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in [(3, 5), (4, 7)]:
        x = noise(shape[0] * shape[1], device=device).view(shape).requires_grad_()
        torch.testing.assert_close(*(torch.autograd.grad(f(x), x) for f in (compiled, loss)))


@pytest.mark.skipif(torch.__version__ < (2, 11), reason="Dynamo cannot yet group tensors by type")
def test_compiled_clipping(device):
    ours, theirs = ([torch.zeros(n, device=device) for n in (5, 9, 3)] for _ in range(2))
    for parameters in (ours, theirs):
        for parameter in parameters[:2]:
            parameter.grad = noise(len(parameter), device=device)
    compiled = torch.compile(vsum.clip_grad_norm_, backend="aot_eager", fullgraph=True)
    assert_same_bits(compiled(ours, 0.5), vsum.clip_grad_norm_(theirs, 0.5))
    assert_same_bits(*(torch.cat([p.grad for p in each[:2]]) for each in (ours, theirs)))


@pytest.mark.parametrize("strict", [False, True])
def test_export_save_and_load(device, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return family(x)

    sizes = ({0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")},)
    example = (matrix(3, 5, device),)
    program = torch.export.export(Model(), example, dynamic_shapes=sizes, strict=strict)
    file, x = io.BytesIO(), matrix(7, 300, device)
    torch.export.save(program.run_decompositions() if strict else program, file)
    file.seek(0)
    assert_all_the_same(torch.export.load(file).module()(x), x)
