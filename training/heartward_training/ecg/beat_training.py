"""Train the beat network on the beats that the analyser itself finds in the training records."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from heartward_analysis.ecg.layout import BEAT_LABELS, HISTORY_BEATS, RATE_HZ, Beat, Second, Times, Trait
from heartward_analysis.ecg.lethal import VT_BEATS, VT_INTERVAL_S
from heartward_analysis.ecg.reader import Reader
from heartward_analysis.model_folder import Model
from heartward_training.ecg.beat_network import RHYTHM_BEATS, BeatNetwork
from heartward_training.ecg.crops import Faults, stretched, typical_size
from heartward_training.ecg.databases import Record
from heartward_training.ecg.scoring import MATCH_WINDOW_S
from heartward_training.ecg.strips import ALARM_WINDOW_S, CONDUCTED, TICKS_PER_S, UNKNOWN, Strip
from heartward_training.ecg.wave_training import known_loss, muon
from heartward_training.job import Job
from heartward_training.loop import fit

BATCH = 256
RATE, DECAY = 0.008, 0.1
RHYTHM_WEIGHT = 0.5
# How many altered copies of each record are read, and each database's share of the examples.
COPIES = {"mitdb": 3, "svdb": 2, "vfdb": 1, "cinc2015": 1, "cinc2017": 1, "ptb-xl": 1, "chapman": 2}
SHARES = {"mitdb": 31, "svdb": 38, "vfdb": 3, "cinc2015": 2, "cinc2017": 18, "ptb-xl": 4, "chapman": 4}
# Beats that are not normal are drawn this much more often than they occur.
ECTOPIC_BOOST = 4.0
# Added to the logits of N, S, V, F and Q afterwards: these gave the best F1 on held-out folds.
CLASS_BIASES = (0.0, 0.5, -0.5, 0.0, 0.0)
# The wave network has met these patients, so is surer of them than it will be of new ones.
# Noise of this size on its logits keeps the beat network from leaning on them alone.
WAVE_TRAITS = [Trait.VENTRICULAR, Trait.SUPRAVENTRICULAR, Trait.ATRIAL_FIBRILLATION]
WAVE_JITTER = 0.35
NOISY_STRETCH_S = 60
# Whatever is found here, beat or artefact, is not ventricular.
NOT_VENTRICULAR = "v"
# The classes that a label allows. What is no beat at all is unclassifiable.
_ALLOWED = {
    **{label: label for label in BEAT_LABELS},
    "Q": "NQ",
    CONDUCTED: "NS",
    NOT_VENTRICULAR: "NSQ",
    "": "Q",
}


@dataclass(slots=True)
class Examples:
    """Beats in order, each stream's led by empty ones so that a history is a slice of `traits`."""

    pairs: NDArray[np.float16]
    traits: NDArray[np.float16]
    following: NDArray[np.float16]
    allowed: NDArray[np.bool_]
    fibrillating: NDArray[np.float32]
    odds: Times

    def inputs(self, rows: NDArray[np.intp]) -> tuple[Tensor, Tensor]:
        """The pairs and histories that the network takes for some beats."""
        earlier = self.traits[rows[:, None] + np.arange(2 - HISTORY_BEATS, 1)]
        histories = np.concatenate([earlier, self.following[rows, None]], 1)
        return torch.from_numpy(self.pairs[rows]).float(), torch.from_numpy(histories).float()


def gather_examples(model: Model, job: Job, strips: Mapping[str, list[Strip]]) -> Examples:
    """Read altered copies of the strips with the wave network, and label the beats that it finds."""
    rng, reader = np.random.default_rng(0), Reader(model)
    faults = Faults(job.data_dir, rng)
    parts = []
    for database, copies in COPIES.items():
        met: Counter[Record] = Counter()
        found = []
        # A Holter record is here twice, the second time with runs of beats.
        for strip in strips[database] * copies:
            found.append(read_examples(reader, strip, *_altered(strip, met[strip.record], faults, rng)))
            met[strip.record] += 1
        total = sum(part.odds.sum() for part in found)
        for part in found:
            part.odds *= SHARES[database] / max(total, 1)
        parts += found
    return Examples(*(np.concatenate([getattr(part, name) for part in parts]) for name in Examples.__slots__))


def train_beats(
    examples: Examples,
    steps: int,
    network: BeatNetwork | None = None,
    *,
    rate: float = RATE,
    decay: float = DECAY,
    jitter: float = WAVE_JITTER,
    rhythm_weight: float = RHYTHM_WEIGHT,
) -> BeatNetwork:
    """Train a new network. `heartward tune` varies it and the options."""
    network, batches = network or BeatNetwork(), _batches(examples, steps, jitter)
    fit(
        network,
        lambda _: _loss(network, rhythm_weight, *next(batches)),
        steps=steps,
        optimiser=muon(network, rate, decay),
        bfloat16=True,
    )
    with torch.no_grad():
        network.get_parameter("classes.5.bias").add_(torch.tensor(CLASS_BIASES))
    return network


def _altered(strip: Strip, copy: int, faults: Faults, rng: np.random.Generator) -> tuple[Times, float]:
    """A lead at the analysis rate, and the speed at which it is played. The first copy is as recorded."""
    speed = float(np.exp(rng.uniform(-0.18, 0.18))) if copy else 1.0
    times_s = np.arange(int(strip.duration_s / speed) * RATE_HZ) / RATE_HZ
    leads = len(strip.leads)
    microvolts = stretched(
        strip.leads[(copy == 2) % leads if leads <= 2 else rng.integers(leads)], 0, speed, times_s
    )
    if leads == 2 and copy > 2:
        microvolts = stretched(strip.leads[0], 0, speed, times_s) + rng.normal(0, 0.7) * stretched(
            strip.leads[1], 0, speed, times_s
        )
        size_uv = typical_size(microvolts)
        for part in np.array_split(microvolts, len(times_s) // (NOISY_STRETCH_S * RATE_HZ) + 1):
            part += faults.noise(times_s[: len(part)]) * size_uv * np.exp(rng.uniform(-5.5, -0.8))
    return microvolts * rng.choice((-1, 1)), speed


def read_examples(reader: Reader, strip: Strip, microvolts: Times, speed: float) -> Examples:
    """Find the beats in one lead of a strip that is played at a speed, and label them."""
    stream = reader.open(float(RATE_HZ))
    stream.feed(microvolts)
    stream.flush()
    found = [
        (one.beats[:, Beat.TIME_S], one.pairs.astype(np.float16), one.histories[:, -2:].astype(np.float16))
        for one in reader.advance([stream])
    ]
    reader.close(stream)
    times_s, pairs, traits = (np.concatenate(column) for column in zip(*found, strict=True))
    allowed, fibrillating = _targets(strip, times_s * speed)
    if strip.record.database == "cinc2015":
        _label_alarm(strip, times_s * speed, traits[:, 0], allowed)
    ectopic = ~allowed[:, BEAT_LABELS.index("N")]
    odds = np.where(ectopic, ECTOPIC_BOOST, 1.0) * (~allowed.all(axis=1) | (fibrillating != UNKNOWN))
    columns = (pairs, traits[:, 0], traits[:, 1], allowed, fibrillating, odds)
    return Examples(*(np.concatenate([np.zeros((HISTORY_BEATS, *c.shape[1:]), c.dtype), c]) for c in columns))


def _targets(strip: Strip, times_s: Times) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
    ticks = np.minimum((times_s * TICKS_PER_S).astype(int), len(strip.beats_known) - 1)
    known_s = np.r_[-1e9, strip.beat_times_s, 1e9]
    nearest = np.searchsorted((known_s[:-1] + known_s[1:]) / 2, times_s)
    labels = np.where(
        np.abs(known_s[nearest] - times_s) < MATCH_WINDOW_S,
        np.r_[[""], strip.beat_classes, [""]][nearest],
        "",
    )
    allowed = np.ones((len(times_s), len(BEAT_LABELS)), bool)
    for label, classes in _ALLOWED.items():
        allowed[(labels == label) & strip.beats_known[ticks]] = [one in classes for one in BEAT_LABELS]
    if strip.record.database == "vfdb":
        tachycardia = strip.rhythm[Second.VENTRICULAR_RHYTHM, ticks] > strip.rhythm[
            Second.FIBRILLATION, ticks
        ].clip(0)
        allowed[tachycardia] = [one == "V" for one in BEAT_LABELS]
    rhythm = strip.rhythm[Second.ATRIAL_FIBRILLATION, ticks]
    lately = rhythm[np.maximum(np.arange(len(rhythm))[:, None] - np.arange(RHYTHM_BEATS), 0)]
    return allowed, np.where(lately.min(axis=1) == UNKNOWN, UNKNOWN, lately.mean(axis=1)).astype(np.float32)


def _label_alarm(
    strip: Strip, times_s: Times, traits: NDArray[np.float16], allowed: NDArray[np.bool_]
) -> None:
    """Label fast beats before a VT alarm: the oddest run is ventricular if it was true, else none is."""
    kind, true = strip.record.alarm()
    runs = np.flatnonzero(times_s > strip.duration_s - ALARM_WINDOW_S - 2)[: 1 - VT_BEATS, None] + np.arange(
        VT_BEATS
    )
    runs = runs[times_s[runs[:, -1]] - times_s[runs[:, 0]] < (VT_BEATS - 1) * VT_INTERVAL_S]
    if not len(runs):
        return
    if kind == "Ventricular_Tachycardia" and true:
        oddness = traits[:, Trait.QRS_LIKENESS] + traits[:, Trait.VENTRICULAR] - traits[:, Trait.INTERVAL]
        allowed[runs[oddness[runs].sum(axis=1).argmax()]] = [one == "V" for one in BEAT_LABELS]
    elif kind == "Ventricular_Tachycardia":
        allowed[runs] = [one != "V" for one in BEAT_LABELS]


def _batches(
    examples: Examples, steps: int, spread: float
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    rng = np.random.default_rng(0)
    for rows in rng.choice(len(examples.odds), (steps, BATCH), p=examples.odds / examples.odds.sum()):
        pairs, histories = examples.inputs(rows)
        jitter = spread * torch.randn(BATCH, 1, len(WAVE_TRAITS))
        histories[:, :, WAVE_TRAITS] += jitter * histories[:, :, [Trait.PRESENT]]
        yield (
            pairs,
            histories,
            torch.from_numpy(examples.allowed[rows]),
            torch.from_numpy(examples.fibrillating[rows]),
        )


def _loss(
    network: BeatNetwork,
    rhythm_weight: float,
    pairs: Tensor,
    histories: Tensor,
    allowed: Tensor,
    fibrillating: Tensor,
) -> Tensor:
    classes, rhythm = network(pairs, histories)
    class_loss = -functional.log_softmax(classes.float(), 1).masked_fill(~allowed, -1e4).logsumexp(1).mean()
    return class_loss + rhythm_weight * known_loss(rhythm[:, 0], fibrillating)
