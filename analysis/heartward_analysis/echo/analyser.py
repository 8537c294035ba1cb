"""From a prepared study to its result."""

from collections.abc import Iterable

import msgspec

from heartward_analysis.echo import detector, segmenter
from heartward_analysis.echo.beats import Beat, outline_beats
from heartward_analysis.echo.calibration import Calibration, views_key
from heartward_analysis.echo.discs import ejection_fraction
from heartward_analysis.echo.overlay import draw_overlay
from heartward_analysis.echo.results import EchoResult, EchoVerdict, Method, View, ViewResult
from heartward_analysis.echo.study import EchoStudy
from heartward_analysis.model_folder import ModelSource, load_model


def segmentation_readings(beats: Iterable[Beat]) -> list[float]:
    """Give what the segmentation's calibration takes, from one beat of each view."""
    return [ejection_fraction([beat.discs for beat in beats])]


class EchoAnalyser:
    """Measures studies. Whichever method measures, segmentation checks the view and chooses the beats."""

    def __init__(self, models: ModelSource = None, method: Method = Method.SEGMENTATION) -> None:
        self._method = method
        self._model = load_model(segmenter.MODEL_NAME, models)
        self._segmenter = segmenter.Segmenter(self._model)
        if method == Method.FASTER_RCNN:
            self._model = load_model(detector.MODEL_NAME, models)
        self._calibrations = msgspec.convert(self._model.settings["calibrations"], dict[str, Calibration])

    def analyse(self, study: EchoStudy) -> EchoResult:
        """Measure the ejection fraction.

        Raises:
            EchoRefusedError: A view does not show the left ventricle from its apex.
        """
        outlined = {
            view: outline_beats(self._segmenter, loops)
            for view in View
            if (loops := [loop for loop in study.loops if loop.view == view])
        }
        # Of an even number the weaker middle beat is taken, which errs towards a second look.
        beats = {view: found[(len(found) - 1) // 2] for view, found in outlined.items()}
        detections = {
            view: detector.detect(self._model, beat.frames)
            for view, beat in beats.items()
            if self._method == Method.FASTER_RCNN
        }

        def measure(*views: View) -> tuple[float, tuple[float, float]]:
            if detections:
                readings = detector.detector_readings([detections[view] for view in views])
            else:
                readings = segmentation_readings(beats[view] for view in views)
            return self._calibrations[views_key(views)].apply(readings)

        percent, (low, high) = measure(*beats)
        verdict = EchoVerdict.of(low, high)
        caption = f"Ejection fraction {percent:.1f}% ({low:.1f} to {high:.1f}): {verdict}"
        return EchoResult(
            percent,
            (low, high),
            verdict,
            tuple(
                ViewResult(view, measure(view)[0], len(outlined[view]), beat.loop_index, *beat.frame_indices)
                for view, beat in beats.items()
            ),
            self._method,
            self._model.version,
            study.simulated,
            draw_overlay(beats, detections, f"SIMULATED. {caption}" if study.simulated else caption),
        )
