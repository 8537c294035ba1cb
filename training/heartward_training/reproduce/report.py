"""Tables as Markdown and as flat records."""

import textwrap
from collections.abc import Sequence
from typing import Any

from heartward_training.reproduce.scoring import METRICS, Row, Table
from heartward_training.reproduce.splits import LEAKS

HEADINGS = ("Method", "Split", "Claimed", "Acc.", "Sens.", "Spec.", "Prec.", "F1", "AUC", "Core-s")
NOTE_COLUMNS = 110


def cells(row: Row) -> list[str]:
    """A row's text under `HEADINGS`. A figure that is not defined is left empty."""
    percents = [row.claimed, *(row.figures.get(metric) for metric in METRICS)]
    seconds = "" if row.core_s is None else f"{row.core_s:.{int(row.core_s < 10)}f}"
    return [row.method, row.split, *("" if value is None else f"{value:.2f}" for value in percents), seconds]


def markdown_rows(rows: Sequence[Row]) -> str:
    """Rows as a Markdown table."""
    rule = ["---"] * 2 + ["--:"] * (len(HEADINGS) - 2)
    return "\n".join(f"| {' | '.join(line)} |" for line in (HEADINGS, rule, *map(cells, rows)))


def markdown(table: Table) -> str:
    """A table with its title and notes."""
    notes = [textwrap.fill(f"- {note}", NOTE_COLUMNS, subsequent_indent="  ") for note in table.notes]
    return "\n\n".join(filter(None, [f"### {table.title}", markdown_rows(table.rows), "\n".join(notes)]))


def flat_records(table: Table) -> list[dict[str, Any]]:
    """A record for each row, with its figures in percent."""
    return [
        {
            "table": table.name,
            "method": row.method,
            "split": row.split,
            "measured": row.answers is not None,
            "leaks_patients": None if row.answers is None else LEAKS in row.split,
            "claimed_accuracy": row.claimed,
            **{metric: row.figures.get(metric) for metric in METRICS},
            "core_s": row.core_s,
        }
        for row in table.rows
    ]
