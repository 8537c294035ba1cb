"""A user's own single-lead records as the labelled strips that the beat network learns from."""

import logging

import numpy as np

from heartward_analysis.ecg.layout import Second
from heartward_shared.alerts import AlertKind
from heartward_shared.errors import HeartwardError
from heartward_shared.formats import read_recording
from heartward_training.ecg.beat_training import NOT_VENTRICULAR
from heartward_training.ecg.databases import FIBRILLATION_RHYTHMS, Record
from heartward_training.ecg.scoring import MATCH_WINDOW_S
from heartward_training.ecg.strips import STRIP_RATE_HZ, TICKS_PER_S, UNKNOWN, Strip, at_strip_rate
from heartward_training.tuning.own_records import FalseAlert, OwnRecord

_LOG = logging.getLogger(__name__)

# A false alert of these kinds says that its beats were not ventricular. Frequent PVCs can be false though
# some were, and the other kinds rest on the wave network or on a rate, which are not tuned.
VENTRICULAR_KINDS = (AlertKind.VENTRICULAR_TACHYCARDIA, AlertKind.BIGEMINY)
TEACHING_KINDS = (*VENTRICULAR_KINDS, AlertKind.ATRIAL_FIBRILLATION)
USABLE = f"beat labels (.atr), or to be a false alert of {', '.join(TEACHING_KINDS)}"
# A late alert does not say when it became certain. None of these kinds takes less than this.
SHORTEST_EPISODE_S = 3.0


def own_strip(record: OwnRecord) -> Strip | None:
    """Label a record's first lead, or give None if it has nothing to teach."""
    alert, annotated = record.false_alert, record.header.with_suffix(".atr").exists()
    if not annotated and (alert is None or alert.kind not in TEACHING_KINDS):
        _LOG.warning("left out %s: it needs %s", record.header.name, USABLE)
        return None
    try:
        recording = read_recording(record.header)
        leads = at_strip_rate(recording.microvolts()[None], recording.sample_rate_hz)
        limit = float(np.finfo(np.float16).max)
        ticks = leads.shape[1] * TICKS_PER_S // STRIP_RATE_HZ + 1
        strip = Strip(
            Record("own", record.header),
            leads.clip(-limit, limit).astype(np.float16),
            np.full((len(Second), ticks), UNKNOWN, np.int8),
            np.zeros(ticks, bool),
        )
        if annotated:
            _label_annotated(strip)
        elif alert is not None:
            _label_false_alert(strip, alert)
    except (HeartwardError, OSError, ValueError) as error:
        raise HeartwardError(f"{record.header}: {error}") from error
    return strip


def _label_annotated(strip: Strip) -> None:
    labels = strip.record.labels()
    rhythm = labels.rhythm_at(strip.ticks_s)
    strip.beat_times_s, strip.beat_classes = labels.beat_times_s, labels.beat_classes
    if len(labels.beat_times_s):
        labelled = (strip.ticks_s >= labels.beat_times_s[0]) & (strip.ticks_s <= labels.beat_times_s[-1])
        strip.beats_known = labelled & ~np.isin(rhythm, FIBRILLATION_RHYTHMS)
    # A record with no rhythm label says nothing of fibrillation.
    if len(labels.rhythms) > 1:
        strip.rhythm[Second.ATRIAL_FIBRILLATION] = np.where(rhythm == "AFL", UNKNOWN, rhythm == "AFIB")


def _label_false_alert(strip: Strip, alert: FalseAlert) -> None:
    """Only the signal that raised the alert is known to be innocent."""
    end_s = alert.raised_s or alert.onset_s + SHORTEST_EPISODE_S
    during = (strip.ticks_s >= alert.onset_s - 1 / TICKS_PER_S) & (strip.ticks_s <= end_s)
    if alert.kind in VENTRICULAR_KINDS:
        # Marks this close together label every beat that the analyser may find.
        strip.beat_times_s = np.arange(alert.onset_s - 1, end_s + 1, MATCH_WINDOW_S)
        strip.beat_classes = np.full(len(strip.beat_times_s), NOT_VENTRICULAR)
        strip.beats_known = during
    else:
        strip.rhythm[Second.ATRIAL_FIBRILLATION, during] = 0
