"""Try a model in the code that would serve it, on a made-up input whose answer is plain.

This finds a model of another kind, of another release, or untrained. It says nothing of accuracy.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.model_folder import Model, ModelError, open_model
from heartward_cloud.models.package import ModelName, unpacked

RATE_HZ = 250
BEAT_INTERVAL_S = 0.8
BEATING_S, STILL_S = 24, 10
# The P, Q, R, S and T waves: seconds from the R peak, width in seconds, and microvolts.
WAVES = (
    (-0.16, 0.022, 140),
    (-0.025, 0.008, -110),
    (0, 0.011, 1100),
    (0.028, 0.009, -250),
    (0.25, 0.045, 280),
)
# The first beats come before the analyser has settled.
MAX_BEATS_AMISS = 3
# The size and sign of each of the twelve leads against lead II.
LEAD_GAINS = (0.6, 1, 0.4, -0.8, 0.1, 0.7, -0.5, -0.3, 0.5, 1.2, 1.1, 0.9)


def open_tried(name: ModelName, content: bytes) -> Model:
    """Open a stored model, or raise `ModelError` if it is corrupt or cannot do the job of its name."""
    try:
        with unpacked(content) as folder:
            model = open_model(name, folder)
        try_model(model)
    except ModelError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise ModelError(f"this is no {name} model that this release can serve: {cause}") from error
    return model


def try_model(model: Model) -> None:
    """Raise if a model fails its trial. Each trial imports its own analyser, which few processes need."""
    _TRIALS[ModelName(model.name)](model)


def _require(holds: object, model: Model, fault: str) -> None:
    if not holds:
        raise ModelError(f"{model.name} model {model.version} failed its trial: {fault}")


def _sinus_rhythm_uv(duration_s: int) -> NDArray[np.float64]:
    times_s = np.arange(duration_s * RATE_HZ) / RATE_HZ
    from_peak_s = times_s % BEAT_INTERVAL_S - BEAT_INTERVAL_S / 2
    waves = [height * np.exp(-0.5 * ((from_peak_s - at_s) / width_s) ** 2) for at_s, width_s, height in WAVES]
    microvolts: NDArray[np.float64] = np.sum(waves, axis=0)
    return microvolts


def _try_ecg(model: Model) -> None:
    from heartward_analysis.ecg import EcgAnalyser, analyse_ecg
    from heartward_shared.alerts import AlertKind

    analyser = EcgAnalyser({model.name: model})
    microvolts = np.r_[_sinus_rhythm_uv(BEATING_S), np.zeros(STILL_S * RATE_HZ)]
    microvolts += np.random.default_rng(0).normal(0, 6, len(microvolts)) + 40 * np.sin(
        np.arange(len(microvolts)) / RATE_HZ
    )
    result = analyse_ecg(microvolts, RATE_HZ, analyser=analyser)
    beats, normal = round(BEATING_S / BEAT_INTERVAL_S), result.beat_labels.count("N")
    amiss = max(abs(beats - normal), len(result.beat_labels) - normal)
    _require(amiss <= MAX_BEATS_AMISS, model, f"it read {beats} normal beats as '{result.beat_labels}'")
    kinds = [alert.kind for alert in result.alerts if alert.kind is not AlertKind.PAUSE]
    _require(
        kinds == [AlertKind.ASYSTOLE],
        model,
        f"for sinus rhythm and then asystole it raised {', '.join(kinds) or 'nothing'}",
    )
    # A ward comes as many patients, a second at a time.
    for patient in "abc":
        analyser.open(patient, RATE_HZ)
    for second in microvolts.reshape(-1, RATE_HZ)[:5]:
        for patient in "abc":
            analyser.feed(patient, second)
        analyser.step()


def _try_twelve_lead(model: Model) -> None:
    from heartward_analysis.twelve_lead.reader import TwelveLeadReader
    from heartward_analysis.twelve_lead.strips import STRIP_S, Strip

    strip = Strip(np.outer(LEAD_GAINS, _sinus_rhythm_uv(STRIP_S)) / 1000, RATE_HZ)
    reading = TwelveLeadReader({model.name: model}).read(strip)
    chances = [*reading.superclasses.values(), *reading.snomed.values()]
    _require(np.isfinite(chances).all(), model, "its probabilities are not numbers")


def _try_risk(model: Model) -> None:
    from heartward_analysis.risk import ClinicalRecord, RiskModel

    risk = RiskModel({model.name: model})
    young = ClinicalRecord(heart_disease_suspected=True, age_years=40, sex="female", chest_pain="non_anginal")
    old = young.model_copy(
        update={"age_years": 68, "sex": "male", "chest_pain": "none", "exercise_angina": True}
    )
    _require(
        risk.score(young).probability < risk.score(old).probability,
        model,
        "it puts a young woman's risk over that of an old man with angina",
    )


def _try_echo(model: Model) -> None:
    import msgspec

    from heartward_analysis.echo import detector, segmenter
    from heartward_analysis.echo.calibration import Calibration, views_key
    from heartward_analysis.echo.results import View
    from heartward_analysis.echo.sector import FRAME_SIZE

    pair = np.random.default_rng(0).integers(0, 256, (2, FRAME_SIZE, FRAME_SIZE), np.uint8)
    if model.name == detector.MODEL_NAME:
        output, readings = detector.detect(model, pair).boxes, [50.0, 0.5]
    else:
        output = segmenter.Segmenter(model).outline(pair)[0].regions[segmenter.ATRIUM].astype(np.float64)
        readings = [50.0]
    calibrations = msgspec.convert(model.settings["calibrations"], dict[str, Calibration])
    for views in ([View.A4C], [View.A2C], list(View)):
        calibrations[views_key(views)].apply(readings)
    _require(np.isfinite(output).all(), model, "its outputs are not numbers")


_TRIALS: dict[ModelName, Callable[[Model], None]] = {
    ModelName.ECG: _try_ecg,
    ModelName.TWELVE_LEAD: _try_twelve_lead,
    ModelName.RISK: _try_risk,
    ModelName.ECHO: _try_echo,
    ModelName.ECHO_RCNN: _try_echo,
}
