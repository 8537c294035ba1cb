"""`heartward gateway`: run a cluster head."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from heartward.until_stopped import stop_event

app = typer.Typer()

_BYTES_PER_MB = 1_000_000


@app.command()
def gateway(
    bundle: Annotated[
        Path,
        typer.Option(envvar="HEARTWARD_GATEWAY_BUNDLE", help="The enrolment bundle from `heartward admin`."),
    ],
    state_dir: Annotated[
        Path,
        typer.Option(
            envvar="HEARTWARD_GATEWAY_STATE_DIR",
            file_okay=False,
            help="Where the outbox and roster are kept.",
        ),
    ],
    listen: Annotated[
        str,
        typer.Option(
            envvar="HEARTWARD_GATEWAY_LISTEN",
            metavar="HOST:PORT",
            help="Where devices connect, such as 0.0.0.0:8883. Anything beyond loopback uses TLS.",
        ),
    ] = "127.0.0.1:1883",
    tls: Annotated[
        bool, typer.Option("--tls", envvar="HEARTWARD_GATEWAY_TLS", help="Use TLS even on loopback.")
    ] = False,
    outbox_cap_mb: Annotated[
        float | None,
        typer.Option(
            envvar="HEARTWARD_GATEWAY_OUTBOX_CAP_MB",
            min=0.01,
            max=1e9,
            show_default="12000, or 72 hours of 32 patients",
            help="Past this the oldest frames are dropped, and the loss is reported.",
        ),
    ] = None,
    live_window_s: Annotated[
        float | None,
        typer.Option(
            envvar="HEARTWARD_GATEWAY_LIVE_WINDOW_S",
            min=1,
            max=60,
            show_default="15",
            help="After a break, this much is sent as live; the rest is backlog.",
        ),
    ] = None,
) -> None:
    """Run a ward's gateway, with its broker, until SIGINT or SIGTERM."""
    from heartward.launcher.programs import find_program
    from heartward_gateway.gateway import Gateway
    from heartward_gateway.settings import OUTBOX_CAP_BYTES, GatewaySettings
    from heartward_shared.enrolment import GatewayBundle
    from heartward_shared.sender import LIVE_WINDOW_S

    host, port = _address(listen)
    enrolment = GatewayBundle.load(bundle)
    cap_bytes = OUTBOX_CAP_BYTES if outbox_cap_mb is None else round(outbox_cap_mb * _BYTES_PER_MB)
    settings = GatewaySettings(
        state_dir, find_program("mosquitto"), host, port, cap_bytes, live_window_s or LIVE_WINDOW_S, tls
    )
    stop = stop_event()
    with Gateway(enrolment, settings):
        stop.wait()


def _address(text: str) -> tuple[str, int]:
    refusal = typer.BadParameter(f"{text!r} is not like 0.0.0.0:8883 or [::]:8883", param_hint="--listen")
    try:
        parts = urlsplit(f"//{text}")
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise refusal from error
    if not host or not port:
        raise refusal
    return host, port
