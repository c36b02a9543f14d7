"""Programs under the switch: backward passes, modes, graphs and known faults of other sums."""

import contextlib

import pytest
import torch

import vsum
from tests.support.functions import assert_same_bits, matrix
from tests.support.switch import all_exact, family_of
from tests.support.tensors import noise


def step(weight, bias, tokens):
    """The loss of a small graph network, and the gradients of its weight and bias."""
    h = torch.nn.functional.embedding(tokens, weight, padding_idx=1) + bias
    h = h * (h.pow(2).mean(-1, keepdim=True) + 1).rsqrt()
    h = h[tokens] + h.index_select(0, tokens) + h.gather(0, tokens[:, None].expand_as(h))
    h = torch.zeros_like(h).index_add(0, tokens, h)
    loss = h.var(0).sum() + h.norm() + h[0].dot(h[2])
    return loss, *torch.autograd.grad(loss, (weight, bias))


@pytest.fixture
def inputs(device):
    weight, bias = noise(7 * 16, device=device).view(7, 16), noise(16, device=device, seed=1)
    return weight.requires_grad_(), bias.requires_grad_(), torch.arange(200, device=device) % 7


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def assert_all_the_same(results, rights):
    for result, right in zip(results, rights, strict=True):
        assert_same_bits(result, right)


@pytest.mark.filterwarnings("error:vsum")
def test_a_backward_pass_is_exact(inputs):
    with all_exact() as recorder:
        recorded = step(*inputs)
    reached = {family_of(name) for name, _, _ in recorder.calls}
    assert {"sum", "mean", "index_add", "scatter_add", "embedding_dense_backward"} <= reached
    assert any("index_put" in family for family in reached)
    with vsum.use_exact_reductions():
        assert_all_the_same(step(*inputs), recorded)
    torch.testing.assert_close(recorded, step(*inputs), rtol=1e-2, atol=1e-2)


def test_beside_deterministic_algorithms(inputs):
    with vsum.use_exact_reductions():
        alone = step(*inputs)
        with deterministic():
            assert_all_the_same(step(*inputs), alone)


def test_autocast_keeps_its_types(device):
    x = matrix(12, 10, device).bfloat16()

    def results():
        with torch.autocast(device, torch.bfloat16):
            return x.sum(0), x.mean(1), x.norm(), x[0].dot(x[1]), x.var(0)

    with all_exact():
        ours = results()
    assert [each.dtype for each in ours] == [each.dtype for each in results()]


def test_inference_mode(device):
    with torch.inference_mode(), vsum.use_exact_reductions():
        x, index = (
            torch.tensor([2.0**24, 1, 1], device=device),
            torch.zeros(3, device=device).long(),
        )
        results = [
            x.sum(),
            torch.sum(x, 0, out=x.new_empty(())),
            x.new_zeros(1).index_add_(0, index, x),
            x.new_zeros(1).index_put_((index,), x, accumulate=True),
        ]
    assert [each.item() for each in results] == [16777218] * 4


def test_writing_in_place_is_seen_by_autograd(device):
    x, index = (
        torch.ones(3, device=device, requires_grad=True),
        torch.zeros(3, device=device).long(),
    )
    with vsum.use_exact_reductions():
        y = x.exp()
        y.index_add_(0, index, x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_vmap_and_what_torch_composes(tensor):
    x = tensor([[2**24, 1, 1], [2**24, 5, 0]])
    with vsum.use_exact_reductions():
        assert torch.vmap(torch.sum)(x)[0] == 16777218
        assert torch.einsum("ij->i", x)[0] == 16777218
        assert torch.dist(x[0], 0 * x[0], 1) == 16777218
        assert x[0].nanmean() == torch.nanmean(x[0], 0, out=x.new_empty(())) == 5592406


def test_forward_mode(tensor):
    ones, tangent, index = tensor([1, 1, 1]), tensor([2**24, 1, 1]), tensor([0, 0, 0], torch.int64)

    def sums(x):
        return x.sum(), x.dot(ones), ones.vdot(x), x.new_zeros(1).index_add(0, index, x)

    with vsum.use_exact_reductions():
        _, tangents = torch.func.jvp(sums, (ones,), (tangent,))
    assert [each.item() for each in tangents] == [16777218] * 4


def test_vsums_own_functions_are_unchanged(device):
    x = matrix(12, 10, device).requires_grad_()

    def results():
        norm = vsum.vector_norm(x, dim=0)
        return norm, vsum.sum(x), vsum.get_total_norm([x, x]), vsum.vector_norm(x, torch.inf)

    with vsum.use_exact_reductions():
        ours = results()
    assert_all_the_same(ours, results())


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_a_cuda_graph_keeps_the_setting_it_was_captured_with(inputs):
    weight, graph, stream = inputs[0], torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def work():
        return [x.detach() for x in (*step(*inputs), *torch._foreach_norm([*weight, *weight]))]

    with vsum.use_exact_reductions():
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()
        with torch.cuda.graph(graph, stream=stream):
            captured = work()
    weight.detach().mul_(1.1)
    graph.replay()
    with vsum.use_exact_reductions():
        assert_all_the_same(captured, work())


def test_a_scatter_sum_does_not_depend_on_order(device):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(10**6, generator=generator).to(device)
    index = torch.randint(100, x.shape, generator=generator).to(device)
    right = vsum.index_add(x.new_zeros(100), 0, index, x)
    with vsum.use_exact_reductions():
        for _ in range(10):
            order = torch.randperm(len(x), device=device)
            assert_same_bits(x.new_zeros(100).scatter_add_(0, index[order], x[order]), right)


def test_sixteen_bit_sums_do_not_stall(device):
    weight = torch.zeros(2, 4, dtype=torch.bfloat16, device=device, requires_grad=True)
    tokens, ones = torch.zeros(1500, device=device).long(), weight.new_ones(1500, 4)
    with vsum.use_exact_reductions():
        torch.nn.functional.embedding(tokens, weight).backward(ones)
        added = weight.new_zeros(2, 4).index_add_(0, tokens, ones)
    assert weight.grad.tolist() == added.tolist() == [[1504] * 4, [0] * 4]


def test_known_faults(tensor):
    with vsum.use_exact_reductions():
        index = tensor([0, 0], torch.int64)
        assert tensor([2**24]).index_add(0, index, tensor([1, 1])).item() == 16777218
        assert (tensor([0, 2, 2]) + 2**24).var() == tensor(4 / 3)
        assert tensor([3e24, -3e24]).std(correction=0) == tensor(3e24)
        assert tensor([0.7] * 100_000).var().item() == 0
        assert tensor([2**24, -1, 1]).norm(1).item() == 16777218


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_norm_layer_does_not_depend_on_the_batch(device, dtype):
    x = noise(256 * 4096, dtype, device).view(256, 4096)
    with vsum.use_exact_reductions():
        alone = torch.cat([row.pow(2).mean(-1) for row in x.split(1)])
        assert_same_bits(x.pow(2).mean(-1), alone)
