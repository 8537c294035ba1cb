"""The Mud Ring paper's network: a stacked autoencoder for each lead, joined by one layer."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from heartward_training.recipes.lead_features import FEATURES, LeadFeatures

# The paper's balance of Pearson's and Spearman's correlation.
PEARSON_SHARE = 0.5
# A rank is a count of sigmoids this wide, in standard deviations, so that it has a gradient.
RANK_SOFTNESS = 0.1
# One artefact must not saturate a lead's sigmoids.
MAX_Z = 5.0


class TiedLayer(nn.Module):
    """A sigmoid layer for each lead, on `[lead, batch, unit]`, whose transposed weights decode."""

    def __init__(self, leads: int, inputs: int, outputs: int) -> None:
        super().__init__()
        # Glorot's spread for sigmoids, about an input that is centred.
        self.weight = nn.Parameter(torch.randn(leads, inputs, outputs) * 4 / (inputs + outputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(leads, 1, outputs))
        self.decoder_bias = nn.Parameter(torch.zeros(leads, 1, inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        """Give the activations less their midpoint, from −0.5 to 0.5."""
        return (inputs @ self.weight + self.bias).sigmoid() - 0.5

    def decode(self, codes: Tensor) -> Tensor:
        """Rebuild the layer's input."""
        return codes @ self.weight.mT + self.decoder_bias


class LeadAutoencoders(nn.Module):
    """Encode each lead's features down to one output, and class the record from the leads' outputs."""

    def __init__(self, leads: int, classes: int, *, units: int, layers: int, dropout: float) -> None:
        super().__init__()
        sizes = [len(FEATURES), *(max(2, units >> layer) for layer in range(layers))]
        self.moments = nn.BatchNorm1d(leads * len(FEATURES), affine=False, momentum=0.05)
        self.encoders = nn.ModuleList(TiedLayer(leads, *pair) for pair in pairwise(sizes))
        self.dropout = nn.Dropout(dropout)
        self.output = TiedLayer(leads, sizes[-1], 1)
        self.join = nn.Linear(leads, classes)

    def codes(self, features: Tensor, depth: int | None = None) -> Tensor:
        """Give `[lead, batch, unit]` after `depth` layers, by default after all."""
        standard = self.moments(features.flatten(1)).clamp(-MAX_Z, MAX_Z)
        codes: Tensor = standard.reshape(-1, *features.shape[1:]).transpose(0, 1)
        for encoder in list(self.encoders)[:depth]:
            codes = encoder(codes)
        return codes

    def lead_outputs(self, features: Tensor) -> Tensor:
        """Give `[batch, lead]`: what the paper draws as a map."""
        outputs: Tensor = self.output(self.dropout(self.codes(features)))
        # A sigmoid's slope is a quarter, and this undoes it.
        return 4 * outputs[:, :, 0].T

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.join(self.lead_outputs(features))
        return logits

    def pretraining_loss(self, features: Tensor, depth: int, structural_weight: float) -> Tensor:
        """One layer's error in rebuilding its input, and its structural loss. Earlier layers stay fixed."""
        layer = self.encoders[depth]
        assert isinstance(layer, TiedLayer)
        inputs = self.codes(features, depth).detach()
        codes = layer(inputs)
        error = (layer.decode(codes) - inputs).square().mean() / inputs.var()
        return error + structural_weight * structural_loss(inputs, codes)


class StackedAutoencoder(nn.Module):
    """Mud Ring: ten features of each lead, then `LeadAutoencoders`.

    `features` learns nothing and costs nearly all the time, so training runs it once and then fits `head`.
    """

    def __init__(
        self,
        channels: int,
        samples: int,
        classes: int,
        *,
        units: int = 32,
        layers: int = 2,
        dropout: float = 0.1,
        rate_hz: float = 100,
    ) -> None:
        super().__init__()
        self.features = LeadFeatures(samples, rate_hz)
        self.head = LeadAutoencoders(channels, classes, units=units, layers=layers, dropout=dropout)

    def forward(self, millivolts: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(millivolts))
        return logits


def structural_loss(inputs: Tensor, codes: Tensor) -> Tensor:
    """The paper's loss, averaged over leads: 0 when the codes keep the distances between records, at most 1.

    Both are `[lead, batch, unit]`. The distances are those from each record to the next.
    """
    before, after = (
        _standard((part.float().diff(dim=1).square().sum(2) + 1e-9).sqrt()) for part in (inputs, codes)
    )
    pearson = (before * after).mean(1)
    spearman = (_standard(_ranks(before)) * _standard(_ranks(after))).mean(1)
    return 1 - (PEARSON_SHARE * pearson.square() + (1 - PEARSON_SHARE) * spearman.square()).mean()


def _standard(values: Tensor) -> Tensor:
    centred = values - values.mean(1, keepdim=True)
    return centred / (centred.square().mean(1, keepdim=True) + 1e-12).sqrt()


def _ranks(values: Tensor) -> Tensor:
    return ((values[:, :, None] - values[:, None]) / RANK_SOFTNESS).sigmoid().sum(2)
