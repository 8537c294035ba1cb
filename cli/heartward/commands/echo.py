"""`heartward echo`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer()


@app.command()
def echo(
    a4c: Annotated[
        list[Path] | None,
        typer.Option(help="A loop or still of the apical four-chamber view; repeat per file."),
    ] = None,
    a2c: Annotated[list[Path] | None, typer.Option(help="The same for the two-chamber view.")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Write the outlined frames to this PNG file.")] = None,
    method: Annotated[
        Literal["segmentation", "faster_rcnn"],
        typer.Option(envvar="HEARTWARD_ECHO_METHOD", help="The model that measures."),
    ] = "segmentation",
    models: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Use these, not the shipped models.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
) -> None:
    """Measure the ejection fraction of one echo study: DICOM, MP4, AVI or still frames."""
    from heartward_analysis.echo import EchoAnalyser, Method, View, prepare_study
    from heartward_shared.errors import HeartwardError
    from heartward_shared.formats.echo import read_echo_file

    files = {View.A4C: a4c or [], View.A2C: a2c or []}
    if overlay and overlay.resolve() in {path.resolve() for paths in files.values() for path in paths}:
        raise HeartwardError(f"--overlay would overwrite {overlay}, which is part of the study")
    study = prepare_study({view: map(read_echo_file, paths) for view, paths in files.items()})
    result = EchoAnalyser(models, Method(method)).analyse(study)
    if as_json:
        typer.echo(json.dumps(result.summary()))
    else:
        low, high = result.interval
        simulated = " (simulated study)" if result.simulated else ""
        typer.echo(
            f"Ejection fraction {result.ejection_fraction}% (90% interval {low} to {high}): "
            f"{result.verdict}{simulated}"
        )
        for view in result.views:
            typer.echo(
                f"  {view.view}: {view.ejection_fraction}%, end diastole in frame {view.end_diastole_frame}, "
                f"end systole in frame {view.end_systole_frame}; beats measured: {view.beats}"
            )
    if overlay:
        try:
            overlay.write_bytes(result.overlay_png)
        except OSError as error:
            raise HeartwardError(f"cannot write {overlay}: {error.strerror}") from error
