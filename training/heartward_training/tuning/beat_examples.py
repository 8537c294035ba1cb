"""The beats that the beat network is trained and validated on, as one wave network finds them."""

import logging
import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from heartward_analysis.ecg.layout import RATE_HZ
from heartward_analysis.ecg.reader import Reader
from heartward_analysis.model_folder import Model, checksum
from heartward_shared.errors import HeartwardError
from heartward_training.ecg.beat_training import COPIES, Examples, gather_examples, read_examples
from heartward_training.ecg.crops import stretched
from heartward_training.ecg.runs import with_runs
from heartward_training.ecg.strips import Strip, load_strips
from heartward_training.job import Job
from heartward_training.tuning.own_records import validation_patients
from heartward_training.tuning.own_strips import USABLE, own_strip
from heartward_training.tuning.task import Sources

_LOG = logging.getLogger(__name__)

# The held-out databases with beat labels and with rhythm labels. MIT-BIH's only held-out part is the test.
BEAT_DATABASE, RHYTHM_DATABASE = "svdb", "cinc2017"
HOLTER_DATABASES = ("mitdb", "svdb")
# The user's beats fill this share of each batch, unless they are so few that each would be drawn
# more than this many times as often as a public one, and be learnt by heart.
OWN_SHARE = 0.3
MAX_OWN_EMPHASIS = 50
# The user's records are learnt at these speeds, and upside down too.
OWN_SPEEDS = (0.9, 1.0, 1.1)


@dataclass(frozen=True, slots=True)
class Split:
    """Examples to train on, and those of other patients to validate on."""

    training: Examples
    beats: Examples
    rhythms: Examples
    own: Examples | None


def split_examples(sources: Sources, model: Model, fold: int) -> Split:
    """Hold out a fold of the public patients and a third of the user's. It is kept in the work folder."""
    job = sources.job
    key = checksum(
        repr((model.version, fold, job.quick, job.data_dir, sources.own and sources.own.digest)).encode()
    )
    path = job.work_dir / "tune" / f"examples-{key[:12]}.pickle"
    if path.exists():
        kept: Split = pickle.loads(path.read_bytes())
        return kept
    own_training, own_validation = _own_strips(sources)
    _LOG.info("finding the beats of the validation patients")
    reader = Reader(model)
    beats, rhythms = (
        _read_all(reader, [strip for strip in load_strips(job, database) if strip.record.fold == fold])
        for database in (BEAT_DATABASE, RHYTHM_DATABASE)
    )
    if not beats.odds.any():
        raise HeartwardError(
            f"the ECG model {model.version} finds no beats in the validation patients: "
            "use one that was trained without --quick"
        )
    own = _read_all(reader, own_validation) if own_validation else None
    split = Split(_training_examples(job, model, fold, own_training), beats, rhythms, own)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".partial").write_bytes(pickle.dumps(split))
    path.with_suffix(".partial").replace(path)
    return split


def all_examples(sources: Sources, model: Model) -> Examples:
    """The examples of every patient that the model may learn from."""
    training, validation = _own_strips(sources)
    return _training_examples(sources.job, model, model.settings["held_out_fold"], training + validation)


def _own_strips(sources: Sources) -> tuple[list[Strip], list[Strip]]:
    if sources.own is None:
        return [], []
    strips = {record: strip for record in sources.own.records if (strip := own_strip(record))}
    held_out = validation_patients(sources.own, list(strips), USABLE)
    return (
        [strip for record, strip in strips.items() if record.patient not in held_out],
        [strip for record, strip in strips.items() if record.patient in held_out],
    )


def _training_examples(job: Job, model: Model, fold: int | None, own: list[Strip]) -> Examples:
    _LOG.info("finding the beats of the training patients")
    rng, strips = np.random.default_rng(0), {}
    for database in COPIES:
        kept = [strip for strip in load_strips(job, database) if fold is None or strip.record.fold != fold]
        strips[database] = kept + [with_runs(strip, rng) for strip in kept if database in HOLTER_DATABASES]
    public = gather_examples(model, job, strips)
    if not own:
        return public
    added = _read_all(Reader(model), own, OWN_SPEEDS, (1, -1))
    weight = min(
        OWN_SHARE / (1 - OWN_SHARE) * public.odds.sum() / max(added.odds.sum(), 1),
        MAX_OWN_EMPHASIS * public.odds[public.odds > 0].mean(),
    )
    return _joined([public, replace(added, odds=added.odds * weight)])


def _read_all(
    reader: Reader, strips: list[Strip], speeds: Sequence[float] = (1.0,), polarities: Sequence[int] = (1,)
) -> Examples:
    def played(strip: Strip, speed: float, polarity: int) -> Examples:
        times_s = np.arange(int(strip.duration_s / speed * RATE_HZ)) / RATE_HZ
        return read_examples(reader, strip, polarity * stretched(strip.leads[0], 0, speed, times_s), speed)

    return _joined(played(strip, speed, sign) for strip in strips for speed in speeds for sign in polarities)


def _joined(parts: Iterable[Examples]) -> Examples:
    listed = list(parts)
    return Examples(
        *(np.concatenate([getattr(part, name) for part in listed]) for name in Examples.__slots__)
    )
