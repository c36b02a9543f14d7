"""The ranks of test_distributed.py. Usage: python ranks.py BACKEND DEVICE FOLDER WORLD_SIZE...

Importing torch costs more than the checks, so every rank is a fork of this one process.
"""

import io
import math
import sys
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import vsum
from tests.programs import drawn, lists, moments, sharded
from tests.support.tensors import assert_holds, hidden_under_giants, noise
from vsum._oracle import bits, expected_bits

backend, device, folder, *sizes = sys.argv[1:]
rank = world = None  # each fork sets its own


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


def check_a_failed_all_reduce():
    accumulator = vsum.Accumulator()
    accumulator.add(torch.tensor(5.0))
    garbage = mock.patch.object(dist, "all_reduce", lambda words, **_: words.fill_(2**62))
    with garbage, pytest.raises(RuntimeError, match=r"vsum: all_reduce got back .*every rank"):
        accumulator.all_reduce()
    assert accumulator.result().item() == 5


def check_an_add_during_all_reduce():
    def interrupted(words, all_reduce=dist.all_reduce, **options):
        accumulator.add(torch.tensor(0.5))
        all_reduce(words, **options)

    accumulator = vsum.Accumulator(device)
    accumulator.add(torch.tensor(1.0))
    with mock.patch.object(dist, "all_reduce", interrupted):
        accumulator.all_reduce()
    assert accumulator.result().item() == world + 0.5


def check_a_checkpoint_of_totals_that_differ(folder):
    def beside_a_model(state):
        return {"model": torch.nn.Linear(64, 64), "other": torch.ones(9), "total": state}

    def save_later(state, **options):
        dcp.async_save(state, process_group=hosts, **options).result()

    hosts = dist.new_group(backend="gloo")
    for kind in vsum.Accumulator, vsum.Statistics:
        # Each rank has a total of its own; or only the last has any.
        for own in 1.0 + 10 * rank, float(rank == world - 1):
            total = kind(device=device)
            if own:
                total.add(torch.tensor(own))
            for state in total, total.state_dict(), {"within": total}:
                for save in dcp.save, save_later:
                    with pytest.raises(dcp.CheckpointException, match=r"vsum: total.* differs"):
                        save(beside_a_model(state), checkpoint_id=folder)

        # A key for each rank is right, and so are totals that are equal anyway.
        same, resumed = kind(device=device), [kind(device=device) for _ in range(2)]
        same.add(torch.tensor(3.0))
        dcp.save({f"own{rank}": total, "same": same}, checkpoint_id=folder)
        dcp.load({f"own{rank}": resumed[0], "same": resumed[1]}, checkpoint_id=folder)
        for before, after in zip((total, same), resumed, strict=True):
            assert after.state_dict()["crc32"] == before.state_dict()["crc32"]
        assert not [file for file in Path(folder).iterdir() if b"vsum" in file.read_bytes()]
        dist.barrier()
    file = io.BytesIO()
    torch.save(total.state_dict(), file)
    file.seek(0)
    assert type(torch.load(file, weights_only=True)["moments"]) is torch.Tensor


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
        cuts = sum(each.is_shard() and mesh.size(i) > 1 for i, each in enumerate(placements))
        assert bool(cuts) <= traffic.get_total_counts() <= mesh.ndim
        assert (total.shape, total.placements) == ((), (Replicate(),) * mesh.ndim)
        assert bits(total.to_local()) == expected_bits(whole, torch.float64)
        (3 * total).backward()
        assert x.grad.placements == x.placements
        assert torch.equal(x.grad.full_tensor(), torch.full_like(whole, 3))

        accumulator = vsum.Accumulator(device)
        accumulator.add(x.detach())
        accumulator.add(iter([x.detach()]))
        accumulator.all_reduce()
        assert_holds(accumulator, whole, whole)


def check_a_sub_mesh(placement):
    """Rank 0 lies outside it, unless it is the only rank."""
    mesh = DeviceMesh(device, list(range(min(1, world - 1), world)))
    whole = noise(101, device=device)
    x = distribute_tensor(whole, mesh, [placement]).requires_grad_()
    total = vsum.sum(x, dtype=torch.float64)
    (3 * total).backward()
    assert (total.shape, total.dtype, x.grad.shape) == ((), torch.float64, x.shape)
    if mesh.get_coordinate() is not None:
        assert bits(total.to_local()) == expected_bits(whole, torch.float64)
        assert torch.equal(x.grad.full_tensor(), torch.full_like(whole, 3))
    accumulator = vsum.Accumulator(device)
    accumulator.add([x.detach(), total.detach().float()])
    accumulator.all_reduce()
    assert_holds(accumulator, whole, vsum.sum(whole, dtype=torch.float64))


def check_torch_func(mesh):
    whole = noise(101, device=device)
    x = distribute_tensor(whole, mesh, [Shard(0)])
    gradient, total = torch.func.grad_and_value(lambda y: vsum.sum(2 * y))(x)
    assert bits(total.to_local()) == expected_bits(2 * whole)
    assert torch.equal(gradient.full_tensor(), torch.full_like(whole, 2))
    scale = distribute_tensor(torch.tensor(1.0, device=device), mesh, [Replicate()])
    gradient = torch.func.grad(lambda scale: scale * vsum.sum(x))(scale)
    assert bits(gradient.full_tensor()) == expected_bits(whole)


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
    accumulator, out = vsum.Accumulator(device), torch.zeros(1, device=device)
    with pytest.raises(RuntimeError, match=r"vsum: batch has a Partial placement.*redistribute"):
        accumulator.add([out + 1, x])
    x = x.redistribute(placements=[Replicate()])
    for mode in (torch.enable_grad, torch.inference_mode):
        with mode(), pytest.raises(TypeError, match=r"vsum: data is a DTensor.*vsum\.sum\(data\)"):
            torch.ops.vsum.sum(x, out)
    with pytest.raises(TypeError, match=r"vsum: out is a DTensor.*to_local"):
        torch.ops.vsum.sum(out, x[:1])
    # Every rank refuses, though only one would have counted the elements.
    with pytest.raises(RuntimeError, match="vsum: batch requires grad"):
        accumulator.add(x.clone().requires_grad_())
    with pytest.raises(RuntimeError, match="vsum: batch has dtype complex64"):
        accumulator.add(x.cfloat())
    freed = x.clone()
    freed.to_local().untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match=r"vsum: x needs 12 bytes of storage"):
        vsum.sum(freed)
    assert (accumulator.result().item(), out.item()) == (0, 0)
    assert vsum.sum(x).item() == torch.ops.vsum.sum(x.to_local(), out).item() == 3 * world


def check_totals():
    for where in sorted({"cpu", device}):
        check_all_reduce(where)
    check_a_failed_all_reduce()
    check_an_add_during_all_reduce()
    if world > 1:
        check_a_checkpoint_of_totals_that_differ(f"{folder}/checkpoint-{world}")
    check_a_subgroup()


def check_meshes():
    line = init_device_mesh(device, (world,))
    check_torch_func(line)  # before any other call has met a DTensor
    for placement in (Shard(0), Replicate()):
        check_a_sub_mesh(placement)
    for placement in (Shard(0), Shard(1), Replicate()):
        check_dtensor(line, [placement])
    rows = 2 if world % 2 == 0 else 1
    plane = init_device_mesh(device, (rows, world // rows), mesh_dim_names=("outer", "inner"))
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
    sharded.check_all(line, plane)
    lists.check_all(line, plane)
    moments.check_all(line, plane)
    if world == 4:
        drawn.check_all(plane)


def run_a_rank(index, size):
    global rank, world
    rank, world = index, size
    torch.set_num_threads(1)
    store = dist.FileStore(f"{folder}/store-{world}", world)
    patience = timedelta(minutes=3)  # for a rank that never comes to a collective
    dist.init_process_group(backend, store=store, rank=rank, world_size=world, timeout=patience)
    check_totals()
    check_meshes()
    dist.barrier()
    dist.destroy_process_group()
    print("rank passed", flush=True)


if device == "cuda":  # which does not survive a fork
    run_a_rank(0, 1)
else:
    # The compiler's first call imports much, and the forks share that too.
    torch.compile(torch.neg, backend="aot_eager")(torch.ones(1))
    for size in map(int, sizes):
        torch.multiprocessing.start_processes(run_a_rank, (size,), size, start_method="fork")
