"""What each rank of ranks.py checks of drawn placements, against the full tensor."""

import contextlib
import math
import os
import random

import torch
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

import vsum
from tests.programs.sharded import call, spread
from tests.support.functions import FUNCTIONS, assert_same_bits, norm_of_list, operands
from tests.support.tensors import noise
from vsum._oracle import expected

DRAWS = 100 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 12


def draw(pick, whole, rows, mesh):
    """`whole` as a DTensor. Its first dimension may be a view of two, of the sizes in `rows`."""

    def placements(ndim):
        return pick.choices([Replicate(), *map(Shard, range(ndim))], k=mesh.ndim)

    kind = pick.choice(["plain", "fsdp", "view", "view"])
    if kind == "fsdp":
        dim = pick.randrange(whole.ndim)
        return spread(whole, mesh, [_StridedShard(dim, split_factor=mesh.size(1)), Shard(dim)])
    if kind == "view":
        deeper = spread(whole.unflatten(0, rows), mesh, placements(3))
        with contextlib.suppress(RuntimeError):  # each torch refuses some, on every rank alike
            return deeper.view(whole.shape)
    return spread(whole, mesh, placements(whole.ndim))


def check_values(shards, wholes, options):
    about = f"{[x.placements for x in shards]} {wholes[0].shape} {options}"
    for function in FUNCTIONS:
        right = expected(function, *operands(function, *wholes), **options)
        result = call(function, *shards, **options)
        assert_same_bits(result.full_tensor(), right, f"{function} {about}")
    greatest = vsum.vector_norm(shards[0], math.inf, **options).full_tensor()
    assert_same_bits(greatest, torch.linalg.vector_norm(wholes[0], math.inf, **options), about)
    assert_same_bits(vsum.get_total_norm(shards).to_local(), norm_of_list(wholes), about)


def check_gradients(shards, wholes, function, options):
    def gradients(x, y, weights):
        x, y = (each.detach().requires_grad_() for each in (x, y))
        if function == "greatest":
            result = vsum.vector_norm(x, math.inf, **options)
        else:
            result = call(function, x, y, **options)
        # The weights are not sharded as the result is, so they must be moved to it.
        return torch.autograd.grad(result, operands(function, x, y), weights(result.shape))

    def weights(shape):
        return noise(math.prod(shape), seed=2).view(shape)

    mesh, about = shards[0].device_mesh, f"{function} {[x.placements for x in shards]} {options}"
    ours = gradients(*shards, lambda shape: spread(weights(shape), mesh, [Replicate()] * mesh.ndim))
    gathered = tuple(each.full_tensor().cpu() for each in ours)
    torch.testing.assert_close(gathered, gradients(*wholes, weights), msg=about)


def check_drawn(mesh):
    pick = random.Random(0)
    for i in range(DRAWS):
        rows = pick.choice([(2, 4), (2, 4), (4, 2), (3, 1), (1, 1)])
        shape = (math.prod(rows), *pick.choice([(6,), (6,), (5, 1)]))
        x, y = (noise(math.prod(shape), seed=2 * i + j).view(shape) for j in range(2))
        shards = [draw(pick, whole, rows, mesh) for whole in (x, y)]
        if pick.random() < 0.25:  # a factor that broadcasts
            y = y[..., :1].contiguous()
            shards[1] = draw(pick, y, rows, mesh)
        options = {"dim": pick.choice([None, 0, 1, 1, -1]), "keepdim": pick.random() < 0.3}
        check_values(shards, (x, y), options)
        check_gradients(shards, (x, y), pick.choice([*FUNCTIONS, "dot", "greatest"]), options)


def check_strided_shards(mesh):
    """Cases that a draw could miss."""
    whole = torch.arange(48.0).view(8, 6)
    fsdp = spread(whole, mesh, [_StridedShard(0, split_factor=mesh.size(1)), Shard(0)])
    pairs = [(spread(whole, mesh, [Replicate(), Shard(1)]), fsdp)]
    if torch.__version__ >= (2, 16):  # whose views give strided shards

        def view(*placements):
            return spread(whole.view(2, 4, 6), mesh, placements).view(8, 6)

        twice = view(Shard(1), Shard(1))
        rebuilt = DTensor.from_local(twice.to_local(), mesh, twice.placements)
        pairs += [(view(Shard(0), Replicate()), view(Replicate(), Shard(1)))]
        pairs += [(twice, fsdp), (rebuilt, fsdp), (fsdp, rebuilt)]
        check_gradients((twice, fsdp), (whole, whole), "sum", {"dim": 1})
    for pair in pairs:
        assert vsum.dot(*pair).item() == 35720
        check_values(pair, (whole, whole), {"dim": 1})


def check_a_nan_on_each_rank(mesh):
    for i in range(4):
        whole = torch.ones(4).index_fill(0, torch.tensor(i), math.nan)
        assert vsum.vector_norm(spread(whole, mesh, [Shard(0)] * 2), math.inf).to_local().isnan()


def check_all(plane):
    check_strided_shards(plane)
    check_a_nan_on_each_rank(plane)
    check_drawn(plane)
