"""Running the analysis over files, so that a bad one stops no other."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from heartward.holter.progress import FileProgress
from heartward.holter.study import Study
from heartward.holter.text import json_line, printable, summary
from heartward_analysis.ecg import EcgAnalyser, EcgError, analyse_ecg
from heartward_shared.errors import HeartwardError
from heartward_shared.formats import RecordingError, read_recording


@dataclass(frozen=True, slots=True)
class Options:
    """The options of `heartward analyze`."""

    lead: str | None
    sample_rate_hz: float | None
    unit: str | None
    models_dir: Path | None
    as_json: bool
    report: Path | None
    annotations_dir: Path | None


def analyse_files(files: Sequence[str], options: Options) -> bool:
    """Print each file's result or its fault, and tell whether all succeeded."""
    succeeded, analyser = True, EcgAnalyser(options.models_dir)
    try:
        with ExitStack() as stack:
            writers = _open_writers(options, stack)
            for file in files:
                try:
                    study = _analyse(file, options, analyser)
                    _show(json_line(study) if options.as_json else summary(study), must_go_on=bool(writers))
                    for write in writers:
                        write(study)
                except (RecordingError, EcgError) as error:
                    print(printable(f"heartward: {file}: {error}"), file=sys.stderr)
                    succeeded = False
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HeartwardError(f"cannot write {error.filename or 'the results'}: {error.strerror}") from error
    return succeeded


def _show(text: str, *, must_go_on: bool) -> None:
    """Print a result. A reader that leaves early, as `head` does, must not cost the user a report."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        if not must_go_on:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _open_writers(options: Options, stack: ExitStack) -> list[Callable[[Study], None]]:
    """Open the outputs before any analysis, so that a wrong path costs no time."""
    writers: list[Callable[[Study], None]] = []
    if options.report:
        from heartward.holter.report import open_report

        writers.append(stack.enter_context(open_report(options.report)))
    if options.annotations_dir:
        from heartward.holter.annotations import AnnotationFolder

        writers.append(AnnotationFolder(options.annotations_dir).write)
    return writers


def _analyse(file: str, options: Options, analyser: EcgAnalyser) -> Study:
    with FileProgress(file) as progress:
        recording = read_recording(
            file, lead=options.lead, sample_rate_hz=options.sample_rate_hz, unit=options.unit
        )
        result = analyse_ecg(progress.follow(recording), recording.sample_rate_hz, analyser=analyser)
    return Study(file, recording, result)
