"""Running sums of DTensors, on four forks of this process. Usage: python cumsum_ranks.py FOLDER"""

import itertools
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

import vsum
from tests.support.cumsums import hard_rows
from tests.support.functions import assert_same_bits
from vsum._oracle import expected_cumsum


def check(rank):
    store, timeout = f"file://{sys.argv[1]}/store", timedelta(seconds=60)
    dist.init_process_group("gloo", store, timeout, world_size=4, rank=rank)
    mesh, whole = init_device_mesh("cpu", (2, 2)), hard_rows(3, 7)
    for placements in itertools.product([Replicate(), Shard(0), Shard(1)], repeat=2):
        x = distribute_tensor(whole, mesh, placements).requires_grad_()
        result = vsum.cumsum(x, -1)
        assert result.placements == placements
        assert_same_bits(result.full_tensor(), expected_cumsum(whole, 1))
        result.backward(distribute_tensor(whole.flip(1), mesh, placements[::-1]))
        assert_same_bits(x.grad.full_tensor(), expected_cumsum(whole, 1).flip(1))
    partial = DTensor.from_local(torch.ones(3, 7), mesh, [Partial(), Replicate()])
    (gradient,) = torch.autograd.grad(vsum.cumsum(x, 0), x, partial)
    assert gradient.full_tensor().T.tolist() == [[6, 4, 2]] * 7
    with pytest.raises(RuntimeError, match="vsum: x has a Partial placement"):
        vsum.cumsum(partial, 0)
    dist.destroy_process_group()
    print("rank passed", flush=True)


torch.multiprocessing.start_processes(check, nprocs=4, start_method="fork")
