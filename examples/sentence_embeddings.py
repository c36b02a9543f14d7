"""A sentence's embedding has the same bits at every batch size.

    pip install transformers
    python examples/sentence_embeddings.py cpu    # or cuda

It downloads sentence-transformers/all-MiniLM-L6-v2, and embeds 32 sentences one at a time. It then
does so in batches, where they are padded to the longest, and counts the embeddings that changed.
"""

import importlib
import itertools
import sys

import torch
from torch import Tensor

import vsum

NAME = "sentence-transformers/all-MiniLM-L6-v2"

device = sys.argv[1]
transformers = importlib.import_module("transformers")
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModel.from_pretrained(NAME, use_kernels=False).to(device)
sentences = [
    " ".join(parts)
    for parts in itertools.product(
        ["A cat", "The old lighthouse keeper", "Nobody", "Each of my three sisters"],
        ["slept.", "counted the boats twice.", "forgot to buy bread.", "sang."],
        ["", "It was raining, and the last train had already left."],
    )
]


@torch.inference_mode()
def embed(batch: list[str]) -> Tensor:
    """The mean over each sentence's tokens, scaled to length 1."""
    tokens = tokenizer(batch, padding=True, return_tensors="pt").to(device)
    mask = tokens.attention_mask[..., None]
    means = (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
    return torch.nn.functional.normalize(means)


def embed_all(size: int) -> Tensor:
    return torch.cat([embed(sentences[i : i + size]) for i in range(0, len(sentences), size)])


for name, exact in ("torch", False), ("vsum", True):
    with vsum.use_exact_reductions(exact, layers=True):
        alone = embed_all(1)
        for size in 2, 3, 8, 32:
            changed = (embed_all(size) != alone).any(1)
            print(
                f"{name}, batches of {size}: {changed.sum()} of {len(changed)} embeddings changed"
            )
