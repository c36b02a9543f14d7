"""What each rank of ranks.py checks of each function of DTensors."""

import math

import pytest
import torch
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.utils._python_dispatch import TorchDispatchMode

import vsum
from tests.support.functions import FUNCTIONS, assert_same_bits, operands
from tests.support.patching import torch_pointed_to_vsum
from tests.support.tensors import hidden_under_giants, noise
from vsum._oracle import expected


class OnlyIntegersTravel(TorchDispatchMode):
    """Sees the plain operations that DTensors come down to."""

    def __init__(self):
        super().__init__()
        self.collectives = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        if op.namespace == "_c10d_functional" and "wait" not in str(op) and "wrap" not in str(op):
            assert ("all_reduce" in str(op), args[0].dtype) == (True, torch.int64)
            self.collectives += 1
        return op(*args, **kwargs or {})


def spread(whole, mesh, placements):
    copy = whole.to(mesh.device_type, copy=True)
    return distribute_tensor(copy, mesh, placements, src_data_rank=None)


def call(function, x, y, **options):
    return getattr(vsum, function)(*operands(function, x, y), **options)


def check_functions(mesh, placements):
    """Shards are uneven, and some of the middle dimension's are empty."""
    for dtype, dim, keepdim in [
        (torch.float32, None, False),
        (torch.bfloat16, 0, False),
        (torch.float64, (-1, 1), True),
        (torch.float32, 1, False),
    ]:
        x, y = (noise(231, dtype, seed=seed, binades=60).view(7, 3, 11) for seed in (0, 1))
        x[0, 0, 0], x[-1, -1, -1] = 2.0**60, -(2.0**60)
        x[3, 1, 5] = math.inf if dim == 0 else 1
        shards = spread(x, mesh, placements), spread(y, mesh, placements)
        for function in FUNCTIONS:
            with OnlyIntegersTravel() as traffic:
                result = call(function, *shards, dim=dim, keepdim=keepdim)
            assert traffic.collectives == sum(
                result.placements[i] != each and result.placements[i].is_replicate()
                for i, each in enumerate(placements)
            )
            right = expected(function, *operands(function, x, y), dim=dim, keepdim=keepdim)
            assert_same_bits(result.full_tensor(), right, f"{function} {placements} {dim}")


def check_other_types(mesh):
    pairs = noise(70, binades=60).view(torch.complex64).view(7, 5)
    for x in (pairs, torch.full((7, 5), 2**62 + 1), torch.ones(7, 5, dtype=torch.bool)):
        for function in FUNCTIONS[:3]:
            for dtype in (None, torch.float64):
                result = call(function, spread(x, mesh, [Shard(0)]), None, dim=0, dtype=dtype)
                assert_same_bits(result.to_local(), expected(function, x, dim=0, dtype=dtype))
    x = torch.tensor([2.0**60, 1, -(2.0**60), 1, 1, 1], dtype=torch.float64)
    assert vsum.sum(spread(x, mesh, [Shard(0)])).item() == 4
    x = noise(24)
    greatest = vsum.vector_norm(spread(x, mesh, [Shard(0)]), math.inf)
    assert_same_bits(greatest.to_local(), x.abs().max())


def check_dots_of_unlike_tensors(mesh):
    x, row = noise(35).view(7, 5), noise(5, torch.bfloat16, seed=1)
    for y, ours, theirs in [
        (x > 0, Shard(0), Replicate()),
        (x.double(), Shard(0), Shard(1)),
        (row, Shard(0), Replicate()),
        (row, Replicate(), Shard(0)),
    ]:
        for dim in (None, 0):
            result = vsum.dot(spread(x, mesh, [ours]), spread(y, mesh, [theirs]), dim=dim)
            assert_same_bits(result.full_tensor(), expected("dot", x, y, dim=dim))
    for y, placement in [(row.float(), Replicate()), (-x, Shard(1))]:
        gradients = []
        for factors in [(spread(x, mesh, [Shard(0)]), spread(y, mesh, [placement])), (x, y)]:
            factors = [factor.detach().requires_grad_() for factor in factors]
            gradients.append(torch.autograd.grad(vsum.sum(vsum.dot(*factors, dim=1)), factors))
        gathered = tuple(gradient.full_tensor().cpu() for gradient in gradients[0])
        torch.testing.assert_close(gathered, gradients[1])
    sharded = spread(x, mesh, [Shard(0)])
    with pytest.raises(TypeError, match=r"vsum: y is a plain tensor.*distribute_tensor\(y"):
        vsum.dot(sharded, x.to(mesh.device_type))
    with pytest.raises(IndexError, match="vsum: dim 2 is out of range"):
        vsum.mean(sharded, 2)


def derivatives(function, x, y, dim):
    x = x.detach().requires_grad_()
    loss = vsum.sum(call(function, x, y, dim=dim) ** 3)
    (first,) = torch.autograd.grad(loss, x, create_graph=True)
    (second,) = torch.autograd.grad(vsum.dot(first, y), x)
    return first, second


def check_derivatives(mesh, placements):
    x, y = (noise(35, torch.float64, seed=seed, binades=2).view(7, 5) for seed in (0, 1))
    shards = spread(x, mesh, placements), spread(y, mesh, placements)
    for function in FUNCTIONS:
        for dim in (None, 0):
            ours = derivatives(function, *shards, dim)
            assert ours[0].to_local().shape == shards[0].to_local().shape
            gathered = [each.full_tensor().cpu() for each in ours]
            torch.testing.assert_close(gathered, list(derivatives(function, x, y, dim)))


def check_compiled(mesh):
    def family(x):
        return [call(function, x, x, dim=0) for function in FUNCTIONS]

    whole = noise(35).view(7, 5)
    x, plain = spread(whole, mesh, [Shard(0)]).requires_grad_(), whole.requires_grad_()
    ours, right = torch.compile(family, backend="aot_eager", fullgraph=True)(x), family(plain)
    assert_same_bits(torch.stack(ours).full_tensor(), torch.stack(right))
    for results in (ours, right):
        torch.stack(results).sum().backward()
    torch.testing.assert_close(x.grad.full_tensor().cpu(), plain.grad)


def check_a_float64_accumulator(mesh):
    x = hidden_under_giants(noise(100, torch.float64) / 3)
    accumulator = vsum.Accumulator(mesh.device_type, dtype=torch.float64)
    accumulator.add([spread(x, mesh, [Shard(0)]), spread(x[:9], mesh, [Replicate()])])
    accumulator.add(spread(-x[:9], mesh, [Shard(0)]))
    accumulator.all_reduce()
    assert_same_bits(accumulator.result(), expected("sum", x))


def check_all(line, plane):
    for dim in (0, 1):
        check_functions(line, [Shard(dim)])
    for pair in ([Shard(0), Shard(2)], [Shard(1), Shard(1)], [Replicate(), Shard(2)]):
        check_functions(plane, pair)
    with torch_pointed_to_vsum():
        check_other_types(line)
    check_dots_of_unlike_tensors(line)
    check_derivatives(line, [Shard(0)])
    check_derivatives(plane, [Shard(1), Shard(0)])
    check_compiled(line)
    check_a_float64_accumulator(line)
