"""The network that classes a beat, and judges from the beats before it whether the atria are fibrillating."""

import torch
from torch import Tensor, nn

from heartward_analysis.ecg.layout import BEAT_LABELS, HISTORY_BEATS, SHAPE_SAMPLES, Trait

# The class is judged from this many of the newest beats in full, and from a digest of them all.
NEAR_BEATS = 6
# The rhythm's label is that of this many of the newest beats.
RHYTHM_BEATS = 16
RHYTHM_CHANNELS = 32
SHAPE_CHANNELS = 48
HIDDEN = 128
# The traits up to the P wave's likeness are those that tell of the rhythm.
RHYTHM_TRAITS = Trait.P_LIKENESS + 1
DROPOUT = 0.15


class BeatNetwork(nn.Module):
    """From a beat's pair of shapes and its history, give the logits of its class and of AF."""

    def __init__(
        self,
        *,
        hidden: int = HIDDEN,
        shape_channels: int = SHAPE_CHANNELS,
        rhythm_channels: int = RHYTHM_CHANNELS,
        dropout: float = DROPOUT,
    ) -> None:
        super().__init__()
        self.steps = nn.Sequential(
            nn.Linear(3 * RHYTHM_TRAITS, rhythm_channels),
            nn.ReLU(),
            nn.Linear(rhythm_channels, rhythm_channels),
            nn.ReLU(),
        )
        self.rhythm = nn.Sequential(
            nn.Linear(2 * rhythm_channels + 1, 2 * rhythm_channels),
            nn.ReLU(),
            nn.Linear(2 * rhythm_channels, 1),
        )
        self.shapes = nn.Sequential(
            nn.Linear(3 * SHAPE_SAMPLES, hidden),
            nn.ReLU(),
            nn.Linear(hidden, shape_channels),
            nn.Dropout(2 * dropout),
        )
        self.classes = nn.Sequential(
            nn.Linear(shape_channels + NEAR_BEATS * len(Trait) + 2 * rhythm_channels + 1, hidden),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, len(BEAT_LABELS)),
        )

    def forward(self, pairs: Tensor, histories: Tensor) -> tuple[Tensor, Tensor]:
        """Take `[beat, own or usual, sample]` and `[beat, earlier beat, trait]`."""
        digest = self._digest(histories[:, :, :RHYTHM_TRAITS])
        own, usual = pairs[:, 0], pairs[:, 1]
        shapes = self.shapes(torch.cat([own, usual, 2 * (own - usual).abs()], 1))
        near = histories[:, -NEAR_BEATS:].flatten(1)
        return self.classes(torch.cat([shapes, near, digest], 1)), self.rhythm(digest)

    def _digest(self, traits: Tensor) -> Tensor:
        """The means, over all the beats and over the newest, of what each run of three shows."""
        steps = self.steps(torch.cat([traits[:, :-2], traits[:, 1:-1], traits[:, 2:]], 2))
        known = traits[:, 1:-1, Trait.INTERVAL_KNOWN.value].unsqueeze(1)
        zones = torch.stack(
            [torch.ones(HISTORY_BEATS - 2), torch.arange(HISTORY_BEATS - 2).flip(0) < RHYTHM_BEATS]
        )
        weights = known * zones
        means = (weights / (weights.sum(2, keepdim=True) + 0.5)) @ steps
        return torch.cat([means.flatten(1), known.mean(2)], 1)
