import torch
from torch_geometric.nn.models import GCN

import vsum

vsum.use_exact_reductions()

device = "cuda" if torch.cuda.is_available() else "cpu"
model = GCN(16, 32, num_layers=2).to(device)
x, edges = torch.randn(100, 16, device=device), torch.randint(100, (2, 5000), device=device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(x, edges).square().mean().backward()
torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
optimizer.step()

assert torch.equal(model(x, edges), model(x, edges[:, torch.randperm(5000)]))
