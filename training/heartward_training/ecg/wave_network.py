"""The network that reads the waveform. It streams: each layer carries the frames that it still needs."""

import torch
from torch import Tensor, nn

from heartward_analysis.ecg.layout import FRAME_RATE_HZ, FRAME_SAMPLES, Frame, Second

CHANNELS = 64
SECOND_CHANNELS = 48
# Each block's spacing in frames, and whether it looks ahead. With the stem's one frame, those that
# do add up to a second: enough to see the next beat before judging this one.
BLOCKS = ((1, True), (2, True), (4, True), (8, True), (11, False))


class Taps(nn.Module):
    """A convolution over `[batch, time, channel]`, as one matrix product.

    A row of a product does not depend on the other rows, so neither batch nor chunk size changes a result.
    """

    def __init__(self, channels: int, out_channels: int, count: int, spacing: int = 1) -> None:
        super().__init__()
        self.starts = range(0, count * spacing, spacing)
        self.past_shape = (self.starts[-1], channels)
        self.linear = nn.Linear(count * channels, out_channels)

    def forward(self, new: Tensor, past: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
        """Give the activations, the input at each tap from oldest to newest, and the next call's past."""
        reach = self.starts[-1]
        joined = torch.cat([past.to(new.dtype), new], 1)
        taps = [*(joined[:, start : start - reach] for start in self.starts[:-1]), new]
        return self.linear(torch.cat(taps, 2)).relu(), taps, joined[:, -reach:]


class WaveNetwork(nn.Module):
    """Describe each frame and each second of the signal, a second late."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Taps(FRAME_SAMPLES, 2 * CHANNELS, 3)
        self.stem_mix = nn.Linear(2 * CHANNELS, CHANNELS)
        self.blocks = nn.ModuleList(Taps(CHANNELS, CHANNELS, 3, spacing) for spacing, _ in BLOCKS)
        self.mixes = nn.ModuleList(nn.Linear(CHANNELS, CHANNELS, bias=False) for _ in BLOCKS)
        self.frame_hidden = nn.Linear(CHANNELS, CHANNELS)
        self.frame_head = nn.Linear(CHANNELS, Frame.WIDTH)
        self.pool = nn.Linear(CHANNELS, SECOND_CHANNELS)
        self.seconds = Taps(SECOND_CHANNELS, CHANNELS, 4)
        self.second_head = nn.Linear(CHANNELS, len(Second))

    def start(self, batch: int) -> list[Tensor]:
        """The layers' pasts at the start of a stream."""
        return [torch.zeros(batch, *layer.past_shape) for layer in self.modules() if isinstance(layer, Taps)]

    def forward(self, levelled: Tensor, *pasts: Tensor) -> tuple[Tensor, ...]:
        """From `[batch, second, sample]`, give the frames' and seconds' outputs and the new pasts."""
        batch = levelled.shape[0]
        hidden, _, kept = self.stem(levelled.reshape(batch, -1, FRAME_SAMPLES), pasts[0])
        stream, new_pasts = self.stem_mix(hidden), [kept]
        for block, mix, (_, ahead), past in zip(self.blocks, self.mixes, BLOCKS, pasts[1:-1], strict=True):
            hidden, taps, kept = block(stream, past)
            stream = taps[1 if ahead else 2] + mix(hidden)
            new_pasts.append(kept)
        frames = self.frame_head(self.frame_hidden(stream).relu())
        pooled = self.pool(stream).relu().reshape(batch, -1, FRAME_RATE_HZ, SECOND_CHANNELS).mean(2)
        hidden, _, kept = self.seconds(pooled, pasts[-1])
        return frames, self.second_head(hidden), *new_pasts, kept
