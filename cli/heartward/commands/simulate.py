"""`heartward simulate`."""

import json
import sys
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
group = typer.Typer(help="Simulate patients, or plan a network of sensors.", no_args_is_help=True)
app.add_typer(group, name="simulate")

# Far beyond what one process can stream in real time.
MAX_PATIENTS = 20_000


@group.command()
def ward(
    credentials: Annotated[
        Path, typer.Option(exists=True, file_okay=False, help="A folder with DEVICE.json for each device.")
    ],
    state_dir: Annotated[
        Path, typer.Option(file_okay=False, help="Keeps the outboxes, and the place to resume from.")
    ],
    gateway: Annotated[
        list[str] | None, typer.Option(help="A gateway's URL, in place of the credentials' own; repeat.")
    ] = None,
    patients: Annotated[
        int | None,
        typer.Option(min=0, max=MAX_PATIENTS, help="How many of the demo's patients; more are quiet ones."),
    ] = None,
    scenario: Annotated[list[Path] | None, typer.Option(help="Add this scenario's patient; repeat.")] = None,
    replay: Annotated[list[Path] | None, typer.Option(help="Add a patient with this ECG; repeat.")] = None,
    lead: Annotated[str | None, typer.Option(help="The lead to replay; by default the first.")] = None,
    sample_rate: Annotated[float | None, typer.Option(help="In Hz, for a file that does not say.")] = None,
    unit: Annotated[str | None, typer.Option(help="uV, mV or V, for a file that does not say.")] = None,
    ble: Annotated[bool, typer.Option("--ble", help="Add a patient on virtual Bluetooth sensors.")] = False,
    api: Annotated[str | None, typer.Option(help="The API's address, for phantom echo uploads.")] = None,
    token_file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Holds a clinician's token for --api.")
    ] = None,
) -> None:
    """Stream synthetic and replayed patients through their nodes, until stopped."""
    import httpx

    from heartward.until_stopped import run_until_stopped
    from heartward_shared.formats import read_recording
    from heartward_simulators.runner import run_ward
    from heartward_simulators.ward import plan_ward

    if (api is None) != (token_file is None):
        raise typer.BadParameter("--api and --token-file go together")
    read = partial(read_recording, lead=lead, sample_rate_hz=sample_rate, unit=unit)
    planned = plan_ward(patients, scenarios=scenario or (), replays=replay or (), ble=ble, read=read)
    client = None
    if api and token_file:
        headers = {"Authorization": f"Bearer {token_file.read_text(encoding='utf-8-sig').strip()}"}
        client = httpx.AsyncClient(base_url=f"{api.rstrip('/')}/api/v1/", headers=headers, timeout=60)
    run_until_stopped(
        run_ward(planned, credentials=credentials, gateways=gateway or (), state_dir=state_dir, api=client)
    )


@group.command()
def record(
    scenario: Annotated[Path, typer.Argument(help="A scenario file.")],
    out: Annotated[Path, typer.Argument(allow_dash=True, help="The new CSV file, or - to print it.")],
    seconds: Annotated[int, typer.Option(min=1, max=7 * 86_400, help="How much to write.")] = 300,
) -> None:
    """Write a scenario's ECG to a file that `heartward analyze` reads."""
    from heartward_simulators.scenario import load_scenario
    from heartward_simulators.synthetic import SyntheticPatient

    patient = SyntheticPatient(load_scenario(scenario))
    try:
        opened = nullcontext(sys.stdout) if out == Path("-") else out.open("x", encoding="utf-8")
    except OSError as error:
        raise typer.BadParameter(f"{out}: {error.strerror}") from error
    with opened as file:
        patient.write_csv(file, seconds)


@group.command()
def network(
    nodes: Annotated[int, typer.Option(help="How many nodes, heads included.")] = 100,
    heads: Annotated[int, typer.Option(help="How many cluster heads.")] = 5,
    side_m: Annotated[float, typer.Option(help="The side of the square that they are scattered on.")] = 100,
    base_m: Annotated[tuple[float, float], typer.Option(help="The base station's x and y.")] = (50, 175),
    energy_j: Annotated[float, typer.Option(help="Each node's battery.")] = 0.5,
    head_energy_j: Annotated[
        float | None, typer.Option(help="The fixed heads' battery, if it differs.")
    ] = None,
    packet_bits: Annotated[int, typer.Option(help="What each node sends in a round.")] = 4000,
    fuse: Annotated[
        bool,
        typer.Option("--fuse/--forward", help="A head fuses its cluster's packets into one, or sends all."),
    ] = True,
    rounds: Annotated[int, typer.Option(help="Stop after this many rounds.")] = 5000,
    seed: Annotated[int, typer.Option(help="Decides the layout, and LEACH's draws.")] = 0,
    plot: Annotated[Path, typer.Option(help="The PNG, SVG or PDF of nodes alive.")] = Path("network.png"),
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each strategy.")] = False,
) -> None:
    """Compare how long a network lasts with direct sending, fixed heads, LEACH and the nodes' own rule."""
    from rich import print as show
    from rich.markup import escape
    from rich.table import Column, Table

    from heartward_simulators.network import lifetime

    results = lifetime.compare(
        nodes=nodes,
        heads=heads,
        side_m=side_m,
        base_x_m=base_m[0],
        base_y_m=base_m[1],
        energy_j=energy_j,
        head_energy_j=head_energy_j,
        packet_bits=packet_bits,
        fuse=fuse,
        rounds=rounds,
        seed=seed,
    )
    if as_json:
        for result in results:
            typer.echo(json.dumps(result.milestones() | asdict(result)))
    else:
        titles = ("First death", "Half dead", "Last death", "Packets delivered")
        columns = (Column(title, justify="right") for title in titles)
        table = Table(
            "Strategy", *columns, box=None, caption=f"Deaths are in rounds. Plot: {escape(str(plot))}"
        )
        for result in results:
            deaths = (
                f"{number:,}" if number else f"over {rounds:,}" for number in result.milestones().values()
            )
            table.add_row(result.strategy, *deaths, f"{result.packets_delivered:,}")
        show(table)
    lifetime.plot(results, plot)
