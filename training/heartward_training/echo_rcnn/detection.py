"""Train, export and calibrate the detector."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict
from torch import Tensor, nn
from torchvision.ops import masks_to_boxes

from heartward_analysis.echo import View
from heartward_analysis.echo.detector import MODEL_NAME, detect, detector_readings
from heartward_analysis.echo.results import PRESERVED_PERCENT
from heartward_analysis.echo.segmenter import CAVITY, INPUT_SIZE, network_input
from heartward_analysis.model_folder import MAIN_GRAPH, Model, checksum, open_session
from heartward_shared.errors import HeartwardError
from heartward_training.echo.augment import augment
from heartward_training.echo.calibrate import fit_calibrations
from heartward_training.echo.camus import VIEWS, Patient, split_fold, training_patients
from heartward_training.echo.compact import compact_weights
from heartward_training.echo.network import REGION_COUNT
from heartward_training.echo.segmentation import region_maps
from heartward_training.echo_rcnn.network import (
    ABNORMAL,
    NORMAL,
    ServedDetector,
    build_detector,
    three_channels,
)
from heartward_training.export import export_graph, write_model
from heartward_training.job import Job
from heartward_training.loop import fit
from heartward_training.muon import Muon

VIEWS_PER_BATCH = 6
QUICK_STEPS = 2
MIN_HIDDEN_WIDTH = 32  # the output layers are narrower
CALIBRATION_FOLD = 0
# Pretrained weights need only a nudge.
FINE_TUNING_RATE_SHARE = 0.1


class Depth(IntEnum):
    """The layers in the backbone. The paper has 101."""

    SHALLOW = 26
    MEDIUM = 50
    DEEP = 101


class DetectorSettings(BaseSettings):
    """Read from HEARTWARD_RCNN_DEPTH, _STEPS and _WEIGHTS (`imagenet`, or a file of timm's weights)."""

    model_config = SettingsConfigDict(env_prefix="HEARTWARD_RCNN_", env_ignore_empty=True)

    depth: Depth = Depth.MEDIUM
    steps: PositiveInt = 2800
    weights: str | None = None


def train_detector(job: Job) -> None:
    """Write the detector's folder."""
    try:
        settings = DetectorSettings(steps=QUICK_STEPS) if job.quick else DetectorSettings()
    except ValidationError as error:
        problem = error.errors()[0]
        raise HeartwardError(f"HEARTWARD_RCNN_{str(problem['loc'][0]).upper()}: {problem['msg']}") from error
    seen, unseen = split_fold(training_patients(job), CALIBRATION_FOLD)
    run = checksum(repr([settings, [patient.name for patient in seen]]).encode())[:8]
    detector = _fitted(seen, settings, job.work_dir / f"{run}.pt")
    example = {"pair": torch.from_numpy(network_input(seen[0].frames[0]))}
    served = ServedDetector(detector).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    graph = compact_weights(export_graph(served, example, ["boxes", "abnormal"], free_axes={"pair": []}))
    model = Model(MODEL_NAME, run, {}, {MAIN_GRAPH: open_session(graph)})
    held_out = [
        (
            {loop.view: detect(model, loop.frames) for loop in patient.study(list(View)).loops},
            patient.ejection_fraction,
        )
        for patient in unseen
    ]
    manifest = {
        "calibrations": fit_calibrations(held_out, detector_readings, reading_count=2),
        "calibration_patients": len(unseen),
        "training_patients": len(seen),
        "steps": settings.steps,
        "depth": int(settings.depth),
        "pretrained": settings.weights is not None,
    }
    write_model(job.models_dir / MODEL_NAME, {MAIN_GRAPH: graph}, manifest)


def _fitted(patients: Sequence[Patient], settings: DetectorSettings, checkpoint: Path) -> nn.Module:
    torch.manual_seed(0)
    detector = build_detector(settings.depth, settings.weights)
    frames = torch.from_numpy(np.concatenate([patient.frames for patient in patients]))
    cavities = region_maps(patients)[:, CAVITY::REGION_COUNT]
    classes = torch.tensor(
        [ABNORMAL if patient.ejection_fraction < PRESERVED_PERCENT else NORMAL for patient in patients]
    ).repeat_interleave(len(VIEWS))

    def batch_loss(_step: int) -> Tensor:
        views = torch.randint(len(frames), (VIEWS_PER_BATCH,))
        pairs, wanted = augment(frames[views], cavities[views], INPUT_SIZE, INPUT_SIZE)
        targets = list(map(_target, wanted.flatten(0, 1) > 0.5, classes[views].repeat_interleave(2)))
        return torch.stack(list(detector(list(three_channels(pairs)), targets).values())).sum()

    share = 1.0 if settings.weights is None else FINE_TUNING_RATE_SHARE
    optimiser = Muon(
        detector.parameters(), is_hidden=_is_hidden, rate=0.01 * share, adam_rate=0.002 * share, decay=0.05
    )
    fit(detector, batch_loss, steps=settings.steps, optimiser=optimiser, checkpoint=checkpoint)
    return detector


def _is_hidden(weight: Tensor) -> bool:
    return min(len(weight), weight[0].numel()) >= MIN_HIDDEN_WIDTH


def _target(cavity: Tensor, label: Tensor) -> dict[str, Tensor]:
    """Box the cavity's pixels from edge to edge; a picture with no heart has no box."""
    masks = cavity[None][cavity.any()[None]]
    return {"boxes": masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]), "labels": label.expand(len(masks))}
