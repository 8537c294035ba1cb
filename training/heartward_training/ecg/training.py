"""Train the ECG model: the wave network, then the beat network on what that finds.

Each stage's weights stay in the work folder and are used again, so an interrupted run loses little.
"""

from pathlib import Path

import numpy as np
import torch

from heartward_analysis.ecg.analyser import BEAT_GRAPH
from heartward_analysis.ecg.layout import HISTORY_BEATS, MODEL_NAME, SHAPE_SAMPLES, Trait
from heartward_analysis.ecg.reader import WAVE_GRAPH
from heartward_analysis.model_folder import Model, open_session
from heartward_shared.errors import HeartwardError
from heartward_training.ecg.beat_network import BeatNetwork
from heartward_training.ecg.beat_training import gather_examples, train_beats
from heartward_training.ecg.databases import FOLDS
from heartward_training.ecg.quantisation import quantised_graph
from heartward_training.ecg.runs import with_runs
from heartward_training.ecg.strips import Strip, load_strips
from heartward_training.ecg.wave_network import WaveNetwork
from heartward_training.ecg.wave_training import SHARES, Sampler, label_waves, train_waves
from heartward_training.export import export_graph, write_model
from heartward_training.job import Job

# The steps and peak learning rate of each stage of the wave network. The first learns from the databases as
# they are. The second adds made runs of beats, and the first's own P waves on 12-lead records.
FIRST_STAGE = (8000, 0.012)
SECOND_STAGE = (3000, 0.005)
# The model of all the patients goes on from fold 0's.
FINAL_STAGE = (11_000, 0.007)
BEAT_STEPS = 3000
QUICK_STEPS = 10
# The ranges of the 8-bit graph come from this many batches.
RANGE_BATCHES = 12


def train_fold(job: Job, fold: int | None, models_dir: Path) -> None:
    """Write the model that holds out a fold, or none."""
    if fold is not None and fold >= FOLDS:
        raise HeartwardError(f"the ECG folds are 0 to {FOLDS - 1}")
    waves, strips = trained_waves(job, fold)
    graph = export_waves(waves, job, strips)
    examples = gather_examples(Model(MODEL_NAME, "", {}, {WAVE_GRAPH: open_session(graph)}), job, strips)
    if job.quick:
        # After so few steps the wave network may find no beat, so the empty rows are drawn too.
        examples.odds += 1
    torch.manual_seed(0)
    beats = train_beats(examples, QUICK_STEPS if job.quick else BEAT_STEPS)
    graphs = {WAVE_GRAPH: graph, BEAT_GRAPH: export_beats(beats)}
    write_model(models_dir / MODEL_NAME, graphs, {"held_out_fold": fold})


def trained_waves(job: Job, fold: int | None) -> tuple[WaveNetwork, dict[str, list[Strip]]]:
    """The wave network that holds out a fold, and the strips that it has learnt from."""
    everything = {database: load_strips(job, database) for database in SHARES}
    torch.manual_seed(fold or 0)
    network = WaveNetwork()
    _stage(network, job, _outside(everything, fold or 0), f"fold{fold or 0}-first", *FIRST_STAGE)
    rng = np.random.default_rng(0)
    for database in ("mitdb", "svdb"):
        everything[database] += [with_runs(strip, rng) for strip in everything[database]]
    label_waves(network, everything["ptb-xl"] + everything["chapman"])
    _stage(network, job, _outside(everything, fold or 0), f"fold{fold or 0}-second", *SECOND_STAGE)
    if fold is None:
        _stage(network, job, everything, "final", *FINAL_STAGE)
    return network, _outside(everything, fold)


def _outside(strips: dict[str, list[Strip]], fold: int | None) -> dict[str, list[Strip]]:
    return {
        database: [strip for strip in group if fold is None or strip.record.fold != fold]
        for database, group in strips.items()
    }


def _stage(
    network: WaveNetwork, job: Job, strips: dict[str, list[Strip]], name: str, steps: int, rate: float
) -> None:
    if job.quick:
        name, steps = f"quick-{name}", QUICK_STEPS
    path = job.work_dir / f"{name}.pt"
    if path.exists():
        network.load_state_dict(torch.load(path))
    else:
        train_waves(network, job, strips, name=name, steps=steps, rate=rate)
        torch.save(network.state_dict(), path)


def export_waves(network: WaveNetwork, job: Job, strips: dict[str, list[Strip]]) -> bytes:
    """The wave network's graph, for any number of streams and seconds, with ranges that suit the strips."""
    sampler = Sampler(job, strips, seed=0)
    return quantised_graph(
        network, np.concatenate([sampler.batch(step).levelled for step in range(RANGE_BATCHES)])
    )


def export_beats(network: BeatNetwork) -> bytes:
    """The beat network's graph."""
    example = {
        "pairs": torch.randn(3, 2, SHAPE_SAMPLES),
        "histories": torch.rand(3, HISTORY_BEATS, len(Trait)),
    }
    return export_graph(network, example, ["classes", "rhythm"])
