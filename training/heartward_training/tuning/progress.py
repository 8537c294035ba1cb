"""Show a tuning run on standard error: a line for each trial and, on a terminal, a bar."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from optuna import Study
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from heartward_training.optimisers.search import finished
from heartward_training.tuning.report import result_text, settings_text


class _ToProgress(logging.Handler):
    """Prints warnings, and puts the latest other message beside the bar."""

    def __init__(self, bar: Progress) -> None:
        super().__init__()
        self._bar = bar

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._bar.console.out(record.getMessage())
        else:
            self._bar.update(self._bar.task_ids[0], description=record.getMessage())


@contextmanager
def showing_progress(trials: int) -> Iterator[Callable[[Study], None]]:
    """Give the function to call after each trial."""
    console = Console(stderr=True, highlight=False)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    shown: set[int] = set()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=trials)

        def on_trial(study: Study) -> None:
            for trial in finished(study):
                if trial.number not in shown:
                    shown.add(trial.number)
                    console.out(
                        f"{len(shown)}/{trials}: {result_text(trial)} ({settings_text(trial.params)})"
                    )
            bar.update(task, completed=len(shown))

        log, handler = logging.getLogger("heartward_training"), _ToProgress(bar)
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            yield on_trial
        finally:
            log.removeHandler(handler)
