"""`heartward twelve-lead`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from heartward_analysis.twelve_lead.reader import Reading

app = typer.Typer()


@app.command()
def twelve_lead(
    files: Annotated[list[Path], typer.Argument(help="Resting ECGs: WFDB, DICOM, CSV or EDF.")],
    sample_rate: Annotated[float | None, typer.Option(help="In Hz, for a file that does not say.")] = None,
    unit: Annotated[str | None, typer.Option(help="uV, mV or V, for a file that does not say.")] = None,
    pictures: Annotated[
        Path | None, typer.Option(file_okay=False, help="Draw each reading into this folder, as a PNG.")
    ] = None,
    models: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Use these, not the shipped models.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each file.")] = False,
) -> None:
    """Read twelve-lead ECGs, and say which leads and moments drove each finding."""
    from heartward_analysis.twelve_lead.reader import TwelveLeadReader, first_readable
    from heartward_shared.errors import HeartwardError
    from heartward_shared.formats import read_leads

    reader = TwelveLeadReader(models)
    failed = False
    for path in files:
        try:
            reading = reader.read(first_readable(read_leads(path, sample_rate_hz=sample_rate, unit=unit)))
            typer.echo(
                json.dumps({"file": str(path), **reading.summary()}) if as_json else _text(path, reading)
            )
            if pictures:
                _save_picture(reading, pictures, path.stem)
        except (HeartwardError, OSError) as error:
            typer.echo(f"{path}: {error}", err=True)
            failed = True
    raise typer.Exit(int(failed))


def _text(path: Path, reading: "Reading") -> str:
    from heartward_analysis.twelve_lead.classes import NAMES

    lines = [f"{path}: " + ", ".join(f"{code} {chance:.0%}" for code, chance in reading.superclasses.items())]
    lines += [
        f"{each.name}, {each.probability:.0%}: {each.explanation}".removesuffix(": ")
        for each in reading.findings
    ] or ["no finding"]
    if reading.strip.flat_leads:
        lines.append(f"read without the flat leads {', '.join(reading.strip.flat_leads)}")
    if reading.unsupported:
        lines.append(
            f"unsupported, so not looked for: {', '.join(NAMES[code] for code in reading.unsupported)}"
        )
    return "\n  ".join(lines)


def _save_picture(reading: "Reading", folder: Path, stem: str) -> None:
    """Write under the first free name, so that no earlier picture is lost."""
    from heartward_analysis.twelve_lead.picture import draw

    folder.mkdir(parents=True, exist_ok=True)
    target, number = folder / f"{stem}.png", 1
    while target.exists():
        number += 1
        target = folder / f"{stem}-{number}.png"
    target.write_bytes(draw(reading))
