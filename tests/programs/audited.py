"""Trains with no word of vsum, on one rank or several. Usage: audited.py START_METHOD

Rank 1 meets an operator that varies, and so does the data loader's worker. Each rank prints a
digest of its weights.
"""

import hashlib
import itertools
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

ticks = itertools.count()
library = torch.library.Library("planted", "DEF")
for name in "in_rank", "in_worker":
    library.define(f"{name}(Tensor x) -> Tensor")
    library.impl(name, lambda x: x + next(ticks), "CompositeExplicitAutograd")


def collate(samples):
    assert torch.tensor([2.0**60, 1, -(2.0**60)]).sum() == 1
    torch.ops.planted.in_worker(torch.ones(1))
    return torch.stack(samples)


def main():
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(nn.Embedding(9, 8), nn.Dropout(), nn.Linear(8, 1)).to(device)
    rank = int(os.environ.get("RANK", 0))
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    loader = torch.utils.data.DataLoader(
        torch.randint(9, (2, 12, 5))[rank],
        batch_size=4,
        collate_fn=collate,
        num_workers=int(rank == 0),
        multiprocessing_context=sys.argv[1] if rank == 0 else None,
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for tokens in loader:
        model(tokens.to(device)).square().mean().backward()
        if rank == 1:
            torch.ops.planted.in_rank(torch.ones(1))
        optimizer.step()
    weights = str([each.tolist() for each in model.parameters()])
    os.write(1, f"{hashlib.sha256(weights.encode()).hexdigest()}\n".encode())
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
