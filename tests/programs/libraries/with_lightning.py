import pytorch_lightning as pl
import torch

import vsum

vsum.use_exact_reductions()


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(10, 16)

    def training_step(self, tokens):
        return self.embedding(tokens).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


model, batches = Model(), torch.utils.data.DataLoader(torch.randint(10, (2000,)), batch_size=1000)
pl.Trainer(max_epochs=1, devices=1, gradient_clip_val=1.0, barebones=True).fit(model, batches)
