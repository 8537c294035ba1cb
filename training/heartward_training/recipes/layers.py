"""The parts that the papers' networks share.

Between layers a signal is one row of a channels-last image, the layout that CPU convolutions are fastest in.
"""

import math

import torch
from torch import Tensor, nn


class ZScore(nn.Module):
    """Standardise each channel by the training set's mean and spread, and lay the signal out as an image."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.moments = nn.BatchNorm1d(channels, affine=False, momentum=0.05)

    def forward(self, signals: Tensor) -> Tensor:
        standard: Tensor = self.moments(signals)
        return standard[:, :, None].contiguous(memory_format=torch.channels_last)


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    """An odd-sized convolution, batch normalisation and ReLU. It gives `ceil(samples / stride)` samples."""
    filters = nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, kernel // 2), bias=False)
    return nn.Sequential(filters, nn.BatchNorm2d(outputs), nn.ReLU())


def pooling(size: int = 2) -> nn.Module:
    """Keep the largest of each few samples. It gives `ceil(samples / size)` samples."""
    return nn.MaxPool2d((1, size), ceil_mode=True)


def dense(inputs: int, hidden: int, classes: int, dropout: float) -> nn.Sequential:
    """One hidden layer, and the layer that gives the logits."""
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, classes)
    )


class OverTime(nn.Module):
    """Each channel's mean and peak."""

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], 1)


class Recurrent(nn.Module):
    """Read the maps from start to end, and give the last state beside the mean state."""

    def __init__(self, kind: type[nn.GRU | nn.LSTM], inputs: int, units: int, layers: int = 1) -> None:
        super().__init__()
        self.cells = kind(inputs, units, layers)

    def forward(self, maps: Tensor) -> Tensor:
        # A state that is carried over many steps needs full precision.
        with torch.autocast(maps.device.type, enabled=False):
            states, _ = self.cells(maps[:, :, 0].permute(2, 0, 1).float())
        return torch.cat([states[-1], states.mean(0)], 1)


class Windowed(nn.Module):
    """Show a network a window from anywhere while it learns, and afterwards average over all windows."""

    def __init__(self, network: nn.Module, samples: int) -> None:
        super().__init__()
        self.network, self.samples = network, samples

    def forward(self, signals: Tensor) -> Tensor:
        spare = signals.shape[2] - self.samples
        if self.training:
            starts = torch.randint(spare + 1, (len(signals),), device=signals.device)
            rows = torch.arange(len(signals), device=signals.device)
            return self._logits(signals.unfold(2, self.samples, 1)[rows, :, starts])
        # The windows overlap by at least half, and reach both ends.
        hops = max(1, math.ceil(2 * spare / self.samples))
        windows = [signals.narrow(2, spare * hop // hops, self.samples) for hop in range(hops + 1)]
        logits = self._logits(torch.stack(windows, 1).flatten(0, 1))
        return logits.reshape(-1, len(windows), logits.shape[1]).mean(1)

    def _logits(self, windows: Tensor) -> Tensor:
        logits: Tensor = self.network(windows - windows.mean(2, keepdim=True))
        return logits
