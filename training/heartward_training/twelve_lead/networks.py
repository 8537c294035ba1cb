"""The three small networks of one member of the ensemble.

Signals are one row of a channels-last image, the layout that CPU convolutions are fastest in.
"""

import torch
from torch import Tensor, nn

from heartward_analysis.twelve_lead.beats import LEADS, RHYTHM_MEASURES, WINDOW_SAMPLES
from heartward_training.recipes.catalogue import ARCHITECTURES
from heartward_training.recipes.layers import convolution

_RHYTHM_UNITS = 32


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(convolution(width, width, 5), convolution(width, width, 3))

    def forward(self, signal: Tensor) -> Tensor:
        change: Tensor = self.body(signal)
        return signal + change


def _two_scales(image: Tensor) -> Tensor:
    """Add a compressed copy, in which Q waves and ST shifts are not dwarfed by the R wave."""
    compressed = image / (image.abs() + 0.05).sqrt()
    return torch.cat([image, compressed], 1).contiguous(memory_format=torch.channels_last)


class AcrossLeads(nn.Module):
    """Filters that mix all leads from the first layer on."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.width, middle = 2 * filters, 3 * filters // 2
        self.body = nn.Sequential(
            convolution(2 * len(LEADS), filters, 5, 2),
            _Residual(filters),
            convolution(filters, middle, 5, 2),
            _Residual(middle),
            convolution(middle, self.width, 5, 2),
        )

    def forward(self, millivolts: Tensor) -> Tensor:
        maps: Tensor = self.body(_two_scales(millivolts[:, :, None]))
        return maps


class LeadByLead(nn.Module):
    """Filters shared by the leads, so that a Q wave learnt in one lead is known in all."""

    width = 96

    def __init__(self) -> None:
        super().__init__()
        self.each = nn.Sequential(convolution(2, 16, 7, 2), convolution(16, 16, 5, 2))
        self.together = nn.Sequential(
            convolution(16 * len(LEADS), 48, 1), _Residual(48), convolution(48, self.width, 5, 2)
        )

    def forward(self, millivolts: Tensor) -> Tensor:
        stacked = self.each(_two_scales(millivolts[:, None])).flatten(1, 2)[:, :, None]
        maps: Tensor = self.together(stacked.contiguous(memory_format=torch.channels_last))
        return maps


class FromPaper(nn.Module):
    """A paper's network as the trunk for windows. Its outputs are features, already pooled over time."""

    width = 64

    def __init__(self, architecture: str, sizes: dict[str, float]) -> None:
        super().__init__()
        self.body = ARCHITECTURES[architecture].build(len(LEADS), WINDOW_SAMPLES, self.width, sizes)

    def forward(self, millivolts: Tensor) -> Tensor:
        features: Tensor = self.body(millivolts)
        return features[:, :, None, None]


Trunk = AcrossLeads | LeadByLead | FromPaper


class Classifier(nn.Module):
    """Pool a trunk over time, join the standardised rhythm measures, and give log odds."""

    def __init__(self, trunk: Trunk, outputs: int, dropout: float) -> None:
        super().__init__()
        self.trunk = trunk
        self.rhythm = nn.Sequential(nn.Linear(RHYTHM_MEASURES, _RHYTHM_UNITS), nn.GELU())
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(2 * trunk.width + _RHYTHM_UNITS, outputs)

    def forward(self, millivolts: Tensor, rhythm: Tensor) -> Tensor:
        maps = self.trunk(millivolts)
        pooled = torch.cat([maps.mean((2, 3)), maps.amax((2, 3)), self.rhythm(rhythm)], 1)
        log_odds: Tensor = self.head(self.dropout(pooled))
        return log_odds

    def keep_outputs(self, count: int) -> None:
        """Drop all but the first outputs."""
        self.head.weight = nn.Parameter(self.head.weight[:count].detach().clone())
        self.head.bias = nn.Parameter(self.head.bias[:count].detach().clone())


class Average(nn.Module):
    """The mean log odds of some classifiers, from rhythm measures as they are measured."""

    def __init__(self, classifiers: list[Classifier], rhythms: Tensor) -> None:
        super().__init__()
        self.classifiers = nn.ModuleList(classifiers)
        self.mean, self.spread = rhythms.mean(0), rhythms.std(0)

    def forward(self, millivolts: Tensor, rhythm: Tensor) -> Tensor:
        standard = (rhythm - self.mean) / self.spread
        return torch.stack([classify(millivolts, standard) for classify in self.classifiers]).mean(0)
