"""`heartward cloud`: run one of the cloud's processes. All are set up by `HEARTWARD_*` variables."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from heartward.until_stopped import stop_event

if TYPE_CHECKING:
    from heartward_cloud.services import Services
    from heartward_cloud.worker import Worker

app = typer.Typer()
cloud = typer.Typer(
    help="Run one of the cloud's processes, set up by HEARTWARD_* variables.", no_args_is_help=True
)
app.add_typer(cloud, name="cloud")


@contextmanager
def _process() -> Iterator[tuple["Services", Event]]:
    """Give a long-running process its services, its probes and the event that tells it to stop."""
    stop = stop_event()
    from heartward_cloud.services import open_services
    from heartward_cloud.telemetry.server import observed

    with open_services() as services, observed(services):
        yield services, stop


def _run(worker: "Callable[[Services], Worker]") -> None:
    from heartward_cloud.worker import collect_seldom

    with _process() as (services, stop):
        running = worker(services)
        os.nice(running.niceness)
        collect_seldom()
        running.run(stop)


@cloud.command()
def migrate() -> None:
    """Create the database's tables, or bring them up to date."""
    from heartward_cloud.services import open_services

    with open_services() as services:
        services.database.migrate()


@cloud.command()
def broker(
    state_dir: Annotated[Path, typer.Option(file_okay=False, help="Where Mosquitto's files are kept.")],
    host: Annotated[
        str, typer.Option(help="The address to listen on. The port is HEARTWARD_BROKER_URL's.")
    ] = "127.0.0.1",
) -> None:
    """Run the broker that gateways connect to, and keep its credentials and certificate current."""
    from heartward.launcher.programs import find_program
    from heartward_cloud.enrolment import gateway_hashes
    from heartward_cloud.telemetry.broker import follow_broker
    from heartward_cloud.trust.broker import run_broker
    from heartward_shared.endpoint import Endpoint

    with _process() as (services, stop):
        settings = services.settings
        inside, outside = map(
            Endpoint.from_url, (settings.broker_url, settings.public_broker_url or settings.broker_url)
        )
        Thread(target=follow_broker, args=(services, host, inside.port, stop), daemon=True).start()
        run_broker(
            services.trust,
            state_dir,
            mosquitto=find_program("mosquitto"),
            host=host,
            port=inside.port,
            names=[inside.host, outside.host],
            gateway_hashes=lambda: gateway_hashes(services),
            stop=stop,
        )


@cloud.command()
def ingest() -> None:
    """Move gateways' frames into Redis, and send back receipts."""
    from heartward_cloud.ingest.ingester import Ingester

    _run(Ingester)


@cloud.command()
def monitor() -> None:
    """Analyse live signal and raise alerts."""
    from heartward_cloud.monitor.live import LiveMonitor

    _run(LiveMonitor)


@cloud.command()
def archive() -> None:
    """Commit frames to the database."""
    from heartward_cloud.archive.archiver import Archiver

    _run(Archiver)


@cloud.command()
def review() -> None:
    """Analyse signal that arrived late, and run models in shadow."""
    from heartward_cloud.models.shadowing import ShadowingReviewer

    _run(ShadowingReviewer)


@cloud.command()
def watch() -> None:
    """Turn silence and technical faults into alerts."""
    from prometheus_client import REGISTRY

    from heartward_cloud.telemetry.site import SiteMetrics
    from heartward_cloud.watch.watcher import Watcher

    def with_site_metrics(services: "Services") -> Watcher:
        REGISTRY.register(SiteMetrics(services))
        return Watcher(services)

    _run(with_site_metrics)


@cloud.command()
def retention() -> None:
    """Delete signal older than HEARTWARD_RETENTION_DAYS, apart from alert strips."""
    from heartward_cloud.upkeep.retention import Retention

    _run(Retention)


@cloud.command()
def diagnosis(
    risk_error_rate: Annotated[
        float | None,
        typer.Option(envvar="HEARTWARD_RISK_ERROR_RATE", help="How often the risk model may decide wrongly."),
    ] = None,
    echo_method: Annotated[
        Literal["segmentation", "faster_rcnn"],
        typer.Option(envvar="HEARTWARD_ECHO_METHOD", help="The model that measures echo studies."),
    ] = "segmentation",
) -> None:
    """Give stage-1 verdicts, ask for echoes, and analyse uploaded studies."""
    from heartward_analysis.echo import Method
    from heartward_cloud.diagnosis.worker import Diagnoser

    _run(lambda services: Diagnoser(services, risk_error_rate, Method(echo_method)))


@cloud.command()
def notify() -> None:
    """Escalate unanswered alerts, and send webhooks, mail and the heartbeat."""
    from heartward_cloud.notify.notifier import Notifier

    _run(Notifier)


@cloud.command()
def api() -> None:
    """Serve REST."""
    from heartward_cloud.api.server import serve

    with _process() as (services, _):
        serve(services)
