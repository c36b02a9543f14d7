"""One message-passing step of a graph network, whose result ignores the order of the edges.

    python examples/message_passing.py cpu    # or cuda

The step runs twice, the second time with its edges shuffled. With torch's index_add many features
change in their last bits, and on a GPU they do so even without the shuffle.
"""

import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn

import vsum

device = sys.argv[1]
nodes, width = 500, 64
torch.manual_seed(0)
features = torch.randn(nodes, width, device=device)
edges = torch.randint(nodes, (2, 16 * nodes), device=device)
shuffled = edges[:, torch.randperm(edges.shape[1], device=device)]
layer = nn.Linear(width, width, device=device)


def step(index_add: Callable[..., Tensor], edges: Tensor) -> Tensor:
    """Each node adds the messages of the nodes that point to it."""
    senders, receivers = edges
    messages = layer(features).relu()[senders]
    return index_add(features, 0, receivers, messages)


functions: dict[str, Callable[..., Tensor]] = {"torch": torch.index_add, "vsum": vsum.index_add}
for name, index_add in functions.items():
    changed = step(index_add, edges) != step(index_add, shuffled)
    print(f"{name}.index_add: {changed.sum()} of {changed.numel()} features changed")
