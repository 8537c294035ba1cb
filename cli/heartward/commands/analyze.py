"""`heartward analyze`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
# Loading the libraries makes many objects and no garbage; collecting at the usual 700 is a fifth of start-up.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@app.command()
def analyze(
    files: Annotated[
        list[str],
        typer.Argument(help="WFDB, EDF, DICOM, CSV, Apple Watch or Polar recordings.", metavar="FILE"),
    ],
    lead: Annotated[str | None, typer.Option(metavar="NAME", help="The lead; by default the first.")] = None,
    sample_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="The sample rate, for a file that does not give it.")
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option(help="uV, mV, V or the size of a count (4.88uV), for a file that does not give it."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each file.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write a Holter report, .pdf or .html."),
    ] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Write WFDB annotations here.")
    ] = None,
    models: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Use these, not the shipped models."),
    ] = None,
) -> None:
    """Find the beats, rhythms and alerts in ECG recordings."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from heartward.holter.batch import Options, analyse_files

    if not analyse_files(files, Options(lead, sample_rate, unit, models, as_json, report, annotations)):
        raise typer.Exit(1)
