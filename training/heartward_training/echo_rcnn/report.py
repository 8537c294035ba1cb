"""Evaluate the detector and write its card."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from heartward_analysis.echo import EchoAnalyser, Method
from heartward_analysis.echo.detector import MODEL_NAME, detect
from heartward_analysis.echo.results import PRESERVED_PERCENT
from heartward_analysis.echo.sector import FRAME_SIZE, find_sector
from heartward_analysis.model_folder import Model, find_model, load_model
from heartward_training.echo.camus import CAVITY, Patient, scored_patients
from heartward_training.echo.scoring import CAMUS_CREDIT, figures_table, score_ejection_fraction, scored_group
from heartward_training.export import write_card
from heartward_training.job import Figures, Job

CARD = """\
# Echo Faster R-CNN, version {version}

Boxes the left ventricle at end diastole and end systole, and calls it normal or abnormal (ejection
fraction under 50). A linear map from the boxes' shrinkage and that call gives the ejection fraction.

## Training

`heartward train echo_rcnn`: SE-ResNeXt-{depth}, {origin}, for {steps} steps on
{training_patients} CAMUS `train` patients. {calibration_patients} others gave the map and the interval.

{credit}

## Figures

`heartward evaluate echo_rcnn`, on {group}, who took no part in training or calibration.

The boxes' mean intersection over union is {box_iou:.3f}. The class alone, averaged over a patient's four
frames, has an accuracy of {class_accuracy:.2f} and an AUC of {class_auc:.3f}.

{table}

## Known failures

It shares those of the segmentation model, which checks the view and chooses the frames for it. A box also
misses what happens to the wall between its corners.
"""


def _detection_figures(model: Model, patients: Sequence[Patient]) -> Figures:
    overlaps, abnormal = [], []
    for patient in patients:
        for frames, masks in zip(patient.frames, patient.masks == CAVITY, strict=True):
            sector = find_sector(frames)
            found = detect(model, sector.crop(frames))
            abnormal.append(found.abnormal_probability)
            origin, end = np.reshape(sector.box, (2, 2))
            for box, mask in zip(found.boxes, masks, strict=True):
                pixels = np.argwhere(mask)[:, ::-1]
                given = origin + box.reshape(2, 2) * (end - origin) / FRAME_SIZE
                wanted = np.array([pixels.min(0), pixels.max(0) + 1])
                shared = (np.minimum(given[1], wanted[1]) - np.maximum(given[0], wanted[0])).clip(0).prod()
                overlaps.append(shared / (np.diff([given, wanted], axis=1).prod(2).sum() - shared))
    by_patient = np.reshape(abnormal, (len(patients), -1)).mean(1)
    reduced = np.array([patient.ejection_fraction < PRESERVED_PERCENT for patient in patients])
    return {
        "box_iou": float(np.mean(overlaps)),
        "class_accuracy": float(np.mean((by_patient > 0.5) == reduced)),
        "class_auc": roc_auc_score(reduced, by_patient),
    }


def evaluate(job: Job) -> Figures:
    """Score the served graph, and rewrite the card unless the run is a quick one."""
    patients = scored_patients(job)
    model = load_model(MODEL_NAME, job.models_dir)
    analyser = EchoAnalyser(job.models_dir, Method.FASTER_RCNN)
    figures = _detection_figures(model, patients) | score_ejection_fraction(analyser, patients)
    if not job.quick:
        card = CARD.format(
            version=model.version,
            origin="from pretrained weights"
            if model.settings["pretrained"]
            else "at a quarter width, from scratch",
            credit=CAMUS_CREDIT,
            group=scored_group(patients, job.fold),
            table=figures_table(figures),
            **model.settings,
            **figures,
        )
        write_card(find_model(MODEL_NAME, job.models_dir), card)
    return figures
