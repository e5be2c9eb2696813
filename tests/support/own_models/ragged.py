"""Sequences of different lengths, padded by a collate function and read by a GRU."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import Dataset


class Sentences(Dataset):
    def __init__(self):
        self.sentences = [torch.randint(1, 10, (2 + number % 7,)) for number in range(90)]

    def __len__(self):
        return len(self.sentences)

    def __getitem__(self, index):
        return self.sentences[index], int(self.sentences[index][-1] > 5)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10, 8, padding_idx=0)
        self.gru = nn.GRU(8, 8, batch_first=True)
        self.head = nn.Linear(8, 2)

    def forward(self, tokens, lengths):
        packed = pack_padded_sequence(self.embedding(tokens), lengths.cpu(), batch_first=True, enforce_sorted=False)
        return self.head(self.gru(packed)[1][-1])


def datasets():
    return Sentences()


def collate_fn(samples):
    sentences, labels = zip(*samples, strict=True)
    return pad_sequence(sentences, batch_first=True), torch.tensor([*map(len, sentences)]), torch.tensor(labels)


def training_step(model, batch):
    tokens, lengths, labels = batch
    logits = model(tokens, lengths)
    return {
        "loss": nn.functional.cross_entropy(logits, labels),
        "accuracy": (logits.argmax(1) == labels).float().mean(),
    }


def configure_optimizers(model):
    optimizer = torch.optim.RMSprop(model.parameters(), lr=0.02)
    return optimizer, torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.5)
