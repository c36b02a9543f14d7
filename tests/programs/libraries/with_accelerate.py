import torch
from accelerate import Accelerator

import vsum

vsum.use_exact_reductions()

accelerator = Accelerator(mixed_precision="bf16")
model = torch.nn.Sequential(torch.nn.Embedding(10, 16), torch.nn.Linear(16, 1))
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
for tokens in torch.randint(10, (2, 1000)).to(accelerator.device):
    optimizer.zero_grad()
    accelerator.backward(model(tokens).square().mean())
    accelerator.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
