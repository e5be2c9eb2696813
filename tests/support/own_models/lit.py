"""A LightningModule with its own data, a metric object and a scheduler."""

import lightning
import torch
import torchmetrics
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


class Classifier(lightning.LightningModule):
    def __init__(self, hidden=16, rate=0.02):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(5, hidden), nn.ReLU(), nn.Dropout(0.1), nn.Linear(hidden, 3))
        self.f1 = torchmetrics.F1Score("multiclass", num_classes=3, average="macro")

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch, batch_idx):
        x, y = batch
        loss = nn.functional.cross_entropy(self(x), y, label_smoothing=0.2 / (1 + self.current_epoch))
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, batch_idx):
        x, y = batch
        logits = self(x)
        self.f1.update(logits, y)
        self.log_dict({"val_loss": nn.functional.cross_entropy(logits, y), "val_f1": self.f1})

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=self.hparams.rate, momentum=0.9)
        return [optimizer], [torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.5)]

    def setup(self, stage):
        x = torch.randn(120, 5)
        self.rows = random_split(TensorDataset(x, x[:, :3].argmax(1)), [80, 40])

    def train_dataloader(self):
        return DataLoader(self.rows[0], batch_size=16, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.rows[1], batch_size=16)
