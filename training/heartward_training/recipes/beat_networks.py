"""The networks of the Farmland and Flamingo papers."""

import math

from torch import nn

from heartward_training.recipes.layers import Recurrent, ZScore, convolution, dense, pooling

# The GRUs' cost is in their steps, so the convolutions' strides leave about this many.
RECURRENT_STEPS = 12
# The deep CNN's first layer strides until no more samples than this are left.
MAX_CNN_SAMPLES = 64


class CnnGru(nn.Sequential):
    """Farmland: z-score, three convolutions, two GRUs and a dense layer, at the paper's sizes."""

    def __init__(
        self,
        channels: int,
        samples: int,
        classes: int,
        *,
        filters: int = 32,
        kernel: int = 5,
        units: int = 64,
        hidden: int = 64,
        dropout: float = 0.1,
    ) -> None:
        stride = max(1, round((samples / RECURRENT_STEPS) ** (1 / 3)))
        super().__init__(
            ZScore(channels),
            convolution(channels, filters, kernel + 2, stride),
            convolution(filters, filters, kernel, stride),
            convolution(filters, filters, kernel, stride),
            Recurrent(nn.GRU, filters, units, layers=2),
            dense(2 * units, hidden, classes, dropout),
        )


class DeepCnn(nn.Sequential):
    """Flamingo: z-score, blocks of convolution and pooling, and a dense layer on the flattened maps."""

    def __init__(
        self,
        channels: int,
        samples: int,
        classes: int,
        *,
        filters: int = 32,
        kernel: int = 5,
        blocks: int = 3,
        hidden: int = 96,
        dropout: float = 0.1,
    ) -> None:
        stride = math.ceil(samples / MAX_CNN_SAMPLES)
        layers = [ZScore(channels), convolution(channels, filters, (kernel + stride) | 1, stride)]
        samples, width = math.ceil(samples / stride), filters
        for _ in range(blocks):
            layers += [pooling(), convolution(width, width + filters // 2, kernel)]
            samples, width = math.ceil(samples / 2), width + filters // 2
        super().__init__(*layers, nn.Flatten(), dense(samples * width, hidden, classes, dropout))
