"""Gather a file's leads into the standard twelve."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.signal import resample_poly

from heartward_analysis.twelve_lead.beats import LEADS, RATE_HZ, UnreadableEcgError
from heartward_shared.formats import Recording

# A resting ECG, as in the training sets.
STRIP_S = 10
# Shorter strips hold too few beats to judge a rhythm.
MIN_STRIP_S = 5
# How far into a long recording a readable strip is looked for.
MAX_SEARCH_S = 300
# Up to this share of a lead's samples may be missing, and is bridged.
MAX_MISSING_SHARE = 0.02
# Electrode noise alone spans more than this.
FLAT_MV = 0.02
# The networks learn with a tenth of their leads blanked, so they bear the loss of two.
MAX_FLAT_LEADS = 2
# A median lead that spans more than this is in another unit than it says.
MAX_SPAN_MV = 20

_NAME = re.compile(r"(?<![a-z0-9])(?:(?:ml|d)?(i{1,3})|(-?avr|av[lf]|v[1-6]))(?![a-z0-9])")
_BY_LOWER_CASE = {lead.lower(): lead for lead in LEADS}
# Each limb lead as a sum of I and II, by Einthoven and Goldberger.
_LIMB = {"I": (1, 0), "II": (0, 1), "III": (-1, 1), "aVR": (-0.5, -0.5), "aVL": (1, -0.5), "aVF": (-0.5, 1)}


@dataclass(frozen=True, slots=True)
class Strip:
    """Up to `STRIP_S` of `LEADS`, at the file's own rate."""

    millivolts: NDArray[np.float64]
    sample_rate_hz: float
    start_s: float = 0.0

    def to_bytes(self) -> bytes:
        """Pack the signal, which is all that is kept of an upload."""
        return msgspec.msgpack.encode(
            (self.millivolts.astype("<f4").tobytes(), self.sample_rate_hz, self.start_s)
        )

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Strip":
        """Unpack what `to_bytes` gave."""
        samples, sample_rate_hz, start_s = msgspec.msgpack.decode(packed, type=tuple[bytes, float, float])
        return cls(
            np.frombuffer(samples, "<f4").reshape(len(LEADS), -1).astype(float), sample_rate_hz, start_s
        )

    @property
    def flat_leads(self) -> tuple[str, ...]:
        """The leads that carry no signal."""
        spans = np.fmax.reduce(self.millivolts, axis=1) - np.fmin.reduce(self.millivolts, axis=1)
        return tuple(lead for lead, span in zip(LEADS, spans, strict=True) if span < FLAT_MV)

    def resampled(self) -> NDArray[np.float64]:
        """Check the signal, bridge its small gaps, and give it at `RATE_HZ`."""
        missing = np.isnan(self.millivolts)
        if missing.mean(axis=1).max() > MAX_MISSING_SHARE:
            raise UnreadableEcgError(
                f"lead {LEADS[missing.sum(axis=1).argmax()]} has too many missing samples"
            )
        if len(self.flat_leads) > MAX_FLAT_LEADS:
            raise UnreadableEcgError(
                f"leads {', '.join(self.flat_leads)} are flat: check the electrodes and the unit"
            )
        samples = np.arange(missing.shape[1])
        whole = np.array(
            [
                np.interp(samples, samples[~gap], lead[~gap])
                for lead, gap in zip(self.millivolts, missing, strict=True)
            ]
        )
        if (span := np.median(np.ptp(whole, axis=1))) > MAX_SPAN_MV:
            raise UnreadableEcgError(f"its leads span {span:,.0f} mV, which no heart gives: check the unit")
        ratio = Fraction(RATE_HZ / self.sample_rate_hz).limit_denominator(1000)
        return resample_poly(whole, ratio.numerator, ratio.denominator, axis=1, padtype="line")


def strips(recordings: Sequence[Recording]) -> Iterator[Strip]:
    """Cut the start of a recording into strips, whatever the order and spelling of its leads."""
    named = _by_name(recordings)
    rate_hz = next(iter(named.values()))[0].sample_rate_hz
    if any(recording.sample_rate_hz != rate_hz for recording, _ in named.values()):
        raise UnreadableEcgError("its leads have different sample rates")
    available = min(recording.sample_count for recording, _ in named.values())
    if available < MIN_STRIP_S * rate_hz:
        raise UnreadableEcgError(f"it lasts {available / rate_hz:.1f} s, and {MIN_STRIP_S} s are needed")
    count = min(available, round(MAX_SEARCH_S * rate_hz))
    leads = {lead: sign * _millivolts(recording, count) for lead, (recording, sign) in named.items()}
    limb = [lead for lead in _LIMB if lead in leads][:2]
    basis = np.linalg.solve([_LIMB[lead] for lead in limb], [leads[lead] for lead in limb])
    twelve = np.array([leads[lead] if lead in leads else np.array(_LIMB[lead]) @ basis for lead in LEADS])
    length = round(STRIP_S * rate_hz)
    for start in range(0, max(count - length, 0) + 1, length):
        yield Strip(twelve[:, start : start + length], float(rate_hz), start / rate_hz)


def _by_name(recordings: Sequence[Recording]) -> dict[str, tuple[Recording, int]]:
    """Find each standard lead, with the sign that undoes the Cabrera order's inverted aVR."""
    named: dict[str, tuple[Recording, int]] = {}
    for recording in recordings:
        if match := _NAME.search(re.sub(r"(?<=\w)-", " ", recording.lead.lower())):
            name = match[1] or match[2]
            lead = _BY_LOWER_CASE[name.lstrip("-")]
            if lead in named:
                raise UnreadableEcgError(f"two of its signals are lead {lead}")
            named[lead] = (recording, -1 if name.startswith("-") else 1)
    derivable = _LIMB.keys() if len(named.keys() & _LIMB.keys()) >= 2 else ()
    if absent := [lead for lead in LEADS if lead not in named and lead not in derivable]:
        found = ", ".join(repr(recording.lead) for recording in recordings[: len(LEADS)])
        raise UnreadableEcgError(
            f"it is not a twelve-lead ECG: it has {found}, and lacks {', '.join(absent)}"
        )
    return named


def _millivolts(recording: Recording, count: int) -> NDArray[np.float64]:
    chunks, total = [], 0
    for chunk in recording.microvolt_chunks():
        chunks.append(chunk)
        total += len(chunk)
        if total >= count:
            break
    return np.concatenate(chunks)[:count] / 1000
