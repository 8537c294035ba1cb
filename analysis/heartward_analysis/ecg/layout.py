"""The rates and array layouts that the networks, the kernels and training agree on."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

MODEL_NAME = "ecg"

# Every lead is analysed at this rate, in blocks of one second.
RATE_HZ = 128
# The wave network describes the signal in frames of this many samples.
FRAME_SAMPLES = 8
FRAME_RATE_HZ = RATE_HZ // FRAME_SAMPLES
# The resampler reaches this far to each side, so the analysed signal lags the input by as much.
RESAMPLER_LAG_S = 0.125
# The wave network sees this far past the second that it describes.
LOOKAHEAD_S = 1
# Where that network carries its past as bytes, this one stands for nothing.
ZERO_CODE = 128

Floats = NDArray[np.float32]
Times = NDArray[np.float64]
Indices = NDArray[np.int64]


class Frame(IntEnum):
    """The wave network's outputs for a frame. All but the offset are logits."""

    QRS = 0
    # From the frame's middle to the beat, in frames.
    OFFSET = 1
    VENTRICULAR = 2
    SUPRAVENTRICULAR = 3
    # Each of these starts a run of one output for each sample of the frame.
    IN_P_WAVE = 4
    IN_QRS = 4 + FRAME_SAMPLES
    WIDTH = 4 + 2 * FRAME_SAMPLES


class Second(IntEnum):
    """The wave network's logits for a second."""

    FIBRILLATION = 0
    # Ventricular tachycardia, flutter or fibrillation.
    VENTRICULAR_RHYTHM = 1
    ATRIAL_FIBRILLATION = 2
    NOISE = 3
    # The ventricles have truly stopped, as against a lead that does not show them.
    STANDSTILL = 4


# A beat's shape runs from before its P wave to the end of its T wave.
SHAPE_BEFORE = 36
SHAPE_SAMPLES = 88
# The beat network sees this many beats. The one being classed is the last but one.
HISTORY_BEATS = 40
# Intervals are given as the logarithm of their ratio to this.
TYPICAL_INTERVAL_S = 0.8


class Trait(IntEnum):
    """What the beat network is told of each beat in the history. Ratios are logarithms."""

    PRESENT = 0
    INTERVAL_KNOWN = 1
    INTERVAL = 2
    INTERVAL_TO_MEDIAN = 3
    INTERVAL_TO_PREVIOUS = 4
    # Against the mean of the last minutes, and against the median in units of the usual spread.
    INTERVAL_TO_LONG_TERM = 5
    INTERVAL_SURPRISE = 6
    QRS = 7
    VENTRICULAR = 8
    SUPRAVENTRICULAR = 9
    ATRIAL_FIBRILLATION = 10
    NOISE = 11
    P_WAVE = 12
    # These compare the beat with the patient's usual one.
    QRS_LIKENESS = 13
    P_LIKENESS = 14
    T_LIKENESS = 15
    SIZE_TO_USUAL = 16
    SLOPE_TO_USUAL = 17
    WIDTH_TO_USUAL = 18
    USUAL_VENTRICULAR = 19
    USUAL_LIKENESS = 20
    USUAL_P_LIKENESS = 21
    # These describe the family of like beats that it belongs to.
    FAMILY_SHARE = 22
    FAMILY_VENTRICULAR = 23
    FAMILY_INTERVAL = 24
    FAMILY_P_WAVE = 25


class Beat(IntEnum):
    """What the rules are told of a beat. The last three come from the beat network."""

    TIME_S = 0
    # The second of the stream, counted from 0, whose arrival completed the beat.
    SECOND = 1
    QRS = 2
    PR_INTERVAL_MS = 3
    QRS_WIDTH_MS = 4
    # Since the beat before.
    P_WAVES = 5
    # Which family of like beats it joined, and which was the usual one.
    FAMILY = 6
    USUAL_FAMILY = 7
    # Where the wave network put it, before it was lined up with its family. Rates and silences are
    # timed by this, so that a limit is judged alike however long the analysis has known the patient.
    FOUND_S = 8
    LABEL = 9
    VENTRICULAR = 10
    ATRIAL_FIBRILLATION = 11


BEAT_LABELS = "NSVFQ"
# The rules are told of a second its `Second` logits, then these.
MISSING_SHARE = len(Second)
NEWEST_BEAT_S = MISSING_SHARE + 1
SECOND_COLUMNS = NEWEST_BEAT_S + 1
