"""Beats and episodes as WFDB annotations."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import wfdb

from heartward.holter.study import Study, length_s
from heartward_analysis.ecg.results import Episode
from heartward_shared.alerts import AlertKind
from heartward_shared.formats import RecordingError
from heartward_shared.formats.export.wfdb_writer import record_name

# Never the name of a database's own reference labels, which may share the folder.
ANNOTATOR = "heartward"
# WFDB has one rhythm at a time, so of those that overlap the first here is written.
_RHYTHMS = {
    AlertKind.VENTRICULAR_FIBRILLATION: "(VF",
    AlertKind.ASYSTOLE: "(ASYS",
    AlertKind.VENTRICULAR_TACHYCARDIA: "(VT",
    AlertKind.ATRIAL_FIBRILLATION: "(AFIB",
    AlertKind.BIGEMINY: "(B",
}

Mark = tuple[float, str, str]


class AnnotationFolder:
    """Writes `NAME.heartward` for each recording."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder.resolve()
        self._sources: dict[str, str] = {}

    def write(self, study: Study) -> None:
        """Write one study, unless that would replace another's from this run."""
        name, rate_hz, result = (
            record_name(study.recording.name),
            study.recording.sample_rate_hz,
            study.result,
        )
        if (earlier := self._sources.setdefault(name.casefold(), study.file)) != study.file:
            raise RecordingError(
                f"its annotations were not written, as they would replace those of {earlier}"
            )
        beats = zip(result.beat_times_s.tolist(), result.beat_labels, strict=True)
        marks = [*_episode_marks(result.episodes), *_rhythm_marks(result.episodes)]
        marks = sorted(marks + [(time_s, label, "") for time_s, label in beats], key=itemgetter(0))
        samples = np.rint(np.array([time_s for time_s, _, _ in marks]) * rate_hz).astype(np.int64)
        annotation = wfdb.Annotation(
            name,
            ANNOTATOR,
            sample_indices=samples.clip(0, study.recording.sample_count - 1),
            symbols=[symbol for _, symbol, _ in marks],
            notes=[note for _, _, note in marks],
            fs=rate_hz,
        )
        wfdb.write_annotations(self._folder / f"{name}.{ANNOTATOR}", annotation)


def _episode_marks(episodes: list[Episode]) -> Iterator[Mark]:
    for episode in episodes:
        if episode.kind is AlertKind.VENTRICULAR_FIBRILLATION:
            yield from ((episode.start_s, "[", ""), (episode.end_s, "]", ""))
        elif episode.kind not in _RHYTHMS:
            # A comment at sample 0 would be read as a setting of the file.
            yield max(episode.start_s, 0.02), '"', f"{episode.kind} {length_s(episode):.1f} s"


def _rhythm_marks(episodes: list[Episode]) -> Iterator[Mark]:
    edges = [
        edge
        for e in episodes
        if e.kind in _RHYTHMS
        for edge in ((e.start_s, e.kind, 1), (e.end_s, e.kind, -1))
    ]
    open_kinds, rhythm = Counter[AlertKind](), "(N"
    for time_s, changes in groupby(sorted(edges), itemgetter(0)):
        for _, kind, change in changes:
            open_kinds[kind] += change
        before, rhythm = rhythm, next((note for kind, note in _RHYTHMS.items() if open_kinds[kind]), "(N")
        if rhythm != before:
            yield time_s, "+", rhythm
