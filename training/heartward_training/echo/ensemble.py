"""Train, export and calibrate the segmentation ensemble."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch

from heartward_analysis.echo import EchoRefusedError, View
from heartward_analysis.echo.analyser import segmentation_readings
from heartward_analysis.echo.beats import Beat, outline_beats
from heartward_analysis.echo.segmenter import MODEL_NAME, Segmenter, network_input
from heartward_analysis.model_folder import Model, checksum, open_session
from heartward_training.echo.calibrate import fit_calibrations
from heartward_training.echo.camus import Patient, split_fold, training_patients
from heartward_training.echo.compact import compact_weights
from heartward_training.echo.network import ServedPair
from heartward_training.echo.segmentation import train_member
from heartward_training.export import export_graph, write_model
from heartward_training.job import Job

_LOG = logging.getLogger(__name__)

# Each member leaves out a different fold, on which it is calibrated. One is the quickest to serve.
MEMBER_COUNT = 1
STEPS = 5000
QUICK_STEPS = 4


def train(job: Job) -> None:
    """Write the ensemble's folder. An interrupted run resumes where it stopped."""
    patients = training_patients(job)
    steps, member_count = (QUICK_STEPS, 1) if job.quick else (STEPS, MEMBER_COUNT)
    run = checksum(repr([steps, [patient.name for patient in patients]]).encode())[:8]
    graphs, held_out = {}, []
    saved = [job.work_dir / f"{run}-member-{index}.onnx" for index in range(member_count)]
    for index, path in enumerate(saved):
        seen, unseen = split_fold(patients, index)
        if not path.exists():
            _LOG.info("member %d of %d learns from %d patients", index + 1, member_count, len(seen))
            _train_graph(seen, steps, index, path)
        name = f"member-{index}"
        graphs[name] = path.read_bytes()
        segmenter = Segmenter(Model(MODEL_NAME, run, {}, {name: open_session(graphs[name])}))
        held_out += [(_beats(segmenter, patient), patient.ejection_fraction) for patient in unseen]
    settings = {
        "calibrations": fit_calibrations(held_out, segmentation_readings, reading_count=1),
        "calibration_patients": len(held_out),
        "training_patients": len(patients),
        "steps": steps,
    }
    write_model(job.models_dir / MODEL_NAME, graphs, settings)
    for path in saved:
        path.unlink()


def _train_graph(patients: Sequence[Patient], steps: int, seed: int, path: Path) -> None:
    network = train_member(patients, steps=steps, seed=seed, checkpoint=path.with_suffix(".pt"))
    example = {"pair": torch.from_numpy(network_input(patients[0].frames[0]))}
    served = ServedPair(network).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    path.write_bytes(compact_weights(export_graph(served, example, ["logits"], free_axes={"pair": []})))


def _beats(segmenter: Segmenter, patient: Patient) -> dict[View, Beat]:
    """Measure the views that the service would not refuse."""
    beats = {}
    for view in View:
        with suppress(EchoRefusedError):
            (beats[view],) = outline_beats(segmenter, patient.study([view]).loops)
    return beats
