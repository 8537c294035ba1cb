"""Vary a batch as hearts, chests and electrode places vary."""

import torch
from torch import Tensor

from heartward_analysis.twelve_lead.beats import BEAT_SAMPLES, BEFORE_QRS, WINDOW_SAMPLES

# Small enough to leave intervals and voltages on their side of the diagnostic limits, most of the time.
MAX_STRETCH = 0.07
SHIFT_SAMPLES = 1.2
LEAD_GAIN = 0.14
WHOLE_GAIN = 0.05
CROSSTALK = 0.08
OFFSET_MV = 0.015
BLANKED_SHARE = 0.1


def vary_beats(beats: Tensor) -> Tensor:
    """Shift and stretch typical beats about their QRS, and vary their leads."""
    around_qrs = torch.arange(BEAT_SAMPLES) - BEFORE_QRS
    shift = SHIFT_SAMPLES * torch.randn(len(beats), 1)
    return _vary_leads(_sample(beats, BEFORE_QRS + shift + around_qrs * _stretch(len(beats))))


def vary_windows(strips: Tensor) -> Tensor:
    """Cut a stretched window from anywhere in each strip, and vary its leads."""
    start = torch.rand(len(strips), 1) * (strips.shape[2] - WINDOW_SAMPLES * (1 + MAX_STRETCH))
    return _vary_leads(_sample(strips, start + torch.arange(WINDOW_SAMPLES) * _stretch(len(strips))))


def _stretch(count: int) -> Tensor:
    return 1 + MAX_STRETCH * (2 * torch.rand(count, 1) - 1)


def _sample(signals: Tensor, positions: Tensor) -> Tensor:
    positions = positions.clamp(0, signals.shape[2] - 1.001)[:, None]
    before = positions.long().expand(-1, signals.shape[1], -1)
    return torch.lerp(signals.gather(2, before), signals.gather(2, before + 1), positions.frac())


def _vary_leads(signals: Tensor) -> Tensor:
    count, leads, _ = signals.shape
    mixing = torch.diag_embed(1 + LEAD_GAIN * torch.randn(count, leads))
    mixing = (mixing + CROSSTALK * torch.randn(count, leads, leads)) * (
        1 + WHOLE_GAIN * torch.randn(count, 1, 1)
    )
    varied = (mixing @ signals).float() + OFFSET_MV * torch.randn(count, leads, 1)
    return varied * (torch.rand(count, leads, 1) > BLANKED_SHARE)
