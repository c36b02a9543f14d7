"""vsum.Statistics in compiled and exported programs, in graphs, and among threads."""

import io

import pytest
import torch

import vsum
from tests.concurrency.test_threads import meanwhile
from tests.support.functions import assert_same_bits, matrix
from tests.support.statistics import assert_describes
from tests.support.tensors import held
from tests.torch.test_resources import launches
from vsum._oracle import expected


def test_add_compiles(device):
    statistics = vsum.Statistics(5, device)

    @torch.compile(fullgraph=True, dynamic=True)
    def step(x):
        statistics.add(x)
        statistics.add(x.T, 1, where=x.T > 0)
        return statistics.std(), statistics.count()

    x = matrix(12, 5, device)
    step(x[:3].clone())  # a view would bring guards on its base
    with torch.compiler.set_stance("fail_on_recompile"):
        deviation, count = step(x[3:].clone())
    assert_describes(statistics, x.repeat(2, 1), where=torch.cat([x == x, x > 0]))
    assert_same_bits(deviation, statistics.std())
    assert_same_bits(count, statistics.count())


@pytest.mark.parametrize("strict", [False, True])
def test_export(device, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            statistics, other = vsum.Statistics(5, x.device), vsum.Statistics(5, x.device)
            statistics.add(x[0])
            statistics.reset()
            statistics.add(x, where=x > 0)
            other.add(x, 0, where=x <= 0)
            statistics.merge(other)
            return statistics.mean(), statistics.var(0, torch.float64), statistics.count()

    sizes = ({0: torch.export.Dim("rows")},)
    example, x = (matrix(3, 5, device),), matrix(70, 5, device)
    program = torch.export.export(Model(), example, dynamic_shapes=sizes, strict=strict)
    file = io.BytesIO()
    torch.export.save(program.run_decompositions() if strict else program, file)
    file.seek(0)
    mean, variance, count = torch.export.load(file).module()(x)
    assert_same_bits(mean, expected("mean", x, dim=0))
    assert_same_bits(variance, expected("var", x, dim=0, correction=0, dtype=torch.float64))
    assert count.tolist() == [70] * 5


def test_modes_of_autograd(device):
    x = matrix(4, 5, device).requires_grad_()
    with torch.inference_mode():
        statistics = vsum.Statistics(5, device)
        statistics.add(x[:2])
    with torch.no_grad():
        statistics.add(x[2:])
    assert_describes(statistics, x.detach())


def test_threads_lose_nothing_and_see_nothing_torn(device):
    """Each batch has a mean of 1 and a variance of 4, so any number of whole batches has too."""
    batch = torch.tensor([[-1.0], [3.0]], device=device).repeat(1, 64)
    shared, one, added = vsum.Statistics(64, device), vsum.Statistics(64, device), []
    one.add(batch)
    shared.add(batch)
    with meanwhile(lambda: added.append(shared.add(batch))):
        for _ in range(300):
            shared.merge(one)
            assert (shared.mean().tolist(), shared.var(0).tolist()) == ([1] * 64, [4] * 64)
    assert shared.count().tolist() == [2 * (301 + len(added))] * 64


@pytest.mark.gpu
def test_capture():
    x, statistics, graph = (
        matrix(500, 96, "cuda"),
        vsum.Statistics(96, "cuda"),
        torch.cuda.CUDAGraph(),
    )
    afar = vsum.Statistics(96, "cpu")
    with torch.cuda.graph(graph):
        statistics.add(x, where=x < 1)
        mean = statistics.mean()
        with pytest.raises(RuntimeError, match=r"vsum: x is on .*graph.*put both on"):
            afar.add(x)
    first = x.clone()
    graph.replay()
    x.mul_(-3)
    graph.replay()
    both = torch.cat([first, x])
    assert_describes(statistics, both, where=both < 1)
    assert_same_bits(mean, statistics.mean())


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "channels"), [(1, 768), (8192, 768), (10**6, 3), (4, 10**5)])
def test_add_is_a_launch_or_two_with_no_temporary_and_no_wait(rows, channels):
    x, statistics = torch.randn(rows, channels, device="cuda"), vsum.Statistics(channels, "cuda")
    where = x[:, :1] > 0
    statistics.add(x, where=where)  # loads the kernels
    statistics.add(x)
    assert 1 <= launches(lambda: statistics.add(x)) <= 2
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with held([torch.cuda.current_stream()], seconds=0.25):
        statistics.add(x, where=where)
    assert torch.cuda.max_memory_allocated() - before <= 4 * 2**20
