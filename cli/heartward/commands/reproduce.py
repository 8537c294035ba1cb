"""`heartward reproduce`."""

import json
import logging
import math
import time
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from heartward.commands.train import Quick, need_training_extra

app = typer.Typer()

# Wide enough that no figure is ever cut short, whatever the terminal.
TABLE_COLUMNS = 160


class Name(StrEnum):
    """The papers, and the comparison of their optimisers."""

    FARMLAND = "farmland"
    FLAMINGO = "flamingo"
    MUD_RING = "mud-ring"
    PSO_PELICAN = "pso-pelican"
    TWO_STAGE = "two-stage"
    OPTIMIZERS = "optimizers"


@app.command()
def reproduce(
    name: Annotated[Name, typer.Argument(help="The paper, or `optimizers` to compare their optimisers.")],
    data: Annotated[
        Path | None,
        typer.Option(
            envvar="HEARTWARD_DATA",
            exists=True,
            file_okay=False,
            help="The databases (see `heartward data`).",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="Gets a folder for the report, plots and model.")] = Path(
        "runs/reproduce"
    ),
    budget: Annotated[
        float | None, typer.Option(help="The work to do. The default, 1, is about 20 minutes on two cores.")
    ] = None,
    quick: Quick = False,
    full: Annotated[
        bool, typer.Option("--full", help="Ten times the default budget, and at least the paper's epochs.")
    ] = False,
    optimizer: Annotated[str | None, typer.Option(help="Search with this, not the paper's own.")] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Follow the optimiser's published rule, bias and all.")
    ] = False,
    large: Annotated[
        bool, typer.Option("--large", help="Add the paper's large image networks as baselines.")
    ] = False,
    timm: Annotated[
        list[str] | None,
        typer.Option(help="Add this pretrained timm network as a baseline. May be repeated."),
    ] = None,
    models: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="Score the Faster R-CNN in here, not the shipped one."
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, help="Sets the splits, the searches and the first weights.")
    ] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each row.")] = False,
) -> None:
    """Run a paper's experiment: print its claims beside our figures and its baselines, and draw its plots."""
    searching, with_images = set(Name) - {Name.TWO_STAGE, Name.OPTIMIZERS}, {Name.PSO_PELICAN, Name.TWO_STAGE}
    for option, given, names in (
        ("--budget", budget is not None, searching),
        ("--full", full, searching | {Name.TWO_STAGE}),
        ("--optimizer", optimizer is not None, searching),
        ("--published", published, searching),
        ("--large", large, with_images),
        ("--timm", bool(timm), with_images),
        ("--models", models is not None, {Name.TWO_STAGE}),
    ):
        if given and name not in names:
            raise typer.BadParameter(f"it is only for {', '.join(sorted(names))}", param_hint=option)
    if quick + full + (budget is not None) > 1:
        raise typer.BadParameter("give only one of --quick, --budget and --full")
    if budget is not None and not 0 < budget < math.inf:
        raise typer.BadParameter("it must be a number over 0", param_hint="--budget")
    need_training_extra("reproduce")
    if name is Name.OPTIMIZERS:
        _compare_optimisers(quick, as_json)
        return
    if data is None:
        raise typer.BadParameter("give the databases' folder, or set HEARTWARD_DATA", param_hint="--data")

    from heartward_training.reproduce.report import HEADINGS, cells, flat_records
    from heartward_training.reproduce.run import Run
    from heartward_training.reproduce.running import REPORT_FILE, run_paper

    logging.basicConfig(format="%(message)s")
    logging.getLogger("heartward_training.reproduce").setLevel(logging.INFO)
    run = Run(
        data,
        out / name,
        budget or 1,
        quick,
        full,
        optimizer,
        published,
        seed,
        large,
        tuple(timm or ()),
        models,
    )
    for table in run_paper(name, run):
        if as_json:
            _print_json(flat_records(table))
        else:
            _print_table(f"{table.title} ({run.size})", HEADINGS, map(cells, table.rows), words=2)
            typer.echo("".join(f"{note}\n" for note in table.notes))
    typer.echo(
        f"Wrote {run.out_dir / REPORT_FILE} and its plots in {time.process_time() / 60:.1f} core-minutes",
        err=True,
    )


def _compare_optimisers(quick: bool, as_json: bool) -> None:
    from heartward_training.optimisers.comparison import compare_optimisers

    if as_json:
        _print_json(compare_optimisers(quick=quick))
        return
    lines = list(compare_optimisers(quick=quick))
    keys = list(dict.fromkeys(key for line in lines for key in line))
    rows = (
        [f"{value:.3g}" if isinstance(value := line.get(key, ""), float) else value for key in keys]
        for line in lines
    )
    headings = [key.replace("_", "\n") for key in keys]
    _print_table("Error over random search's, at equal evaluations; lower is better", headings, rows, words=1)


def _print_json(lines: Iterable[object]) -> None:
    for line in lines:
        typer.echo(json.dumps(line))


def _print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], words: int) -> None:
    """Print rows whose first `words` columns are text, and the rest figures."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(
        title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
    )
    for column, heading in enumerate(headings):
        table.add_column(heading, justify="left" if column < words else "right")
    for row in rows:
        table.add_row(*row)
    Console(width=TABLE_COLUMNS, markup=False).print(table)
