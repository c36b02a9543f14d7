"""The mean and deviation of each channel of a data set, with the same bits on any number of ranks.

    torchrun --standalone --nproc-per-node=2 examples/channel_statistics.py cpu 16    # or cuda

The last argument is the batch size, which changes nothing either. The pictures are of several
sizes, so each is padded, and a mask leaves the padding out.
"""

import os
import sys

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Subset, TensorDataset

import vsum

device, batch_size = sys.argv[1], int(sys.argv[2])
dist.init_process_group("nccl" if device == "cuda" else "gloo")
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))

torch.manual_seed(0)
pictures = torch.rand(101, 3, 32, 32) + torch.tensor([0.0, 10, 10_000]).view(3, 1, 1)
widths = torch.randint(16, 33, (101,))
data = TensorDataset(pictures, widths)

# Not DistributedSampler, which repeats pictures to give every rank as many.
share = Subset(data, range(dist.get_rank(), len(data), dist.get_world_size()))
statistics = vsum.Statistics(3, device)
for batch, width in DataLoader(share, batch_size, shuffle=True):
    inside = torch.arange(32) < width.view(-1, 1, 1, 1)
    statistics.add(batch.to(device), dim=(0, 2, 3), where=inside.to(device))
statistics.all_reduce()

if dist.get_rank() == 0:
    results = statistics.count().tolist(), statistics.mean().tolist(), statistics.std().tolist()
    for channel, (count, mean, deviation) in enumerate(zip(*results, strict=True)):
        print(f"channel {channel}: {count} values, mean {mean!r}, deviation {deviation!r}")
dist.destroy_process_group()
