"""A small model of a user's for Hugging Face's Trainer."""

from loops import network
from torch import nn
from trainers import samples
from transformers import Trainer, TrainingArguments


class Classifier(nn.Module):
    """`during` is called with the model for each training batch."""

    def __init__(self, during=None):
        super().__init__()
        self.network, self.during, self.losses = network(), during, []

    def forward(self, inputs, labels):
        logits = self.network(inputs)
        loss = nn.functional.cross_entropy(logits, labels)
        if self.training:
            self.losses.append(loss.item())
            if self.during:
                self.during(self)
        return {"loss": loss, "logits": logits}


def accuracy(found):
    return {"accuracy": (found.predictions.argmax(1) == found.label_ids).mean()}


def make_trainer(model, *callbacks, kind=Trainer, validation=None, **options):
    """It has 6 batches an epoch, and its rate falls in a straight line."""
    usual = {"num_train_epochs": 2, "per_device_train_batch_size": 4, "learning_rate": 0.1, "save_strategy": "no"}
    arguments = TrainingArguments("out", use_cpu=True, report_to=[], disable_tqdm=True, **usual | options)
    data = {"train_dataset": samples(), "eval_dataset": validation or samples(8)}
    return kind(model, arguments, compute_metrics=accuracy, callbacks=list(callbacks), **data)
