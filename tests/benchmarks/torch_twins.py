"""The models of `workloads.py` as a PyTorch user would write them, keyed by the same names."""

import torch
from torch import nn


class ChannelsLast(nn.Module):
    """Views an NHWC batch as NCHW without a copy, which is PyTorch's fastest CPU layout."""

    def forward(self, x):
        return x.permute(0, 3, 1, 2)


class Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.branch = nn.Sequential(conv(before, after, 3, stride), nn.ReLU(), conv(after, after))
        self.skip = nn.Identity() if stride == 1 else conv(before, after, 1, stride)

    def forward(self, x):
        return torch.relu(self.branch(x) + self.skip(x))


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def conv(before, after, size=3, stride=1):
    return nn.Sequential(
        nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)
    )


def mlp():
    return [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)]


def wide_block(before):
    return nn.Linear(before, 1024), nn.BatchNorm1d(1024), nn.ReLU(), nn.Dropout(0.2)


TWINS = {
    "custom_regressor": lambda: [nn.Linear(8, 30), nn.SELU(), nn.Linear(30, 1), nn.Softplus()],
    "mlp_adam_32": mlp,
    "mlp_sgd_200": mlp,
    "wide_mlp": lambda: [*wide_block(784), *wide_block(1024), nn.Linear(1024, 10)],
    "convnet": lambda: [
        ChannelsLast(),
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.5), nn.Linear(1600, 10)),
    ],
    "resnet": lambda: [
        *(ChannelsLast(), conv(3, 16), nn.ReLU()),
        *(Residual(16, 16, 1), Residual(16, 32, 2), Residual(32, 64, 2)),
        *(Apply(lambda x: x.mean((2, 3))), nn.Linear(64, 10)),
    ],
    "lstm": lambda: [
        nn.Embedding(10000, 64),
        nn.LSTM(64, 64, batch_first=True),
        Apply(lambda out: out[0][:, -1]),
        nn.Linear(64, 2),
    ],
    "transformer": lambda: [
        nn.Embedding(10000, 64),
        nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, activation="gelu", batch_first=True),
        Apply(lambda x: x.mean(1)),
        nn.Linear(64, 2),
    ],
}


def build(name):
    return nn.Sequential(*TWINS[name]()).to(memory_format=torch.channels_last)
