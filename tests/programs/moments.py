"""What each rank of ranks.py checks of variances, masks and Statistics, against the full tensor."""

import math
import random
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

import vsum
from tests.programs.drawn import DRAWS, draw
from tests.programs.sharded import OnlyIntegersTravel, spread
from tests.support.functions import assert_same_bits
from tests.support.statistics import assert_describes
from tests.support.tensors import noise
from vsum._oracle import expected

CALLS = [
    ("sum", {}),
    ("mean", {}),
    ("vector_norm", {"ord": 1}),
    ("vector_norm", {"ord": 2}),
    ("nansum", {}),
    ("nanmean", {}),
    ("var", {}),
    ("std", {"correction": 0}),
    ("var_mean", {"correction": 2}),
    ("std_mean", {}),
]


def results_of(function, x, where, options):
    masking = {} if function.startswith("nan") else {"where": where}
    results = getattr(vsum, function)(x, **masking, **options)
    return results if isinstance(results, tuple) else (results,)


def check_values(function, shards, wholes, options):
    about = f"{function} {[getattr(each, 'placements', None) for each in shards]} {options}"
    x, where = wholes[0], None if function.startswith("nan") else wholes[1]
    right = [expected(function.removesuffix("_mean"), x, where=where, **options)]
    if function.endswith("_mean"):
        shaping = {name: value for name, value in options.items() if name != "correction"}
        right.append(expected("mean", x, where=where, **shaping))
    for result, value in zip(results_of(function, *shards, options), right, strict=True):
        assert_same_bits(result.full_tensor(), value, about)


def check_gradient(function, shards, wholes, options):
    def gradient(x, where, moved):
        x = x.detach().requires_grad_()
        results = results_of(function, x, where, options)
        weights = [
            moved(noise(each.numel(), each.dtype, seed=2).view(each.shape)) for each in results
        ]
        return torch.autograd.grad(results, x, weights)[0]

    mesh, about = shards[0].device_mesh, f"{function} {shards[0].placements} {options}"
    ours = gradient(*shards, lambda weights: spread(weights, mesh, [Replicate()] * mesh.ndim))
    if 1 not in ours.shape:  # the arithmetic of torch 2.16 replicates such a dimension
        assert ours.to_local().shape == shards[0].to_local().shape, about
    right = gradient(*wholes, lambda weights: weights)
    torch.testing.assert_close(ours.full_tensor().cpu(), right, equal_nan=True, msg=about)


def check_statistics_of(shards, wholes, dim):
    dim = tuple(range(wholes[0].ndim)) if dim is None else dim
    statistics = vsum.Statistics(wholes[0].sum(dim).shape, shards[0].device)
    statistics.add(shards[0], dim, where=shards[1])
    statistics.all_reduce()
    assert_describes(statistics, wholes[0], dim, wholes[1])


def check_drawn(plane):
    pick = random.Random(1)
    for i in range(DRAWS):
        rows = pick.choice([(2, 4), (2, 4), (4, 2), (3, 1), (1, 1)])
        shape = (math.prod(rows), *pick.choice([(6,), (6,), (5, 1)]))
        x, signs = (noise(math.prod(shape), seed=2 * i + j).view(shape) for j in range(2))
        kept = signs > -1
        where = pick.choice([None, kept, kept[..., :1].contiguous(), kept[0]])
        mask = None
        if where is not None and where.ndim == x.ndim:
            mask = draw(pick, where, rows, plane)
        elif where is not None:
            mask = spread(where, plane, pick.choices([Replicate(), Shard(0)], k=2))
        # A NaN that is left out does no harm.
        x = x if where is None else x.where(where, math.nan)
        shards, wholes = (draw(pick, x, rows, plane), mask), (x, where)
        options = {"dim": pick.choice([None, 0, 1, 1, -1]), "keepdim": pick.random() < 0.3}
        for function, more in pick.sample(CALLS, 4):
            check_values(function, shards, wholes, options | more)
            check_gradient(function, shards, wholes, options | more)
        greatest = vsum.vector_norm(shards[0], math.inf, where=mask, **options).full_tensor()
        assert_same_bits(greatest, vsum.vector_norm(x, math.inf, where=where, **options))
        check_statistics_of(shards, wholes, options["dim"])


def check_traffic(line):
    """Shards are uneven or empty. One all-reduce of integers serves a function and its backward."""
    x = noise(21, torch.float64).view(3, 7) + 2**30
    wholes = x, x[:1] > 2**30 - 1
    shards = spread(x, line, [Shard(0)]), spread(wholes[1], line, [Replicate()])
    for function, options in CALLS:
        for dim in 0, 1:
            with OnlyIntegersTravel() as traffic:
                results_of(function, *shards, options | {"dim": dim})
            assert traffic.collectives == (dim == 0)
        check_values(function, shards, wholes, options)
        leaf = shards[0].detach().requires_grad_()
        results = results_of(function, leaf, shards[1], options | {"dim": 0})
        with OnlyIntegersTravel() as traffic:
            torch.autograd.grad(results, leaf, [torch.ones_like(each) for each in results])
        assert traffic.collectives == 0
    with OnlyIntegersTravel() as traffic:
        vsum.Statistics(3, line.device_type, dtype=x.dtype).add(shards[0], 1, where=shards[1])
    assert traffic.collectives == 0


def check_other_types(line):
    pairs = noise(70, binades=60).view(torch.complex64).view(7, 5)
    for x in pairs, torch.arange(35).view(7, 5) + 2**62, pairs.real.bfloat16():
        wholes = x, pairs.imag > 0
        shards = [spread(each, line, [Shard(0)]) for each in wholes]
        for function in "sum", "nanmean", "std_mean":
            for dtype in None, torch.float64:
                check_values(function, shards, wholes, {"dim": 0, "dtype": dtype})
            if x.dtype != torch.int64:
                check_gradient(function, shards, wholes, {"dim": 0})


def check_transforms(line):
    def loss(x, where):
        deviation, mean = vsum.std_mean(x, 0, where=where)
        return vsum.sum(deviation * mean) + vsum.nanmean(x) * vsum.mean(x, where=where)

    def derivatives(x, where):
        by_func, x = torch.func.grad(loss)(x, where), x.detach().requires_grad_()
        (first,) = torch.autograd.grad(loss(x, where), x, create_graph=True)
        return by_func, first, torch.autograd.grad(vsum.dot(first, first), x)[0]

    x = noise(35, torch.float64, binades=2).view(7, 5)
    wholes = x, torch.arange(7).view(7, 1) % 3 > 0
    shards, right = [spread(each, line, [Shard(0)]) for each in wholes], derivatives(*wholes)
    torch.testing.assert_close([each.full_tensor().cpu() for each in derivatives(*shards)], right)

    statistics = vsum.Statistics(5, line.device_type, dtype=x.dtype)

    def step(x, where):
        statistics.add(x.detach(), where=where)
        return loss(x, where)

    result = torch.compile(step, backend="aot_eager", fullgraph=True)(
        shards[0].requires_grad_(), shards[1]
    )
    result.backward()
    assert_same_bits(result.full_tensor(), loss(*wholes))
    torch.testing.assert_close(shards[0].grad.full_tensor().cpu(), right[0])
    statistics.all_reduce()
    assert_describes(statistics, x, where=wholes[1])


def check_a_sub_mesh(device):
    """Rank 0 lies outside it, unless it is the only rank."""
    world, x = dist.get_world_size(), noise(33).view(11, 3)
    mesh = DeviceMesh(device, list(range(min(1, world - 1), world)))
    shards = [spread(each, mesh, [Shard(0)]) for each in (x, x > 0)]
    variance, mean = vsum.var_mean(shards[0], 0, where=shards[1])
    assert variance.shape == mean.shape == vsum.nanmean(shards[0], 0).shape == (3,)
    leaf = shards[0].detach().requires_grad_()
    vsum.std(leaf, where=shards[1]).backward()
    assert leaf.grad.shape == x.shape
    if mesh.get_coordinate() is not None:
        assert_same_bits(variance.to_local(), expected("var", x, dim=0, where=x > 0))
    check_statistics_of(shards, (x, x > 0), 0)


def check_refusals(line):
    whole = torch.ones(4, 3, device=line.device_type)
    x, statistics = spread(whole, line, [Replicate()]), vsum.Statistics(3, line.device_type)
    for function in vsum.mean, vsum.var, statistics.add:
        for tensor, where, error, message in [
            (x, whole > 0, TypeError, r"where is a plain tensor.*distribute_tensor\(where"),
            (whole, x > 0, TypeError, r"x is a plain tensor.*distribute_tensor\(x"),
            (x, x, RuntimeError, "where has dtype float32"),
            (x, x.T > 0, RuntimeError, r"where has shape \[3, 4\]"),
            (DTensor.from_local(whole, line, [Partial()]), None, RuntimeError, "x has a Partial"),
        ]:
            with pytest.raises(error, match=f"vsum: {message}"):
                function(tensor, where=where)
    # Every rank refuses, though only one would have counted the elements.
    for bad, message in (x.clone().requires_grad_(), "requires grad"), (x.T, "has shape"):
        with pytest.raises(RuntimeError, match=f"vsum: x {message}"):
            statistics.add(bad)
    assert not statistics.count().any()


def check_all_reduce(device):
    rank, world = dist.get_rank(), dist.get_world_size()
    x = noise(600, binades=200).view(100, 2, 3)
    x[7, 0, 0], x[-1, 0, 0], x[50, 1, 1] = math.inf, -math.inf, math.inf
    for dtype, cuts in (torch.float32, world), (torch.float64, [0] * (world - 1)):
        statistics = vsum.Statistics((2, 3), device, dtype=dtype)
        for batch in x.tensor_split(cuts)[rank].split(3 + 4 * rank):
            statistics.add(batch)
        with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as spy:
            statistics.all_reduce()
        assert [call.args[0].dtype for call in spy.call_args_list] == [torch.int64]
        assert_describes(statistics, x)
    if device == "cpu":

        def spoil_the_last_count(words, **_):
            words.mul_(2).view(-1)[-1] = -1

        garbage = mock.patch.object(dist, "all_reduce", spoil_the_last_count)
        with garbage, pytest.raises(RuntimeError, match="vsum: all_reduce got back"):
            statistics.all_reduce()
        assert_describes(statistics, x)


def check_all(line, plane):
    check_all_reduce(line.device_type)
    check_traffic(line)
    check_a_sub_mesh(line.device_type)
    if line.size() != 3:  # to save time
        check_other_types(line)
        check_refusals(line)
        check_transforms(line)
    if line.size() == 4:
        check_drawn(plane)
