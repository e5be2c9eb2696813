"""A small LightningModule of a user's."""

import torch
from lightning.pytorch import LightningModule, Trainer
from loops import network
from torch import nn
from torch.utils.data import DataLoader
from trainers import samples

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


class Classifier(LightningModule):
    """`during` is called with the module in each training step."""

    def __init__(self, during=None):
        super().__init__()
        self.network, self.during, self.lr = network(), during, 0.1
        self.losses = []

    def scores(self, batch):
        outputs = self.network(batch["inputs"])
        accuracy = (outputs.argmax(1) == batch["labels"]).float().mean()
        return nn.functional.cross_entropy(outputs, batch["labels"]), accuracy

    def training_step(self, batch):
        loss, accuracy = self.scores(batch)
        self.losses.append(loss.item())
        self.log("train_acc", accuracy, on_epoch=True)
        if self.during:
            self.during(self)
        return loss

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        loss, accuracy = self.scores(batch)
        self.log("val_loss", loss, on_step=True, on_epoch=True)
        self.log("val/acc", accuracy)

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.lr)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def train_dataloader(self):
        return DataLoader(samples(), 4, shuffle=True)

    def val_dataloader(self):
        return DataLoader(samples(8), 4)


def fit(module, *callbacks, checkpoint=None, **options):
    trainer = Trainer(callbacks=list(callbacks), **QUIET | {"max_epochs": 2} | options)
    trainer.fit(module, ckpt_path=checkpoint)
    return trainer
