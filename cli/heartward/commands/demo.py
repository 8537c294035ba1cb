"""`heartward demo`: the whole system on this machine."""

import logging
import signal
import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import typer

app = typer.Typer()

USUAL_PORT = 8000
# Each patient has four nodes with two connections each, in one process.
MAX_PATIENTS = 500
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@app.command()
def demo(
    patients: Annotated[
        int | None,
        typer.Option(
            min=0, max=MAX_PATIENTS, help="How many of the demo's six patients; more are quiet ones."
        ),
    ] = None,
    replay: Annotated[
        list[Path] | None, typer.Option(help="Add a patient with this ECG, named after the file; repeat.")
    ] = None,
    scenario: Annotated[list[Path] | None, typer.Option(help="Add this scenario's patient; repeat.")] = None,
    ble: Annotated[bool, typer.Option("--ble", help="Add a patient on virtual Bluetooth sensors.")] = False,
    lead: Annotated[str | None, typer.Option(help="The lead to replay; by default the first.")] = None,
    sample_rate: Annotated[float | None, typer.Option(help="In Hz, for a file that does not say.")] = None,
    unit: Annotated[str | None, typer.Option(help="uV, mV or V, for a file that does not say.")] = None,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            file_okay=False, help="Keep everything here, and resume from it. Otherwise nothing is kept."
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help=f"The API's port; by default {USUAL_PORT} if it is free. 0 picks any."
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="When ready, print one line: url, token, pids.")
    ] = False,
) -> None:
    """Run brokers, gateways, the cloud and a simulated ward on loopback, until stopped."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    for number in _STOP_SIGNALS:
        # Under nohup, a closed terminal is not a reason to stop.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        from heartward.launcher.forking import end_forks, prepare_forks

        api_port = _api_port(port)
        stack.callback(end_forks)
        prepare_forks()  # Before the imports below, so that both cores work.

        from heartward.launcher.demo import run_demo
        from heartward.launcher.system import LocalSystem
        from heartward_shared.formats import read_recording
        from heartward_simulators.ward import plan_ward

        read = partial(read_recording, lead=lead, sample_rate_hz=sample_rate, unit=unit)
        ward = plan_ward(patients, scenarios=scenario or (), replays=replay or (), ble=ble, read=read)
        chosen = [("patients", patients), ("lead", lead), ("sample-rate", sample_rate), ("unit", unit)]
        options = [f"--{name}={value}" for name, value in chosen if value is not None] + ["--ble"] * ble
        options += [f"--replay={path}" for path in replay or ()] + [
            f"--scenario={path}" for path in scenario or ()
        ]
        folder = data_dir or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="heartward-demo-")))
        run_demo(stack.enter_context(LocalSystem(folder, api_port)), ward, options, as_json=as_json)


def _stop(*_: object) -> NoReturn:
    """Unwind from wherever the launcher is, and let no second signal cut the tidying short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _api_port(wanted: int | None) -> int:
    from heartward_shared.errors import HeartwardError
    from heartward_shared.ports import free_port

    if wanted is None:
        with suppress(HeartwardError):
            return free_port(USUAL_PORT)
    return free_port(wanted or 0)
