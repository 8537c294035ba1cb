"""Evaluate the segmentation ensemble and write its card."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from heartward_analysis.echo import EchoAnalyser
from heartward_analysis.echo.sector import find_sector
from heartward_analysis.echo.segmenter import MODEL_NAME, Segmenter
from heartward_analysis.model_folder import find_model, load_model
from heartward_training.echo.camus import CAVITY, Patient, scored_patients
from heartward_training.echo.scoring import CAMUS_CREDIT, figures_table, score_ejection_fraction, scored_group
from heartward_training.export import write_card
from heartward_training.job import Figures, Job

CARD = """\
# Echo segmentation, version {version}

Outlines the left ventricle in apical two- and four-chamber views, for an ejection fraction by discs.

## Training

`heartward train echo`: paired U-Nets ({members} in all), trained from scratch for {steps} steps on seven
eighths of {training_patients} CAMUS `train` patients. The linear calibration and the interval come from the
{calibration_patients} patients that a member left out, each measured by that member alone.

{credit}

## Figures

`heartward evaluate echo`, on {group}, who took no part in training or calibration. The frames are
the experts' end diastole and end systole, and the truth is the biplane ejection fraction of their masks.

Cavity Dice is {dice:.3f}: {dice_end_diastole:.3f} at end diastole and {dice_end_systole:.3f} at end systole.

{table}

## Known failures

- It has learnt from one hospital's scanner. Its error on other scanners, in children and with contrast is
  unmeasured, and the interval does not allow for it.
- It has seen only the ends of a beat. The error in choosing those frames from a loop is unmeasured.
- Its worst outlines are of very small cavities at end systole, drawn too large, and of walls lost in haze.
- It does not tell the apical views apart, nor notice that one is foreshortened.
"""


def cavity_dice(segmenter: Segmenter, patients: Sequence[Patient]) -> Figures:
    """Score each outline against the mask, after putting it back where the sector was cropped from."""
    scores = []
    for patient in patients:
        for frames, masks in zip(patient.frames, patient.masks == CAVITY, strict=True):
            sector = find_sector(frames)
            left, top, right, bottom = sector.box
            for outline, mask in zip(segmenter.outline(sector.crop(frames)), masks, strict=True):
                cropped = Image.fromarray(outline.cavity.astype(np.float32))
                whole = Image.new("F", mask.shape[::-1])
                whole.paste(
                    cropped.resize((right - left, bottom - top), Image.Resampling.BILINEAR), (left, top)
                )
                found = np.asarray(whole) > 0.5
                scores.append(2 * (found & mask).sum() / (found.sum() + mask.sum()))
    diastole, systole = np.reshape(scores, (-1, 2)).mean(0).tolist()
    return {"dice": (diastole + systole) / 2, "dice_end_diastole": diastole, "dice_end_systole": systole}


def evaluate(job: Job) -> Figures:
    """Score the served graphs, and rewrite the card unless the run is a quick one."""
    patients = scored_patients(job)
    model = load_model(MODEL_NAME, job.models_dir)
    figures = cavity_dice(Segmenter(model), patients) | score_ejection_fraction(
        EchoAnalyser(job.models_dir), patients
    )
    if not job.quick:
        card = CARD.format(
            version=model.version,
            members=len(model.sessions),
            credit=CAMUS_CREDIT,
            group=scored_group(patients, job.fold),
            table=figures_table(figures),
            **model.settings,
            **figures,
        )
        write_card(find_model(MODEL_NAME, job.models_dir), card)
    return figures
