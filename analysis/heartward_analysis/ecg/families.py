"""Learn a patient's beat shapes as they arrive: like beats form families, and one is the usual beat."""

import math

import numpy as np

from heartward_analysis.ecg.compiled import helper, summing_helper
from heartward_analysis.ecg.conditioning import dot
from heartward_analysis.ecg.layout import SHAPE_BEFORE, SHAPE_SAMPLES, TYPICAL_INTERVAL_S, Floats, Trait

FAMILIES = 6
# The parts of a shape, in samples.
P_START, QRS_START, QRS_END = 2, SHAPE_BEFORE - 10, SHAPE_BEFORE + 14
# A beat this like a family's QRS joins it.
SAME_FAMILY = 0.88
# Each beat takes this from every family's weight, which so remembers about three minutes.
FORGETTING = 0.005
# A grown family moves this far towards each new member.
LEARNING_RATE = 0.06
# A tachycardia must not be learnt as the usual beat: a family whose beats are all over 100 a minute
# counts for this much.
FAST_DISCOUNT = 0.03
FAST_INTERVAL = math.log(0.6 / TYPICAL_INTERVAL_S)
# The most, in samples, that a beat is moved to line up with its family.
MAX_SHIFT = 2

FAMILY = np.dtype(
    [
        ("shape", "f4", SHAPE_SAMPLES),
        ("weight", "f8"),
        ("ventricular", "f8"),
        ("interval", "f8"),
        ("fast", "f8"),
        ("p_wave", "f8"),
        ("width", "f8"),
        ("likeness", "f8"),
        ("p_likeness", "f8"),
    ]
)


@summing_helper
def _moments(first: Floats, second: Floats) -> tuple[float, float, float]:
    """The covariance of two stretches and the variance of each, with a microvolt of slack."""
    sum_first = sum_second = 0.0
    for index in range(len(first)):
        sum_first += first[index]
        sum_second += second[index]
    count = len(first)
    return (
        (dot(first, second) - sum_first * sum_second / count) / count,
        abs(dot(first, first) - sum_first * sum_first / count) / count + 1,
        abs(dot(second, second) - sum_second * sum_second / count) / count + 1,
    )


@helper
def _likeness(first: Floats, second: Floats) -> float:
    """Like a correlation, but 1 only if the sizes agree too."""
    shared, one, other = _moments(first, second)
    return 2 * shared / (one + other)


@helper
def best_family(families: np.ndarray, shape: Floats) -> tuple[int, float]:
    """The family that a shape belongs to, or -1, and by how many samples the beat lies later than theirs."""
    best, best_shift, best_likeness = -1, 0, SAME_FAMILY
    for index in range(FAMILIES):
        if families[index]["weight"] > 0:
            for shift in range(-MAX_SHIFT, MAX_SHIFT + 1):
                likeness = _shifted_likeness(families[index]["shape"], shape, shift)
                if likeness > best_likeness:
                    best, best_shift, best_likeness = index, shift, likeness
    if best < 0:
        return best, 0.0
    before = _shifted_likeness(families[best]["shape"], shape, best_shift - 1)
    after = _shifted_likeness(families[best]["shape"], shape, best_shift + 1)
    bend = max(2 * best_likeness - before - after, 1e-6)
    return best, best_shift + min(max((after - before) / (2 * bend), -0.5), 0.5)


@helper
def _shifted_likeness(template: Floats, shape: Floats, shift: int) -> float:
    return _likeness(template[QRS_START:QRS_END], shape[QRS_START + shift : QRS_END + shift])


@helper
def usual_family(families: np.ndarray) -> int:
    """The commonest family, discounting those that look ventricular, come early or are fast."""
    usual, best = 0, 0.0
    for index in range(FAMILIES):
        family = families[index]
        score = family["weight"] * (1.03 - family["ventricular"]) * math.exp(3 * min(family["interval"], 0.0))
        score *= FAST_DISCOUNT ** family["fast"]
        if score > best:
            usual, best = index, score
    return usual


@helper
def join_family(families: np.ndarray, index: int, shape: Floats, traits: Floats, width: float) -> int:
    """Add a beat to its family, or at -1 to a new one; fill in that family's traits, and say which it is."""
    total, weakest = 1.0, 0
    for other in range(FAMILIES):
        families[other]["weight"] *= 1 - FORGETTING
        total += families[other]["weight"]
        weakest = other if families[other]["weight"] < families[weakest]["weight"] else weakest
    joined = index if index >= 0 else weakest
    family = families[joined]
    family["weight"] = family["weight"] + 1 if index >= 0 else 1.0
    rate = max(1 / family["weight"], LEARNING_RATE)
    template = family["shape"]
    for sample in range(SHAPE_SAMPLES):
        template[sample] += rate * (shape[sample] - template[sample])
    ventricular = 1 / (1 + math.exp(-4 * traits[Trait.VENTRICULAR.value]))
    family["ventricular"] += rate * (ventricular - family["ventricular"])
    family["interval"] += rate * (traits[Trait.INTERVAL_TO_MEDIAN.value] / 3 - family["interval"])
    family["fast"] += rate * ((traits[Trait.INTERVAL.value] < FAST_INTERVAL) - family["fast"])
    family["p_wave"] += rate * (traits[Trait.P_WAVE.value] - family["p_wave"])
    family["width"] += rate * (width - family["width"])
    traits[Trait.FAMILY_SHARE.value] = math.log(family["weight"] / total) / 3
    traits[Trait.FAMILY_VENTRICULAR.value] = family["ventricular"]
    traits[Trait.FAMILY_INTERVAL.value] = 3 * family["interval"]
    traits[Trait.FAMILY_P_WAVE.value] = family["p_wave"]
    return joined


@helper
def compare_with_usual(usual: np.void, shape: Floats, traits: Floats, width: float, pair: Floats) -> None:
    """Fill in how a beat differs from the usual one, and put both in `pair`, upright and to scale."""
    template = usual["shape"]
    likeness = -1.0
    for shift in range(-MAX_SHIFT, MAX_SHIFT + 1):
        likeness = max(likeness, _shifted_likeness(template, shape, shift))
    _, size, usual_size = _moments(shape[QRS_START:QRS_END], template[QRS_START:QRS_END])
    slope = usual_slope = 1.0
    peak = 0.0
    for sample in range(QRS_START, QRS_END):
        slope = max(slope, abs(shape[sample + 1] - shape[sample]))
        usual_slope = max(usual_slope, abs(template[sample + 1] - template[sample]))
        peak += float(template[sample]) ** 3
    p_likeness = _likeness(shape[P_START:QRS_START], template[P_START:QRS_START])
    unlikeness = math.log(max(1.01 - likeness, 0.01)) / 2
    usual["likeness"] += LEARNING_RATE * (unlikeness - usual["likeness"])
    usual["p_likeness"] += LEARNING_RATE * (p_likeness - usual["p_likeness"])
    traits[Trait.QRS_LIKENESS.value] = unlikeness
    traits[Trait.P_LIKENESS.value] = p_likeness
    traits[Trait.T_LIKENESS.value] = _likeness(shape[QRS_END:], template[QRS_END:])
    traits[Trait.SIZE_TO_USUAL.value] = math.log(size / usual_size) / 2
    traits[Trait.SLOPE_TO_USUAL.value] = math.log(slope / usual_slope)
    traits[Trait.WIDTH_TO_USUAL.value] = 2 * math.log((width + 4) / (usual["width"] + 4))
    traits[Trait.USUAL_VENTRICULAR.value] = usual["ventricular"]
    traits[Trait.USUAL_LIKENESS.value] = usual["likeness"]
    traits[Trait.USUAL_P_LIKENESS.value] = usual["p_likeness"]
    gain = math.copysign(1 / math.sqrt(usual_size), peak)
    for sample in range(SHAPE_SAMPLES):
        own, typical = shape[sample] * gain, template[sample] * gain
        pair[0, sample], pair[1, sample] = (
            own / math.sqrt(1 + abs(own)),
            typical / math.sqrt(1 + abs(typical)),
        )
