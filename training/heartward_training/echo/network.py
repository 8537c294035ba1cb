"""The segmentation network: a residual U-Net that outlines two frames of one view together."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from heartward_analysis.echo.segmenter import INPUT_SIZE

OUTPUT_SIZE = INPUT_SIZE // 2
DIMMEST_LEVEL = 0.02  # keeps a black frame from being amplified without limit
REGION_COUNT = 3  # the cavity, the cavity with its wall, and the atrium


def _convolution(inputs: int, outputs: int, *, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Down(nn.Module):
    """Halve the size, then refine each frame's features in the light of its partner's."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce = _convolution(inputs, outputs, stride=2)
        self.partner = nn.Conv2d(outputs, outputs, 1, bias=False)
        self.refine = nn.Sequential(_convolution(outputs, outputs), _convolution(outputs, outputs))

    def forward(self, features: Tensor, partners: Tensor) -> Tensor:
        features = self.reduce(features)
        refined: Tensor = features + self.refine(features + self.partner(features)[partners])
        return refined


class _Up(nn.Module):
    """Double the size and merge in the encoder's features."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.merge = _convolution(outputs, outputs)

    def forward(self, features: Tensor, skipped: Tensor) -> Tensor:
        merged: Tensor = self.merge(functional.interpolate(self.narrow(features), scale_factor=2) + skipped)
        return merged


class PairedUNet(nn.Module):
    """Outline frames, each with a look at a partner frame from the same view.

    An ejection fraction is a ratio of two outlines, so errors that both share cancel. Seeing the partner
    lets the network put a faint wall at the same tissue in both. A frame may be its own partner.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _convolution(1, 32, size=7, stride=4),
            _convolution(32, 32),
        )
        self.down = nn.ModuleList([_Down(32, 64), _Down(64, 96), _Down(96, 128)])
        self.up = nn.ModuleList([_Up(128, 96), _Up(96, 64), _Up(64, 32)])
        self.head = nn.Sequential(
            _convolution(32, 32), nn.Conv2d(32, 4 * REGION_COUNT, 1), nn.PixelShuffle(2)
        )

    def forward(self, frames: Tensor, partners: Tensor) -> Tensor:
        """Map frames (n, 1, size, size) in 0..1, and each one's partner's index, to logits per region."""
        brightness = frames.square().mean((2, 3), keepdim=True).sqrt()
        levelled = frames / (brightness + DIMMEST_LEVEL) - 0.7
        levels = [self.stem(levelled.contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            levels.append(down(levels[-1], partners))
        features = levels.pop()
        for up in self.up:
            features = up(features, levels.pop())
        logits: Tensor = self.head(features)
        return logits


class ServedPair(nn.Module):
    """The network as it is served: one pair of frames (2, size, size) in, their logits out."""

    def __init__(self, network: PairedUNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, pair: Tensor) -> Tensor:
        """Outline each frame with the other as its partner."""
        logits: Tensor = self.network(pair[:, None], torch.tensor([1, 0]))
        return logits
