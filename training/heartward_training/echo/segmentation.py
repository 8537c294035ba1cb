"""Train one member of the segmentation ensemble."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heartward_analysis.echo.segmenter import INPUT_SIZE
from heartward_training.echo.augment import augment
from heartward_training.echo.camus import ATRIUM, CAVITY, MYOCARDIUM, Patient
from heartward_training.echo.network import OUTPUT_SIZE, REGION_COUNT, PairedUNet
from heartward_training.loop import fit
from heartward_training.muon import Muon

VIEWS_PER_BATCH = 8
# A cine loop's first pass shows the network near-equal frames, so it must manage without a partner too.
UNPAIRED_SHARE = 0.15
REGION_WEIGHTS = torch.tensor([0.55, 0.25, 0.2])  # only the cavity is measured; the others guide and check it
CROSS_ENTROPY_WEIGHT = 3.0
CONTRACTION_WEIGHT = 0.3
SMOOTHING_PIXELS = 20.0  # keeps the overlap and the area ratio defined for an empty mask


def region_maps(patients: Sequence[Patient]) -> Tensor:
    """Give each view's regions for both phases, at half size with soft edges."""
    maps = []
    for patient in patients:
        masks = torch.from_numpy(patient.masks)
        regions = torch.stack(
            [masks == CAVITY, (masks == CAVITY) | (masks == MYOCARDIUM), masks == ATRIUM], 2
        )
        maps.append(functional.avg_pool2d(regions.flatten(1, 2) * 255.0, 2).byte())
    return torch.cat(maps)


def _loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """Overlap and cross entropy per region, and the error in how much the cavity shrinks."""
    found = logits.sigmoid()
    mismatch = (found - wanted).square().sum((2, 3))
    overlap = mismatch / ((found.square() + wanted.square()).sum((2, 3)) + SMOOTHING_PIXELS)
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean((2, 3))
    area_error = (found[:, 0].sum((1, 2)) + SMOOTHING_PIXELS) / (wanted[:, 0].sum((1, 2)) + SMOOTHING_PIXELS)
    contraction = area_error.log().view(-1, 2).diff().abs().mean()
    return ((overlap + CROSS_ENTROPY_WEIGHT * entropy) * REGION_WEIGHTS).sum(1).mean() + (
        CONTRACTION_WEIGHT * contraction
    )


def train_member(patients: Sequence[Patient], *, steps: int, seed: int, checkpoint: Path) -> PairedUNet:
    """Train a network from scratch on these patients."""
    torch.manual_seed(seed)
    frames = torch.from_numpy(np.concatenate([patient.frames for patient in patients]))
    regions = region_maps(patients)
    network = PairedUNet().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    own = torch.arange(2 * VIEWS_PER_BATCH)

    def batch_loss(_step: int) -> Tensor:
        views = torch.randint(len(frames), (VIEWS_PER_BATCH,))
        seen, wanted = augment(frames[views], regions[views], INPUT_SIZE, OUTPUT_SIZE)
        unpaired = (torch.rand(VIEWS_PER_BATCH) < UNPAIRED_SHARE).repeat_interleave(2)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(seen.flatten(0, 1)[:, None], torch.where(unpaired, own, own ^ 1))
        return _loss(logits.float().contiguous(), wanted.view(-1, REGION_COUNT, OUTPUT_SIZE, OUTPUT_SIZE))

    optimiser = Muon(
        network.parameters(),
        is_hidden=lambda weight: weight.shape[2:] == (3, 3),
        rate=0.02,
        adam_rate=0.004,
        decay=0.05,
    )
    fit(network, batch_loss, steps=steps, optimiser=optimiser, checkpoint=checkpoint)
    trained: PairedUNet = network
    return trained
