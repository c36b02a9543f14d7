"""One rank of tests/test_distributed.py. Usage: torchrun ranks.py BACKEND DEVICE"""

import math
import sys
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import vsum
from tests.helpers import assert_holds, hidden_under_giants, noise
from tests.oracle import bits, expected_bits

backend, device = sys.argv[1:]
dist.init_process_group(backend)
rank, world = dist.get_rank(), dist.get_world_size()


def check_all_reduce(where):
    wide = hidden_under_giants(noise(10_000))
    specials = [[math.inf, 1, 1, -math.inf], [1, 1, -math.inf], [1, math.nan]]
    for x in (wide, *map(torch.tensor, [[2.0**60, 1, -(2.0**60), 1], *specials])):
        uneven = [len(x) * i * i // world**2 for i in range(1, world)]
        for shards in (
            x.tensor_split(world),
            x.tensor_split(uneven),
            x.tensor_split([0] * (world - 1)),
        ):
            accumulator = vsum.Accumulator(where)
            accumulator.add(shards[rank].to(where))
            with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as spy:
                accumulator.all_reduce()
            assert [call.args[0].dtype for call in spy.call_args_list] == [torch.int64]
            assert_holds(accumulator, x)
            vsum.Accumulator().load_state_dict(accumulator.state_dict())
            accumulator.all_reduce()
            assert_holds(accumulator, *[x] * world)


def check_a_subgroup():
    members = list(range(0, world, 2))
    accumulator = vsum.Accumulator(device)
    accumulator.add(torch.tensor(rank + 1.0))
    accumulator.all_reduce(dist.new_group(members))
    assert accumulator.result().item() == (
        sum(members) + len(members) if rank in members else rank + 1
    )


def check_dtensor(mesh, placements):
    for shape, dtype in [((7, 303), torch.float32), ((1, 3), torch.bfloat16)]:
        whole = hidden_under_giants(noise(math.prod(shape) // 3, dtype, device)).view(shape)
        x = distribute_tensor(whole, mesh, placements).requires_grad_()
        with CommDebugMode() as traffic:
            total = vsum.sum(x, dtype=torch.float64)
        assert all("all_reduce" in str(op) for op in traffic.get_comm_counts())
        assert (total.shape, total.placements) == ((), (Replicate(),) * mesh.ndim)
        assert bits(total.to_local()) == expected_bits(whole, torch.float64)
        (3 * total).backward()
        assert x.grad.placements == x.placements
        assert torch.equal(x.grad.full_tensor(), torch.full_like(whole, 3))


def check_dtensor_double_backward(mesh):
    x = distribute_tensor(torch.ones(7, device=device), mesh, [Shard(0)]).requires_grad_()
    (first,) = torch.autograd.grad(vsum.sum(x) ** 2, x, create_graph=True)
    (second,) = torch.autograd.grad(vsum.sum(first), x)
    assert (first.full_tensor().tolist(), second.full_tensor().tolist()) == ([14] * 7, [14] * 7)


def check_dtensor_compiles(mesh):
    whole = noise(1001, device=device)
    x = distribute_tensor(whole, mesh, [Shard(0)]).requires_grad_()
    total = torch.compile(lambda x: vsum.sum(2 * x), backend="aot_eager", fullgraph=True)(x)
    total.backward()
    assert bits(total.to_local()) == expected_bits(2 * whole)
    assert torch.equal(x.grad.full_tensor(), torch.full_like(whole, 2))


def check_refusals(mesh):
    x = DTensor.from_local(torch.ones(3, device=device), mesh, [Partial()])
    with pytest.raises(RuntimeError, match=r"vsum: x has a Partial placement.*redistribute"):
        vsum.sum(x)
    with pytest.raises(TypeError, match=r"vsum: batch holds a DTensor.*to_local"):
        vsum.Accumulator(device).add(x)


for where in sorted({"cpu", device}):
    check_all_reduce(where)
check_a_subgroup()
line = init_device_mesh(device, (world,))
for placement in (Shard(0), Shard(1), Replicate()):
    check_dtensor(line, [placement])
rows = 2 if world % 2 == 0 else 1
plane = init_device_mesh(device, (rows, world // rows))
for pair in (
    [Shard(0), Shard(1)],
    [Shard(0), Shard(0)],
    [Replicate(), Shard(1)],
    [Replicate()] * 2,
):
    check_dtensor(plane, pair)
check_dtensor_double_backward(line)
check_dtensor_compiles(line)
check_refusals(line)
dist.barrier()
dist.destroy_process_group()
sys.stdout.write("rank passed\n")
