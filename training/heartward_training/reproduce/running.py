"""Run one paper's experiment, and keep its report and plots."""

import time
from collections.abc import Iterator
from importlib import import_module

from heartward_shared.errors import HeartwardError
from heartward_training.loop import training_device
from heartward_training.optimisers.search import OPTIMISERS
from heartward_training.reproduce import plots
from heartward_training.reproduce.image_baselines import require_timm
from heartward_training.reproduce.report import markdown
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.scoring import Table

REPORT_FILE = "report.md"


def run_paper(paper: str, run: Run) -> Iterator[Table]:
    """Give each table when it is ready. The report is rewritten each time, so a stopped run keeps its own."""
    if run.optimiser not in (None, *OPTIMISERS):
        raise HeartwardError(
            f"there is no optimiser called {run.optimiser}: choose from {', '.join(OPTIMISERS)}"
        )
    if run.large or run.timm:
        require_timm()
    try:
        run.out_dir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HeartwardError(f"cannot write in {run.out_dir}: {error.strerror}") from error
    parts, started_s = [], time.process_time()
    for table in import_module(f"{__package__}.{paper.replace('-', '_')}").reproduce(run):
        parts.append(markdown(table))
        if table.drawn:
            plots.draw_scores(table, run.out_dir / f"{table.name}.png")
            parts.append(f"![{table.title}]({table.name}.png)")
        minutes = (time.process_time() - started_s) / 60
        heading = (
            f"## {paper}\n\n`{run.size}`, seed {run.seed}, on the {training_device().type}: "
            f"{minutes:.1f} core-minutes. Figures are in percent."
        )
        (run.out_dir / REPORT_FILE).write_text("\n\n".join([heading, *parts]) + "\n", encoding="utf-8")
        yield table
