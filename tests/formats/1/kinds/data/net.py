from torch import nn


class Net(nn.Module):
    def __init__(self, input_shape, outputs, width=8):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(input_shape[0], width), nn.Tanh())
        self.head = nn.Linear(width, outputs)

    def forward(self, x):
        return self.head(self.body(x))


def loss(output, target):
    return nn.functional.cross_entropy(output, target) + 0.01 * output.square().mean()


def metrics(output, target):
    return {"confidence": output.softmax(1).amax(1).mean()}
