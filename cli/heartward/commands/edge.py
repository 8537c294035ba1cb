"""`heartward edge`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer()
group = typer.Typer(help="Find Bluetooth sensors, and stream them to the gateways.", no_args_is_help=True)
app.add_typer(group, name="edge")


@group.command()
def scan(
    seconds: Annotated[float, typer.Option(min=0.1, max=600, help="How long to listen.")] = 5.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each sensor.")] = False,
) -> None:
    """List the supported sensors that are advertising nearby."""
    import asyncio

    from heartward_edge.ble.radio import Radio

    sightings = asyncio.run(Radio().scan(seconds))
    for seen in sightings:
        line = f"{seen.address}  {seen.rssi_dbm:4} dBm  {seen.name:24}  {', '.join(seen.measurements)}"
        typer.echo(json.dumps(asdict(seen)) if as_json else line)
    if not sightings:
        typer.echo("No sensor was heard. A strap must be worn, and a cuff must have just measured.", err=True)


@group.command()
def run(
    sensors: Annotated[
        list[str],
        typer.Argument(metavar="ADDRESS=CREDENTIAL...", help="A sensor's address and its device's file."),
    ],
    gateway: Annotated[
        list[str] | None, typer.Option(help="A gateway's URL, in place of the credentials' own; repeat.")
    ] = None,
    state_dir: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Keeps the outboxes; by default the user's data folder."),
    ] = None,
    pair: Annotated[bool, typer.Option("--pair", help="Pair on connecting, as many cuffs demand.")] = False,
    temperature_site: Annotated[
        Literal["skin", "core"], typer.Option(help="What a thermometer measures, where it does not say.")
    ] = "skin",
) -> None:
    """Stream sensors until stopped, reconnecting for ever and spooling while there is no gateway."""
    from platformdirs import user_data_path

    from heartward.until_stopped import run_until_stopped
    from heartward_edge.ble.radio import Radio
    from heartward_edge.ble.sensor import SensorOptions, parse_sensors, stream_sensors
    from heartward_edge.fleet import open_nodes

    credentials = parse_sensors(sensors)
    options = SensorOptions(pair=pair, unstated_site=temperature_site)
    folder = state_dir or user_data_path("heartward") / "edge"
    with open_nodes(credentials.values(), gateway or (), folder) as nodes:
        run_until_stopped(stream_sensors(Radio(), dict(zip(credentials, nodes, strict=True)), options))
