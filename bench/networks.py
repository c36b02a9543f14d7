"""Other libraries' models, unedited and with random weights, and a training step for each."""

import importlib
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor


class Training:
    """AdamW with clipping, on one batch."""

    def __init__(self, model: torch.nn.Module, loss: Callable[[], Tensor]) -> None:
        self.parameters: list[Tensor] = list(model.parameters())
        self._loss = loss
        self._initial = [each.detach().clone() for each in self.parameters]
        self._optimizer = torch.optim.AdamW(self.parameters, fused=True)

    def restart(self) -> None:
        torch.manual_seed(0)
        self._optimizer.state.clear()
        with torch.no_grad():
            torch._foreach_copy_(self.parameters, self._initial)

    def step(self) -> None:
        self._optimizer.zero_grad()
        self._loss().backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self._optimizer.step()


def _graph_network(
    name: str, skew: int, small: bool, sparse: bool = False, **options: int
) -> Training:
    """Classifies nodes. With a skew of 1, edges are uniform. With 3, a hundredth of the nodes has a
    fifth of the edges' ends, and one node a fiftieth.
    """
    nodes, edges, width = (200, 2000, 16) if small else (100_000, 1_000_000, 128)
    kind = getattr(importlib.import_module("torch_geometric.nn.models"), name)
    model = kind(width, width, num_layers=3, out_channels=40, **options)
    ends = torch.randperm(nodes)[(torch.rand(2, edges) ** skew * nodes).long().clamp(max=nodes - 1)]
    if sparse:
        ends = torch.sparse_coo_tensor(ends, torch.ones(edges), (nodes, nodes)).to_sparse_csr()
    x, labels = torch.randn(nodes, width), torch.randint(40, (nodes,))
    return Training(model, lambda: torch.nn.functional.cross_entropy(model(x, ends), labels))


def _language_model(name: str, small: bool, **options: int) -> Training:
    """In bf16, on tokens that are skewed as words are."""
    words, width, layers, length = (256, 32, 1, 16) if small else (32_000, 1024, 6, 1024)
    transformers = importlib.import_module("transformers")
    config = getattr(transformers, f"{name}Config")(
        vocab_size=words,
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=8,
        num_key_value_heads=4,
        use_cache=False,
        **options,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
    tokens = (words ** torch.rand(8, length)).long() - 1
    return Training(model, lambda: model(input_ids=tokens, labels=tokens).loss)


def _segmenting(
    model: torch.nn.Module, logits: Callable[[Tensor], Tensor], shape: tuple[int, ...]
) -> Training:
    """Classifies each place of a batch of images or volumes, into 21 classes."""
    x, labels = torch.randn(shape), torch.randint(21, (shape[0], *shape[2:]))
    return Training(model, lambda: torch.nn.functional.cross_entropy(logits(x), labels))


def _deeplab(small: bool) -> Training:
    make = importlib.import_module("torchvision.models.segmentation").deeplabv3_resnet50
    model, size = make(weights_backbone=None, num_classes=21), 32 if small else 384
    return _segmenting(model, lambda x: model(x)["out"], (2 if small else 8, 3, size, size))


def _segformer(small: bool) -> Training:
    transformers, size = importlib.import_module("transformers"), 64 if small else 512
    model = transformers.SegformerForSemanticSegmentation(
        transformers.SegformerConfig(num_labels=21)
    ).train()
    x = torch.randn(2 if small else 8, 3, size, size)
    labels = torch.randint(21, x[:, 0].shape)
    return Training(model, lambda: model(pixel_values=x, labels=labels).loss)


def _volumes(small: bool) -> Training:
    nn, size = torch.nn, 8 if small else 64
    steps = [nn.MaxPool3d(2), nn.AvgPool3d(2), *[nn.Upsample(scale_factor=2, mode="trilinear")] * 2]
    model = nn.Sequential(nn.Conv3d(1, 32, 3, padding=1))
    for step in steps:
        model.extend([nn.ReLU(), step, nn.Conv3d(32, 32, 3, padding=1)])
    model.append(nn.Conv3d(32, 21, 1))
    return _segmenting(model, model, (2, 1, size, size, size))


def _raft(small: bool) -> Training:
    model = importlib.import_module("torchvision.models.optical_flow").raft_large().train()
    shape = (1, 128, 128) if small else (4, 368, 496)
    first, second, flow = (torch.rand(shape[0], channels, *shape[1:]) for channels in (3, 3, 2))
    updates = 2 if small else 12
    return Training(model, lambda: (torch.stack(model(first, second, updates)) - flow).abs().mean())


# Each builds on the default device, and is told whether to be small.
NETWORKS: dict[str, Callable[[bool], Training]] = {
    "GCN": partial(_graph_network, "GCN", 1),
    "GraphSAGE": partial(_graph_network, "GraphSAGE", 1),
    "GAT": partial(_graph_network, "GAT", 1, heads=4),
    "GCN-skewed": partial(_graph_network, "GCN", 3),
    "GraphSAGE-skewed": partial(_graph_network, "GraphSAGE", 3),
    "GAT-skewed": partial(_graph_network, "GAT", 3, heads=4),
    "GCN-sparse": partial(_graph_network, "GCN", 1, sparse=True),
    "RAFT": _raft,
    "DeepLabV3": _deeplab,
    "SegFormer": _segformer,
    "volumes": _volumes,
    "Llama": partial(_language_model, "Llama"),
    "Mixtral": partial(_language_model, "Mixtral", num_local_experts=8, num_experts_per_tok=2),
}
