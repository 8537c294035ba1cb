"""The Mud Ring paper's ten features of a lead, as tensor operations so that they export with the network."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

FEATURES = (
    "power under 4 Hz",
    "power at 4 to 8 Hz",
    "power at 8 to 15 Hz",
    "power over 15 Hz",
    "mean",
    "standard deviation",
    "zero-crossing rate",
    "fractal dimension",
    "approximate entropy",
    "correlation dimension",
)
# The paper names no bands. These hold the T wave, the P wave, the QRS complex and its notches.
BAND_EDGES_HZ = (0.5, 4, 8, 15, 50)
# Pincus's tolerance for approximate entropy, in standard deviations.
TOLERANCE = 0.2
# The correlation dimension is the slope of the correlation sum between `TOLERANCE` and this radius.
OUTER_RADIUS = 0.6
# The two entropies compare every stretch with this many evenly spaced ones, not with all the others.
TEMPLATES = 48
# Below a microvolt a lead is flat; this keeps its logarithms finite.
FLOOR = 1e-3


class LeadFeatures(nn.Module):
    """From `[batch, lead, sample]` in millivolts, give `[batch, lead, feature]`. It learns nothing."""

    waves: Tensor
    bands: Tensor

    def __init__(self, samples: int, rate_hz: float) -> None:
        super().__init__()
        window = min(samples, round(rate_hz))
        cycles = torch.arange(window // 2 + 1)
        angles = 2 * math.pi * cycles[:, None] * torch.arange(window) / window
        waves = torch.cat([angles.cos(), angles.sin()]) * torch.hann_window(window) / window
        hz = (cycles * rate_hz / window).repeat(2)
        bands = torch.stack([(hz >= low) & (hz < high) for low, high in pairwise(BAND_EDGES_HZ)], 1)
        self.register_buffer("waves", waves[:, None], persistent=False)
        self.register_buffer("bands", bands.float(), persistent=False)

    def forward(self, millivolts: Tensor) -> Tensor:
        with torch.autocast(millivolts.device.type, enabled=False):
            leads = millivolts.flatten(0, 1).float()
            mean = leads.mean(1)
            centred = leads - mean[:, None]
            spread = centred.square().mean(1).sqrt() + FLOOR
            standard = centred / spread[:, None]
            crossings = (standard[:, 1:] * standard[:, :-1] < 0).float().mean(1)
            others = [mean, spread.log(), crossings, _katz_dimension(standard), *_regularity(standard)]
            features = torch.cat([self._log_band_powers(centred), torch.stack(others, 1)], 1)
        return features.reshape(-1, millivolts.shape[1], len(FEATURES))

    def _log_band_powers(self, leads: Tensor) -> Tensor:
        """Welch's method, on half-overlapping seconds."""
        spectra = functional.conv1d(leads[:, None], self.waves, stride=self.waves.shape[2] // 2)
        return (spectra.square().mean(2) @ self.bands + FLOOR**2).log()


def _katz_dimension(leads: Tensor) -> Tensor:
    steps = math.log(leads.shape[1] - 1)
    length = leads.diff().abs().sum(1) + FLOOR
    extent = (leads - leads[:, :1]).abs().amax(1) + FLOOR
    return steps / (steps + (extent / length).log()).clamp(min=1)


def _regularity(leads: Tensor) -> tuple[Tensor, Tensor]:
    """The approximate entropy of pairs of samples, and the correlation dimension of triples."""
    count = leads.shape[1] - 2
    spacing = max(1, count // TEMPLATES)

    def distances(lag: int) -> Tensor:
        shifted = leads[:, lag : lag + count]
        return (shifted[:, ::spacing, None] - shifted[:, None]).abs()

    def share_within(apart: Tensor, radius: float) -> Tensor:
        return (apart <= radius).float().mean(2)

    pairs = torch.maximum(distances(0), distances(1))
    triples = torch.maximum(pairs, distances(2))
    near = share_within(triples, TOLERANCE)
    entropy = (share_within(pairs, TOLERANCE) / near).log().mean(1)
    growth = share_within(triples, OUTER_RADIUS).mean(1) / near.mean(1)
    return entropy, growth.log() / math.log(OUTER_RADIUS / TOLERANCE)
