"""The four networks of the PSO-Pelican paper, which gives their names alone, and the classics they join."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from heartward_training.recipes.layers import OverTime, Recurrent, ZScore, convolution, dense, pooling

# From this length a signal holds several beats, and the first layers shorten it faster.
LONG_SAMPLES = 400

# Builds a block from its input channels, output channels and kernel size.
Block = Callable[[int, int, int], nn.Module]


def vgg(inputs: int, outputs: int, kernel: int) -> nn.Module:
    """Two equal convolutions."""
    return nn.Sequential(convolution(inputs, outputs, kernel), convolution(outputs, outputs, kernel))


class Inception(nn.Module):
    """A bottleneck, then short, middling and long filters side by side."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        part = outputs // 4
        self.narrow = convolution(inputs, outputs - 3 * part, 1)
        self.branches = nn.ModuleList(
            convolution(outputs - 3 * part, part, size) for size in (kernel, 2 * kernel + 1, 4 * kernel + 1)
        )

    def forward(self, maps: Tensor) -> Tensor:
        narrow = self.narrow(maps)
        return torch.cat([narrow, *(branch(narrow) for branch in self.branches)], 1)


class Residual(nn.Module):
    """A block whose input is added to its output."""

    def __init__(self, inputs: int, outputs: int, kernel: int, block: Block = vgg) -> None:
        super().__init__()
        self.block = block(inputs, outputs, kernel)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        joined: Tensor = self.block(maps) + self.shortcut(maps)
        return joined


def residual_inception(inputs: int, outputs: int, kernel: int) -> nn.Module:
    """An inception block with a shortcut."""
    return Residual(inputs, outputs, kernel, Inception)


def alex(inputs: int, outputs: int, kernel: int) -> nn.Module:
    """AlexNet's three convolutions with no pooling between them."""
    return nn.Sequential(vgg(inputs, outputs, kernel), convolution(outputs, outputs, kernel))


class Stages(nn.Sequential):
    """A strided first layer, a pooling and a block for each stage, a summary over time and a dense layer."""

    blocks: Sequence[Block]
    ends_in_lstm = False

    def __init__(
        self,
        channels: int,
        samples: int,
        classes: int,
        *,
        filters: int = 32,
        kernel: int = 5,
        hidden: int = 64,
        dropout: float = 0.2,
    ) -> None:
        stride = 2 if samples >= LONG_SAMPLES else 1
        layers: list[nn.Module] = [ZScore(channels), convolution(channels, filters, kernel + 2, stride)]
        width = filters
        for stage, block in enumerate(self.blocks):
            outputs = filters + stage * filters // 2
            layers += [pooling(), block(width, outputs, kernel)]
            width = outputs
        summary = (
            [pooling(2 * stride), Recurrent(nn.LSTM, width, width)] if self.ends_in_lstm else [OverTime()]
        )
        super().__init__(*layers, *summary, dense(2 * width, hidden, classes, dropout))


class ResIncept(Stages):
    """A residual stage, then inception stages with shortcuts."""

    blocks = (Residual, residual_inception, residual_inception)


class VggRes(Stages):
    """A VGG stage, then residual stages."""

    blocks = (vgg, Residual, Residual)


class InceptVgg(Stages):
    """Inception stages, then a VGG stage."""

    blocks = (Inception, Inception, vgg)


class LenetAlexLstm(Stages):
    """LeNet's single convolutions, AlexNet's triple, and an LSTM."""

    blocks = (convolution, convolution, alex)
    ends_in_lstm = True


class Lenet(Stages):
    """A baseline: LeNet-5's three convolutions, in one dimension."""

    blocks = (convolution, convolution)


class Alexnet(Stages):
    """A baseline: AlexNet's five convolutions, in one dimension."""

    blocks = (convolution, alex)


class InceptionOnly(Stages):
    """A baseline: inception stages alone."""

    blocks = (Inception, Inception, Inception)


class LstmOnly(nn.Sequential):
    """A baseline: an LSTM that reads the signal a few samples at a step."""

    steps = 16

    def __init__(self, channels: int, samples: int, classes: int, *, units: int = 64) -> None:
        patch = max(1, samples // self.steps)
        super().__init__(
            ZScore(channels),
            nn.Conv2d(channels, units, (1, patch), (1, patch)),
            Recurrent(nn.LSTM, units, units),
            nn.Linear(2 * units, classes),
        )
