"""Small models in the usual styles that only their author's step can call, and batches for them."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence


class Vae(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(16, 4), nn.Linear(2, 16)

    def forward(self, image):
        mu, logvar = self.encoder(image.view(-1, 16)).chunk(2, 1)
        z = mu + torch.randn_like(mu) * torch.exp(0.5 * logvar)
        return self.decoder(z).sigmoid().view(-1, 1, 4, 4), mu, logvar


class Gpt(nn.Module):
    def __init__(self, vocabulary=11, block=8):
        super().__init__()
        self.block = block
        self.tokens, self.places = nn.Embedding(vocabulary, 8), nn.Embedding(block, 8)
        self.attention, self.head = nn.Linear(8, 24), nn.Linear(8, vocabulary, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, idx, targets=None):
        length = idx.size(1)
        assert length <= self.block
        x = self.tokens(idx) + self.places(torch.arange(length))
        q, k, v = (part[:, None] for part in self.attention(x).chunk(3, 2))
        logits = self.head(x + functional.scaled_dot_product_attention(q, k, v, is_causal=True)[:, 0])
        return logits, None if targets is None else functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


class Siamese(nn.Module):
    def __init__(self):
        super().__init__()
        self.tower = nn.Linear(4, 3)

    def forward(self, a, b, squared=False):
        difference = self.tower(a) - self.tower(b)
        return {"distance": difference.square().sum(1) if squared else difference.norm(dim=1), "linear": self.tower(a)}


class MaskedMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 2)

    def forward(self, batch):
        mask = batch["mask"][..., None]
        return (self.embedding(batch["tokens"]) * mask).sum(1) / mask.sum(1)


class PackedGru(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.gru = nn.Embedding(20, 3), nn.GRU(3, 2, batch_first=True)

    def forward(self, tokens, lengths):
        packed = pack_padded_sequence(self.embedding(tokens), lengths.cpu(), batch_first=True, enforce_sorted=False)
        return self.gru(packed)[1][-1]


def ragged(rows):
    """Return padded tokens and their lengths. A larger batch has a longer sequence."""
    sequences = [torch.randint(1, 20, (4 + row,)) for row in range(rows)]
    return pad_sequence(sequences, batch_first=True), torch.tensor([len(each) for each in sequences])
